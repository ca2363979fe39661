//! What went wrong, and what follows from it.

use std::fmt;

use fred::error::{Error, ErrorKind};
use ratelimit_core::store::StoreError;

use crate::address::Address;

/// A failed call or connection.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub kind: Kind,
    message: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Kind {
    /// The call did not run.
    Unavailable,
    /// The call may have run.
    InDoubt,
    /// Waiting will not help: a password, a certificate or a name is wrong.
    Misconfigured,
    /// The server did not answer in time.
    Silent,
    NoScript,
    ReadOnly,
    /// The slot has another owner.
    Moved(Address),
    /// The slot is migrating, and these keys are to be found at its next owner.
    Ask(Address),
    /// The slot is migrating, and no node has all of the call's keys.
    TryAgain,
    /// This call, or one ahead of it on the connection, was refused for that reason.
    ClusterDown {
        this_call: bool,
    },
}

/// Errors that Redis gives before a script has written anything.
const REFUSALS: [&str; 11] = [
    "BUSY",
    "CROSSSLOT",
    "DENIED",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "NOAUTH",
    "NOPERM",
    "NOREPLICAS",
    "OOM",
    "READONLY",
];

impl Failure {
    pub(crate) fn new(kind: Kind, server: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { kind, message: format!("Redis at {server}: {cause}") }
    }

    pub(crate) fn silence(server: impl fmt::Display) -> Self {
        Self::new(Kind::Silent, server, "no reply")
    }

    /// The failure of a call that was sent. `alone` says that no other call awaited a reply.
    pub(crate) fn of_call(server: &Address, error: &Error, alone: bool) -> Self {
        let text = plain_words(error);
        let target = || {
            let (host, port) = text.rsplit_once(' ')?.1.rsplit_once(':')?;
            Some(server.peer(host, port.parse().ok()?))
        };
        let kind = match code(text) {
            "NOSCRIPT" => Kind::NoScript,
            "READONLY" => Kind::ReadOnly,
            "MOVED" => target().map_or(Kind::Unavailable, Kind::Moved),
            "ASK" => target().map_or(Kind::Unavailable, Kind::Ask),
            "TRYAGAIN" => Kind::TryAgain,
            // fred closes the connection, and gives this error to every call on it.
            "CLUSTERDOWN" => Kind::ClusterDown { this_call: alone },
            code if REFUSALS.contains(&code) => Kind::Unavailable,
            _ => Kind::InDoubt,
        };
        Self::new(kind, server, text)
    }

    /// The failure of a connection's first steps.
    pub(crate) fn of_handshake(server: &Address, error: &Error) -> Self {
        let text = plain_words(error);
        let misconfigured = match error.kind() {
            ErrorKind::Auth | ErrorKind::Tls | ErrorKind::Config => true,
            // This is how fred passes on an error of rustls.
            ErrorKind::IO => error.details().contains("kind: InvalidData"),
            _ => match code(text) {
                "ERR" => !text.contains("max number of clients"),
                code => ["DENIED", "NOPERM"].contains(&code),
            },
        };
        let kind = if misconfigured { Kind::Misconfigured } else { Kind::Unavailable };
        // A server that does not know a command quotes its arguments, or the start of them.
        let cause = text.split_once(", with args").map_or(text, |(start, _)| start);
        Self::new(kind, server, cause)
    }

    /// The failure of a command that the store cannot do without, so that a missing right is final.
    pub(crate) fn at_start(self) -> Self {
        let denied = self.message.contains("NOPERM");
        Self { kind: if denied { Kind::Misconfigured } else { self.kind }, ..self }
    }

    /// The same cause, for a call that is not even sent because of it.
    pub(crate) fn into_unavailable(self) -> Self {
        Self { kind: Kind::Unavailable, ..self }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            Kind::InDoubt | Kind::Silent | Kind::ClusterDown { this_call: false } => {
                Self::in_doubt(failure)
            }
            _ => Self::not_applied(failure),
        }
    }
}

/// An error's first word.
fn code(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

/// Unwraps what fred and Redis put around a cause.
fn plain_words(error: &Error) -> &str {
    let text = error.details();
    let between = |start, end| Some(text.split_once(start)?.1.rsplit_once(end)?.0);
    let inner = match error.kind() {
        ErrorKind::IO => between("message: \"", "\"").or_else(|| between("error: ", " }")),
        // Redis 6.2 wraps the error of a script's command: "ERR Error running script …: -OOM …".
        _ if text.starts_with("ERR Error running script") => text
            .rsplit_once(": -")
            .map(|(_, inner)| inner)
            .filter(|inner| REFUSALS.contains(&code(inner))),
        // Redis 7 adds where it was called, so that one cause would have many texts.
        _ if REFUSALS.contains(&code(text)) => text.split_once(" script: ").map(|(start, _)| start),
        _ => None,
    };
    inner.unwrap_or(text).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: &str, port: u16) -> Address {
        Address { host: host.into(), port }
    }

    fn of_call(text: &'static str, alone: bool) -> Failure {
        Failure::of_call(&at("here", 1), &Error::new(ErrorKind::Unknown, text), alone)
    }

    #[test]
    fn redirects_name_their_target() {
        assert_eq!(of_call("MOVED 7 ::1:7000", true).kind, Kind::Moved(at("::1", 7000)));
        assert_eq!(of_call("ASK 7 :7000", true).kind, Kind::Ask(at("here", 7000)));
    }

    #[test]
    fn only_a_certain_refusal_is_not_applied() {
        for (text, alone, in_doubt) in [
            ("OOM command not allowed script: 1a, on @user_script:9.", false, false),
            ("ERR Error running script (call to f_1a): @user_script: 9: -OOM no", false, false),
            ("ERR Error running script (call to f_1a): @user_script:9: nil value", true, true),
            ("WRONGTYPE Operation against a key", true, true),
            ("CLUSTERDOWN The cluster is down", true, false),
            ("CLUSTERDOWN The cluster is down", false, true),
            ("Connection closed.", true, true),
        ] {
            assert_eq!(StoreError::from(of_call(text, alone)).is_in_doubt(), in_doubt, "{text}");
        }
    }
}
