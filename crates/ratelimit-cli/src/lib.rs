//! The `ratelimit` binary, and the start-up that it shares with other servers.
//!
//! | Command | Does |
//! |---|---|
//! | `ratelimit serve` | Answers a check API, a proxy's forward-auth calls and Envoy's rate limit calls |
//! | `ratelimit check` | Validates a policy, and explains it or what it makes of one request |
//! | `ratelimit replay` | Runs an access log through a policy, and reports who would have been refused |

#[cfg(feature = "commands")]
mod access_log;
#[cfg(feature = "commands")]
mod check;
#[cfg(feature = "commands")]
mod commands;
#[cfg(feature = "commands")]
mod description;
mod process;
#[cfg(feature = "commands")]
mod replay;
#[cfg(feature = "commands")]
mod reported;
#[cfg(feature = "commands")]
mod serve;
pub mod server;

#[cfg(feature = "commands")]
pub use commands::run;
