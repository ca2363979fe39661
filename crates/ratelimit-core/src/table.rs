//! A bounded table of buckets that many threads share.
//!
//! It is cut into many small shards, so that no growth or sweep holds a lock for long.

use std::{hash::BuildHasher, hint::black_box};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::{
    clock::Micros,
    lock::{Guard, Lock},
    store::BucketId,
};

/// What a table holds.
pub(crate) trait Resident {
    fn id(&self) -> BucketId;

    /// How much would be lost by evicting it; `None` if nothing.
    fn worth(&self, now: Micros) -> Option<u64>;
}

/// One shard's residents.
#[derive(Debug)]
pub(crate) struct Slots<R> {
    residents: HashTable<R>,
    hasher: RandomState,
    capacity: usize,
}

impl<R: Resident> Slots<R> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { residents: HashTable::new(), hasher: RandomState::default(), capacity }
    }

    #[inline]
    pub(crate) fn get(&mut self, id: BucketId) -> Option<&mut R> {
        self.residents.find_mut(self.locate(id), |resident| resident.id() == id)
    }

    /// Hashes `id`, and touches the slot where a search for it begins. A large table then waits for
    /// its control bytes and for the resident at once, and not one after the other.
    #[inline]
    fn locate(&self, id: BucketId) -> u64 {
        let hash = self.hasher.hash_one(id);
        if let Some(near) =
            self.residents.get_bucket(hash as usize & (self.residents.num_buckets() - 1))
        {
            black_box(near.id().tag());
        }
        hash
    }

    /// The resident called `id`, made by `new` if there is none. Any that make room for it go to
    /// `evicted`.
    #[inline(always)]
    pub(crate) fn get_or_insert(
        &mut self,
        id: BucketId,
        new: impl FnOnce() -> R,
        now: Micros,
        evicted: impl FnMut(R),
    ) -> &mut R {
        if self.residents.len() >= self.residents.capacity().min(self.capacity)
            && self.get(id).is_none()
        {
            self.sweep(now, evicted);
        }
        match self.residents.find_entry(self.locate(id), |resident| resident.id() == id) {
            Ok(known) => known.into_mut(),
            Err(absent) => Self::place(absent.into_table(), &self.hasher, new()),
        }
    }

    #[inline(never)]
    fn place<'a>(residents: &'a mut HashTable<R>, hasher: &RandomState, resident: R) -> &'a mut R {
        let hash_of = |resident: &R| hasher.hash_one(resident.id());
        residents.insert_unique(hash_of(&resident), resident, hash_of).into_mut()
    }

    /// Drops the worthless and, if the shard would still be nearly full, its least worthy eighth.
    ///
    /// Building a new table leaves no tombstones, which would make a full one double.
    #[cold]
    fn sweep(&mut self, now: Micros, mut evicted: impl FnMut(R)) {
        let worths: Vec<_> = self.residents.iter().map(|resident| resident.worth(now)).collect();
        let mut ranks: Vec<_> = worths.iter().zip(0_usize..).collect();
        ranks.retain(|(worth, _)| worth.is_some());
        let keep = ranks.len().min(self.capacity - self.capacity.div_ceil(8));
        let must_go = if self.residents.len() >= self.capacity { ranks.len() - keep } else { 0 };
        let last_to_go = must_go.checked_sub(1).map(|last| *ranks.select_nth_unstable(last).1);

        let staying = ranks.len() - must_go;
        let fresh = HashTable::with_capacity((staying + staying / 4 + 1).min(self.capacity));
        let old = std::mem::replace(&mut self.residents, fresh);
        for (resident, rank) in old.into_iter().zip(worths.iter().zip(0..)) {
            match rank {
                (None, _) => {}
                _ if last_to_go.is_some_and(|last| rank <= last) => evicted(resident),
                _ => drop(Self::place(&mut self.residents, &self.hasher, resident)),
            }
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut R> {
        self.residents.iter_mut()
    }

    pub(crate) fn len(&self) -> usize {
        self.residents.len()
    }
}

/// Shards, each behind its own lock.
#[derive(Debug)]
pub(crate) struct Table<S> {
    shards: Box<[Lock<S>]>,
    // Seeded at random, so that nobody can choose subjects that crowd one shard.
    hasher: RandomState,
    capacity: usize,
}

impl<S> Table<S> {
    /// A table for `capacity` residents. `new_shard` gets each shard's part, at most `per_shard`.
    pub(crate) fn new(capacity: usize, per_shard: usize, new_shard: impl Fn(usize) -> S) -> Self {
        let capacity = capacity.clamp(16, 1 << 31);
        let count = capacity.div_ceil(per_shard);
        let shards = (0..count).map(|_| Lock::new(new_shard(capacity / count))).collect();
        Self { shards, hasher: RandomState::default(), capacity }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn index(&self, id: BucketId) -> usize {
        (((self.hasher.hash_one(id) >> 32) * self.shards.len() as u64) >> 32) as usize
    }

    #[inline]
    pub(crate) fn lock(&self, id: BucketId) -> Guard<'_, S> {
        self.shards[self.index(id)].lock()
    }

    /// Locks the shards of all `ids`. `locked` starts empty; it is lent because it is slow to move.
    #[inline(always)]
    pub(crate) fn lock_all<'a>(
        &'a self,
        ids: impl Iterator<Item = BucketId> + Clone,
        locked: &mut Locked<'a, S>,
    ) {
        for id in ids.clone() {
            match self.shards[self.index(id)].try_lock() {
                Some(guard) => locked.guards.push(guard),
                None => return self.lock_in_order(ids, locked),
            }
        }
    }

    /// Starts again, and waits for each shard in one fixed order so that callers cannot deadlock.
    #[cold]
    fn lock_in_order<'a>(
        &'a self,
        ids: impl Iterator<Item = BucketId>,
        locked: &mut Locked<'a, S>,
    ) {
        locked.guards.clear();
        let mut order: SmallVec<[_; 4]> = ids.map(|id| self.index(id)).zip(0..).collect();
        order.sort_unstable();
        locked.guard_of.resize(order.len(), 0);
        for sharers in order.chunk_by(|(one, _), (other, _)| one == other) {
            sharers.iter().for_each(|(_, nth)| locked.guard_of[*nth] = locked.guards.len());
            locked.guards.push(self.shards[sharers[0].0].lock());
        }
    }

    /// Every shard, locked one at a time.
    pub(crate) fn shards(&self) -> impl Iterator<Item = &Lock<S>> {
        self.shards.iter()
    }
}

/// The shards of several buckets, all locked.
pub(crate) struct Locked<'a, S> {
    guards: SmallVec<[Guard<'a, S>; 4]>,
    /// Empty if each id has its own guard, in the same order.
    guard_of: SmallVec<[usize; 4]>,
}

impl<S> Locked<'_, S> {
    #[inline]
    pub(crate) fn none() -> Self {
        Self { guards: SmallVec::new(), guard_of: SmallVec::new() }
    }

    /// The shard of the `nth` id that was locked.
    #[inline]
    pub(crate) fn shard(&mut self, nth: usize) -> &mut S {
        &mut self.guards[if self.guard_of.is_empty() { nth } else { self.guard_of[nth] }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_lock_the_same_shards_in_any_order_exclude_each_other() {
        let table = Table::new(64, 16, |_| 0_usize);
        std::thread::scope(|scope| {
            for seed in 0..4 {
                let (table, mut rng) = (&table, fastrand::Rng::with_seed(seed));
                scope.spawn(move || {
                    for _ in 0..5_000 {
                        let ids = [(); 3].map(|()| BucketId::from_bytes([rng.u8(..); 12]));
                        let mut locked = Locked::none();
                        table.lock_all(ids.into_iter(), &mut locked);
                        for (nth, id) in ids.into_iter().enumerate() {
                            assert!(table.shards[table.index(id)].try_lock().is_none());
                            *locked.shard(nth) += 1;
                        }
                    }
                });
            }
        });
        assert_eq!(table.shards().map(|shard| *shard.lock()).sum::<usize>(), 4 * 5_000 * 3);
    }
}
