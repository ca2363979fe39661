//! Adding, listing and ending blocks, allows and overrides.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Action, Applied, ControlError, Id, LiveRule, Why,
    error::invalid,
    record::{Key, Kind, Record},
    records::Records,
    stored,
};
use crate::{
    Identity, Limiter, Outcome, Policy, Scope,
    gauge::Checks,
    rules::{Override, Rule},
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const LONGEST_DURATION: Duration = DAY.saturating_mul(3660);

/// How long a shard or an instance can be cut off, and yet bring no ended rule back.
const END_LIFETIME: Duration = DAY.saturating_mul(30);

const MAX_RULE_BYTES: usize = 4 << 20;

impl Limiter {
    /// Adds a block, an allow or an override to the whole fleet, for `duration` or until it is
    /// ended.
    pub async fn add_rule(
        &self,
        rule: Rule,
        duration: Option<Duration>,
        why: &Why,
    ) -> Result<Applied<LiveRule>, ControlError> {
        let (plane, policy) = (self.plane(), self.policy());
        why.check()?;
        rule.check(&policy)?;
        if duration.is_some_and(|duration| duration.is_zero() || duration > LONGEST_DURATION) {
            return Err(invalid("duration", "it is zero, or over ten years", "write such as 30m"));
        }
        let text = stored::encode(&rule);
        if text.len() > MAX_RULE_BYTES {
            let cause = format!("the rule is over {} MiB", MAX_RULE_BYTES >> 20);
            return Err(invalid("match", cause, "split it into several"));
        }
        let (why, now) = (why.redacted(&text), plane.now());
        let (live, entry) = {
            let mut state = plane.state.lock();
            state.rules.expire(now);
            let records = state.rules.records();
            if !records.has_room_for_a_rule(text.len()) {
                return Err(ControlError::Full);
            }
            let (id, before) = (records.new_id(Kind::Rule, now), replaced(&rule, records, &policy));
            let live = LiveRule { id, rule, why, expires_at: duration.map(|d| now.plus(d)) };
            state.rules.write(Record::Rule(live.clone()), now);
            let [action, _] = actions(&live.rule);
            let entry = plane.audit(&mut state, action, &live.why, [before, described(&live)]);
            (live, entry)
        };
        entry.log();
        Ok(plane.commit(Key(Kind::Rule, live.id), live).await)
    }

    /// Ends a rule on the whole fleet.
    pub async fn end_rule(&self, id: Id, why: &Why) -> Result<Applied<LiveRule>, ControlError> {
        why.check()?;
        let live = self.rule(id).await.ok_or(ControlError::NoSuchRule)?;
        let (plane, before) = (self.plane(), described(&live));
        let (why, now) = (why.redacted(&before.to_string()), plane.now());
        let until = live.expires_at.unwrap_or(now.plus(END_LIFETIME)).min(now.plus(END_LIFETIME));
        let (end, entry) = {
            let mut state = plane.state.lock();
            let records = state.rules.records();
            records.get(Key(Kind::Rule, id)).ok_or(ControlError::NoSuchRule)?;
            let end = records.new_id(Kind::End, now);
            state.rules.write(Record::End { id: end, rule: id, until }, now);
            let [_, action] = actions(&live.rule);
            (end, plane.audit(&mut state, action, &why, [before, Value::Null]))
        };
        entry.log();
        Ok(plane.commit(Key(Kind::End, end), live).await)
    }

    /// The live rule with this id, even if another instance has only just added it.
    pub async fn rule(&self, id: Id) -> Option<LiveRule> {
        let plane = self.plane();
        let find = || {
            let mut state = plane.state.lock();
            state.rules.expire(plane.now());
            state.rules.records().get(Key(Kind::Rule, id))?.as_rule().cloned()
        };
        if let (None, Some(link)) = (find(), &plane.link) {
            link.rounds.run_now().await;
        }
        find()
    }

    /// What settles a request of `identity` before any bucket does, such as a block or an allow.
    /// [`Outcome::Admitted`] if it is up to the buckets. Nothing is charged.
    pub fn screen(&self, identity: &Identity) -> Outcome {
        self.current().book().select(identity, Scope::default(), &mut Checks::new())
    }

    /// The live rules, newest first.
    pub fn rules(&self) -> Vec<LiveRule> {
        let plane = self.plane();
        let records: Vec<_> = {
            let mut state = plane.state.lock();
            state.rules.expire(plane.now());
            state.rules.records().of_kind(Kind::Rule).rev().cloned().collect()
        };
        records.iter().filter_map(|record| record.as_rule()).cloned().collect()
    }
}

/// Those of adding it and of ending it.
fn actions(rule: &Rule) -> [Action; 2] {
    match rule {
        Rule::Block(_) => [Action::AddBlock, Action::EndBlock],
        Rule::Allow(_) => [Action::AddAllow, Action::EndAllow],
        Rule::Override(_) => [Action::AddOverride, Action::EndOverride],
    }
}

fn described(live: &LiveRule) -> Value {
    let mut value = match &live.rule {
        Rule::Block(callers) | Rule::Allow(callers) => json!({ "match": callers }),
        Rule::Override(change) => json!(change),
    };
    (value["id"], value["expires_at"]) = (json!(live.id), json!(live.expires_at));
    value
}

/// What an override takes the place of: an older one for the same requests, or the policy's rate.
fn replaced(rule: &Rule, records: &Records, policy: &Policy) -> Value {
    let Rule::Override(new) = rule else { return Value::Null };
    let is_alike = |old: &Override| {
        (&old.matching, &old.limit, &old.routes, &old.per, old.rate.is_some())
            == (&new.matching, &new.limit, &new.routes, &new.per, new.rate.is_some())
    };
    let older = records.rules().rfind(|old| matches!(&old.rule, Rule::Override(o) if is_alike(o)));
    let own = new.limit.as_deref().and_then(|name| policy.limit(name));
    match (older, own) {
        (Some(older), _) => described(older),
        (None, Some(limit)) => json!({ "limit": limit.name, "rate": limit.allowance() }),
        (None, None) if new.rate.is_none() => json!({ "on_failure": policy.store().on_failure() }),
        (None, None) => Value::Null,
    }
}
