//! What a replay found. Its fields are those of `--json`.

use std::cmp::Reverse;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    MAX_LATENESS, Timeline, Trial,
    input::{Skipped, SkippedLine},
};

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) requests: u64,
    pub(super) skipped: u64,
    pub(super) first_skipped: Option<SkippedLine>,
    pub(super) from: Timestamp,
    pub(super) to: Timestamp,
    #[serde(flatten)]
    pub(super) first: Findings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) compare: Option<Comparison>,
    /// Where the replay may differ from what would really have happened.
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Comparison {
    #[serde(flatten)]
    pub(super) second: Findings,
    #[serde(flatten)]
    pub(super) changes: Changes,
}

/// The requests that the second policy treats otherwise than the first.
#[derive(Default, Serialize)]
pub(super) struct Changes {
    pub(super) newly_refused: u64,
    pub(super) newly_allowed: u64,
}

impl Changes {
    pub(super) fn add(&mut self, refused: [bool; 2]) {
        self.newly_refused += u64::from(refused == [false, true]);
        self.newly_allowed += u64::from(refused == [true, false]);
    }
}

/// What one policy did.
#[derive(Serialize)]
pub(super) struct Findings {
    pub(super) policy: String,
    pub(super) allowed: u64,
    pub(super) refused: u64,
    pub(super) blocked: u64,
    pub(super) unidentified: u64,
    pub(super) limits: Vec<LimitRow>,
    pub(super) subjects: Vec<SubjectRow>,
    pub(super) timeline: Vec<TimeRow>,
}

#[derive(Serialize)]
pub(super) struct LimitRow {
    pub(super) name: String,
    /// For a shadow limit, how many it would have refused.
    pub(super) refused: u64,
    pub(super) shadow: bool,
}

#[derive(Serialize)]
pub(super) struct SubjectRow {
    pub(super) subject: String,
    pub(super) limit: String,
    pub(super) refused: u64,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
}

#[derive(Serialize)]
pub(super) struct TimeRow {
    pub(super) from: Timestamp,
    pub(super) requests: u64,
    pub(super) refused: u64,
}

impl Report {
    pub(super) fn new(
        trials: &[Trial],
        timeline: &Timeline,
        changes: Changes,
        skipped: Skipped,
        (late, too_late): (u64, u64),
        top: usize,
    ) -> Result<Self> {
        let mut notes = Vec::new();
        for note in trials.iter().flat_map(notes_on) {
            notes.extend((!notes.contains(&note)).then_some(note));
        }
        if late > 0 {
            notes.push(format!(
                "{late} lines were too far out of order to sort, and count as later."
            ));
        }
        if too_late > 0 {
            let minutes = MAX_LATENESS.as_secs() / 60;
            notes.push(format!(
                "{too_late} lines were skipped as over {minutes} minutes out of order."
            ));
        }
        let mut findings = trials.iter().enumerate().map(|it| Findings::new(it, timeline, top));
        Ok(Self {
            requests: timeline.requests(),
            skipped: skipped.count + too_late,
            first_skipped: skipped.first,
            from: at(timeline.span.0),
            to: at(timeline.span.1),
            first: findings.next().ok_or_else(|| anyhow::anyhow!("there is no policy"))?,
            compare: findings.next().map(|second| Comparison { second, changes }),
            notes,
        })
    }
}

impl Findings {
    fn new((place, trial): (usize, &Trial), timeline: &Timeline, top: usize) -> Self {
        let limits = trial.policy.limits().iter().zip(&trial.over);
        let subjects = limits.clone().flat_map(|(limit, over)| {
            over.each.iter().map(move |(subject, refusals)| (subject, &limit.name, refusals))
        });
        let mut subjects: Vec<_> = subjects.collect();
        subjects.sort_unstable_by_key(|(subject, limit, it)| (Reverse(it.count), *subject, *limit));
        let subjects = subjects.into_iter().take(top).map(|(subject, limit, it)| SubjectRow {
            subject: subject.to_string(),
            limit: limit.clone(),
            refused: it.count,
            first: at(it.first),
            last: at(it.last),
        });
        let limits = limits.map(|(limit, over)| LimitRow {
            name: limit.name.clone(),
            refused: over.total,
            shadow: limit.shadow,
        });
        let rows = timeline.rows.iter().map(|row| TimeRow {
            from: at(row.start),
            requests: row.requests,
            refused: row.refused[place],
        });
        Self {
            policy: trial.file.display().to_string(),
            allowed: timeline.requests() - trial.refused,
            refused: trial.refused,
            blocked: trial.blocked,
            unidentified: trial.unidentified,
            limits: limits.collect(),
            subjects: subjects.collect(),
            timeline: rows.collect(),
        }
    }
}

fn notes_on(trial: &Trial) -> impl Iterator<Item = String> {
    let unseen = trial.unseen.iter().map(|attribute| {
        format!("No line gives `{attribute}`, so every request is treated as one without it.")
    });
    let limits = trial.policy.limits().iter().zip(&trial.over).filter_map(|(limit, over)| {
        let remark = match (limit.concurrent, over.is_partial) {
            (Some(_), _) => "counts requests in flight, which a replay does not know",
            (_, true) => "refused too many subjects to keep, so their counts may be low",
            _ => return None,
        };
        Some(format!("The limit `{}` {remark}.", limit.name))
    });
    unseen.chain(limits)
}

fn at(second: u64) -> Timestamp {
    Timestamp::from_second(second.cast_signed()).unwrap_or_default()
}
