//! How the in-memory store holds a bucket, and what it would lose by evicting it.

use super::{BucketId, Counter, Kind, Meter, Micros};
use crate::{
    algorithm::{List, time_to_drain},
    table::Resident,
};

/// How long a bucket is kept after it has refilled. Use admitted on credit arrives up to a second
/// late, and must find the use that it overlapped with: else each instance's would drain alone.
pub(super) const LINGER: Micros = 1_200_000;

/// How full its last charge left a bucket, in eight bits, and then whether it has refused since.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rank(u16);

impl Rank {
    const BITS: u32 = 9;
    /// One more request would not fit.
    const SPENT: u16 = 255;

    #[inline(always)]
    pub(super) fn new(meter: &Meter, used: f64) -> Self {
        let is_spent = used + 1.0 > meter.size || meter.kind == Kind::Penalty;
        let fill =
            if is_spent { Self::SPENT } else { ((used * (254.0 / meter.size)) as u8).into() };
        Self(fill << 1)
    }

    pub(super) fn note_refusal(&mut self) {
        self.0 |= 1;
    }

    /// Fuller is worth more. Among the spent, the longest known stay, so that a flood cannot
    /// free them; among the rest, the latest.
    fn worth(self, charged_at: Micros, life: Micros, now: Micros) -> Option<u64> {
        const TIME_BITS: u32 = u64::BITS - Rank::BITS;
        let time = if self.0 >> 1 == Self::SPENT { !charged_at } else { charged_at };
        (now < charged_at + life + LINGER)
            .then_some(u64::from(self.0) << TIME_BITS | time & ((1 << TIME_BITS) - 1))
    }
}

/// A bucket whose state is a [`Counter`]. One that is blank waits for the next sweep.
pub(crate) trait Counted: Resident + Copy {
    fn new(id: BucketId, meter: &Meter, counter: Counter) -> Self;

    fn counter(&self) -> Counter;

    fn note_refusal(&mut self);
}

/// A token or leaky bucket. These are most of all buckets, and two fit a cache line.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub(super) struct Draining {
    id: BucketId,
    /// The counter's `aux`, a small whole number, and below it a [`Rank`].
    pace_and_rank: u32,
    used: f64,
    at: Micros,
}

impl Counted for Draining {
    #[inline(always)]
    fn new(id: BucketId, meter: &Meter, Counter { used, at, aux }: Counter) -> Self {
        // Adding 2⁵² leaves a whole number in the low bits, with none of a cast's range checks.
        let pace = (aux + (1_u64 << 52) as f64).to_bits() as u32;
        Self {
            id,
            pace_and_rank: pace << Rank::BITS | u32::from(Rank::new(meter, used).0),
            used,
            at,
        }
    }

    #[inline(always)]
    fn counter(&self) -> Counter {
        Counter { used: self.used, at: self.at, aux: (self.pace_and_rank >> Rank::BITS).into() }
    }

    #[inline]
    fn note_refusal(&mut self) {
        self.pace_and_rank |= 1;
    }
}

impl Resident for Draining {
    #[inline]
    fn id(&self) -> BucketId {
        self.id
    }

    fn worth(&self, now: Micros) -> Option<u64> {
        let rank = Rank((self.pace_and_rank % (1 << Rank::BITS)) as u16);
        rank.worth(self.at, time_to_drain(&self.counter()), now)
    }
}

/// A window or a penalty.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timed {
    id: BucketId,
    rank: Rank,
    /// The top half of an `f32`: microseconds from the last charge until the bucket is idle.
    life: u16,
    counter: Counter,
}

impl Counted for Timed {
    #[inline(always)]
    fn new(id: BucketId, meter: &Meter, counter: Counter) -> Self {
        let life = ((meter.time_to_idle(&counter) as i64 as f32).to_bits() >> 16) as u16 + 1;
        Self { id, rank: Rank::new(meter, meter.used(&counter)), life, counter }
    }

    #[inline(always)]
    fn counter(&self) -> Counter {
        self.counter
    }

    #[inline]
    fn note_refusal(&mut self) {
        self.rank.note_refusal();
    }
}

impl Resident for Timed {
    #[inline]
    fn id(&self) -> BucketId {
        self.id
    }

    fn worth(&self, now: Micros) -> Option<u64> {
        let life = f32::from_bits(u32::from(self.life) << 16) as Micros;
        self.rank.worth(self.counter.at, life, now)
    }
}

/// A sliding log or a concurrency limit.
#[derive(Debug)]
pub(super) struct Listed {
    id: BucketId,
    pub(super) rank: Rank,
    changed_at: Micros,
    life: Micros,
    pub(super) list: List,
}

impl Listed {
    pub(super) fn empty(id: BucketId) -> Self {
        Self { id, rank: Rank(0), changed_at: 0, life: 0, list: List::default() }
    }

    pub(super) fn change(&mut self, meter: &Meter, now: Micros, change: impl FnOnce(&mut List)) {
        self.list.advance(meter, now);
        change(&mut self.list);
        self.rank = Rank::new(meter, self.list.total());
        (self.changed_at, self.life) = (now, self.list.idle_at(meter).saturating_sub(now));
    }
}

impl Resident for Listed {
    fn id(&self) -> BucketId {
        self.id
    }

    fn worth(&self, now: Micros) -> Option<u64> {
        self.rank.worth(self.changed_at, self.life, now)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::clock::SECOND;

    #[test]
    fn a_draining_bucket_keeps_its_counter_at_any_rate_until_it_has_drained() {
        assert_eq!(size_of::<Draining>(), 32);
        let decade = Duration::from_secs(3650 * 86_400);
        for (count, period) in
            [(1, decade), (7, decade / 999), (Meter::MAX_COUNT, Duration::from_millis(1))]
        {
            let meter = Meter::token_bucket(count, count, period);
            let mut counter = meter.advanced(Counter::default(), 1_800_000_000 * SECOND);
            meter.take(&mut counter, count as f64);
            let mut bucket = Draining::new(BucketId::from_bytes([0xff; 12]), &meter, counter);
            bucket.note_refusal();
            assert_eq!(bucket.counter(), counter);

            let life = meter.time_to_idle(&counter);
            assert!(bucket.worth(counter.at + life + LINGER - 2).is_some(), "{count}");
            assert_eq!(bucket.worth(counter.at + life + life / 500 + LINGER + 2), None, "{count}");
        }
    }
}
