//! What the ever-growing totals were a little earlier, from which rates follow.

use std::collections::VecDeque;

use super::{Second, totals::Totals};
use crate::clock::{Micros, SECOND};

const BETWEEN_MARKS: Micros = 10 * SECOND;
const MINUTE: Micros = 60 * SECOND;
const SECONDS_KEPT: u64 = 300;

#[derive(Debug)]
pub(super) struct Recent {
    /// Oldest first, and never empty.
    marks: VecDeque<(Micros, Totals)>,
    /// The seconds that had traffic, oldest first.
    traffic: VecDeque<Second>,
    /// The second in which [`Self::counted`] was read.
    second: u64,
    counted: [u64; 2],
}

impl Recent {
    pub(super) fn new(now: Micros) -> Self {
        let marks = [(now, Totals::default())].into();
        Self { marks, traffic: VecDeque::new(), second: now / SECOND, counted: [0; 2] }
    }

    /// Takes note of the totals. Called as each second begins, it dates requests to the second.
    pub(super) fn note(&mut self, totals: &Totals, now: Micros) {
        if self.marks.back().is_none_or(|(at, _)| now.abs_diff(*at) >= BETWEEN_MARKS) {
            self.marks.push_back((now, totals.clone()));
        }
        while self.marks.get(1).is_some_and(|(at, _)| now.abs_diff(*at) >= MINUTE) {
            self.marks.pop_front();
        }
        let second = now / SECOND;
        if second != self.second {
            let counted = totals.passed_and_refused();
            let [admitted, refused] = [0, 1].map(|it| counted[it].saturating_sub(self.counted[it]));
            if counted != self.counted {
                self.traffic.push_back(Second(self.second, admitted, refused));
            }
            self.traffic.retain(|Second(at, ..)| *at < second && second - at <= SECONDS_KEPT);
            (self.second, self.counted) = (second, counted);
        }
    }

    /// What was counted in about the last minute, and in how many seconds.
    pub(super) fn last_minute(&self, totals: &Totals, now: Micros) -> (f64, Totals) {
        let Some((at, earlier)) = self.marks.front() else { return (1.0, totals.clone()) };
        (now.saturating_sub(*at).max(SECOND) as f64 / SECOND as f64, totals.since(earlier))
    }

    pub(super) fn traffic(&self) -> Vec<Second> {
        self.traffic.iter().copied().collect()
    }
}
