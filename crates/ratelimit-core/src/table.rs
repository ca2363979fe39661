//! A bounded table of buckets that many threads share.
//!
//! It is cut into many small shards, so that no growth or sweep holds a lock for long.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::{clock::Micros, store::BucketId};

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
        self.residents.find_mut(self.hasher.hash_one(id), |resident| resident.id() == id)
    }

    /// The resident called `id`, made by `new` if there is none.
    #[inline]
    pub(crate) fn get_or_insert(
        &mut self,
        id: BucketId,
        new: impl FnOnce() -> R,
        now: Micros,
        evicted: impl FnMut(R),
    ) -> &mut R {
        let (hasher, is_it) = (&self.hasher, |resident: &R| resident.id() == id);
        let hash_of_id = hasher.hash_one(id);
        if self.residents.len() >= self.residents.capacity().min(self.capacity)
            && self.residents.find(hash_of_id, is_it).is_none()
        {
            self.sweep(now, evicted);
        }
        let rehash = |resident: &R| self.hasher.hash_one(resident.id());
        self.residents.entry(hash_of_id, is_it, rehash).or_insert_with(new).into_mut()
    }

    /// Adds a resident that is not there yet. Those pushed out for it go to `evicted`.
    pub(crate) fn insert(&mut self, resident: R, now: Micros, evicted: impl FnMut(R)) -> &mut R {
        if self.residents.len() >= self.residents.capacity().min(self.capacity) {
            self.sweep(now, evicted);
        }
        self.place(resident)
    }

    fn place(&mut self, resident: R) -> &mut R {
        let hash_of = |resident: &R| self.hasher.hash_one(resident.id());
        self.residents.insert_unique(hash_of(&resident), resident, hash_of).into_mut()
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
                _ => drop(self.place(resident)),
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

/// Keeps neighbouring locks off one cache line.
#[derive(Debug)]
#[repr(align(128))]
struct Padded<T>(T);

/// Shards, each behind its own lock.
#[derive(Debug)]
pub(crate) struct Table<S> {
    shards: Box<[Padded<Mutex<S>>]>,
    // Seeded at random, so that nobody can choose subjects that crowd one shard.
    hasher: RandomState,
    capacity: usize,
}

impl<S> Table<S> {
    /// A table for `capacity` residents. `new_shard` gets each shard's part, at most `per_shard`.
    pub(crate) fn new(capacity: usize, per_shard: usize, new_shard: impl Fn(usize) -> S) -> Self {
        let capacity = capacity.clamp(16, 1 << 31);
        let count = capacity.div_ceil(per_shard);
        let shards = (0..count).map(|_| Padded(Mutex::new(new_shard(capacity / count)))).collect();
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
    pub(crate) fn lock(&self, id: BucketId) -> MutexGuard<'_, S> {
        self.shards[self.index(id)].0.lock()
    }

    /// Locks the shards of all `ids`, in one fixed order so that callers cannot deadlock.
    #[inline(always)]
    pub(crate) fn lock_all(&self, ids: impl Iterator<Item = BucketId>) -> Locked<'_, S> {
        let mut locked = Locked { guards: SmallVec::new(), guard_of: SmallVec::new() };
        let mut order: SmallVec<[u64; 4]> = SmallVec::new();
        for (nth, id) in ids.enumerate() {
            order.push((self.index(id) as u64) << 32 | nth as u64);
            locked.guard_of.push(0);
        }
        order.sort_unstable();
        let mut last = usize::MAX;
        for place in order.iter() {
            let (index, nth) = ((place >> 32) as usize, *place as u32 as usize);
            if index != last {
                locked.guards.push(self.shards[index].0.lock());
                last = index;
            }
            locked.guard_of[nth] = locked.guards.len() - 1;
        }
        locked
    }

    /// Every shard, locked one at a time.
    pub(crate) fn shards(&self) -> impl Iterator<Item = &Mutex<S>> {
        self.shards.iter().map(|shard| &shard.0)
    }
}

/// The shards of several buckets, all locked.
pub(crate) struct Locked<'a, S> {
    guards: SmallVec<[MutexGuard<'a, S>; 4]>,
    guard_of: SmallVec<[usize; 4]>,
}

impl<S> Locked<'_, S> {
    /// The shard of the `nth` id that was locked.
    #[inline]
    pub(crate) fn shard(&mut self, nth: usize) -> &mut S {
        &mut self.guards[self.guard_of[nth]]
    }
}
