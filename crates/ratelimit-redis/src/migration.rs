//! Carrying out a batch while its slot is migrating.
//!
//! Redis then runs a script only if one node has all of its keys, and a bucket that is new or has
//! expired is on neither. A script with one key always runs somewhere.

use futures_util::future::join_all;
use ratelimit_core::store::{Answer, Ask, Batch, Claim, Entry, Reply, StoreError};

use crate::RedisStore;

impl RedisStore {
    /// Carries out `batch` bucket by bucket: settles and reads each, works out which asks fit as
    /// a whole, and claims for those alone.
    ///
    /// The claims are still checked in Redis, so nothing is over-admitted. If another instance
    /// takes a bucket's last room in between, the ask is refused and its other claims stay charged.
    pub(crate) async fn execute_apart(&self, batch: &Batch) -> Result<Reply, StoreError> {
        let alone = |entry| Batch { instance: batch.instance, entries: vec![entry], asks: vec![] };
        let settling = batch.entries.iter().map(|e| alone(Entry { prepay: 0.0, ..e.clone() }));
        let settled = self.execute_each(settling).await?;

        let unsettled = |e: &Entry| Entry { prepay: e.prepay, ..Entry::read(e.id, e.meter) };
        let mut claiming: Vec<_> = batch.entries.iter().map(unsettled).map(alone).collect();
        let used = batch.entries.iter().zip(&settled);
        let used = used.map(|(entry, reply)| entry.meter.used(&reply.standings[0].counter));
        let plan = plan(batch, used.collect());
        for Planned { claim, .. } in plan.iter().filter(|planned| planned.is_made) {
            let ask = Ask::from_iter([Claim { entry: 0, ..*claim }]);
            claiming[usize::from(claim.entry)].asks.push(ask);
        }
        let claimed = self.execute_each(claiming).await.map_err(StoreError::in_doubt)?;

        let mut answers: Vec<_> = claimed.iter().map(|reply| reply.answers.iter()).collect();
        let answer = |Planned { claim, expected, is_made }| {
            let actual = if is_made { answers[usize::from(claim.entry)].next() } else { None };
            actual.copied().unwrap_or(expected)
        };
        Ok(Reply {
            now: claimed.iter().map(|reply| reply.now).max().unwrap_or_default(),
            answers: plan.into_iter().map(answer).collect(),
            standings: claimed.iter().map(|reply| reply.standings[0]).collect(),
        })
    }

    /// A failure is in doubt unless none of the batches ran.
    async fn execute_each(
        &self,
        batches: impl IntoIterator<Item = Batch>,
    ) -> Result<Vec<Reply>, StoreError> {
        let execute = |batch| async move {
            let reply = self.execute_whole(&batch).await?;
            reply.ok_or_else(|| StoreError::not_applied("Redis is moving this bucket's slot"))
        };
        let replies = join_all(batches.into_iter().map(execute)).await;
        let none_ran = replies.iter().all(|reply| reply.as_ref().is_err_and(|e| !e.is_in_doubt()));
        let replies = replies.into_iter().collect::<Result<_, _>>();
        replies.map_err(|error| if none_ran { error } else { StoreError::in_doubt(error) })
    }
}

struct Planned {
    claim: Claim,
    expected: Answer,
    is_made: bool,
}

/// Decides every claim of every ask, given what each bucket holds.
fn plan(batch: &Batch, mut used: Vec<f64>) -> Vec<Planned> {
    let mut plan = Vec::new();
    for ask in &batch.asks {
        let fits = |claim: &Claim, used: &[f64]| {
            let entry = usize::from(claim.entry);
            batch.entries[entry].meter.fits(used[entry], claim.cost)
        };
        let is_granted = ask.iter().all(|claim| claim.shadow || fits(claim, &used));
        for &claim in ask {
            let is_made = is_granted && fits(&claim, &used);
            let used = &mut used[usize::from(claim.entry)];
            plan.push(Planned { claim, expected: Answer { used_before: *used }, is_made });
            *used += if is_made { claim.cost } else { 0.0 };
        }
    }
    plan
}
