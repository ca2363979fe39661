//! The most frequent subjects of a stream, in fixed memory.

use std::{fmt, hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, quality::RandomState};
use heavykeeper::TopK;

use super::subject::Subject;

#[derive(Debug, Clone)]
pub(super) struct Row<Note> {
    pub(super) subject: Arc<str>,
    pub(super) count: u64,
    pub(super) note: Note,
}

/// Counts the first `ROOM` subjects exactly. Later ones compete for `ROOM` more rows in a
/// HeavyKeeper sketch and are counted while they hold one, so a count may be low but not high.
pub(super) struct Tally<Note, const ROOM: usize> {
    hasher: RandomState,
    rows: HashMap<u64, Row<Note>>,
    late_rows: HashMap<u64, Row<Note>>,
    /// It counts samples and not their weights, which it would take one at a time.
    sketch: Option<TopK<u64, RandomState>>,
    least_weight: u64,
}

impl<Note, const ROOM: usize> Default for Tally<Note, ROOM> {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            rows: HashMap::default(),
            late_rows: HashMap::default(),
            sketch: None,
            least_weight: u64::MAX,
        }
    }
}

impl<Note: Default, const ROOM: usize> Tally<Note, ROOM> {
    /// Counts `subject`, and gives the note of its row if it has one.
    pub(super) fn add(&mut self, subject: &Subject<'_>, weight: u64) -> Option<&mut Note> {
        let hash = self.hasher.hash_one(subject);
        let new_row = |count| Row { subject: subject.text(), count, note: Note::default() };
        let row = if self.rows.len() < ROOM {
            self.rows.entry(hash).or_insert_with(|| new_row(0))
        } else if let Some(row) = self.rows.get_mut(&hash) {
            row
        } else {
            self.least_weight = self.least_weight.min(weight);
            let sketch = (self.sketch).get_or_insert_with(|| {
                TopK::with_hasher(ROOM, 8 * ROOM, 2, 0.9, self.hasher.clone())
            });
            let (evicted, has_entered) = sketch.add_with_evicted(&hash, 1);
            if let Some(evicted) = evicted {
                self.late_rows.remove(&evicted);
            }
            if has_entered {
                let missed = sketch.count(&hash).saturating_sub(1) * self.least_weight;
                self.late_rows.insert(hash, new_row(missed));
            }
            self.late_rows.get_mut(&hash)?
        };
        row.count += weight;
        Some(&mut row.note)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row<Note>> {
        self.rows.values().chain(self.late_rows.values())
    }
}

impl<Note, const ROOM: usize> fmt::Debug for Tally<Note, ROOM> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tally").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hog_that_arrives_after_a_crowd_is_counted() {
        let mut tally = Tally::<(), 32>::default();
        for nth in 0..100_000_u32 {
            tally.add(&Subject::Text(&nth.to_le_bytes()), 3);
            if nth >= 50_000 && nth % 10 == 0 {
                tally.add(&Subject::Text(b"hog"), 3);
            }
        }
        let hog = tally.rows().max_by_key(|row| row.count).unwrap();
        assert_eq!(&*hog.subject, "hog");
        assert!((14_700..=15_000).contains(&hog.count), "{}", hog.count);
        assert!(tally.rows().count() <= 64);
        assert_eq!(tally.rows().filter(|row| row.count != 3).count(), 1);
    }
}
