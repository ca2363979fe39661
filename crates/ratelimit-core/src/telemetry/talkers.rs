//! Who sent the most, and who was refused the most, over the last hour.
//!
//! Ten seconds are tallied at a time and kept as a short list; older lists are joined by the minute.

use std::{cmp::Reverse, collections::VecDeque, mem, sync::Arc};

use foldhash::HashMap;

use super::{
    Span, SubjectKind, Talker, Window, is_anomalous, series::Slot, subject::Subjects, tally::Tally,
};
use crate::{
    Decision,
    clock::{Micros, SECOND},
};

const SLICE: Micros = 10 * SECOND;
const MINUTE: Micros = 60 * SECOND;
const KINDS: usize = SubjectKind::ALL.len();
/// So many of the busiest, and as many of the most refused.
const KEPT: usize = 64;
const REPORTED: usize = 25;

#[derive(Debug, Clone, Copy, Default)]
struct Counts {
    requests: u64,
    refused: u64,
    /// The limit that refused it last.
    limit: Option<Slot>,
}

#[derive(Debug, Default)]
struct List {
    subjects: HashMap<Arc<str>, Counts>,
    /// About the most that a subject can have sent without being listed.
    floor: u64,
}

impl List {
    fn add(&mut self, subject: &Arc<str>, more: Counts) {
        let counts = match self.subjects.get_mut(subject) {
            Some(counts) => counts,
            None => self.subjects.entry(Arc::clone(subject)).or_default(),
        };
        counts.requests += more.requests;
        counts.refused += more.refused;
        counts.limit = more.limit.or(counts.limit);
    }

    fn join<'a>(lists: impl Iterator<Item = &'a Self>) -> Self {
        let mut joined = Self::default();
        for list in lists {
            list.subjects.iter().for_each(|(subject, counts)| joined.add(subject, *counts));
            joined.floor += list.floor;
        }
        joined
    }

    /// Keeps the busiest and the most refused, `each` of either.
    fn top(self, each: usize) -> Self {
        let (mut rows, mut floor): (Vec<_>, _) = (self.subjects.into_iter().collect(), self.floor);
        if rows.len() > each {
            let (_, next, _) = rows.select_nth_unstable_by_key(each, |it| Reverse(it.1.requests));
            floor = floor.max(next.1.requests);
            rows[each..].sort_unstable_by_key(|(_, counts)| Reverse(counts.refused));
            let refused = rows[each..].iter().take(each).filter(|it| it.1.refused > 0).count();
            rows.truncate(each + refused);
        }
        Self { subjects: rows.into_iter().collect(), floor }
    }
}

#[derive(Debug)]
struct Slice {
    start: Micros,
    end: Micros,
    /// How much of that time had any traffic, in whole slices.
    active: Micros,
    lists: [List; KINDS],
}

/// The slice that is being counted.
#[derive(Debug, Default)]
struct Tallies {
    admitted: [Tally<(), 128>; KINDS],
    refused: [Tally<Option<Slot>, 128>; KINDS],
}

impl Tallies {
    fn slice(&self, start: Micros) -> Arc<Slice> {
        let lists = std::array::from_fn(|kind| {
            let mut list = List::default();
            for row in self.admitted[kind].rows() {
                list.add(&row.subject, Counts { requests: row.count, refused: 0, limit: None });
            }
            for row in self.refused[kind].rows() {
                let (requests, limit) = (row.count, row.note);
                list.add(&row.subject, Counts { requests, refused: requests, limit });
            }
            list.top(KEPT)
        });
        Arc::new(Slice { start, end: start + SLICE, active: SLICE, lists })
    }
}

#[derive(Debug, Default)]
pub(super) struct Talkers {
    /// The time of the first request, from which slices and minutes are measured.
    origin: Option<Micros>,
    /// The open slice, by its start.
    open: Option<(Micros, Box<Tallies>)>,
    slices: VecDeque<Arc<Slice>>,
    /// Whole minutes that ended over a minute ago, oldest first.
    minutes: VecDeque<Arc<Slice>>,
}

impl Talkers {
    pub(super) fn record(
        &mut self,
        subjects: &Subjects<'_>,
        decision: &Decision,
        weight: u64,
        now: Micros,
    ) {
        if self.open.as_ref().is_none_or(|(start, _)| now.abs_diff(*start) >= SLICE) {
            self.age(now);
        }
        let origin = *self.origin.get_or_insert(now);
        let start = || now.max(origin) - now.saturating_sub(origin) % SLICE;
        let (_, open) = self.open.get_or_insert_with(|| (start(), Box::default()));
        let refusing = decision.checks.iter().find(|check| check.refuses());
        let limit = refusing.map(|check| decision.current.series().of(check).slot);
        for kind in SubjectKind::ALL {
            let Some(subject) = subjects.get(kind) else { continue };
            if decision.is_allowed() {
                open.admitted[kind as usize].add(subject, weight);
            } else if let Some(note) = open.refused[kind as usize].add(subject, weight) {
                *note = limit;
            }
        }
    }

    /// Closes, joins and drops what is due.
    fn age(&mut self, now: Micros) {
        if self.open.as_ref().is_some_and(|(start, _)| now + MINUTE < *start) {
            // The clock was set back, and the history lies in the future.
            *self = Self::default();
        }
        if let Some((start, open)) = self.open.take_if(|(start, _)| now >= *start + SLICE) {
            self.slices.push_back(open.slice(start));
        }
        let origin = self.origin.unwrap_or(now);
        while let Some(first) = self.slices.front() {
            let start = first.start - first.start.saturating_sub(origin) % MINUTE;
            let end = start + MINUTE;
            if now < end + MINUTE {
                break;
            }
            let later = self.slices.split_off(self.slices.partition_point(|it| it.start < end));
            let parts = mem::replace(&mut self.slices, later);
            let join = |kind| List::join(parts.iter().map(|part| &part.lists[kind])).top(KEPT);
            let (active, lists) = (parts.len() as Micros * SLICE, std::array::from_fn(join));
            self.minutes.push_back(Arc::new(Slice { start, end, active, lists }));
        }
        self.minutes.retain(|minute| minute.end + Span::Hour.length() > now);
    }

    /// A copy to work on without holding up requests.
    pub(super) fn history(&mut self, now: Micros) -> History {
        self.age(now);
        let open = self.open.as_ref().map(|(start, open)| open.slice(*start));
        History {
            now,
            origin: self.origin.unwrap_or(now),
            minutes: self.minutes.len(),
            slices: self.minutes.iter().chain(&self.slices).cloned().chain(open).collect(),
        }
    }
}

#[derive(Debug)]
pub(super) struct History {
    now: Micros,
    origin: Micros,
    /// Oldest first.
    slices: Vec<Arc<Slice>>,
    /// So many of them are whole minutes.
    minutes: usize,
}

impl History {
    /// The top talkers of every slice that reaches into `span`. `limits` names the slots.
    pub(super) fn window(&self, span: Span, limits: &[Arc<str>]) -> Window {
        let since = self.now.saturating_sub(span.length());
        let slices = &self.slices[self.slices.partition_point(|slice| slice.end <= since)..];
        let start = slices.first().map_or(since, |first| first.start.min(since)).max(self.origin);
        let seconds = self.now.saturating_sub(start).max(SECOND) as f64 / SECOND as f64;
        let mut talkers = Vec::new();
        for kind in SubjectKind::ALL {
            let all = List::join(slices.iter().map(|slice| &slice.lists[kind as usize]));
            let usual = |subject: &str| self.usual(kind, subject).filter(|_| span == Span::Minute);
            let mut anomalous = all.subjects.clone();
            anomalous.retain(|subject, counts| {
                let rate = counts.requests as f64 / seconds;
                span == Span::Minute
                    && is_anomalous(rate, Some(0.0))
                    && is_anomalous(rate, usual(subject))
            });
            let mut top = all.top(REPORTED).subjects;
            top.extend(List { subjects: anomalous, floor: 0 }.top(REPORTED).subjects);
            talkers.extend(top.into_iter().map(|(subject, counts)| Talker {
                kind,
                usual: usual(&subject),
                subject,
                requests: counts.requests,
                refused: counts.refused,
                limit: counts.limit.and_then(|slot| limits.get(usize::from(slot)).cloned()),
            }));
        }
        Window { span, seconds, talkers }
    }

    /// The subject's requests a second in its median minute. A mean would follow a flood at once.
    fn usual(&self, kind: SubjectKind, subject: &str) -> Option<f64> {
        let rates = self.slices[..self.minutes].iter().map(|minute| {
            let list = &minute.lists[kind as usize];
            let requests = list.subjects.get(subject).map_or(list.floor, |counts| counts.requests);
            requests as f64 / (minute.active / SECOND) as f64
        });
        let mut rates: Vec<_> = rates.collect();
        let middle = rates.len().checked_sub(1)? / 2;
        Some(*rates.select_nth_unstable_by(middle, f64::total_cmp).1)
    }
}
