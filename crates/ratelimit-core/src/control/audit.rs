//! Who changed what, and why.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Id, Plane, Time, Why,
    background::{HEAVY_BYTES, offload},
    coordination::{LOG_CAPACITY, MAX_COPIES},
    link::Link,
    plane::State,
    replica::PAGE,
    stored,
};
use crate::{Limiter, clock::Micros, store::StoreError};

/// How much of a large rule or policy an entry quotes.
pub(super) const EXCERPT_BYTES: usize = 3000;

/// One change. It is also a `tracing` event with the target `ratelimit::audit`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Tells it from all others.
    pub id: Id,
    /// When the change was made.
    pub time: Time,
    /// Who made it.
    pub operator: String,
    /// What for.
    pub reason: String,
    /// What was done.
    pub action: Action,
    /// The instance that took it.
    pub instance: Id,
    /// What it replaced; null for nothing.
    pub before: Value,
    /// What it left; null for nothing.
    pub after: Value,
}

/// A kind of change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum Action {
    AddBlock,
    EndBlock,
    AddAllow,
    EndAllow,
    AddOverride,
    EndOverride,
    Reset,
    PublishPolicy,
    PromotePolicy,
    RollBackPolicy,
    ReloadPolicy,
}

/// The last entries that this instance has made, in their stored form.
#[derive(Debug, Default)]
pub(super) struct OwnEntries {
    entries: VecDeque<(Micros, String)>,
    /// How many there have ever been, and how many of those each copy has.
    made: usize,
    sent: [usize; MAX_COPIES],
}

impl OwnEntries {
    pub(super) fn send_again(&mut self, copy: usize) {
        self.sent[copy] = 0;
    }
}

impl Plane {
    /// Records a change. The caller still holds the state that it changed, so that none is missed.
    pub(super) fn audit(
        &self,
        state: &mut State,
        action: Action,
        why: &Why,
        [before, after]: [Value; 2],
    ) -> AuditEntry {
        let own = &mut state.audit;
        let newest = own.entries.back().map_or(0, |(time, _)| time + 1);
        let (id, Why { operator, reason }) =
            (Id::new(self.now().as_micros().max(newest)), why.clone());
        let (time, before, after) = (id.time(), shortened(before), shortened(after));
        let entry =
            AuditEntry { id, time, operator, reason, action, instance: self.id, before, after };
        own.entries.push_back((id.at, stored::encode(&entry)));
        own.entries.drain(..own.entries.len().saturating_sub(LOG_CAPACITY));
        own.made += 1;
        entry
    }
}

impl AuditEntry {
    /// Apart from recording it, since a subscriber may be slow or may call the limiter.
    pub(super) fn log(self) {
        let Self { id, operator, reason, action, instance, before, after, .. } = self;
        let action = json!(action);
        tracing::info!(
            target: "ratelimit::audit",
            %id, action = action.as_str(), ?operator, ?reason, %instance, %before, %after,
            "rate limits changed",
        );
    }
}

fn shortened(value: Value) -> Value {
    let text = value.to_string();
    if text.len() <= 2 * EXCERPT_BYTES {
        return value;
    }
    json!({ "id": value.get("id"), "excerpt": &text[..text.floor_char_boundary(EXCERPT_BYTES)] })
}

impl Link {
    pub(super) async fn send_audit(&self, plane: &Plane, copy: usize) -> Result<(), StoreError> {
        loop {
            let (sent_before, sent_after, page) = {
                let OwnEntries { entries, made, sent } = &plane.state.lock().audit;
                let unsent = (made - sent[copy]).min(entries.len());
                let page = entries.range(entries.len() - unsent..).take(PAGE);
                (sent[copy], made - unsent + page.len(), page.cloned().collect::<Vec<_>>())
            };
            if page.is_empty() {
                return Ok(());
            }
            Self::call(self.store.append(copy, &page)).await?;
            let sent = &mut plane.state.lock().audit.sent[copy];
            if *sent == sent_before {
                *sent = sent_after;
            }
        }
    }

    async fn newest_entries(&self, copy: usize, count: usize) -> Result<Vec<String>, StoreError> {
        let mut texts = Vec::new();
        while texts.len() < count {
            let wanted = PAGE.min(count - texts.len());
            let page = Self::call(self.store.log(copy, texts.len(), wanted)).await?;
            let is_last = page.len() < wanted;
            texts.extend(page);
            if is_last {
                break;
            }
        }
        Ok(texts)
    }
}

impl Limiter {
    /// The fleet's last `count` changes, newest first. With the store down, this instance's own.
    pub async fn audit_log(&self, count: usize) -> Vec<AuditEntry> {
        let (plane, count) = (self.plane(), count.min(LOG_CAPACITY));
        let mut texts = match &plane.link {
            Some(link) => link.gather(|copy| link.newest_entries(copy, count)).await,
            None => Vec::new(),
        };
        texts
            .extend(plane.state.lock().audit.entries.iter().rev().take(count).map(|e| e.1.clone()));
        let is_heavy = texts.iter().map(String::len).sum::<usize>() > HEAVY_BYTES;
        let merge = move || {
            let mut entries: Vec<AuditEntry> = stored::decode_all(&texts, "audit entries");
            entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.id));
            entries.dedup_by_key(|entry| entry.id);
            entries.truncate(count);
            entries
        };
        offload(is_heavy, merge).await.unwrap_or_default()
    }
}
