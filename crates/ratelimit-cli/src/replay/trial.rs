//! One policy on the log's clock.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use futures_util::FutureExt;
use http::{HeaderName, Request, request::Parts};
use ratelimit_core::{
    Attribute, Clock, Decision, Identity, Limiter, Outcome, Policy, Scope, policy::Source,
};
use tower_ratelimit::steps;

use super::subjects::Subjects;
use crate::access_log::Entry;

/// Room for a whole fleet's buckets. Memory is taken only as they come, and idle ones are dropped.
const CAPACITY: usize = 16 << 20;

/// An entry in the form that the layer reads.
pub(super) struct Logged {
    time: Duration,
    peer: IpAddr,
    head: Parts,
    user: Option<Box<[u8]>>,
    status: u16,
}

impl From<Entry> for Logged {
    fn from(Entry { time, peer, method, uri, headers, user, status }: Entry) -> Self {
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri) = (method, uri);
        for (name, value) in headers {
            // A map holds tens of thousands; what a line has beyond that says nothing new.
            let _ = head.headers.try_append(name, value);
        }
        Self { time, peer, head, user, status }
    }
}

pub(super) struct Trial {
    pub(super) file: PathBuf,
    pub(super) policy: Policy,
    limiter: Limiter,
    clock: Clock,
    pub(super) refused: u64,
    pub(super) blocked: u64,
    /// Refused for an attribute that is missing, or is given twice.
    pub(super) unidentified: u64,
    /// Who was over each limit, in the policy's order.
    pub(super) over: Vec<Subjects>,
    /// Each limit's place in the policy, by its variant.
    places: Vec<Option<usize>>,
    /// The attributes that the policy looks at, and that no request has had yet.
    pub(super) unseen: Vec<Attribute>,
}

impl Trial {
    pub(super) fn new(file: &Path) -> Result<Self> {
        // Cut loose from its file, which a limiter would reload in the middle of the log.
        let policy = Policy::from_toml(Policy::from_file(file)?.to_toml())?;
        let clock = Clock::manual(Duration::ZERO);
        let builder = Limiter::builder(policy.clone()).clock(clock.clone()).telemetry(false);
        let limiter = builder.capacity(CAPACITY).build();
        let current = limiter.current();
        let declared = policy.identity().attributes().map(|(attribute, _)| attribute);
        Ok(Self {
            file: file.to_owned(),
            unseen: declared.filter(|attribute| current.uses(attribute)).cloned().collect(),
            over: policy.limits().iter().map(|limit| Subjects::new(limit, &policy)).collect(),
            places: vec![None; current.variants()],
            refused: 0,
            blocked: 0,
            unidentified: 0,
            policy,
            limiter,
            clock,
        })
    }

    /// The headers that can change what the policy decides.
    pub(super) fn headers_read(&self) -> impl Iterator<Item = HeaderName> {
        let settings = self.policy.identity();
        let sources = self.unseen.iter().flat_map(|attribute| settings.sources(attribute));
        let mut names: BTreeSet<_> = sources.filter_map(crate::description::header_of).collect();
        names.extend((settings.trusted_proxies().len() > 0).then(|| settings.client_ip_header()));
        names.into_iter().filter_map(|name| name.parse().ok())
    }

    pub(super) fn admits(&mut self, request: &mut Logged) -> bool {
        self.clock.set(request.time);
        let current = self.limiter.current();
        let Ok(mut identity) = steps::identify(&current, &mut request.head, Some(request.peer))
        else {
            self.unidentified += 1;
            self.refused += 1;
            return false;
        };
        if let Some(user) = request.user.as_ref().filter(|_| self.takes_user_from_code()) {
            identity.set(&Attribute::User, user);
        }
        self.unseen.retain(|attribute| identity.digest(attribute).is_none());

        // With no store and a manual clock, there is nothing to wait for.
        let decision = current.begin(&identity, Scope::default()).decision().now_or_never();
        let Some(mut decision) = decision else { return true };
        self.count(&decision, &identity);
        decision.complete(request.status);
        decision.is_allowed()
    }

    fn takes_user_from_code(&self) -> bool {
        self.policy.identity().sources(&Attribute::User).contains(&Source::Code)
    }

    fn count(&mut self, decision: &Decision, identity: &Identity) {
        self.refused += u64::from(!decision.is_allowed());
        self.blocked += u64::from(*decision.outcome() == Outcome::Blocked);
        self.unidentified += u64::from(matches!(decision.outcome(), Outcome::MissingAttribute(_)));
        for limit in decision.limits().filter(|limit| limit.exceeded) {
            let Some(place) = self.places.get_mut(limit.variant) else { continue };
            let mut limits = self.policy.limits().iter();
            *place = place.or_else(|| limits.position(|it| it.name == limit.name));
            if let Some(subjects) = place.and_then(|place| self.over.get_mut(place)) {
                subjects.add(identity, decision.time().as_secs());
            }
        }
    }
}
