//! The one place that reads the time.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

/// Microseconds: since the Unix epoch for a moment, or plain for a span.
///
/// They fit the 53 bits that Lua counts exactly.
pub type Micros = u64;

pub(crate) const MILLISECOND: Micros = 1_000;
pub(crate) const SECOND: Micros = 1_000_000;

pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

/// A source of time. Tests and replays put a fake one in place of the system's.
#[derive(Debug, Clone)]
pub struct Clock(Source);

#[derive(Debug, Clone)]
enum Source {
    System(&'static WallClock),
    Manual(Arc<AtomicU64>),
    Tokio { origin: tokio::time::Instant, start: Micros },
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

impl Clock {
    /// The system's clock.
    pub fn system() -> Self {
        static WALL_CLOCK: LazyLock<WallClock> = LazyLock::new(WallClock::new);
        Self(Source::System(&WALL_CLOCK))
    }

    /// A clock that stands at `start` after the Unix epoch until it is moved.
    ///
    /// A leaky bucket reports its delay on this clock, but does not wait for it.
    pub fn manual(start: Duration) -> Self {
        Self(Source::Manual(Arc::new(AtomicU64::new(micros(start)))))
    }

    /// A clock that begins at `start` after the Unix epoch and follows Tokio's, which can be paused.
    pub fn tokio(start: Duration) -> Self {
        Self(Source::Tokio { origin: tokio::time::Instant::now(), start: micros(start) })
    }

    /// Moves a manual clock, and its clones, to `time` after the Unix epoch. Others ignore it.
    pub fn set(&self, time: Duration) {
        if let Source::Manual(now) = &self.0 {
            now.store(micros(time), Relaxed);
        }
    }

    /// Moves a manual clock forward. Others ignore it.
    pub fn advance(&self, by: Duration) {
        self.set(Duration::from_micros(self.now()).saturating_add(by));
    }

    /// Microseconds since the Unix epoch.
    #[inline]
    pub fn now(&self) -> Micros {
        match &self.0 {
            Source::System(wall) => wall.now(),
            Source::Manual(now) => now.load(Relaxed),
            Source::Tokio { origin, start } => start + micros(origin.elapsed()),
        }
    }

    pub(crate) fn is_system(&self) -> bool {
        matches!(self.0, Source::System(_))
    }

    pub(crate) fn runs_by_itself(&self) -> bool {
        !matches!(self.0, Source::Manual(_))
    }
}

/// The CPU's counter, which is cheap to read, tied to the wall clock once a second so that
/// calendar windows do not drift.
#[derive(Debug)]
struct WallClock {
    counter: quanta::Clock,
    origin: u64,
    offset: AtomicU64,
    tied_at: AtomicU64,
}

impl WallClock {
    fn new() -> Self {
        let counter = quanta::Clock::new();
        let clock = Self { origin: counter.raw(), counter, offset: 0.into(), tied_at: 0.into() };
        clock.tie();
        clock
    }

    #[inline]
    fn elapsed(&self) -> Micros {
        self.counter.delta_as_nanos(self.origin, self.counter.raw()) / 1_000
    }

    #[inline]
    fn now(&self) -> Micros {
        let elapsed = self.elapsed();
        if elapsed.abs_diff(self.tied_at.load(Relaxed)) > SECOND {
            self.tie();
        }
        elapsed.wrapping_add(self.offset.load(Relaxed))
    }

    #[cold]
    fn tie(&self) {
        let before = self.elapsed();
        let wall = micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        // A reading that was interrupted would make the clock jump; the next call tries again.
        if self.elapsed().abs_diff(before) < 100 || self.offset.load(Relaxed) == 0 {
            self.offset.store(wall.wrapping_sub(before), Relaxed);
            self.tied_at.store(before, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_clock_tells_unix_time() {
        let wall = || micros(SystemTime::UNIX_EPOCH.elapsed().unwrap());
        let (before, now, after) = (wall(), Clock::system().now(), wall());
        assert!((before - SECOND..after + SECOND).contains(&now));
    }
}
