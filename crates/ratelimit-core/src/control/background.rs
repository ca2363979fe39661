//! Running work beside the requests, whether or not the caller has a Tokio runtime.

use std::{panic, thread};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

use super::ControlError;
use crate::store::StoreError;

/// Stored text of this size takes a good part of a millisecond to parse or compile.
pub(super) const HEAVY_BYTES: usize = 16 << 10;

/// Runs `task` on the current runtime, or else on a thread of its own.
pub(super) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    match Handle::try_current() {
        Ok(runtime) => drop(runtime.spawn(task)),
        Err(_) => spawn_thread(|| match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(task),
            Err(cause) => tracing::error!(%cause, "cannot start the rate limiter's runtime"),
        }),
    }
}

/// Does work that would hold up the requests on this thread, if it `is_heavy`, on another.
///
/// `None` only while the runtime shuts down.
pub(super) async fn offload<T: Send + 'static>(
    is_heavy: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    match Handle::try_current() {
        Ok(runtime) if is_heavy => match runtime.spawn_blocking(work).await {
            Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
            done => done.ok(),
        },
        _ => Some(work()),
    }
}

/// Runs `task` to its end even if the caller stops waiting, so that no change goes unaudited.
pub(super) async fn to_the_end<T: Send + 'static>(
    task: impl Future<Output = Result<T, ControlError>> + Send + 'static,
) -> Result<T, ControlError> {
    let (done, result) = oneshot::channel();
    spawn(async { drop(done.send(task.await)) });
    result.await.unwrap_or_else(|_| Err(StoreError::in_doubt("the runtime has stopped").into()))
}

pub(super) fn spawn_thread(work: impl FnOnce() + Send + 'static) {
    if let Err(cause) = thread::Builder::new().name("ratelimit".to_owned()).spawn(work) {
        tracing::error!(%cause, "cannot start the rate limiter's thread");
    }
}
