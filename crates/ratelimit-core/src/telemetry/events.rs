//! The `tracing` events about decisions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::{Level, level_filters::LevelFilter};

use super::{
    Outage, SubjectKind,
    subject::{Subject, Subjects},
    totals::{DECIDERS, OUTCOMES, outcome_index},
};
use crate::{
    Decision, Identity, LimitStatus,
    clock::{Micros, SECOND},
};

const REFUSALS_AT_ONCE: u64 = 5;
const BETWEEN_REFUSALS: Micros = 10 * SECOND;

/// Lets a few refusals into the log at once, then one every ten seconds.
#[derive(Debug, Default)]
pub(super) struct RefusalLog {
    /// When all that has been logged is paid for.
    clear_at: AtomicU64,
}

impl RefusalLog {
    pub(super) fn has_room(&self, now: Micros) -> bool {
        let next = |clear_at: Micros| {
            let next = clear_at.max(now) + BETWEEN_REFUSALS;
            (next <= now + REFUSALS_AT_ONCE * BETWEEN_REFUSALS).then_some(next)
        };
        self.clear_at.fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}

#[inline]
pub(super) fn checks_may_be_wanted() -> bool {
    Level::DEBUG <= LevelFilter::current()
}

/// The limit that refused, else a shadow limit that would have, else the one with least left.
fn telling_limit(decision: &Decision) -> Option<LimitStatus<'_>> {
    decision.limits().min_by_key(|limit| (!limit.exceeded, limit.shadow, limit.remaining))
}

#[inline(never)]
pub(super) fn checked(identity: &Identity, decision: &Decision) {
    tracing::debug!(
        target: "ratelimit::check",
        limit = telling_limit(decision).map(|limit| limit.name),
        outcome = OUTCOMES[outcome_index(decision.outcome())],
        remaining = telling_limit(decision).map(|limit| limit.remaining),
        decided_by = DECIDERS[decision.decided_by() as usize],
        request_id = request_id(identity),
        "checked"
    );
}

/// Clients' text is recorded as strings, which subscribers quote and escape.
pub(super) fn refused(identity: &Identity, subjects: &Subjects<'_>, decision: &Decision) {
    let text = |kind| subjects.get(kind).map(Subject::to_string);
    let refusing = decision.checks.iter().find(|check| check.refuses());
    tracing::info!(
        target: "ratelimit::refusal",
        limit = refusing.map(|check| &*decision.gauge(check).name),
        outcome = OUTCOMES[outcome_index(decision.outcome())],
        decided_by = DECIDERS[decision.decided_by() as usize],
        retry_after_ms = decision.retry_after().map(|wait| wait.as_millis()),
        tenant = text(SubjectKind::Tenant),
        api_key = text(SubjectKind::ApiKey),
        ip = text(SubjectKind::Ip),
        route = text(SubjectKind::Route),
        request_id = request_id(identity),
        "refused a request (a sample)"
    );
}

fn request_id(identity: &Identity) -> Option<String> {
    identity.request_id().map(|id| Subject::Text(id).to_string())
}

/// Leaves the gist of an outage in the log, where it outlives the process.
pub(super) fn outage_closed(outage: &Outage) {
    let top = |kind| {
        let rows = outage.passed.get(&kind).into_iter().flatten().take(10);
        rows.map(|row| (&row.subject, row.requests)).collect::<Vec<_>>()
    };
    tracing::info!(
        target: "ratelimit::ledger",
        shard = outage.name,
        lasted_ms = outage.ended.map(|ended| ended.saturating_sub(outage.began) / 1_000),
        admitted = outage.admitted,
        refused = outage.refused,
        tenants = ?top(SubjectKind::Tenant),
        routes = ?top(SubjectKind::Route),
        networks = ?top(SubjectKind::Network),
        "what passed during the outage"
    );
}
