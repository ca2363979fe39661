//! What blocks, allows and overrides have in common.

use std::time::Duration;

use axum::response::Response;
use ratelimit_core::{
    Attribute, Limiter, Policy,
    control::{Applied, ControlError, Id, LiveRule, Time, Why},
    policy::{Allowance, Match, OnFailure, Period, Share},
    rules::{Override, Rule},
};
use serde::Serialize;
use utoipa::ToSchema;

use super::Reach;
use crate::{
    extract::{Json, off_the_runtime},
    page::Page,
    problem::Problem,
};

/// Which of the three lists a path is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum List {
    Blocks,
    Allows,
    Overrides,
}

/// A block, an allow or an override.
#[derive(Serialize, ToSchema)]
#[schema(as = Rule)]
pub(super) struct RuleView {
    /// What a DELETE names it by.
    #[schema(value_type = String)]
    id: Id,
    /// Whom it is for, with digests for API keys.
    #[serde(rename = "match")]
    #[schema(value_type = Object)]
    matching: Match,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    routes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    per: Option<Vec<Attribute>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    rate: Option<Allowance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    on_failure: Option<OnFailure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    degraded_share: Option<Share>,
    operator: String,
    reason: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    expires_at: Option<Time>,
    /// Why it has no effect under the policy in force, if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    dormant: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct RuleChange {
    #[serde(flatten)]
    rule: RuleView,
    #[serde(flatten)]
    reach: Reach,
}

pub(super) type Changed = Result<Json<RuleChange>, Problem>;

impl RuleView {
    fn new(live: LiveRule, policy: &Policy) -> Self {
        let dormant = live.rule.check(policy).err().map(|error| error.to_string());
        let Override { name, matching, limit, routes, per, rate, on_failure, degraded_share } =
            match live.rule {
                Rule::Block(matching) | Rule::Allow(matching) => {
                    Override { matching, ..Override::default() }
                }
                Rule::Override(change) => change,
            };
        Self {
            id: live.id,
            matching,
            name: Some(name).filter(|name| !name.is_empty()),
            limit,
            routes,
            per,
            rate,
            on_failure,
            degraded_share,
            operator: live.why.operator,
            reason: live.why.reason,
            created_at: live.id.time(),
            expires_at: live.expires_at,
            dormant,
        }
    }
}

impl List {
    fn holds(self, live: &LiveRule) -> bool {
        self == match live.rule {
            Rule::Block(_) => Self::Blocks,
            Rule::Allow(_) => Self::Allows,
            Rule::Override(_) => Self::Overrides,
        }
    }

    pub(super) async fn show(self, limiter: Limiter, page: Page) -> Result<Response, Problem> {
        off_the_runtime(move || {
            let (mut rules, policy) = (limiter.rules(), limiter.policy());
            rules.retain(|live| self.holds(live));
            Ok(page.of(rules, |live| RuleView::new(live, &policy)))
        })
        .await
    }

    pub(super) async fn end(self, limiter: &Limiter, id: &str, why: &Why) -> Changed {
        let id = id.parse().map_err(|_| ControlError::NoSuchRule)?;
        limiter.rule(id).await.filter(|live| self.holds(live)).ok_or(ControlError::NoSuchRule)?;
        Ok(reply(limiter, limiter.end_rule(id, why).await?))
    }
}

pub(super) async fn add(
    limiter: &Limiter,
    rule: Rule,
    duration: Option<&str>,
    why: &Why,
) -> Changed {
    let duration = duration.map(parse_duration).transpose()?;
    Ok(reply(limiter, limiter.add_rule(rule, duration, why).await?))
}

fn parse_duration(text: &str) -> Result<Duration, Problem> {
    text.parse().map(Period::duration).map_err(|error| Problem::invalid("duration", error))
}

fn reply(limiter: &Limiter, applied: Applied<LiveRule>) -> Json<RuleChange> {
    let rule = RuleView::new(applied.value, &limiter.policy());
    Json(RuleChange { rule, reach: Reach::new(applied.spread) })
}
