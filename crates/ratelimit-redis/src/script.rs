//! Lua scripts, and running one wherever its keys are.

use std::sync::{Arc, OnceLock};

use fred::{types::Value, util::sha1_hash};
use ratelimit_core::store::Tag;

use crate::{
    connection::Connection,
    failure::{Failure, Kind},
    router::Router,
};

pub(crate) static BUCKETS: Script = Script::new(ratelimit_lua::BUCKETS);

/// Enough for a slot that moves twice under one call, with a script to load at each stop.
const MAX_ATTEMPTS: usize = 8;

pub(crate) struct Script {
    source: &'static str,
    hash: OnceLock<String>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self { source, hash: OnceLock::new() }
    }

    pub(crate) async fn preload(&self, connection: &Connection) -> Result<(), Failure> {
        let args = vec!["LOAD".into(), Value::from_static_str(self.source)];
        connection.call("SCRIPT", args).await.map(drop).map_err(Failure::at_start)
    }

    /// Runs the script on the shard of `tag`. `input` gives the keys and then the arguments.
    ///
    /// It is sent again only after a reply which proves that it did not run.
    pub(crate) async fn run<I: Iterator<Item = Value>>(
        &'static self,
        router: &Router,
        tag: Tag,
        key_count: usize,
        input: impl Fn() -> I,
    ) -> Result<Value, Failure> {
        let mut node = router.primary(tag)?;
        let (mut asking, mut loaded, mut attempts) = (false, true, 0);
        loop {
            let (name, script) = match loaded {
                true => ("EVALSHA", self.hash.get_or_init(|| sha1_hash(self.source)).as_str()),
                false => ("EVAL", self.source),
            };
            let head = [Value::from_static_str(script), Value::Integer(key_count as i64)];
            let args = head.into_iter().chain(input()).collect();
            let connection: Arc<Connection> = node.connection().await?;
            let reply = match asking {
                true => Box::pin(connection.call_asking(name, args)).await,
                false => connection.call(name, args).await,
            };
            let failure = match reply {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            attempts += 1;
            match &failure.kind {
                _ if attempts == MAX_ATTEMPTS => return Err(failure),
                Kind::NoScript => loaded = false,
                Kind::Ask(target) => (node, asking) = (router.node(target), true),
                Kind::Moved(target) => {
                    router.refresh_soon();
                    (node, asking) = (router.node(target), false);
                }
                Kind::ReadOnly => {
                    router.refresh_soon();
                    node.reopen();
                    return Err(failure);
                }
                _ => return Err(failure),
            }
        }
    }
}
