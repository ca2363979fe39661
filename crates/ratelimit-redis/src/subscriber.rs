//! Hearing that something has changed, whichever server fails.

use std::{sync::Arc, time::Duration};

use fred::{
    prelude::{EventInterface, PubsubInterface},
    types::Message,
};
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::{
    sync::broadcast,
    time::{Interval, MissedTickBehavior, interval, sleep},
};

use crate::{
    address::Address,
    connection::{Connection, Role},
    failure::{Failure, Kind},
    router::Router,
};

/// Together these let a change be heard within a second of a freeze.
const PING_INTERVAL: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// An item for each message on `channel`, and one after each gap in which some may have been lost.
pub(crate) fn hints(router: Arc<Router>, channel: String) -> BoxStream<'static, ()> {
    let subscriber = Subscriber { router, channel, current: None, last: None, denied: false };
    let hints = stream::unfold(subscriber, |mut subscriber| async {
        subscriber.next_hint().await;
        Some(((), subscriber))
    });
    hints.boxed()
}

struct Subscriber {
    router: Arc<Router>,
    channel: String,
    current: Option<Subscription>,
    /// The server that was tried last.
    last: Option<Address>,
    denied: bool,
}

struct Subscription {
    connection: Connection,
    messages: broadcast::Receiver<Message>,
    pings: Interval,
}

impl Subscriber {
    async fn next_hint(&mut self) {
        if let Some(Subscription { connection, messages, pings }) = &mut self.current {
            // On a frozen or deposed server, a subscription stays open and hears nothing.
            let deaf = async {
                loop {
                    pings.tick().await;
                    let primaries = self.router.primaries();
                    let deposed = primaries.iter().all(|(_, n)| n.address != connection.address);
                    if deposed || connection.is_closed() {
                        break;
                    }
                    if connection.ping(PING_TIMEOUT).await.is_err() {
                        break;
                    }
                }
            };
            tokio::select! {
                // Messages that fred dropped make an error, which is as good a hint.
                _ = messages.recv() => return,
                () = deaf => self.current = None,
            }
        }
        while self.current.is_none() {
            match self.subscribe().await {
                Some(Ok(subscription)) => self.current = Some(subscription),
                Some(Err(cause)) if cause.kind == Kind::Misconfigured => {
                    if !std::mem::replace(&mut self.denied, true) {
                        tracing::warn!(%cause, "cannot subscribe; changes will spread slowly");
                    }
                    sleep(25 * RETRY_INTERVAL).await;
                }
                _ => sleep(RETRY_INTERVAL).await,
            }
        }
    }

    /// Subscribes on the next primary that is up. A cluster passes each message to all its nodes.
    async fn subscribe(&mut self) -> Option<Result<Subscription, Failure>> {
        let mut primaries = self.router.primaries();
        let last = primaries.iter().position(|(_, n)| Some(&n.address) == self.last.as_ref());
        primaries.rotate_left(last.map_or(0, |place| place + 1));
        let (_, node) = primaries.into_iter().find(|(_, node)| node.current().is_some())?;
        let address = self.last.insert(node.address.clone());
        let subscribe = async {
            let (connection, _) = self.router.dialer.open(address, Role::Data).await?;
            let messages = connection.client().message_rx();
            // fred reports success once it has written the command; a refusal goes to the ping.
            let written = connection.client().subscribe(self.channel.as_str());
            let _ = tokio::time::timeout(PING_TIMEOUT, written).await;
            connection.ping(PING_TIMEOUT).await.map_err(Failure::at_start)?;
            let mut pings = interval(PING_INTERVAL);
            pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Ok(Subscription { connection, messages, pings })
        };
        Some(subscribe.await)
    }
}
