//! Keeping each copy in the store and this instance's replica equal.
//!
//! A round reads what a copy has gained, and then sends what it lacks. That one step spreads a
//! change, catches up after a missed hint, and refills a copy that has lost its data.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Plane,
    background::{HEAVY_BYTES, offload},
    coordination::{Document, Edit, MAX_COPIES},
    link::{Link, PATIENCE},
    record::{Key, Record},
    replica::Repair,
    stored::{self, Unreadable},
};
use crate::store::StoreError;

/// Uneven, so that a fleet which started at once does not refill a copy all at once.
const POLL_MILLIS: std::ops::Range<u64> = 750..1250;
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// However many hints come.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
/// How long a caller waits for a round, while the store is thought to be well.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// Lets a caller ask for a round with each copy, and see how they went.
#[derive(Debug)]
pub(super) struct Rounds {
    asked: watch::Sender<u64>,
    outcomes: watch::Sender<[Outcome; MAX_COPIES]>,
    /// A copy's changes must be taken in one reader at a time.
    turns: [Mutex<()>; MAX_COPIES],
}

#[derive(Debug, Clone, Copy, Default)]
struct Outcome {
    /// The last request that was made before the round began.
    serves: u64,
    failed: bool,
}

impl Rounds {
    pub(super) fn new() -> Self {
        let outcomes = watch::Sender::new(Default::default());
        Self { asked: watch::Sender::new(1), outcomes, turns: Default::default() }
    }

    pub(super) fn is_failing(&self, copy: usize) -> bool {
        self.outcomes.borrow()[copy].failed
    }

    /// Asks for a round, and waits until one copy has had it or none can.
    pub(super) async fn run_now(&self) {
        let mut request = 0;
        self.asked.send_modify(|asked| (*asked, request) = (*asked + 1, *asked + 1));
        let is_down = (0..MAX_COPIES).all(|copy| self.is_failing(copy));
        let mut outcomes = self.outcomes.subscribe();
        let done = outcomes.wait_for(|outcomes| {
            let mut served = outcomes.iter().filter(|outcome| outcome.serves >= request);
            served.clone().count() == MAX_COPIES || served.any(|outcome| !outcome.failed)
        });
        let _ = timeout(if is_down { PATIENCE } else { LONGEST_WAIT }, done).await;
    }

    /// Waits until every copy has been tried once. A store that was slow, rather than quick to
    /// refuse, gets more time: the slow one may be this process, busy starting.
    pub(super) async fn first(&self) {
        let (mut outcomes, began) = (self.outcomes.subscribe(), Instant::now());
        let _ = outcomes.wait_for(|all| all.iter().all(|outcome| outcome.serves > 0)).await;
        if began.elapsed() > PATIENCE {
            let any_has_answered = outcomes.wait_for(|all| all.iter().any(|o| !o.failed));
            let _ = timeout(LONGEST_WAIT, any_has_answered).await;
        }
    }
}

impl Link {
    /// Has rounds with one copy, for ever.
    pub(super) async fn keep_in_step(&self, plane: &Plane, copy: usize) {
        let (mut hints, mut asked) = (self.hints.subscribe(), self.rounds.asked.subscribe());
        let (mut served, mut next_poll) = (0, Instant::now());
        loop {
            hints.mark_unchanged();
            let serves = *asked.borrow_and_update();
            // After a hint, what a copy lacks is most likely on its way there from its writer.
            let sends = serves > served || Instant::now() >= next_poll;
            let exists = copy < self.store.copies();
            let failed = !exists || self.round(plane, copy, sends).await.is_err();
            if failed {
                let _turn = self.rounds.turns[copy].lock().await;
                plane.state.lock().lose_sight_of(copy, !exists);
            }
            self.rounds.outcomes.send_modify(|all| all[copy] = Outcome { serves, failed });
            served = serves;
            if failed && exists {
                next_poll = Instant::now() + RETRY_INTERVAL;
            } else if sends {
                next_poll = Instant::now() + Duration::from_millis(fastrand::u64(POLL_MILLIS));
            }
            let hinted = async {
                sleep(SHORTEST_INTERVAL).await;
                hints.changed().await
            };
            tokio::select! {
                biased;
                _ = asked.changed() => {}
                () = sleep_until(next_poll) => {}
                _ = hinted, if !failed => {}
            }
        }
    }

    pub(super) async fn round(
        &self,
        plane: &Plane,
        copy: usize,
        sends: bool,
    ) -> Result<(), StoreError> {
        for document in plane.shared_documents() {
            self.pull(plane, copy, *document).await?;
        }
        plane.seed_if_empty();
        if sends {
            for document in plane.shared_documents() {
                self.push(plane, copy, *document).await?;
            }
            self.send_audit(plane, copy).await?;
        }
        Ok(())
    }

    /// Takes in what a copy has gained, and returns its version.
    pub(super) async fn pull(
        &self,
        plane: &Plane,
        copy: usize,
        document: Document,
    ) -> Result<u64, StoreError> {
        let _turn = self.rounds.turns[copy].lock().await;
        let since = plane.state.lock().replica(document).version_of(copy);
        let changes = Self::call(self.store.changes(copy, document, since)).await?;
        let version = changes.version;
        plane.state.lock().replica(document).note_changes(copy, changes);
        loop {
            let keys = plane.state.lock().replica(document).unread(copy);
            if keys.is_empty() {
                return Ok(version);
            }
            let names: Vec<_> = keys.iter().map(Key::to_string).collect();
            let texts = Self::call(self.store.fetch(copy, document, &names)).await?;
            let is_heavy = texts.iter().flatten().map(String::len).sum::<usize>() > HEAVY_BYTES;
            let parse = || keys.into_iter().zip(texts).map(read_record).collect::<Vec<_>>();
            let fetched = offload(is_heavy, parse).await.filter(|fetched| !fetched.is_empty());
            let fetched = fetched.ok_or_else(|| StoreError::not_applied("a fetch gave nothing"))?;
            plane.take_in(copy, document, fetched);
        }
    }

    async fn push(&self, plane: &Plane, copy: usize, document: Document) -> Result<(), StoreError> {
        loop {
            let _turn = self.rounds.turns[copy].lock().await;
            let Some(repair) = plane.state.lock().replica(document).repair(copy) else {
                return Ok(());
            };
            let Repair { add, remove } = &repair;
            let (add, remove) = (add.clone(), remove.iter().map(Key::to_string).collect());
            let is_heavy = add.len() > 20 || document == Document::Policies;
            let edit = offload(is_heavy, move || Edit { remove, ..addition(&add) });
            Self::call(self.store.edit(copy, document, &edit.await.unwrap_or_default())).await?;
            plane.state.lock().replica(document).repaired(copy, &repair);
        }
    }
}

pub(super) fn addition(records: &[Arc<Record>]) -> Edit {
    let add = records.iter().map(|record| (record.key().to_string(), stored::encode(record)));
    Edit { add: add.collect(), ..Edit::default() }
}

/// A record with its stored size, or else its key and why, unless it is simply gone.
type Fetched = Result<(Arc<Record>, usize), (Key, Option<Unreadable>)>;

fn read_record((key, text): (Key, Option<String>)) -> Fetched {
    let text = text.ok_or((key, None))?;
    match stored::decode::<Record>(&text) {
        Ok(record) if record.key() == key => Ok((Arc::new(record), text.len())),
        other => Err((key, other.err().or(Some(Unreadable::Unknown)))),
    }
}

impl Plane {
    fn take_in(&self, copy: usize, document: Document, fetched: Vec<Fetched>) {
        let (now, mut refilled) = (self.now(), Vec::new());
        let mut state = self.state.lock();
        let replica = state.replica(document);
        for item in fetched {
            match item {
                Ok((record, bytes)) => {
                    if replica.admit(Arc::clone(&record), bytes, now)
                        && let Record::Reset { buckets, .. } = &*record
                    {
                        refilled.extend(buckets);
                    }
                }
                Err((key, cause)) => replica.skip(copy, key, cause),
            }
        }
        drop(state);
        if let Some(shared) = self.shared() {
            shared.engine.forget(&refilled);
        }
        self.changed.notify_one();
    }
}
