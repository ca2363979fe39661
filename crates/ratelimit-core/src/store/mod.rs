//! Where a fleet's buckets live. An app needs none of this; a new store does.

mod batch;
mod bucket_id;
mod memory;
mod memory_shard;
mod resident;

use std::{fmt, sync::Arc};

pub use batch::{Answer, Ask, Batch, Claim, Entry, Reply, Settlement, Standing};
pub use bucket_id::{BucketId, Tag};
pub use futures_util::future::BoxFuture;
pub use memory::MemoryStore;

pub use crate::{
    algorithm::{Counter, Kind, Meter},
    clock::Micros,
};

/// Holds buckets for a fleet of limiters.
///
/// A store only carries out batches. The limiter does the batching, timing out and
/// circuit breaking, and never sends a charge twice; a store must not retry one either.
pub trait Store: fmt::Debug + Send + Sync + 'static {
    /// Charges, refunds, reads and resets the batch's buckets in one atomic step.
    ///
    /// The limiter drops the future if it takes more than a second, and counts that as in doubt.
    fn execute<'a>(&'a self, batch: &'a Batch) -> BoxFuture<'a, Result<Reply, StoreError>>;

    /// Whether all buckets of a batch must have the same [`Tag`]. True while that is unknown.
    fn is_partitioned(&self) -> bool;

    /// The shard that holds `tag`, named by its lowest tag so that a failover keeps its name.
    fn shard_of(&self, tag: Tag) -> Tag;

    /// What an operator calls the shard that holds `tag`, such as its primary's address.
    fn shard_name(&self, tag: Tag) -> String;
}

/// Why a store could not do what it was asked. It never holds a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    cause: Arc<str>,
    in_doubt: bool,
}

impl StoreError {
    /// The store certainly changed nothing: the call was never sent, or was refused.
    pub fn not_applied(cause: impl fmt::Display) -> Self {
        Self { cause: cause.to_string().into(), in_doubt: false }
    }

    /// The call may have run, or may still run: it was sent, and no reply came.
    pub fn in_doubt(cause: impl fmt::Display) -> Self {
        Self { cause: cause.to_string().into(), in_doubt: true }
    }

    /// Whether the call may have run.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }
}
