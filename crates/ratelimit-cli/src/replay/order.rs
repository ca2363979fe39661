//! Putting entries in order of time, in bounded memory.
//!
//! Servers write a line when a request ends, and many stamp it with when it began.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use super::Logs;
use crate::access_log::Entry;

/// So many entries are held back, so that one with an earlier time can still go before them.
const HELD: usize = 32_768;
/// An entry that comes later still is taken as happening now, unless it is older than this.
pub(super) const MAX_LATENESS: Duration = Duration::from_secs(300);

pub(super) struct InOrder {
    pub(super) logs: Logs,
    by_second: BTreeMap<u64, Vec<Entry>>,
    held: usize,
    /// The time of the last entry handed out.
    now: Duration,
    /// How many entries were moved to a later time.
    pub(super) late: u64,
    /// How many were left out.
    pub(super) too_late: u64,
}

impl InOrder {
    pub(super) fn new(logs: Logs) -> Self {
        Self {
            logs,
            by_second: BTreeMap::new(),
            held: 0,
            now: Duration::ZERO,
            late: 0,
            too_late: 0,
        }
    }

    /// The next entries. Their times never go back.
    pub(super) fn next_batch(&mut self) -> Result<Option<Vec<Entry>>> {
        while self.held < HELD
            && let Some(mut entry) = self.logs.next()?
        {
            if entry.time + MAX_LATENESS < self.now {
                self.too_late += 1;
                continue;
            }
            self.late += u64::from(entry.time.as_secs() < self.now.as_secs());
            entry.time = entry.time.max(self.now);
            self.by_second.entry(entry.time.as_secs()).or_default().push(entry);
            self.held += 1;
        }
        let Some((_, mut batch)) = self.by_second.pop_first() else { return Ok(None) };
        batch.sort_by_key(|entry| entry.time);
        self.held -= batch.len();
        self.now = batch.last().map_or(self.now, |last| last.time);
        Ok(Some(batch))
    }
}
