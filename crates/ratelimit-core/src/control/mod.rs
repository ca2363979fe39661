//! Changing limits while the fleet runs. The operations are methods of [`Limiter`](crate::Limiter).
//!
//! ```
//! use std::time::Duration;
//!
//! use ratelimit_core::{Identity, Limiter, Policy, Quota, control::Why, policy::Match, rules::Rule};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let limiter = Limiter::in_memory(Policy::per_ip(Quota::per_second(100)));
//! let block = Rule::Block(Match::new().with("ip", ["198.18.0.0/16"]));
//! limiter.add_rule(block, Some(Duration::from_secs(3600)), &Why::new("oncall", "scraping")).await?;
//! assert!(!limiter.check(&Identity::new().ip([198, 18, 0, 1]), 1).await.is_allowed());
//! # Ok(()) }
//! ```
//!
//! Every instance holds all rules and versions, as records that never change. The store holds
//! copies of them on several shards, and each instance sends each copy what it lacks. So a change
//! needs only one shard, or for a while none, and a store that has lost its data is refilled.

mod audit;
mod background;
mod census;
pub mod coordination;
mod enforce;
mod error;
mod heartbeat;
mod id;
mod instances;
mod link;
mod live_rules;
mod memory;
mod plane;
mod publish;
mod record;
mod records;
mod reload;
mod replica;
mod reset;
mod stored;
mod sync;
mod time;
mod versions;
mod why;

use self::plane::Plane;
pub use self::{
    audit::{Action, AuditEntry},
    error::ControlError,
    id::{Id, NotAnId},
    instances::Instance,
    publish::Rollout,
    record::LiveRule,
    time::Time,
    versions::{PolicyOwner, PolicyVersion},
    why::Why,
};
pub(crate) use self::{memory::Board, plane::Control};

/// The most blocks, allows and overrides that can be live at once. Each can name many callers.
pub const MAX_RULES: usize = 25_000;

/// How many versions of the policy are kept.
pub const MAX_VERSIONS: usize = 50;

/// A change that was made.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied<T> {
    /// What was made, or ended.
    pub value: T,
    /// False if no shard could be reached: only this instance has the change, and will spread it
    /// when the store is back.
    pub spread: bool,
}
