//! Heartbeats, rules and the audit log, with a copy on each of the first shards.

use std::time::Duration;

use fred::types::{FromValue, Value};
use ratelimit_core::{
    control::coordination::{
        BoxStream, Call, Changes, Coordination, Document, Edit, FETCH_BYTES, JOURNAL_CAPACITY,
        KeyChange, LOG_CAPACITY, MAX_COPIES, PRESENCE, Roster,
    },
    store::{Micros, StoreError, Tag},
};

use crate::{RedisStore, script::Script};

static MEMBERS: Script = Script::new(ratelimit_lua::MEMBERS);
static DOCUMENT: Script = Script::new(ratelimit_lua::DOCUMENT);
static LOG: Script = Script::new(ratelimit_lua::LOG);

/// Resharding can move a copy to another key. The one left behind must be gone before the fleet
/// forgets which of its rules were ended. The first tag's copy never moves, and never expires.
const SPARE_COPY_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a script works on. The names are stored format.
#[derive(Clone, Copy)]
enum Target {
    Members,
    Document(Document),
    Log,
}

impl Target {
    fn script_and_names(self) -> (&'static Script, &'static [&'static str]) {
        match self {
            Self::Members => (&MEMBERS, &["fleet", "fleet:reports"]),
            Self::Document(Document::Rules) => (&DOCUMENT, &["rules", "rules:journal"]),
            Self::Document(Document::Policies) => (&DOCUMENT, &["policies", "policies:journal"]),
            Self::Log => (&LOG, &["audit"]),
        }
    }

    fn lifetime(self, tag: Tag) -> Duration {
        match (self, tag) {
            (Self::Members, _) => 2 * PRESENCE,
            (_, Tag(0)) => Duration::ZERO,
            _ => SPARE_COPY_LIFETIME,
        }
    }
}

impl RedisStore {
    fn operate<T: FromValue>(
        &self,
        copy: usize,
        target: Target,
        operation: &'static str,
        own_args: Vec<Value>,
    ) -> Call<'_, T> {
        Box::pin(async move {
            // While the layout is unknown, a call for the first tag fails with the cause.
            let tag = self.primaries().get(copy).copied().unwrap_or_default();
            let (script, names) = target.script_and_names();
            let keys = names.iter().map(|name| self.key(tag, name.as_bytes())).collect();
            let lifetime = number(target.lifetime(tag).as_millis());
            let mut args = vec![operation.into(), self.channel().into(), lifetime];
            args.extend(own_args);
            self.run(script, tag, keys, args).await?.convert().map_err(StoreError::in_doubt)
        })
    }

    fn members<T: FromValue>(
        &self,
        copy: usize,
        operation: &'static str,
        texts: &[&str],
    ) -> Call<'_, T> {
        let texts = texts.iter().map(|text| Value::from(*text));
        let args = [number(PRESENCE.as_micros())].into_iter().chain(texts).collect();
        self.operate(copy, Target::Members, operation, args)
    }
}

impl Coordination for RedisStore {
    fn copies(&self) -> usize {
        self.primaries().len().clamp(1, MAX_COPIES)
    }

    fn beat<'a>(&'a self, copy: usize, instance: &'a str) -> Call<'a, Roster> {
        Box::pin(async move {
            let (now, instances, joined, all_seen_since) =
                self.members(copy, "beat", &[instance]).await?;
            Ok(Roster { now, instances, joined, all_seen_since })
        })
    }

    fn leave<'a>(&'a self, copy: usize, instance: &'a str) -> Call<'a, ()> {
        self.members(copy, "leave", &[instance])
    }

    fn report<'a>(&'a self, copy: usize, instance: &'a str, report: &'a str) -> Call<'a, ()> {
        self.members(copy, "report", &[instance, report])
    }

    fn reports(&self, copy: usize) -> Call<'_, Vec<String>> {
        Box::pin(
            async move { Ok(texts(self.members(copy, "reports", &[]).await?).flatten().collect()) },
        )
    }

    fn changes(&self, copy: usize, document: Document, since: Option<u64>) -> Call<'_, Changes> {
        Box::pin(async move {
            let args = vec![version(since)];
            let (version, from_scratch, list): (_, _, Value) =
                self.operate(copy, Target::Document(document), "changes", args).await?;
            let keys = text(&list).unwrap_or_default().split(' ').filter_map(key_change).collect();
            Ok(Changes { version, from_scratch, keys })
        })
    }

    fn fetch<'a>(
        &'a self,
        copy: usize,
        document: Document,
        keys: &'a [String],
    ) -> Call<'a, Vec<Option<String>>> {
        Box::pin(async move {
            let args = [number(FETCH_BYTES)].into_iter().chain(keys.iter().map(Value::from));
            let found = self.operate(copy, Target::Document(document), "fetch", args.collect());
            Ok(texts(found.await?).collect())
        })
    }

    fn edit<'a>(&'a self, copy: usize, document: Document, edit: &'a Edit) -> Call<'a, bool> {
        let mut args =
            vec![version(edit.if_version), number(JOURNAL_CAPACITY), number(edit.add.len())];
        args.extend(edit.add.iter().flat_map(|(key, record)| [key, record]).map(Value::from));
        args.extend(edit.remove.iter().map(Value::from));
        self.operate(copy, Target::Document(document), "edit", args)
    }

    fn append<'a>(&'a self, copy: usize, entries: &'a [(Micros, String)]) -> Call<'a, ()> {
        let mut args = vec![number(LOG_CAPACITY)];
        args.extend(entries.iter().flat_map(|(time, entry)| [number(time), entry.into()]));
        self.operate(copy, Target::Log, "append", args)
    }

    fn log(&self, copy: usize, skip: usize, count: usize) -> Call<'_, Vec<String>> {
        Box::pin(async move {
            let places = vec![number(skip), number(skip + count.saturating_sub(1))];
            let entries = self.operate(copy, Target::Log, "read", places).await?;
            Ok(texts(entries).flatten().take(count).collect())
        })
    }

    fn hints(&self) -> BoxStream<'static, ()> {
        Self::hints(self)
    }
}

fn number(number: impl ToString) -> Value {
    number.to_string().into()
}

fn version(version: Option<u64>) -> Value {
    version.map_or_else(|| "".into(), number)
}

/// Bytes that are no text must spoil one record, and not the whole reply.
fn text(value: &Value) -> Option<String> {
    value.as_bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn texts(list: Value) -> impl Iterator<Item = Option<String>> {
    list.into_array().into_iter().map(|value| text(&value))
}

/// Versions and the nameless field, which the list also holds, are no changes.
fn key_change(word: &str) -> Option<KeyChange> {
    match word.split_at_checked(1)? {
        (_, "") => None,
        ("+", key) => Some(KeyChange::Added(key.to_owned())),
        ("-", key) => Some(KeyChange::Removed(key.to_owned())),
        _ => None,
    }
}
