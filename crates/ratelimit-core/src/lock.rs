//! A lock for work that takes nanoseconds.
//!
//! A lock that parks its waiters needs a second atomic operation to learn whom to wake. This one
//! is released by a plain write, and its waiters look again instead.

use std::{hint::spin_loop, thread, time::Duration};

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as Guard;

const SPINS: u32 = 6;
const YIELDS: u32 = 8;
const NAP: Duration = Duration::from_micros(20);

#[derive(Debug)]
#[repr(align(128))] // Keeps neighbouring locks off one cache line.
pub(crate) struct Lock<T>(SpinMutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.0.try_lock()
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Backs off, so that a busy holder keeps its cache lines and a suspended one gets the core.
    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        let mut tries = 0_u32;
        loop {
            if tries < SPINS {
                (0..4 << tries).for_each(|_| spin_loop());
            } else if tries < SPINS + YIELDS {
                thread::yield_now();
            } else {
                thread::sleep(NAP);
            }
            if !self.0.is_locked()
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
            tries = tries.saturating_add(1);
        }
    }
}
