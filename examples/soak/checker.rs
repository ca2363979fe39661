//! Holds the fleet to its promises, from the answers alone.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use ratelimit_testbed::drill::Record;

/// The lengths of the spans that are checked, in ticks.
const SPANS: [usize; 2] = [10, 30];
/// How long an instance may go on with the old rate.
const RELOAD: Duration = Duration::from_secs(2);

/// About one second's answers.
pub struct Tick {
    pub began: Instant,
    pub attacks: Vec<Record>,
    pub customers: Record,
    pub metered: Record,
}

struct Counted {
    began: Instant,
    ended: Instant,
    admitted: Vec<usize>,
    /// The lowest and the highest rate that an instance may have used.
    rates: (f64, f64),
    healthy: bool,
}

/// The most and the least that an attacker got in one kind of span, as parts of its limit.
#[derive(Default)]
struct Extremes {
    spans: usize,
    most: f64,
    least: Option<f64>,
}

#[derive(Default)]
pub struct Checker {
    rates: (u32, u32),
    rate_changed: Option<Instant>,
    in_outage: bool,
    outage_touched_tick: bool,
    recent: VecDeque<Counted>,
    healthy: Extremes,
    broken: Extremes,
    requests: usize,
    customers_refused: usize,
    metered: usize,
    /// Seconds in which the store was given up on although nothing had been done to it.
    hiccups: usize,
}

impl Checker {
    pub fn new(rate: u32) -> Self {
        Self { rates: (rate, rate), ..Self::default() }
    }

    pub fn outage(&mut self, in_outage: bool) {
        (self.in_outage, self.outage_touched_tick) = (in_outage, true);
    }

    pub fn rate_changes(&mut self, rate: u32) {
        (self.rates, self.rate_changed) = ((self.rates.1, rate), Some(Instant::now()));
    }

    pub fn judge(&mut self, Tick { began, attacks, customers, metered }: Tick) {
        let all = || attacks.iter().chain([&customers, &metered]);
        self.requests += all().map(|record| record.0.len()).sum::<usize>();
        self.metered += metered.admitted();
        self.customers_refused += customers.refused() + metered.refused();
        let provoked = std::mem::take(&mut self.outage_touched_tick) || self.in_outage;
        let degraded = all().any(|record| record.degraded() > 0);
        self.hiccups += usize::from(degraded && !provoked);

        let is_changing = self.rate_changed.is_some_and(|at| began < at + RELOAD);
        let (old, new) = (if is_changing { self.rates.0 } else { self.rates.1 }, self.rates.1);
        self.recent.truncate(SPANS[1] - 1);
        self.recent.push_front(Counted {
            began,
            ended: Instant::now(),
            admitted: attacks.iter().map(Record::admitted).collect(),
            rates: (old.min(new).into(), old.max(new).into()),
            healthy: !provoked && !degraded,
        });
        for ticks in SPANS {
            self.judge_span(ticks);
        }
    }

    fn judge_span(&mut self, ticks: usize) {
        let Some(span) = self.recent.make_contiguous().get(..ticks) else { return };
        let (mut most, mut least, mut until) = (0.0, 0.0, span[0].ended);
        for tick in span {
            let seconds = (until - tick.began).as_secs_f64();
            (least, most) =
                (least + tick.rates.0 * seconds.min(1.0), most + tick.rates.1 * seconds);
            until = tick.began;
        }
        let size = span.iter().map(|tick| tick.rates.1).fold(0.0, f64::max);
        let is_healthy = span.iter().all(|tick| tick.healthy);
        let extremes = if is_healthy { &mut self.healthy } else { &mut self.broken };
        for attacker in 0..span[0].admitted.len() {
            let admitted = span.iter().map(|tick| tick.admitted[attacker]).sum::<usize>() as f64;
            extremes.spans += 1;
            extremes.most = extremes.most.max(admitted / (size + most));
            // A span may begin with the bucket in debt, by as much as it holds.
            let part = admitted / (least - size);
            extremes.least = Some(extremes.least.map_or(part, |least| least.min(part)));
        }
    }

    /// Prints the findings, and says whether every promise held. `charged` is the store's count of
    /// the metered requests.
    pub fn conclude(self, charged: u64) -> bool {
        println!("\n{} requests; {} customers refused", self.requests, self.customers_refused);
        println!("{} seconds degraded with no fault to explain it", self.hiccups);
        // A charge that was on its way to a dying node is not sent again. The requests of the
        // unfinished last second are charged, and not counted.
        let fair = self.metered * 99 / 100..=self.metered + 20;
        println!("{charged} charged for {} metered requests ({fair:?} passes)", self.metered);
        let mut held = self.customers_refused == 0 && fair.contains(&(charged as usize));
        for (kind, extremes, floor, ceiling) in
            [("healthy", self.healthy, 0.95, 1.05), ("broken", self.broken, 0.8, 3.0)]
        {
            let Extremes { spans, most, least } = extremes;
            let least = least.unwrap_or(0.0);
            println!("{spans} spans of 10 or 30 s with a {kind} store. Each attacker got");
            println!("  at most {most:.3} of size + rate x span ({ceiling} passes)");
            println!("  at least {least:.3} of rate x span - size ({floor} passes)");
            held &= least >= floor && most <= ceiling;
        }
        held
    }
}
