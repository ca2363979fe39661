//! Staying connected to one server.

use std::{sync::Arc, time::Duration};

use fred::types::ConnectHandle;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    address::Address,
    connection::{Connection, Dialer, PATIENCE, Role, cause_of_end},
    failure::{Failure, Kind},
    script::BUCKETS,
};

const PING_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// How long a call waits for a connection that is expected to open.
const CONNECTING_WAIT: Duration = Duration::from_millis(500);

/// A server, and a task that keeps a connection to it until this is dropped.
pub(crate) struct Node {
    pub address: Address,
    state: watch::Receiver<State>,
    reopen: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

enum State {
    /// The first try, or the first after a sound connection ended. Calls wait for it, so that a
    /// redirect or an idle timeout is no outage.
    Connecting,
    Up(Arc<Connection>),
    /// Calls fail at once.
    Down(Failure),
}

impl State {
    fn outcome(&self) -> Option<Result<Arc<Connection>, Failure>> {
        match self {
            Self::Up(connection) if !connection.is_closed() => Some(Ok(Arc::clone(connection))),
            Self::Down(failure) => Some(Err(failure.clone())),
            _ => None,
        }
    }
}

impl Node {
    /// `trouble` is notified whenever the server cannot be reached.
    pub(crate) fn new(
        dialer: Arc<Dialer>,
        address: Address,
        role: Role,
        trouble: Arc<Notify>,
    ) -> Self {
        let (publish, state) = watch::channel(State::Connecting);
        let reopen = Arc::new(Notify::new());
        let keeper =
            Keeper { dialer, address: address.clone(), role, publish, reopen: reopen.clone() };
        let _task = AbortOnDropHandle::new(tokio::spawn(keeper.run(trouble)));
        Self { address, state, reopen, _task }
    }

    /// The connection, if one is open now.
    pub(crate) fn current(&self) -> Option<Arc<Connection>> {
        self.state.borrow().outcome()?.ok()
    }

    /// The connection to send a call on.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let outcome = self.state.borrow().outcome();
        let outcome = match outcome {
            Some(outcome) => outcome,
            None => Box::pin(self.settled(CONNECTING_WAIT)).await,
        };
        outcome.map_err(Failure::into_unavailable)
    }

    /// Waits until the server is known to be up or down.
    pub(crate) async fn settled(&self, patience: Duration) -> Result<Arc<Connection>, Failure> {
        let (mut state, mut outcome) = (self.state.clone(), None);
        let known = state.wait_for(|state| {
            outcome = state.outcome();
            outcome.is_some()
        });
        let _ = timeout(patience, known).await;
        outcome.unwrap_or_else(|| Err(Failure::silence(&self.address)))
    }

    /// Has the connection replaced soon, in case the server's name now leads elsewhere.
    pub(crate) fn reopen(&self) {
        self.reopen.notify_one();
    }
}

struct Keeper {
    dialer: Arc<Dialer>,
    address: Address,
    role: Role,
    publish: watch::Sender<State>,
    reopen: Arc<Notify>,
}

impl Keeper {
    async fn run(self, trouble: Arc<Notify>) {
        let mut cluster_was_down = false;
        loop {
            let failure = match self.open(cluster_was_down).await {
                Ok((connection, task)) => match self.serve(connection, task).await {
                    Some(failure) => failure,
                    None => {
                        self.publish.send_replace(State::Connecting);
                        cluster_was_down = false;
                        continue;
                    }
                },
                Err(failure) => failure,
            };
            cluster_was_down = matches!(failure.kind, Kind::ClusterDown { .. });
            self.publish.send_replace(State::Down(failure));
            trouble.notify_one();
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn open(&self, cluster_was_down: bool) -> Result<(Connection, ConnectHandle), Failure> {
        let (connection, task) = self.dialer.open(&self.address, self.role).await?;
        let prepare = async {
            // fred drops the connection and logs a warning at each CLUSTERDOWN, so ask first.
            if cluster_was_down && !connection.cluster_info().await?.serves {
                let kind = Kind::ClusterDown { this_call: true };
                return Err(Failure::new(kind, &self.address, "CLUSTERDOWN The cluster is down"));
            }
            if self.role == Role::Data {
                BUCKETS.preload(&connection).await?;
            }
            Ok(())
        };
        timeout(PATIENCE, prepare)
            .await
            .unwrap_or_else(|_| Err(Failure::silence(&self.address)))?;
        Ok((connection, task))
    }

    /// Offers the connection until it ends. `None` if a new one is likely to work.
    async fn serve(&self, connection: Connection, task: ConnectHandle) -> Option<Failure> {
        let (connection, opened) = (Arc::new(connection), Instant::now());
        self.publish.send_replace(State::Up(Arc::clone(&connection)));
        let silence = async {
            loop {
                sleep(PING_INTERVAL).await;
                match connection.ping(PATIENCE).await {
                    Err(failure) if failure.kind == Kind::Silent => return failure,
                    _ => {}
                }
            }
        };
        let reopen = async {
            sleep(PING_INTERVAL).await;
            self.reopen.notified().await;
        };
        tokio::select! {
            ended = task => {
                let failure = Failure::of_call(&self.address, &cause_of_end(ended), true);
                let by_chance = failure.kind == Kind::InDoubt && opened.elapsed() > RETRY_INTERVAL;
                (!by_chance).then_some(failure)
            }
            failure = silence => {
                connection.close();
                Some(failure)
            }
            () = reopen => None,
        }
    }
}
