//! Refilling a subject's buckets.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{
    Action, Applied, ControlError, Why,
    background::to_the_end,
    error::invalid,
    record::{Key, Kind, Record},
};
use crate::{Attribute, Decision, Identity, Limiter, Limits, Outcome};

/// How long an instance can be cut off from the store, and still learn of a reset.
const LIFETIME: Duration = Duration::from_secs(3600);

impl Limiter {
    /// Refills the buckets of `identity` on the whole fleet, and says how they then stand.
    ///
    /// A global limit is refilled only when `limit` names it. Concurrency slots stay taken.
    pub async fn reset(
        &self,
        identity: &Identity,
        limit: Option<&str>,
        why: &Why,
    ) -> Result<Applied<Decision>, ControlError> {
        why.check()?;
        let (limiter, identity, why) = (self.clone(), identity.clone(), why.clone());
        let limit = limit.map(str::to_owned);
        to_the_end(async move {
            let limits = limit.as_deref().map_or(Limits::Matching, Limits::Named);
            limiter.reset_now(&identity, limits, &why).await
        })
        .await
    }

    async fn reset_now(
        &self,
        identity: &Identity,
        limits: Limits<'_>,
        why: &Why,
    ) -> Result<Applied<Decision>, ControlError> {
        // Reading first also finds a dead shard before any bucket is touched.
        let before = self.usage(identity, limits).await?;
        if *before.outcome() == Outcome::UnknownLimit {
            return Err(invalid("limit", "there is no such limit", "name one of the policy's"));
        }
        let after = self.refill(identity, limits).await?;
        if after.checks.is_empty() {
            let hint = "give every attribute that a limit counts by, or name a global limit";
            return Err(invalid("identity", "it has no buckets", hint));
        }

        let (plane, subject) = (self.plane(), self.described(identity));
        let why = why.redacted(&subject.to_string());
        let standing = [&before, &after].map(|decision| {
            let limits =
                decision.limits().map(|l| json!({ "name": l.name, "remaining": l.remaining }));
            json!({ "identity": subject, "limits": limits.collect::<Value>() })
        });
        let (buckets, now) = (after.checks.iter().map(|check| check.id).collect(), plane.now());
        let (id, entry) = {
            let mut state = plane.state.lock();
            let id = state.rules.records().new_id(Kind::Reset, now);
            state.rules.write(Record::Reset { id, buckets, until: now.plus(LIFETIME) }, now);
            (id, plane.audit(&mut state, Action::Reset, &why, standing))
        };
        entry.log();
        Ok(plane.commit(Key(Kind::Reset, id), after).await)
    }

    fn described(&self, identity: &Identity) -> Value {
        let policy = self.policy();
        let declared = policy.identity().attributes().map(|(attribute, _)| attribute);
        let texts = declared.chain([&Attribute::Route]).filter_map(|attribute| {
            Some((
                attribute.name(),
                String::from_utf8_lossy(identity.value(attribute)?).into_owned(),
            ))
        });
        let ip = identity.client_ip().map(|ip| ("ip", ip.to_string()));
        let key = identity.digest(&Attribute::ApiKey).map(|digest| ("api_key", digest.to_string()));
        let fields = texts.chain(ip).chain(key).map(|(name, text)| (name.to_owned(), text.into()));
        fields.collect::<Map<_, _>>().into()
    }
}
