//! Asking one server how its deployment is laid out.

use std::{collections::HashMap, ops::RangeInclusive};

use fred::types::Value;
use ratelimit_core::store::Tag;

use crate::{
    address::Address,
    connection::Connection,
    failure::{Failure, Kind},
    keys,
};

/// Where the data is.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Layout {
    Single(Address),
    Cluster(Vec<SlotRange>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SlotRange {
    slots: RangeInclusive<u16>,
    primary: Address,
    replicas: Vec<Address>,
}

impl Layout {
    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }

    pub(crate) fn owner(&self, tag: Tag) -> Option<&Address> {
        match self {
            Self::Single(primary) => Some(primary),
            Self::Cluster(ranges) => {
                let slot = keys::slot(tag);
                ranges.iter().find(|range| range.slots.contains(&slot)).map(|range| &range.primary)
            }
        }
    }

    pub(crate) fn replicas(&self) -> impl Iterator<Item = &Address> {
        let ranges = if let Self::Cluster(ranges) = self { &ranges[..] } else { &[] };
        ranges.iter().flat_map(|range| &range.replicas)
    }
}

/// One server's account.
#[derive(Debug)]
pub(crate) struct Survey {
    pub layout: Layout,
    pub standing: Standing,
}

/// How far a server's account is to be believed; the greater, the further.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    /// False for a lone replica, and for a node that is cut off from its cluster.
    pub serves: bool,
    /// Rises with each failover.
    pub epoch: u64,
}

impl Connection {
    /// Asks a server that holds data.
    pub(crate) async fn survey(&self) -> Result<Survey, Failure> {
        // Unlike INFO, HELLO is open to every ACL user. Proxies do not know it, and look like one
        // primary.
        let hello = match self.call("HELLO", vec![Value::Integer(2)]).await {
            Err(failure) if failure.to_string().contains("unknown command") => HashMap::new(),
            reply => fields(reply?),
        };
        match hello.get("mode").map(String::as_str) {
            Some("cluster") => self.survey_cluster().await.map_err(Failure::at_start),
            Some("sentinel") => {
                let remedy = "it is a Sentinel; write redis+sentinel://HOST:PORT/NAME";
                Err(Failure::new(Kind::Misconfigured, &self.address, remedy))
            }
            _ => {
                let serves = hello.get("role").is_none_or(|role| role == "master");
                let layout = Layout::Single(self.address.clone());
                Ok(Survey { layout, standing: Standing { serves, epoch: 0 } })
            }
        }
    }

    async fn survey_cluster(&self) -> Result<Survey, Failure> {
        let slots = self.call("CLUSTER", vec!["SLOTS".into()]);
        let (standing, slots) = tokio::try_join!(biased; self.cluster_info(), slots)?;
        let ranges = slots.into_array().into_iter().filter_map(|range| self.slot_range(range));
        match ranges.collect::<Vec<_>>() {
            ranges if ranges.is_empty() => {
                Err(Failure::new(Kind::Unavailable, &self.address, "its cluster has no slots yet"))
            }
            ranges => Ok(Survey { layout: Layout::Cluster(ranges), standing }),
        }
    }

    pub(crate) async fn cluster_info(&self) -> Result<Standing, Failure> {
        let info = self.call("CLUSTER", vec!["INFO".into()]).await?;
        let info = info.as_str().unwrap_or_default();
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
        let epoch = field("cluster_current_epoch:").and_then(|epoch| epoch.parse().ok());
        Ok(Standing { serves: field("cluster_state:") == Some("ok"), epoch: epoch.unwrap_or(0) })
    }

    /// Reads `[first, last, primary, replica...]`. fred's reader drops the replicas, which are the
    /// only ones left to ask once a small cluster's primaries are gone.
    fn slot_range(&self, range: Value) -> Option<SlotRange> {
        let mut parts = range.into_array().into_iter();
        let slots = number(&parts.next()?)?..=number(&parts.next()?)?;
        let primary = self.peer(parts.next()?)?;
        Some(SlotRange { slots, primary, replicas: parts.filter_map(|n| self.peer(n)).collect() })
    }

    /// Reads `[host, port, ...]`.
    fn peer(&self, node: Value) -> Option<Address> {
        let node = node.into_array();
        let (host, port) = (node.first()?.as_str().unwrap_or_default(), number(node.get(1)?)?);
        Some(self.address.peer(&host, port))
    }

    /// Asks a Sentinel about the primary that it calls `name`.
    pub(crate) async fn survey_sentinel(&self, name: &str) -> Result<Survey, Failure> {
        // The first holds the epoch, but shows the old address until a failover's very end.
        let ask = |what: &'static str| self.call("SENTINEL", vec![what.into(), name.into()]);
        let replies = tokio::try_join!(biased; ask("MASTER"), ask("GET-MASTER-ADDR-BY-NAME"));
        let misconfigured = |cause: &str| Failure::new(Kind::Misconfigured, &self.address, cause);
        let (state, primary) = replies.map_err(|failure| match failure.to_string() {
            text if text.contains("unknown command") => misconfigured("it is not a Sentinel"),
            text if text.contains("No such master") => {
                misconfigured(&format!("this Sentinel watches no primary called {name:?}"))
            }
            _ => failure.at_start(),
        })?;
        let primary = self.peer(primary).ok_or_else(|| misconfigured("it names no primary"))?;
        let epoch = fields(state).get("config-epoch").and_then(|epoch| epoch.parse().ok());
        let standing = Standing { serves: true, epoch: epoch.unwrap_or(0) };
        Ok(Survey { layout: Layout::Single(primary), standing })
    }
}

/// The text fields of a reply of the form `[name, value, name, value...]`.
fn fields(reply: Value) -> HashMap<String, String> {
    let items = reply.into_array();
    let (pairs, _) = items.as_chunks();
    pairs.iter().filter_map(|[name, value]| name.as_string().zip(value.as_string())).collect()
}

fn number(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok()
}
