//! `GET /degraded`: the fleet's ledger of outages.

use std::{cmp::Reverse, collections::BTreeMap};

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use ratelimit_core::{
    Limiter,
    store::Micros,
    telemetry::{self, SubjectKind},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::spreadsheet;
use crate::extract::Query;

const MOST_OUTAGES: usize = 200;
const MOST_ROWS: usize = 1_000;
const MOST_REQUEST_IDS: usize = 3;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Choice {
    /// `csv` gives a row for each subject of each outage.
    #[serde(default)]
    #[param(inline)]
    format: Format,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
}

/// A time in which `on_failure` decided a shard's buckets.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Outage {
    /// The shard's number, which a failover does not change.
    pub(super) shard: u8,
    /// Its address when the outage began.
    pub(super) address: String,
    /// What went wrong.
    pub(super) cause: String,
    #[schema(format = DateTime)]
    pub(super) start: String,
    /// Null while it goes on.
    #[schema(format = DateTime)]
    pub(super) end: Option<String>,
    /// False for a hiccup: some calls failed, but too few to open a breaker.
    breaker_opened: bool,
    /// How many instances saw it.
    instances: usize,
    /// The requests that passed without the shard's say.
    pub(super) admitted: u64,
    /// The requests that did not.
    pub(super) refused: u64,
    /// What passed, by tenant.
    pub(super) tenants: Vec<Passed>,
    /// What passed, by route.
    pub(super) routes: Vec<Passed>,
    /// What passed, by network.
    pub(super) networks: Vec<Passed>,
}

/// What passed of one subject. An outage's rows of one kind add up to its `admitted`.
#[derive(Debug, Default, Serialize, ToSchema)]
pub(super) struct Passed {
    /// Null for the rest: requests with no such subject, or with one too small for a row.
    pub(super) subject: Option<String>,
    pub(super) requests: u64,
    /// The ids of some of them, to look up in other logs.
    pub(super) request_ids: Vec<String>,
}

/// Each outage of the store, newest first, and what passed during it.
#[utoipa::path(get, path = "/degraded", tag = "monitoring", params(Choice), responses(
    (status = OK, description = "The ledger", content(([Outage] = "application/json"), (String = "text/csv"))),
))]
pub(super) async fn degraded(
    State(limiter): State<Limiter>,
    Query(Choice { format }): Query<Choice>,
) -> Response {
    let instances = limiter.instances().await;
    let outages = merged(instances.iter().map(|instance| &instance.telemetry.outages[..]));
    match format {
        Format::Json => Json(outages).into_response(),
        Format::Csv => spreadsheet::of(&outages),
    }
}

/// One instance's entry, with that instance's place among them all.
type Entry<'a> = (usize, &'a telemetry::Outage);

/// Joins the instances' entries that are about the same shard at the same time.
fn merged<'a>(ledgers: impl Iterator<Item = &'a [telemetry::Outage]>) -> Vec<Outage> {
    let ledgers = ledgers.enumerate();
    let mut entries: Vec<Entry> =
        ledgers.flat_map(|(nth, ledger)| ledger.iter().map(move |entry| (nth, entry))).collect();
    entries.sort_by_key(|(_, entry)| (entry.shard, entry.began));
    let mut groups = Vec::<(Micros, Vec<Entry>)>::new();
    for (nth, entry) in entries {
        let end = entry.ended.unwrap_or(Micros::MAX);
        match groups.last_mut() {
            Some((last_end, group))
                if group[0].1.shard == entry.shard
                    && entry.began <= last_end.saturating_add(telemetry::Outage::GAP) =>
            {
                *last_end = end.max(*last_end);
                group.push((nth, entry));
            }
            _ => groups.push((end, vec![(nth, entry)])),
        }
    }
    groups.sort_by_key(|(_, group)| {
        let is_hiccup = group.iter().all(|(_, entry)| !entry.breaker_opened);
        (is_hiccup, Reverse(group[0].1.began))
    });
    groups.truncate(MOST_OUTAGES);
    groups.sort_by_key(|(_, group)| Reverse(group[0].1.began));
    groups.iter().map(|(end, group)| joined(group, *end)).collect()
}

fn rfc_3339(micros: Micros) -> String {
    let time = i64::try_from(micros).ok().and_then(|it| Timestamp::from_microsecond(it).ok());
    format!("{:.3}", time.unwrap_or(Timestamp::MAX))
}

fn joined(group: &[Entry<'_>], end: Micros) -> Outage {
    let entries = || group.iter().map(|(_, entry)| *entry);
    let (_, first) = group[0];
    let opened = entries().find(|entry| entry.breaker_opened);
    let admitted = entries().map(|entry| entry.admitted).sum();
    let passed = |kind| rows(entries(), kind, admitted);
    let mut instances: Vec<_> = group.iter().map(|(nth, _)| nth).collect();
    instances.sort_unstable();
    instances.dedup();
    Outage {
        shard: first.shard.0,
        address: first.name.clone(),
        cause: opened.unwrap_or(first).cause.clone(),
        start: rfc_3339(first.began),
        end: (end < Micros::MAX).then(|| rfc_3339(end)),
        breaker_opened: opened.is_some(),
        instances: instances.len(),
        admitted,
        refused: entries().map(|entry| entry.refused).sum(),
        tenants: passed(SubjectKind::Tenant),
        routes: passed(SubjectKind::Route),
        networks: passed(SubjectKind::Network),
    }
}

fn rows<'a>(
    entries: impl Iterator<Item = &'a telemetry::Outage>,
    kind: SubjectKind,
    admitted: u64,
) -> Vec<Passed> {
    let mut by_subject = BTreeMap::<&str, Passed>::new();
    for own in entries.filter_map(|entry| entry.passed.get(&kind)).flatten() {
        let row = by_subject.entry(&own.subject).or_default();
        row.subject.get_or_insert_with(|| own.subject.to_string());
        row.requests += own.requests;
        row.request_ids.extend(own.request_id.as_deref().map(str::to_owned));
        row.request_ids.truncate(MOST_REQUEST_IDS);
    }
    let mut rows: Vec<_> = by_subject.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.requests));
    rows.truncate(MOST_ROWS);
    let requests = admitted.saturating_sub(rows.iter().map(|row| row.requests).sum());
    rows.extend((requests > 0).then(|| Passed { requests, ..Passed::default() }));
    rows
}

#[cfg(test)]
mod tests {
    use ratelimit_core::store::Tag;

    use super::*;

    fn entry(shard: u8, began: u64, ended: Option<u64>) -> telemetry::Outage {
        let (began, ended) = (began * 1_000_000, ended.map(|ended| ended * 1_000_000));
        telemetry::Outage { shard: Tag(shard), began, ended, admitted: 1, ..Default::default() }
    }

    #[test]
    fn entries_are_joined_by_shard_and_time() {
        let ours = [entry(0, 10, Some(20)), entry(0, 40, Some(50)), entry(0, 100, Some(101))];
        let theirs = [entry(0, 11, Some(45)), entry(7, 12, Some(13)), entry(0, 102, None)];
        let seconds = |time: String| time.parse::<Timestamp>().unwrap().as_second();
        let outages = merged([&ours[..], &theirs].into_iter()).into_iter().map(|it| {
            let end = it.end.map(seconds);
            (it.shard, seconds(it.start), end, it.instances, it.admitted)
        });
        let expected = [(0, 100, None, 2, 2), (7, 12, Some(13), 1, 1), (0, 10, Some(50), 2, 3)];
        assert_eq!(outages.collect::<Vec<_>>(), expected);
    }
}
