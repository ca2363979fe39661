//! The limits that have counters, of which there are only so many.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    gauge::{Check, Role},
    rulebook::Rulebook,
};

/// The most limit names that get counters of their own in the life of a limiter.
pub(super) const MOST_LIMITS: usize = 2048;
/// Overrides come and go, and must leave room for the policy's own limits.
const MOST_TEMPORARY: usize = 256;
/// Shared by the limits that came too late for a slot. No policy can use this name.
const OTHERS: &str = "(other)";

/// The place of a limit's counters.
pub(super) type Slot = u16;

#[derive(Debug)]
pub(super) struct LimitNames {
    names: Vec<Arc<str>>,
    slots: HashMap<Arc<str>, Slot>,
    temporary: usize,
}

impl Default for LimitNames {
    fn default() -> Self {
        Self { names: vec![OTHERS.into()], slots: HashMap::default(), temporary: 0 }
    }
}

impl LimitNames {
    /// The names, by slot.
    pub(super) fn all(&self) -> &[Arc<str>] {
        &self.names
    }

    pub(super) fn series(&mut self, book: &Rulebook) -> Series {
        let own: HashSet<_> = book.policy().limits().iter().map(|it| it.name.as_str()).collect();
        let places = book.gauges().iter().map(|gauge| Place {
            slot: self.slot(&gauge.name, !own.contains(&*gauge.name)),
            is_first: gauge.role == Role::Main,
        });
        Series(places.collect())
    }

    fn slot(&mut self, name: &Arc<str>, is_temporary: bool) -> Slot {
        if let Some(slot) = self.slots.get(name) {
            return *slot;
        }
        if self.names.len() == MOST_LIMITS || (is_temporary && self.temporary == MOST_TEMPORARY) {
            return 0;
        }
        let slot = self.names.len() as Slot;
        self.temporary += usize::from(is_temporary);
        self.names.push(Arc::clone(name));
        self.slots.insert(Arc::clone(name), slot);
        slot
    }
}

/// Where each gauge of one rulebook is counted.
#[derive(Debug)]
pub(crate) struct Series(Box<[Place]>);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) slot: Slot,
    /// Whether this is the first of the limit's buckets.
    pub(super) is_first: bool,
}

impl Series {
    #[inline]
    pub(super) fn of(&self, check: &Check) -> Place {
        self.0.get(check.gauge as usize).copied().unwrap_or_default()
    }
}
