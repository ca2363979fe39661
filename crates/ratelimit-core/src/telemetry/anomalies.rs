//! How long each subject has been far above its usual rate.

use std::sync::Arc;

use foldhash::HashMap;

use super::{SubjectKind, Window, is_anomalous};
use crate::clock::{Micros, SECOND};

/// When each of the present anomalies was first seen.
#[derive(Debug, Default)]
pub(super) struct Anomalies(HashMap<(SubjectKind, Arc<str>), Micros>);

/// By kind, the age of each anomaly in seconds.
pub(super) type Ages = [Vec<f64>; SubjectKind::ALL.len()];

impl Anomalies {
    pub(super) fn update(&mut self, minute: Window, now: Micros) -> Ages {
        let (before, mut ages) = (std::mem::take(&mut self.0), Ages::default());
        for talker in minute.talkers {
            if is_anomalous(talker.requests as f64 / minute.seconds, talker.usual) {
                let key = (talker.kind, talker.subject);
                let since = before.get(&key).copied().unwrap_or(now);
                ages[talker.kind as usize].push((now.saturating_sub(since) / SECOND) as f64);
                self.0.insert(key, since);
            }
        }
        ages
    }
}
