//! What the rulebook hands to the engine: compiled limits, and one request's checks against them.

use std::{cell::Cell, sync::Arc, time::Duration};

use crate::{
    DecidedBy,
    clock::Micros,
    store::{BucketId, Counter, Meter},
};

/// Which of a limit's buckets a gauge measures. They follow each other in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Main,
    /// Caps the pace of a "5x for 10s" burst.
    Peak,
    Penalty,
}

/// One bucket of one limit, under one plan or override.
#[derive(Debug, Clone)]
pub(crate) struct Gauge {
    /// Shared with the views of its buckets.
    pub(crate) meter: Arc<Meter>,
    /// The limit's name.
    pub(crate) name: Arc<str>,
    pub(crate) role: Role,
    /// The count that headers show.
    pub(crate) quota: u64,
    /// The period that headers show; none for a concurrency limit.
    pub(crate) window: Option<Duration>,
    /// The limit has `per = []`.
    pub(crate) global: bool,
    pub(crate) exact: bool,
    pub(crate) shadow: bool,
    /// Responses with other statuses are refunded, unless this is empty.
    pub(crate) counted_statuses: Arc<[u16]>,
    /// A charge is all there is to it: no slot to free, no delay, and no refund by status.
    pub(crate) is_plain: bool,
}

/// Where one check stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Not looked at yet.
    Open,
    /// Only the store can tell.
    Unsure,
    /// The store was asked and has not answered.
    Asked,
    /// The store was asked and will not answer in time. It may still charge the request.
    Overdue,
    /// The store failed, and has not charged the request.
    Failed,
    /// The time for asking went on another check.
    Stranded,
    /// It fits, and is not charged.
    Fits,
    Charged,
    Refused,
    /// A shadow limit would have refused.
    WouldRefuse,
    /// The store failed, and the policy says to turn the request away.
    Unavailable,
}

/// One request's dealings with one bucket.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Check {
    pub(crate) id: BucketId,
    /// The place of its [`Gauge`] in the rulebook.
    pub(crate) gauge: u32,
    pub(crate) cost: f64,
    pub(crate) verdict: Verdict,
    /// The verdict before a view last judged it, to return to if the request must wait.
    pub(crate) earlier: Verdict,
    pub(crate) decided_by: DecidedBy,
    /// The request lacked a `per` attribute, and is counted by its address.
    pub(crate) is_fallback: bool,
    /// The bucket's use, with this request's if it is charged.
    pub(crate) used: f64,
    /// The time of that reading, on the store's clock.
    pub(crate) at: Micros,
    /// If it was refused, how long until it would fit; else how long until the bucket is idle.
    pub(crate) span: Micros,
}

/// A request's checks, narrowest first.
pub(crate) type Checks = Vec<Check>;

thread_local! {
    /// An emptied list, for this thread's next request. Checks held inline would make a decision
    /// too large to move cheaply, and a fresh list for each would allocate.
    static SPARE: Cell<Checks> = const { Cell::new(Vec::new()) };
}

/// An empty list, with room if there is one to spare.
#[inline]
pub(crate) fn spare_checks() -> Checks {
    SPARE.try_with(Cell::take).unwrap_or_default()
}

/// Keeps a list for [`spare_checks`].
#[inline]
pub(crate) fn recycle(mut checks: Checks) {
    checks.clear();
    // It fails only while the thread ends.
    let _ = SPARE.try_with(|spare| spare.set(checks));
}

impl Check {
    #[inline]
    pub(crate) fn new(id: BucketId, gauge: u32, cost: u64) -> Self {
        let (verdict, decided_by) = (Verdict::Open, DecidedBy::Memory);
        Self {
            id,
            gauge,
            cost: cost as f64,
            verdict,
            earlier: verdict,
            decided_by,
            is_fallback: false,
            used: 0.0,
            at: 0,
            span: 0,
        }
    }

    #[inline]
    pub(crate) fn gauge<'a>(&self, gauges: &'a [Gauge]) -> &'a Gauge {
        &gauges[self.gauge as usize]
    }

    #[inline]
    pub(crate) fn refuses(&self) -> bool {
        matches!(self.verdict, Verdict::Refused | Verdict::Unavailable)
    }

    #[inline]
    pub(crate) fn is_over_limit(&self) -> bool {
        matches!(self.verdict, Verdict::Refused | Verdict::WouldRefuse)
    }

    #[inline]
    pub(crate) fn is_undecided(&self) -> bool {
        use Verdict::{Asked, Failed, Open, Overdue, Stranded, Unsure};
        matches!(self.verdict, Open | Unsure | Asked | Overdue | Failed | Stranded)
    }

    /// Whether the store, which has not answered, may yet charge it.
    #[inline]
    pub(crate) fn was_asked(&self) -> bool {
        matches!(self.earlier, Verdict::Asked | Verdict::Overdue)
    }

    /// Notes how the bucket stands.
    #[inline(always)]
    pub(crate) fn observe(&mut self, meter: &Meter, counter: &Counter) {
        (self.used, self.at) = (meter.used(counter), counter.at);
        self.span = meter.time_to_idle(counter);
    }

    #[inline]
    pub(crate) fn refuse(&mut self, gauge: &Gauge, wait: Micros) {
        self.verdict = if gauge.shadow { Verdict::WouldRefuse } else { Verdict::Refused };
        self.span = wait;
    }

    /// Notes that the request was charged, which left the bucket at `counter`.
    #[inline]
    pub(crate) fn charged(&mut self, meter: &Meter, counter: &Counter) {
        self.observe(meter, counter);
        self.verdict = Verdict::Charged;
    }
}
