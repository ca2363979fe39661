//! Each instance leases as many slots as it has requests in flight.
//!
//! An instance states its whole count each time, so a lost message is mended by the next one,
//! and a dead instance's lease runs out.

use super::{List, Micros, SECOND};

/// Instances renew their leases every second.
pub(super) const LEASE: Micros = 10 * SECOND;

/// Nobody knows when a request will end.
pub(super) const SUGGESTED_WAIT: Micros = SECOND;

fn give_up(holders: &mut List, owner: u32) -> f64 {
    holders.remove(holders.items.iter().position(|item| item.owner == owner))
}

pub(super) fn hold(holders: &mut List, slots: f64, now: Micros, owner: u32) {
    give_up(holders, owner);
    holders.push(now, slots, owner);
}

pub(super) fn take(holders: &mut List, slots: f64, now: Micros, owner: u32) {
    let held = give_up(holders, owner);
    holders.push(now, held + slots, owner);
}
