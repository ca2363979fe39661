//! The Redis store of tower-ratelimit, for Redis 6.2 or later and Valkey: standalone, Cluster
//! and Sentinel.
//!
//! ```no_run
//! # async fn example() -> Result<(), ratelimit_redis::ConnectError> {
//! use ratelimit_redis::RedisStore;
//!
//! // Any node will do: the store finds out that it is part of a cluster.
//! let store = RedisStore::builder("redis://10.0.0.5:6379").prefix("shop").connect().await?;
//! # Ok(()) }
//! ```
//!
//! The store keeps one connection to each primary and routes calls itself. fred's clustered client
//! serves all shards from one task, so a dead shard stalls the healthy ones, and an `ASK` redirect
//! can hand one caller another's reply.

mod address;
mod builder;
mod connection;
mod coordination;
mod discovery;
mod failure;
mod keys;
mod location;
mod migration;
mod node;
mod router;
mod script;
mod store;
mod subscriber;
mod survey;
mod tls;
#[doc(hidden)]
pub mod wire;

pub use builder::{ConnectError, RedisStoreBuilder};
#[doc(hidden)]
pub use keys::slot;
pub use store::RedisStore;
