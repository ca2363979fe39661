//! How large the fleet is, and whether it knows of this instance.

use std::time::Duration;

use tokio::time::Instant;

use super::coordination::{MAX_COPIES, Roster};
use crate::clock::Micros;

/// An instance that has sent no heartbeat for this long is not waited for.
const LONGEST_WAIT_TO_BE_COUNTED: Duration = Duration::from_millis(1500);

/// How long the others have to come back after an outage, before they are taken to be gone.
const GRACE: Duration = Duration::from_secs(3);

/// What the copies have said to this instance's heartbeats.
#[derive(Debug, Default)]
pub(super) struct Census {
    copies: [Standing; MAX_COPIES],
    instances: u32,
    counted: bool,
    /// Until then the fleet is not believed to shrink.
    held_until: Option<Instant>,
}

#[derive(Debug, Default, Clone, Copy)]
enum Standing {
    #[default]
    Unused,
    Failing,
    Present(Presence),
}

#[derive(Debug, Clone, Copy)]
struct Presence {
    instances: u32,
    /// When this instance joined, on the store's clock and on its own.
    since: (Micros, Instant),
    counted: bool,
}

impl Census {
    /// Takes in a heartbeat's reply; `None` if it failed.
    pub(super) fn note(&mut self, copy: usize, roster: Option<Roster>, now: Instant) {
        let before = self.copies[copy];
        self.copies[copy] = roster.map_or(Standing::Failing, |roster| {
            let since = match before {
                Standing::Present(presence) if !roster.joined => presence.since,
                _ => (roster.now, now),
            };
            // Whoever has sent a heartbeat since was given a number that includes this instance.
            let counted = roster.instances == 1
                || roster.all_seen_since > since.0
                || now >= since.1 + LONGEST_WAIT_TO_BE_COUNTED;
            Standing::Present(Presence { instances: roster.instances, since, counted })
        });
        let was_forgotten = match before {
            Standing::Unused => false,
            Standing::Failing => true,
            Standing::Present(_) => roster.is_none_or(|roster| roster.joined),
        };
        if was_forgotten {
            self.held_until = Some(now + GRACE);
        }

        let Some(most) = self.present().map(|presence| presence.instances).max() else { return };
        let is_held = self.held_until.is_some_and(|until| now < until);
        self.instances = if is_held { most.max(self.instances) } else { most };
        // One copy that has lost its data neither gives credit early nor takes it away.
        self.counted = match self.counted {
            true => self.present().any(|presence| presence.counted),
            false => self.present().all(|presence| presence.counted),
        };
    }

    /// Forgets a copy that the store no longer has.
    pub(super) fn retire(&mut self, copy: usize) {
        self.copies[copy] = Standing::Unused;
    }

    /// The number of instances and whether this one is counted, once any copy has answered.
    pub(super) fn fleet(&self) -> Option<(u32, bool)> {
        (self.instances > 0).then_some((self.instances, self.counted))
    }

    /// Whether `copy` has yet to confirm that the others know of this instance.
    pub(super) fn awaits(&self, copy: usize) -> bool {
        matches!(self.copies[copy], Standing::Present(Presence { counted: false, .. }))
    }

    /// The copies that have this instance as present.
    pub(super) fn answering(&self) -> impl Iterator<Item = usize> {
        (0..MAX_COPIES).filter(|copy| matches!(self.copies[*copy], Standing::Present(_)))
    }

    fn present(&self) -> impl Iterator<Item = &Presence> {
        self.copies.iter().filter_map(|standing| match standing {
            Standing::Present(presence) => Some(presence),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roster(now: Micros, instances: u32, joined: bool, all_seen_since: Micros) -> Option<Roster> {
        Some(Roster { now, instances, joined, all_seen_since })
    }

    #[test]
    fn a_newcomer_is_counted_once_all_others_have_been_heard() {
        let (mut census, start) = (Census::default(), Instant::now());
        census.note(0, roster(100, 3, true, 40), start);
        census.note(0, roster(150, 3, false, 100), start);
        assert_eq!(census.fleet(), Some((3, false)));
        census.note(0, roster(200, 3, false, 101), start);
        assert_eq!(census.fleet(), Some((3, true)));
    }

    #[test]
    fn a_silent_instance_delays_a_newcomer_by_under_two_seconds() {
        let (mut census, start) = (Census::default(), Instant::now());
        census.note(0, roster(100, 2, true, 40), start);
        census.note(0, roster(200, 2, false, 40), start + Duration::from_millis(1600));
        assert_eq!(census.fleet(), Some((2, true)));
    }

    #[test]
    fn the_fleet_does_not_shrink_in_an_outage_or_just_after_it() {
        let (mut census, start) = (Census::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        census.note(0, None, at(0));
        assert_eq!(census.fleet(), None);
        census.note(0, roster(1, 30, true, 0), at(1));
        census.note(0, None, at(60));
        census.note(0, roster(2, 1, true, 2), at(600));
        assert_eq!(census.fleet(), Some((30, true)));
        census.note(0, roster(3, 20, false, 3), at(604));
        assert_eq!(census.fleet(), Some((20, true)));
    }
}
