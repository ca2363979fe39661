//! The Redis scripts of tower-ratelimit, as constants.

mod coordination;

pub use coordination::{DOCUMENT, LOG, MEMBERS};

/// Carries out one batch of settlements and asks on many buckets, atomically.
pub const BUCKETS: &str = concat!(
    include_str!("../buckets/prelude.lua"),
    "local function algorithm_of(kind)\n",
    "if kind == 1 or kind == 2 then\n",
    include_str!("../buckets/token_bucket.lua"),
    "elseif kind == 3 then\n",
    include_str!("../buckets/fixed_window.lua"),
    "elseif kind == 4 then\n",
    include_str!("../buckets/sliding_window.lua"),
    "elseif kind == 5 then\n",
    include_str!("../buckets/penalty.lua"),
    "end\n",
    include_str!("../buckets/list.lua"),
    "if kind == 6 then\n",
    include_str!("../buckets/sliding_log.lua"),
    "elseif kind == 7 then\n",
    include_str!("../buckets/concurrent.lua"),
    "end end\n",
    include_str!("../buckets/batch.lua"),
);
