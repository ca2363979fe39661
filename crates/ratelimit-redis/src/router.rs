//! Which server holds which tag.

use std::{collections::HashMap, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use ratelimit_core::store::Tag;
use tokio::{sync::Notify, time::Instant};

use crate::{
    address::Address,
    connection::{Dialer, Role},
    failure::{Failure, Kind},
    node::Node,
    survey::Layout,
};

/// How long a connection outlives its last use as a primary or a redirect's target.
const LINGER: Duration = Duration::from_secs(3);

/// The connections to a deployment's primaries.
pub(crate) struct Router {
    pub dialer: Arc<Dialer>,
    /// Notified when the routes may be out of date.
    pub trouble: Arc<Notify>,
    routes: ArcSwap<Routes>,
    nodes: Mutex<HashMap<Address, (Arc<Node>, Instant)>>,
}

struct Routes {
    partitioned: bool,
    /// In the order of their names. Tags that no server holds form a shard too.
    shards: Vec<Shard>,
    /// For each tag, a place in `shards`.
    places: [u8; Tag::COUNT],
}

struct Shard {
    /// Its lowest tag.
    name: Tag,
    primary: Result<Arc<Node>, Failure>,
}

impl Routes {
    fn unknown(cause: Failure) -> Self {
        let shards = vec![Shard { name: Tag(0), primary: Err(cause.into_unavailable()) }];
        Self { partitioned: true, shards, places: [0; Tag::COUNT] }
    }

    fn shard(&self, tag: Tag) -> &Shard {
        &self.shards[usize::from(self.places[tag.index()])]
    }
}

impl Router {
    pub(crate) fn new(dialer: Dialer) -> Self {
        let cause = Failure::new(Kind::Unavailable, dialer.location.describe(), "not yet reached");
        Self {
            dialer: Arc::new(dialer),
            trouble: Arc::default(),
            routes: ArcSwap::from_pointee(Routes::unknown(cause)),
            nodes: Mutex::default(),
        }
    }

    /// Says why no layout is known yet.
    pub(crate) fn set_unknown(&self, cause: Failure) {
        self.routes.store(Arc::new(Routes::unknown(cause)));
    }

    /// Routes by `layout` from now on, and lets go of the servers that are no longer needed.
    pub(crate) fn set_layout(&self, layout: &Layout) {
        let (mut owners, mut shards, mut places) = (Vec::new(), Vec::new(), [0; Tag::COUNT]);
        for tag in Tag::all() {
            let owner = layout.owner(tag);
            let place = owners.iter().position(|known| *known == owner).unwrap_or_else(|| {
                let primary = owner.map(|address| self.node(address)).ok_or_else(|| {
                    let seeds = self.dialer.location.describe();
                    Failure::new(Kind::Unavailable, seeds, "some slots belong to no node")
                });
                shards.push(Shard { name: tag, primary });
                owners.push(owner);
                owners.len() - 1
            });
            places[tag.index()] = place as u8;
        }
        self.routes.store(Arc::new(Routes { partitioned: layout.is_cluster(), shards, places }));
        self.nodes.lock().retain(|_, (_, needed)| needed.elapsed() < LINGER);
    }

    /// The server at `address`, connected to on first use.
    pub(crate) fn node(&self, address: &Address) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        let (node, needed) = nodes.entry(address.clone()).or_insert_with(|| {
            let (dialer, trouble) = (Arc::clone(&self.dialer), Arc::clone(&self.trouble));
            (Arc::new(Node::new(dialer, address.clone(), Role::Data, trouble)), Instant::now())
        });
        *needed = Instant::now();
        Arc::clone(node)
    }

    pub(crate) fn primary(&self, tag: Tag) -> Result<Arc<Node>, Failure> {
        self.routes.load().shard(tag).primary.clone()
    }

    /// Each shard that has a primary, by name.
    pub(crate) fn primaries(&self) -> Vec<(Tag, Arc<Node>)> {
        let routes = self.routes.load();
        routes.shards.iter().filter_map(|s| Some((s.name, s.primary.clone().ok()?))).collect()
    }

    pub(crate) fn shard_of(&self, tag: Tag) -> Tag {
        self.routes.load().shard(tag).name
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        self.routes.load().partitioned
    }

    pub(crate) fn refresh_soon(&self) {
        self.trouble.notify_one();
    }
}
