//! Changing limits while the fleet runs.

use crate::limiter::Shared;

#[derive(Debug, Default)]
pub(crate) struct Control {}

impl Control {
    pub(crate) async fn shutdown(&self, _: &Shared) {}
}
