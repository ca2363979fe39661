//! Changing limits while the fleet runs.

mod background;
mod census;
pub mod coordination;
mod heartbeat;
mod id;
mod link;
mod memory;

use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::watch;

pub use self::id::{Id, NotAnId};
pub(crate) use self::memory::Board;
use self::{coordination::Coordination, link::Link};
use crate::{Clock, limiter::Shared};

/// A limiter's hold on its background work, which ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Control(Arc<Plane>);

#[derive(Debug)]
struct Plane {
    id: Id,
    shared: OnceLock<Weak<Shared>>,
    link: Option<Link>,
    /// The background work holds a receiver for as long as it runs.
    closed: watch::Sender<bool>,
}

impl Control {
    pub(crate) fn new(store: Option<Arc<dyn Coordination>>, clock: &Clock) -> Self {
        Self(Arc::new(Plane {
            id: Id::new(clock.now()),
            shared: OnceLock::new(),
            link: store.map(Link::new),
            closed: watch::Sender::new(false),
        }))
    }

    pub(crate) fn start(&self, shared: &Arc<Shared>) {
        let plane = Arc::clone(&self.0);
        plane.shared.get_or_init(|| Arc::downgrade(shared));
        if plane.link.is_some() {
            let mut closed = plane.closed.subscribe();
            background::spawn(async move {
                let Some(link) = &plane.link else { return };
                tokio::select! {
                    biased;
                    _ = closed.wait_for(|closed| *closed) => {}
                    () = link.run(&plane) => {}
                }
                link.leave(&plane).await;
            });
        }
    }

    pub(crate) async fn shutdown(&self, _: &Shared) {
        self.0.closed.send_replace(true);
        self.0.closed.closed().await;
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.0.closed.send_replace(true);
    }
}

impl Plane {
    fn shared(&self) -> Option<Arc<Shared>> {
        self.shared.get()?.upgrade()
    }
}
