//! The state of the control plane, and the life of its background work.

use std::{
    sync::{
        Arc, Once, OnceLock, Weak,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use super::{
    Applied, Id, PolicyOwner, Time,
    audit::OwnEntries,
    background,
    coordination::{Coordination, Document},
    enforce::{Compiler, InForce},
    link::Link,
    record::{Key, Kind},
    reload,
    replica::Replica,
};
use crate::{Clock, Digest, Limiter, Policy, clock::Micros, limiter::Shared};

const LONGEST_START: Duration = Duration::from_secs(10);

/// A limiter's hold on its background work, which ends when this is dropped.
pub(crate) struct Control(pub(super) Arc<Plane>);

pub(super) struct Plane {
    pub(super) id: Id,
    pub(super) clock: Clock,
    /// The store's clock less ours, so that a rule expires everywhere at once.
    skew: AtomicI64,
    pub(super) owner: PolicyOwner,
    shared: OnceLock<Weak<Shared>>,
    pub(super) link: Option<Link>,
    pub(super) state: Mutex<State>,
    pub(super) in_force: Mutex<InForce>,
    pub(super) compiler: Mutex<Compiler>,
    /// Lets tasks queue for the compiler without blocking a thread each.
    pub(super) compiling: tokio::sync::Mutex<()>,
    /// Lets this instance add one version of the policy at a time.
    pub(super) publishing: tokio::sync::Mutex<()>,
    pub(super) changed: Notify,
    pub(super) report_due: Notify,
    started: Once,
    /// The background work holds a receiver for as long as it runs.
    closed: watch::Sender<bool>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) rules: Replica,
    /// Shared with the store only if that owns the policy.
    pub(super) policies: Replica,
    /// The policy that the limiter was built with, while the history is empty.
    pub(super) seed: Option<Arc<Policy>>,
    /// A new version that need not be parsed again.
    pub(super) parsed: Option<Arc<Policy>>,
    pub(super) audit: OwnEntries,
    pub(super) last_own_change: Option<Time>,
}

impl State {
    pub(super) fn replica(&mut self, document: Document) -> &mut Replica {
        match document {
            Document::Rules => &mut self.rules,
            Document::Policies => &mut self.policies,
        }
    }

    pub(super) fn generations(&self) -> (u64, u64) {
        (self.rules.records().generation(), self.policies.records().generation())
    }

    pub(super) fn lose_sight_of(&mut self, copy: usize, is_gone: bool) {
        self.rules.lose_sight_of(copy, is_gone);
        self.policies.lose_sight_of(copy, is_gone);
    }
}

impl Control {
    pub(crate) fn new(
        policy: &Arc<Policy>,
        managed: bool,
        store: Option<Arc<dyn Coordination>>,
        clock: &Clock,
    ) -> Self {
        let owner = match policy.path() {
            _ if managed => PolicyOwner::Store,
            Some(path) => PolicyOwner::File(path.to_owned()),
            None => PolicyOwner::Code,
        };
        let awaits_store = managed && store.is_some();
        let (version, digest) = ((!awaits_store).into(), Digest::of(policy.to_toml().as_bytes()));
        let plane = Plane {
            id: Id::new(clock.now()),
            clock: clock.clone(),
            skew: AtomicI64::new(0),
            owner,
            shared: OnceLock::new(),
            link: store.map(Link::new),
            state: Mutex::new(State { seed: Some(Arc::clone(policy)), ..State::default() }),
            in_force: Mutex::new(InForce { version, digest, canary: false, rules: 0, error: None }),
            compiler: Mutex::default(),
            compiling: tokio::sync::Mutex::default(),
            publishing: tokio::sync::Mutex::default(),
            changed: Notify::new(),
            report_due: Notify::new(),
            started: Once::new(),
            closed: watch::Sender::new(false),
        };
        if !awaits_store {
            plane.seed_if_empty();
        }
        Self(Arc::new(plane))
    }

    /// With neither a store nor a file, nothing runs until the first change.
    pub(crate) fn start(&self, shared: &Arc<Shared>) {
        let plane = &self.0;
        plane.shared.get_or_init(|| Arc::downgrade(shared));
        if plane.link.is_some() {
            plane.start();
        }
        if let PolicyOwner::File(path) = &plane.owner {
            let (plane, path) = (Arc::downgrade(plane), path.clone());
            background::spawn_thread(move || reload::watch(&plane, &path));
        }
    }

    pub(crate) async fn shutdown(&self) {
        self.0.closed.send_replace(true);
        self.0.closed.closed().await;
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.0.closed.send_replace(true);
    }
}

impl Plane {
    fn start(self: &Arc<Self>) {
        self.started.call_once(|| {
            let (plane, mut closed) = (Arc::clone(self), self.closed.subscribe());
            background::spawn(async move {
                let in_the_fleet = async {
                    if let Some(link) = &plane.link {
                        link.run(&plane).await;
                    }
                };
                tokio::select! {
                    biased;
                    _ = closed.wait_for(|closed| *closed) => {}
                    _ = async { tokio::join!(biased; in_the_fleet, plane.keep_enforcing()) } => {}
                }
                if let Some(link) = &plane.link {
                    link.leave(&plane).await;
                }
            });
        });
    }

    pub(super) fn shared(&self) -> Option<Arc<Shared>> {
        self.shared.get()?.upgrade()
    }

    pub(super) fn now(&self) -> Time {
        Time::new(self.clock.now().saturating_add_signed(self.skew.load(Relaxed)))
    }

    /// Takes in the store's time, read by a call that was `sent` at this time on our clock.
    pub(super) fn follow_clock(&self, store_time: Micros, sent: Micros) {
        let nearest = store_time.max(sent).min(self.clock.now());
        self.skew.store(store_time.wrapping_sub(nearest).cast_signed(), Relaxed);
    }

    pub(super) fn shared_documents(&self) -> &'static [Document] {
        match self.owner {
            PolicyOwner::Store => &[Document::Rules, Document::Policies],
            _ => &[Document::Rules],
        }
    }

    /// Enforces and spreads the record that this instance has just written.
    pub(super) async fn commit<T>(self: &Arc<Self>, key: Key, value: T) -> Applied<T> {
        self.start();
        self.changed.notify_one();
        let spread = async {
            let Some(link) = &self.link else { return true };
            link.rounds.run_now().await;
            let document = if key.0 == Kind::Policy { Document::Policies } else { Document::Rules };
            self.state.lock().replica(document).is_stored(key)
        };
        let (spread, ()) = tokio::join!(biased; spread, self.enforce_own_change());
        Applied { value, spread }
    }
}

impl Limiter {
    /// Waits until the fleet's rules and managed policy are in force here, or the store has been
    /// tried and is down. Call it before serving: it takes a few round trips, ten seconds at most.
    pub async fn ready(&self) {
        let plane = self.plane();
        if let Some(link) = &plane.link {
            let _ = timeout(LONGEST_START, link.rounds.first()).await;
            plane.enforce().await;
        }
    }

    pub(super) fn plane(&self) -> &Arc<Plane> {
        &self.0.control.0
    }
}
