//! Running work beside the requests, whether or not the caller has a Tokio runtime.

use std::thread;

use tokio::runtime::{Builder, Handle};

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

pub(super) fn spawn_thread(work: impl FnOnce() + Send + 'static) {
    if let Err(cause) = thread::Builder::new().name("ratelimit".to_owned()).spawn(work) {
        tracing::error!(%cause, "cannot start the rate limiter's thread");
    }
}
