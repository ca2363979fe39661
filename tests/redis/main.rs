//! `RedisStore` on its own, against real servers.

mod calls;
mod failover;
mod fixture;
mod hints;
mod limits;
mod migration;
mod security;
mod start;
mod support;
