//! The Redis scripts of tower-ratelimit, as constants.

mod coordination;

pub use coordination::{DOCUMENT, LOG, MEMBERS};

/// Carries out one batch of settlements and asks on many buckets, atomically.
pub const BUCKETS: &str = concat!(
    include_str!("../buckets/prelude.lua"),
    include_str!("../buckets/token_bucket.lua"),
    include_str!("../buckets/fixed_window.lua"),
    include_str!("../buckets/sliding_window.lua"),
    include_str!("../buckets/penalty.lua"),
    include_str!("../buckets/list.lua"),
    include_str!("../buckets/sliding_log.lua"),
    include_str!("../buckets/concurrent.lua"),
    include_str!("../buckets/batch.lua"),
);
