//! Why a change is refused.

use super::PolicyOwner;
use crate::{PolicyError, store::StoreError};

/// Why a change was refused. Nothing has changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The change makes no sense. [`PolicyError::field`] names the part at fault.
    #[error(transparent)]
    Invalid(#[from] PolicyError),
    /// No live rule has the id.
    #[error("there is no such rule; it may have ended or expired")]
    NoSuchRule,
    /// The history does not hold the version.
    #[error("the history has no version {0} of the policy")]
    NoSuchVersion(u64),
    /// Somebody else has changed the policy since it was read.
    #[error("the policy has changed, and is at version {current}; read it again")]
    Stale {
        /// The newest version.
        current: u64,
    },
    /// The policy is not the store's to change.
    #[error("the policy is owned by {0}; change it there, or run the limiter as managed")]
    NotManaged(PolicyOwner),
    /// There is nothing to promote.
    #[error("the newest version of the policy is no canary")]
    NoCanary,
    /// There are as many live rules as there can be.
    #[error("there is no room for another rule; end some, or put many callers in one")]
    Full,
    /// The buckets could not be reached.
    #[error("the store is unavailable: {0}")]
    Store(#[from] StoreError),
}

pub(super) fn invalid(field: &str, cause: impl Into<String>, hint: &str) -> ControlError {
    PolicyError::new(cause, hint).at(field).into()
}
