//! What a store offers so that a fleet can act as one. An app needs none of this; a new store does.
//!
//! A store keeps up to [`MAX_COPIES`] copies of everything here, each on a shard of its own. It
//! never reconciles them, and never looks inside what it keeps: the limiters do both.

use std::{fmt, time::Duration};

pub use futures_util::stream::BoxStream;

use crate::store::{BoxFuture, Micros, StoreError};

/// With three, a fleet that has lost a shard still has its rules in two places.
pub const MAX_COPIES: usize = 3;

/// How long an instance and its report outlive its last heartbeat.
pub const PRESENCE: Duration = Duration::from_secs(5);

/// How many entries the log keeps.
pub const LOG_CAPACITY: usize = 10_000;

/// How many of a document's edits can be asked for one by one.
pub const JOURNAL_CAPACITY: usize = 256;

/// A fetch ends with the record that takes it past this size.
pub const FETCH_BYTES: usize = 256 << 10;

/// A call to one copy.
pub type Call<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Versioned documents, a capped log, an expiring report per instance, and a notification.
///
/// Each call is atomic, and all but a conditional [`edit`](Self::edit) are safe to repeat.
pub trait Coordination: fmt::Debug + Send + Sync + 'static {
    /// How many copies there are now: at least one, at most [`MAX_COPIES`].
    fn copies(&self) -> usize;

    /// Counts `instance` as present, and sends a hint if it was not.
    fn beat<'a>(&'a self, copy: usize, instance: &'a str) -> Call<'a, Roster>;

    /// Removes `instance` and its report, and sends a hint.
    fn leave<'a>(&'a self, copy: usize, instance: &'a str) -> Call<'a, ()>;

    /// Replaces the report of `instance`, if it is present.
    fn report<'a>(&'a self, copy: usize, instance: &'a str, report: &'a str) -> Call<'a, ()>;

    /// The reports of the instances that are present.
    fn reports(&self, copy: usize) -> Call<'_, Vec<String>>;

    /// How a document's keys have changed since it had the version `since`.
    fn changes(&self, copy: usize, document: Document, since: Option<u64>) -> Call<'_, Changes>;

    /// The records with the first of these keys, as far as [`FETCH_BYTES`] allows.
    fn fetch<'a>(
        &'a self,
        copy: usize,
        document: Document,
        keys: &'a [String],
    ) -> Call<'a, Vec<Option<String>>>;

    /// Edits a document, and sends a hint if that changed it. False if it had another version.
    fn edit<'a>(&'a self, copy: usize, document: Document, edit: &'a Edit) -> Call<'a, bool>;

    /// Adds the entries that the log lacks, each at its time, and drops the oldest beyond its cap.
    fn append<'a>(&'a self, copy: usize, entries: &'a [(Micros, String)]) -> Call<'a, ()>;

    /// At most `count` entries of the log, newest first, without the `skip` newest.
    fn log(&self, copy: usize, skip: usize, count: usize) -> Call<'_, Vec<String>>;

    /// An item whenever another instance may have changed something. Some may be lost.
    fn hints(&self) -> BoxStream<'static, ()>;
}

/// A set of records that never change, each under a key without spaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Document {
    /// Blocks, allows, overrides and resets.
    Rules,
    /// The versions of a managed policy.
    Policies,
}

/// Who is present, as one copy has it after a heartbeat. Times are on the store's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Roster {
    /// The time of this heartbeat.
    pub now: Micros,
    /// How many instances are present, the caller among them.
    pub instances: u32,
    /// Whether the caller was absent until now.
    pub joined: bool,
    /// Every instance that is present has sent a heartbeat at this time or later.
    pub all_seen_since: Micros,
}

/// What a reader must know to catch up with a document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Changes {
    /// The document's version: zero until it is written, and never the same for two contents,
    /// even after the store has lost data.
    pub version: u64,
    /// Whether `keys` adds the document's every key, because the reader's version is not known.
    pub from_scratch: bool,
    /// In the order in which they were made.
    pub keys: Vec<KeyChange>,
}

/// One change to a document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyChange {
    /// A record was added under this key.
    Added(String),
    /// The record under this key was removed.
    Removed(String),
}

/// Changes to make to a document.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Edit {
    /// Change nothing unless the document has this version.
    pub if_version: Option<u64>,
    /// Keys and their records. A key that is taken keeps the record that it has.
    pub add: Vec<(String, String)>,
    /// Keys to remove.
    pub remove: Vec<String>,
}
