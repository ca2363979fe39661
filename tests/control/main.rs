//! Live control of a fleet, on real Redis.

mod coordination;
