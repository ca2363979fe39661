//! Keeping the routes current.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    address::Address,
    connection::{Connection, Dialer, PATIENCE, Role},
    failure::{Failure, Kind},
    node::Node,
    router::Router,
    survey::{Layout, Survey},
};

/// A frozen primary causes no error, so its successor must be found by the clock.
const INTERVAL: Duration = Duration::from_millis(500);
const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// How long one server has to answer before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(100);
/// How long to look for a better account than a doubtful one, and among how many.
const SECOND_OPINIONS: (Duration, usize) = (Duration::from_millis(200), 3);

pub(crate) struct Discovery {
    pub router: Arc<Router>,
    sentinels: Vec<Arc<Node>>,
    known: Option<Survey>,
    round: usize,
}

impl Discovery {
    /// Finds the primaries and connects to them. It fails only where waiting would not help.
    pub(crate) async fn start(dialer: Dialer) -> Result<Self, Failure> {
        let router = Arc::new(Router::new(dialer));
        let mut this = Self { router, sentinels: Vec::new(), known: None, round: 0 };
        let mut failures = Vec::from_iter(this.refresh().await.err());
        let primaries = this.router.primaries();
        let connected = join_all(primaries.iter().map(|(_, node)| node.settled(PATIENCE))).await;
        failures.extend(connected.into_iter().filter_map(Result::err));
        if let Some(failure) = failures.iter().find(|f| f.kind == Kind::Misconfigured) {
            return Err(failure.clone());
        }
        for cause in failures {
            tracing::warn!(%cause, "cannot reach Redis; serving without it until it answers");
        }
        let Router { dialer, trouble, .. } = &*this.router;
        if dialer.location.sentinel.is_some() {
            let node = |seed: &Address| {
                Arc::new(Node::new(dialer.clone(), seed.clone(), Role::Sentinel, trouble.clone()))
            };
            this.sentinels = dialer.location.seeds.iter().map(node).collect();
        }
        Ok(this)
    }

    pub(crate) async fn run(mut self) {
        loop {
            sleep(MIN_INTERVAL).await;
            let _ = timeout(INTERVAL - MIN_INTERVAL, self.router.trouble.notified()).await;
            if let Err(cause) = self.refresh().await {
                tracing::debug!(%cause, "cannot read the layout of Redis");
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), Failure> {
        let found = self.best_survey().await.inspect_err(|failure| {
            if self.known.is_none() {
                self.router.set_unknown(failure.clone());
            }
        })?;
        self.round += 1;
        let before = self.primary_names();
        self.router.set_layout(&found.layout);
        let primaries = self.primary_names();
        if primaries != before {
            tracing::info!(%primaries, cluster = found.layout.is_cluster(), "found Redis");
        }
        self.known = Some(found);
        Ok(())
    }

    fn primary_names(&self) -> String {
        let primaries = self.router.primaries();
        let mut names: Vec<_> = primaries.iter().map(|(_, n)| n.address.to_string()).collect();
        names.sort();
        names.join(", ")
    }

    /// Asks one server after another until one is believed, without waiting for a silent one.
    async fn best_survey(&self) -> Result<Survey, Failure> {
        let epoch = self.known.as_ref().map_or(0, |known| known.standing.epoch);
        let (mut untried, mut asked) = (self.sources().into_iter(), FuturesUnordered::new());
        let (mut doubtful, mut failures, mut deadline) = (Vec::new(), Vec::new(), None);
        while doubtful.len() < SECOND_OPINIONS.1 && deadline.is_none_or(|at| Instant::now() < at) {
            asked.extend(untried.next().map(|(address, open)| self.ask(address, open)));
            match timeout(HEAD_START, asked.next()).await {
                Ok(Some(Ok(survey)))
                    if survey.standing.serves && survey.standing.epoch >= epoch =>
                {
                    return Ok(survey);
                }
                Ok(Some(Ok(survey))) => {
                    doubtful.push(survey);
                    deadline.get_or_insert(Instant::now() + SECOND_OPINIONS.0);
                }
                Ok(Some(Err(failure))) => failures.push(failure),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        doubtful.into_iter().max_by_key(|survey| survey.standing).ok_or_else(|| {
            let failure = failures.into_iter().min_by_key(|f| f.kind != Kind::Misconfigured);
            failure.unwrap_or_else(|| Failure::silence(self.router.dialer.location.describe()))
        })
    }

    /// Whom to ask: those we are connected to, taking turns, then replicas and seeds.
    fn sources(&self) -> Vec<(Address, Option<Arc<Connection>>)> {
        let location = &self.router.dialer.location;
        let nodes = match location.sentinel {
            Some(_) => self.sentinels.clone(),
            None => self.router.primaries().into_iter().map(|(_, node)| node).collect(),
        };
        let mut sources: Vec<_> = nodes.iter().map(|n| (n.address.clone(), n.current())).collect();
        sources.rotate_left(self.round.checked_rem(nodes.len()).unwrap_or(0));
        sources.sort_by_key(|(_, open)| open.is_none());
        let replicas = self.known.iter().map(|known| &known.layout).flat_map(Layout::replicas);
        for address in replicas.chain(&location.seeds) {
            if sources.iter().all(|(listed, _)| listed != address) {
                sources.push((address.clone(), None));
            }
        }
        sources
    }

    async fn ask(
        &self,
        address: Address,
        open: Option<Arc<Connection>>,
    ) -> Result<Survey, Failure> {
        let dialer = &self.router.dialer;
        let sentinel = dialer.location.sentinel.as_ref();
        let role = if sentinel.is_some() { Role::Sentinel } else { Role::Data };
        let connection = match open {
            Some(connection) => connection,
            None => Arc::new(dialer.open(&address, role).await?.0),
        };
        let survey = async {
            match sentinel {
                Some(sentinel) => connection.survey_sentinel(&sentinel.name).await,
                None => connection.survey().await,
            }
        };
        timeout(PATIENCE, survey).await.unwrap_or_else(|_| Err(Failure::silence(address)))
    }
}
