//! A server's keys, in a form that can be committed and read.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use bytes::Bytes;
use fred::types::Value;
use ratelimit_testbed::fixture::Node;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Dump {
    /// The server's clock, as `TIME` gives it.
    pub time: (u64, u64),
    pub keys: BTreeMap<String, Contents>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    Hex(String),
    Hash(BTreeMap<String, String>),
    /// Members, with their scores.
    SortedSet(BTreeMap<String, f64>),
}

impl Dump {
    pub fn format_1() -> Result<Self> {
        Ok(serde_json::from_str(include_str!("format-1/redis.json"))?)
    }

    pub async fn of(node: &Node) -> Result<Self> {
        let mut keys = BTreeMap::new();
        for key in node.run::<Vec<String>>("KEYS *").await? {
            let contents = match &*node.run::<String>(&format!("TYPE {key}")).await? {
                "string" => {
                    let bytes: Bytes = node.run(&format!("GET {key}")).await?;
                    Contents::Hex(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
                }
                "hash" => Contents::Hash(node.run(&format!("HGETALL {key}")).await?),
                "zset" => {
                    Contents::SortedSet(node.run(&format!("ZRANGE {key} 0 -1 WITHSCORES")).await?)
                }
                other => bail!("{key} is a {other}, which a dump cannot hold"),
            };
            keys.insert(key, contents);
        }
        Ok(Self { time: node.run("TIME").await?, keys })
    }

    pub async fn load(&self, node: &Node) -> Result<()> {
        for (key, contents) in &self.keys {
            let (command, args): (_, Vec<Value>) = match contents {
                Contents::Hex(hex) => {
                    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16);
                    let bytes =
                        (0..hex.len()).step_by(2).map(byte).collect::<Result<Bytes, _>>()?;
                    ("SET", vec![bytes.into()])
                }
                Contents::Hash(fields) => (
                    "HSET",
                    fields.iter().flat_map(|(name, text)| [name.into(), text.into()]).collect(),
                ),
                Contents::SortedSet(members) => {
                    let pair = |(member, score): (&String, &f64)| {
                        [score.to_string().into(), member.into()]
                    };
                    ("ZADD", members.iter().flat_map(pair).collect())
                }
            };
            node.call::<()>(command, [vec![key.into()], args].concat()).await?;
        }
        Ok(())
    }

    /// The whole key that ends in `name`.
    pub fn key(&self, name: &str) -> Option<&String> {
        self.keys.keys().find(|key| key.ends_with(&format!("}}{name}")))
    }

    pub fn contains(&self, text: &str, name: &str) -> bool {
        self.key(name).is_some_and(|key| format!("{:?}", self.keys[key]).contains(text))
    }
}
