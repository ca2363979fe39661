//! An instance's tie to its fleet.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Plane,
    census::Census,
    coordination::{Call, Coordination, MAX_COPIES},
    sync::Rounds,
};
use crate::store::StoreError;

const CALL_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a copy is waited for when another can stand in for it.
pub(super) const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Link {
    pub(super) store: Arc<dyn Coordination>,
    pub(super) census: Mutex<Census>,
    pub(super) hints: watch::Sender<()>,
    pub(super) rounds: Rounds,
}

impl Link {
    pub(super) fn new(store: Arc<dyn Coordination>) -> Self {
        Self {
            store,
            census: Mutex::default(),
            hints: watch::Sender::new(()),
            rounds: Rounds::new(),
        }
    }

    /// Each copy has loops of its own, so that a frozen shard holds up no other.
    pub(super) async fn run(&self, plane: &Arc<Plane>) {
        let pass_on_hints = async {
            let mut hints = self.store.hints();
            while hints.next().await.is_some() {
                self.hints.send_replace(());
            }
        };
        let beats = join_all((0..MAX_COPIES).map(|copy| self.keep_beating(plane, copy)));
        let syncs = join_all((0..MAX_COPIES).map(|copy| self.keep_in_step(plane, copy)));
        tokio::join!(biased; pass_on_hints, beats, syncs, self.keep_reporting(plane));
    }

    /// Leaves the fleet, and makes a last try at storing what only this instance has.
    pub(super) async fn leave(&self, plane: &Plane) {
        let instance = plane.id.to_string();
        let leave = async |copy| {
            self.store.leave(copy, &instance).await?;
            self.round(plane, copy, true).await
        };
        let _ = timeout(CALL_TIMEOUT, join_all((0..self.store.copies()).map(leave))).await;
    }

    pub(super) async fn call<T>(call: Call<'_, T>) -> Result<T, StoreError> {
        let reply = timeout(CALL_TIMEOUT, call).await;
        reply.unwrap_or_else(|_| Err(StoreError::in_doubt("the store did not answer")))
    }

    /// What the copies answer, without those that fail or lag far behind the first.
    pub(super) async fn gather<F>(&self, ask: impl Fn(usize) -> F) -> Vec<String>
    where
        F: Future<Output = Result<Vec<String>, StoreError>>,
    {
        let mut asked: FuturesUnordered<_> = (0..self.store.copies()).map(ask).collect();
        let (mut texts, mut deadline) = (Vec::new(), Instant::now() + 10 * CALL_TIMEOUT);
        while let Ok(Some(answer)) = timeout_at(deadline, asked.next()).await {
            if let Ok(answer) = answer {
                texts.extend(answer);
                deadline = deadline.min(Instant::now() + PATIENCE);
            }
        }
        texts.sort_unstable();
        texts.dedup();
        texts
    }
}
