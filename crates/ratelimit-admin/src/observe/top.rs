//! `GET /top`: the fleet's top talkers.

use std::{cmp::Reverse, collections::BTreeMap};

use axum::{Json, extract::State};
use ratelimit_core::{
    Limiter,
    telemetry::{Report, Span, SubjectKind, is_anomalous, is_verbatim},
};
use serde::{Deserialize, Serialize};
use utoipa::{
    IntoParams, ToSchema,
    openapi::{Object, ObjectBuilder, Type},
};

use super::rounded;
use crate::extract::Query;

/// So many of the busiest of each kind, of the most refused, and of the anomalous.
const SHOWN: usize = 20;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Choice {
    /// How far back to count. Default: `5m`.
    #[param(schema_with = spans, required = false)]
    window: Option<Span>,
    /// Only subjects of this kind.
    #[param(schema_with = kinds, required = false)]
    kind: Option<SubjectKind>,
}

fn spans() -> Object {
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["1m", "5m", "1h"])).build()
}

fn kinds() -> Object {
    let names = SubjectKind::ALL.map(SubjectKind::name);
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)).build()
}

/// One subject's traffic across the fleet.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct TopTalker {
    #[schema(schema_with = kinds)]
    kind: SubjectKind,
    /// Its text; for an API key, the digest.
    subject: String,
    /// False if a rule naming it would miss: it was cut short, is no UTF-8, or has outer spaces.
    verbatim: bool,
    /// Its requests in the window, admitted or not.
    requests: u64,
    /// Those that were refused.
    refused: u64,
    /// The limit that refused it last, on the instance that refused it most.
    limit: Option<String>,
    /// Its requests a second in the window.
    rate: f64,
    /// Its requests a second in the median minute of the last hour, once that is known.
    usual_rate: Option<f64>,
    /// Whether its rate in the last minute is at least five times that.
    anomalous: bool,
}

/// The busiest and the most refused tenants, routes, networks, API keys and addresses.
///
/// The list is ordered by kind, then by requests.
#[utoipa::path(get, path = "/top", tag = "monitoring", params(Choice), responses(
    (status = OK, description = "The top talkers", body = [TopTalker]),
))]
pub(super) async fn top(
    State(limiter): State<Limiter>,
    Query(Choice { window, kind }): Query<Choice>,
) -> Json<Vec<TopTalker>> {
    let reports: Vec<_> = limiter.instances().await.into_iter().map(|it| it.telemetry).collect();
    let kinds = SubjectKind::ALL.into_iter().filter(|each| kind.is_none_or(|kind| kind == *each));
    let span = window.unwrap_or(Span::FiveMinutes);
    Json(kinds.flat_map(|kind| top_of(&reports, span, kind)).collect())
}

#[derive(Debug, Default)]
struct Sum<'a> {
    requests: u64,
    refused: u64,
    /// With the refusals of the instance that named it.
    limit: Option<(u64, &'a str)>,
    rate: f64,
    usual: Option<f64>,
    /// The part of `rate` on instances that are old enough to know what is usual.
    comparable_rate: f64,
}

fn sums(reports: &[Report], span: Span, kind: SubjectKind) -> BTreeMap<&str, Sum<'_>> {
    let mut sums = BTreeMap::<_, Sum>::new();
    for window in reports.iter().flat_map(|report| &report.top).filter(|it| it.span == span) {
        for talker in window.talkers.iter().filter(|talker| talker.kind == kind) {
            let sum = sums.entry(&*talker.subject).or_default();
            let rate = talker.requests as f64 / window.seconds;
            sum.requests += talker.requests;
            sum.refused += talker.refused;
            sum.limit = sum.limit.max(talker.limit.as_deref().map(|name| (talker.refused, name)));
            sum.rate += rate;
            if let Some(usual) = talker.usual {
                *sum.usual.get_or_insert(0.0) += usual;
                sum.comparable_rate += rate;
            }
        }
    }
    sums
}

fn top_of(reports: &[Report], span: Span, kind: SubjectKind) -> Vec<TopTalker> {
    let last_minute = sums(reports, Span::Minute, kind);
    let talkers = sums(reports, span, kind).into_iter().map(|(subject, sum)| {
        let now = last_minute.get(subject);
        TopTalker {
            kind,
            subject: subject.to_owned(),
            // Rules trim their values.
            verbatim: is_verbatim(subject) && subject.trim() == subject,
            requests: sum.requests,
            refused: sum.refused,
            limit: sum.limit.map(|(_, name)| name.to_owned()),
            rate: rounded(sum.rate),
            usual_rate: now.and_then(|now| now.usual).map(rounded),
            anomalous: now.is_some_and(|now| is_anomalous(now.comparable_rate, now.usual)),
        }
    });
    let (mut rest, mut shown): (Vec<_>, Vec<_>) = (talkers.collect(), Vec::new());
    let measures: [fn(&TopTalker) -> u64; 3] =
        [|it| it.requests, |it| it.refused, |it| if it.anomalous { it.requests } else { 0 }];
    for measure in measures {
        rest.sort_by_key(|talker| Reverse(measure(talker)));
        let count = rest.iter().take(SHOWN).filter(|talker| measure(talker) > 0).count();
        shown.extend(rest.drain(..count));
    }
    shown.sort_by_key(|talker| Reverse(talker.requests));
    shown
}
