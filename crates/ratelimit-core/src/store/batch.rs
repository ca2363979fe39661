//! What a limiter sends to a store, and what comes back.

use smallvec::SmallVec;

use super::{BucketId, Counter, Meter, Micros};

/// Work for one atomic call, done in this order: every entry's reset and settlements, every ask,
/// every entry's prepayment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    /// The calling instance, which owns the concurrency slots that it takes.
    pub instance: u32,
    /// The buckets, each at most once. One that nothing changes is only read.
    pub entries: Vec<Entry>,
    /// The requests that wait for a decision.
    pub asks: Vec<Ask>,
}

/// One bucket of a [`Batch`].
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// Which bucket.
    pub id: BucketId,
    /// How the caller measures it.
    pub meter: Meter,
    /// Forget the bucket's use first.
    pub reset: bool,
    /// Use that was decided without the store, and refunds.
    pub settlements: SmallVec<[Settlement; 1]>,
    /// Take up to this much of what is left at the end, for the caller to hand out.
    pub prepay: f64,
}

impl Entry {
    /// An entry that only reads its bucket.
    pub fn read(id: BucketId, meter: Meter) -> Self {
        Self { id, meter, reset: false, settlements: SmallVec::new(), prepay: 0.0 }
    }
}

/// A change to a bucket that is made whether or not it fits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settlement {
    /// The use; a refund if negative. For a concurrency limit, the number of slots that the
    /// caller holds now. For a penalty, a number of refusals.
    pub amount: f64,
    /// When the use happened, on the store's clock. A time yet to come means now.
    pub dated: Micros,
    /// It fills the bucket at most, and leaves no debt.
    pub capped: bool,
}

/// One request: all of its claims are granted, or none.
pub type Ask = SmallVec<[Claim; 3]>;

/// What a request wants from one bucket.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Claim {
    /// The bucket's place in [`Batch::entries`].
    pub entry: u16,
    /// How much it wants.
    pub cost: f64,
    /// If it does not fit, it is left out and the ask goes on.
    pub shadow: bool,
}

/// A store's reply to a [`Batch`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// The store's clock.
    pub now: Micros,
    /// For each entry, the bucket as the batch left it.
    pub standings: Vec<Standing>,
    /// For each claim of each ask, in order.
    pub answers: Vec<Answer>,
}

/// One bucket after a batch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Standing {
    /// Its state, or for a log or a concurrency limit a summary of it.
    pub counter: Counter,
    /// How much of [`Entry::prepay`] was taken.
    pub prepaid: f64,
}

/// How one claim fared.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Answer {
    /// What the bucket held when the claim's turn came.
    pub used_before: f64,
}
