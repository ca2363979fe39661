//! One socket to one server.
//!
//! fred never reconnects or retries here. A retry could charge twice, and what it queues during an
//! outage has no bound and runs long after its caller has gone. When the socket fails, the
//! [`Connection`] is over, and whoever still needs one opens another.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use fred::{
    error::{Error, ErrorKind},
    prelude::{
        Client, ClientLike, Config, ConnectionConfig, EventInterface, ServerConfig, TcpConfig,
        TlsConfig,
    },
    types::{ClusterHash, ConnectHandle, CustomCommand, Value, config::Server},
};
use tokio::{task::AbortHandle, time::timeout};

use crate::{
    address::Address,
    failure::{Failure, Kind},
    location::Location,
};

/// Longer than this, and the system's own next try at a lost SYN would be a slow one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a server may be silent before its connection is given up.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const MAX_CALLS_IN_FLIGHT: u64 = 8192;

/// Opens connections.
#[derive(Debug)]
pub(crate) struct Dialer {
    pub location: Location,
    pub tls: Option<TlsConfig>,
}

/// What a server is to us.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Data,
    Sentinel,
}

impl Dialer {
    /// Returns the connection, and the task that serves it and ends with it.
    pub(crate) async fn open(
        &self,
        address: &Address,
        role: Role,
    ) -> Result<(Connection, ConnectHandle), Failure> {
        let opened = self.open_as(address, role, None).await;
        // Hosted clusters announce IP addresses, and hold a certificate for the name in the URL.
        match (&opened, self.location.seeds.iter().find(|seed| !seed.is_ip())) {
            (Err(failure), Some(named))
                if address.is_ip() && failure.to_string().contains("NotValidForName") =>
            {
                self.open_as(address, role, Some(named.host.clone())).await
            }
            _ => opened,
        }
    }

    async fn open_as(
        &self,
        address: &Address,
        role: Role,
        tls_name: Option<String>,
    ) -> Result<(Connection, ConnectHandle), Failure> {
        let (login, database) = match (role, &self.location.sentinel) {
            (Role::Sentinel, Some(sentinel)) => (&sentinel.login, 0),
            _ => (&self.location.login, self.location.database),
        };
        let server = Server::new_with_tls(&*address.host, address.port, tls_name);
        let config = Config {
            server: ServerConfig::Centralized { server },
            username: login.username.clone(),
            password: login.password.clone(),
            database: (database != 0).then_some(database),
            tls: self.tls.clone(),
            ..Config::default()
        };
        let tuning = ConnectionConfig {
            connection_timeout: CONNECT_TIMEOUT,
            internal_command_timeout: PATIENCE,
            max_command_attempts: 1,
            tcp: TcpConfig { nodelay: Some(true), ..TcpConfig::default() },
            ..ConnectionConfig::default()
        };
        let client = Client::new(config, None, Some(tuning), None);
        // fred logs an error that nobody listens for, and a server's error may quote the login.
        let _errors = client.error_rx();
        let mut task = client.connect();
        let connection = Connection {
            address: address.clone(),
            client,
            task: task.abort_handle(),
            sent: AtomicU64::new(0),
            answered: AtomicU64::new(0),
        };
        // fred holds the ping until its handshake is done, and ends the task if that fails.
        let pinged = timeout(CONNECT_TIMEOUT + PATIENCE, connection.client.ping::<()>(None));
        let error = tokio::select! {
            biased;
            ended = &mut task => cause_of_end(ended),
            pinged = pinged => match pinged {
                Ok(Ok(())) => return Ok((connection, task)),
                Ok(Err(error)) => error,
                Err(_) => return Err(Failure::silence(address)),
            },
        };
        Err(match (error.kind(), &self.tls) {
            // A plain server never answers a TLS greeting.
            (ErrorKind::Timeout, Some(_)) => {
                Failure::new(Kind::Silent, address, "no reply; is it up, and does it speak TLS?")
            }
            (ErrorKind::Timeout, None) => Failure::silence(address),
            _ => Failure::of_handshake(address, &error),
        })
    }
}

/// Why a connection's task ended.
pub(crate) fn cause_of_end(ended: Result<Result<(), Error>, tokio::task::JoinError>) -> Error {
    ended.ok().and_then(Result::err).unwrap_or_else(Error::new_canceled)
}

/// An open socket, closed when this is dropped.
pub(crate) struct Connection {
    pub address: Address,
    client: Client,
    task: AbortHandle,
    /// Replies come in order, so the gap between these two also counts the calls whose callers
    /// have given up, and which fred still holds.
    sent: AtomicU64,
    answered: AtomicU64,
}

impl Connection {
    /// Sends a command, once.
    pub(crate) async fn call(
        &self,
        name: &'static str,
        args: Vec<Value>,
    ) -> Result<Value, Failure> {
        self.ensure_room()?;
        self.await_reply(self.client.custom(command(name), args)).await
    }

    /// Sends a command to a node that is importing its slot.
    pub(crate) async fn call_asking(
        &self,
        name: &'static str,
        args: Vec<Value>,
    ) -> Result<Value, Failure> {
        self.ensure_room()?;
        // `ASKING` covers the next command only, so no other caller's may come between.
        let pipeline = self.client.pipeline();
        self.await_reply(async {
            pipeline.custom::<(), Value>(command("ASKING"), Vec::new()).await?;
            pipeline.custom::<(), Value>(command(name), args).await?;
            pipeline.last().await
        })
        .await
    }

    /// Asks for a sign of life. fred's own check never fires under steady traffic.
    pub(crate) async fn ping(&self, patience: Duration) -> Result<Value, Failure> {
        let ping = self.await_reply(self.client.custom(command("PING"), Vec::<Value>::new()));
        timeout(patience, ping).await.unwrap_or_else(|_| Err(Failure::silence(&self.address)))
    }

    fn ensure_room(&self) -> Result<(), Failure> {
        let in_flight = self.sent.load(Relaxed).saturating_sub(self.answered.load(Relaxed));
        let cause = match in_flight {
            _ if self.is_closed() => "the connection is closed",
            MAX_CALLS_IN_FLIGHT.. => "too many calls await a reply",
            _ => return Ok(()),
        };
        Err(Failure::new(Kind::Unavailable, &self.address, cause))
    }

    async fn await_reply(
        &self,
        call: impl Future<Output = Result<Value, Error>>,
    ) -> Result<Value, Failure> {
        let number = self.sent.fetch_add(1, Relaxed) + 1;
        let first_in_line = self.answered.load(Relaxed) + 1 == number;
        let reply = call.await;
        self.answered.fetch_max(number, Relaxed);
        reply.map_err(|error| {
            let alone = first_in_line && self.sent.load(Relaxed) == number;
            Failure::of_call(&self.address, &error, alone)
        })
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// fred's `is_connected` stays true after the socket has failed.
    pub(crate) fn is_closed(&self) -> bool {
        self.task.is_finished()
    }

    /// Closes the socket, and fails the calls on it. fred's `quit` would wait for a frozen server.
    pub(crate) fn close(&self) {
        self.task.abort();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn command(name: &'static str) -> CustomCommand {
    CustomCommand::new_static(name, ClusterHash::FirstKey, false)
}
