//! An instance's tie to its fleet.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

use super::{
    Plane,
    census::Census,
    coordination::{Call, Coordination, MAX_COPIES},
};
use crate::store::StoreError;

const CALL_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Link {
    pub(super) store: Arc<dyn Coordination>,
    pub(super) census: Mutex<Census>,
    pub(super) hints: watch::Sender<()>,
}

impl Link {
    pub(super) fn new(store: Arc<dyn Coordination>) -> Self {
        Self { store, census: Mutex::default(), hints: watch::Sender::new(()) }
    }

    /// Each copy has a loop of its own, so that a frozen shard holds up no other.
    pub(super) async fn run(&self, plane: &Plane) {
        let pass_on_hints = async {
            let mut hints = self.store.hints();
            while hints.next().await.is_some() {
                self.hints.send_replace(());
            }
        };
        let beats = join_all((0..MAX_COPIES).map(|copy| self.keep_beating(plane, copy)));
        tokio::join!(pass_on_hints, beats);
    }

    pub(super) async fn leave(&self, plane: &Plane) {
        let instance = plane.id.to_string();
        let leave = |copy| Self::call(self.store.leave(copy, &instance));
        join_all((0..self.store.copies()).map(leave)).await;
    }

    pub(super) async fn call<T>(call: Call<'_, T>) -> Result<T, StoreError> {
        let reply = timeout(CALL_TIMEOUT, call).await;
        reply.unwrap_or_else(|_| Err(StoreError::in_doubt("the store did not answer")))
    }
}
