//! [`RedisStore`].

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use fred::types::Value;
use futures_util::stream::BoxStream;
use ratelimit_core::store::{Batch, BoxFuture, Reply, Store, StoreError, Tag};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    RedisStoreBuilder,
    discovery::Discovery,
    failure::{Failure, Kind},
    keys::Keys,
    router::Router,
    script::{BUCKETS, Script},
    subscriber, wire,
};

const COORDINATION_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps a fleet's buckets and rules in Redis or Valkey.
///
/// Clones share their connections, which close when the last clone is dropped.
#[derive(Clone)]
pub struct RedisStore(Arc<Inner>);

struct Inner {
    keys: Keys,
    router: Arc<Router>,
    _discovery: AbortOnDropHandle<()>,
}

impl RedisStore {
    /// Starts to configure a store.
    ///
    /// | URL | Leads to |
    /// |---|---|
    /// | `redis://10.0.0.5:6379` | One server, or the cluster that it is part of |
    /// | `redis://10.0.0.5,10.0.0.6:7000,[fd00::7]` | The same, through whichever answers |
    /// | `redis://user:password@host/2` | An ACL user, and database 2 |
    /// | `rediss://host?ca=ca.pem&cert=client.pem&key=client.key` | TLS; the options may be left out |
    /// | `redis+sentinel://:password@a,b,c/mymaster` | The primary that these Sentinels name |
    ///
    /// Sentinels that want a login of their own get `?sentinel_password=` and `sentinel_username=`.
    pub fn builder(url: impl AsRef<str>) -> RedisStoreBuilder {
        RedisStoreBuilder::new(url.as_ref())
    }

    pub(crate) fn new(keys: Keys, discovery: Discovery) -> Self {
        let router = Arc::clone(&discovery.router);
        let _discovery = AbortOnDropHandle::new(tokio::spawn(discovery.run()));
        Self(Arc::new(Inner { keys, router, _discovery }))
    }

    /// The key called `name` on the shard of `tag`.
    pub(crate) fn key(&self, tag: Tag, name: &[u8]) -> Value {
        self.0.keys.key(tag, name)
    }

    /// Runs a script on the shard of `tag`, at most once.
    pub(crate) async fn run(
        &self,
        script: &'static Script,
        tag: Tag,
        keys: Vec<Value>,
        args: Vec<Value>,
    ) -> Result<Value, StoreError> {
        let run = script.run(&self.0.router, tag, keys.len(), || keys.iter().chain(&args).cloned());
        let reply = tokio::time::timeout(COORDINATION_TIMEOUT, run).await;
        Ok(reply.unwrap_or_else(|_| Err(Failure::silence(self.shard_name(tag))))?)
    }

    /// The lowest tag of each primary, in order. None while the layout is unknown.
    pub(crate) fn primaries(&self) -> Vec<Tag> {
        self.0.router.primaries().into_iter().map(|(tag, _)| tag).collect()
    }

    /// Where to publish so that every instance gets a hint.
    pub(crate) fn channel(&self) -> String {
        self.0.keys.channel()
    }

    /// An item whenever something may have been published on [`RedisStore::channel`].
    pub(crate) fn hints(&self) -> BoxStream<'static, ()> {
        subscriber::hints(Arc::clone(&self.0.router), self.channel())
    }

    /// Carries out a batch in one call. `None` if its slot is migrating and its keys are scattered.
    pub(crate) async fn execute_whole(&self, batch: &Batch) -> Result<Option<Reply>, StoreError> {
        let tag = batch.entries.first().map_or(Tag(0), |entry| entry.id.tag());
        let work = Bytes::from(wire::encode(batch));
        let input = || {
            let keys = batch.entries.iter().map(|e| self.key(e.id.tag(), &wire::bucket_name(e.id)));
            keys.chain([Value::Bytes(work.clone())])
        };
        match BUCKETS.run(&self.0.router, tag, batch.entries.len(), input).await {
            Ok(reply) => wire::decode(reply.as_bytes().unwrap_or_default(), batch).map(Some),
            Err(failure) if failure.kind == Kind::TryAgain => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }
}

impl Store for RedisStore {
    fn execute<'a>(&'a self, batch: &'a Batch) -> BoxFuture<'a, Result<Reply, StoreError>> {
        Box::pin(async move {
            match self.execute_whole(batch).await? {
                Some(reply) => Ok(reply),
                None => Box::pin(self.execute_apart(batch)).await,
            }
        })
    }

    fn is_partitioned(&self) -> bool {
        self.0.router.is_partitioned()
    }

    fn shard_of(&self, tag: Tag) -> Tag {
        self.0.router.shard_of(tag)
    }

    fn shard_name(&self, tag: Tag) -> String {
        match self.0.router.primary(tag) {
            Ok(node) => node.address.to_string(),
            Err(_) => self.0.router.dialer.location.describe(),
        }
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seeds = self.0.router.dialer.location.describe();
        f.debug_struct("RedisStore").field("seeds", &seeds).finish_non_exhaustive()
    }
}
