//! Policies, algorithms and the [`Limiter`] behind `tower-ratelimit`, with no HTTP and no Redis.
//!
//! A request flows one way: an [`Identity`] is matched to the limits of a [`Policy`], its buckets
//! are decided in memory, on credit or by a [`Store`](store::Store), and the result is a
//! [`Decision`]. [`Current::begin`] starts on that path.

mod algorithm;
mod as_text;
mod attribute;
mod builder;
mod clock;
pub mod control;
mod current;
mod decision;
mod digest;
mod engine;
mod gauge;
mod identity;
mod limiter;
mod lock;
mod outcome;
pub mod policy;
mod rulebook;
pub mod rules;
pub mod store;
mod table;
pub mod telemetry;

pub use attribute::Attribute;
pub use builder::LimiterBuilder;
pub use clock::Clock;
pub use current::{Checking, Current, Limits, Scope};
pub use decision::Decision;
pub use digest::{Digest, NotADigest};
pub use engine::{Health, ShardHealth};
pub use identity::Identity;
pub use limiter::Limiter;
pub use outcome::{DecidedBy, LimitStatus, Outcome};
pub use policy::{Policy, PolicyError, Quota};
