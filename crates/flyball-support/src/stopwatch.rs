//! Measuring time without the time for which this process was suspended.
//!
//! A process is not told that it was suspended. It can only notice that a short sleep took long.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const SHORT_SLEEP: Duration = Duration::from_millis(250);
const SUSPENDED_AFTER: Duration = Duration::from_secs(1);

/// It leaves a suspension out if something was [sleeping](Stopwatch::sleep_until) on it meanwhile.
#[derive(Debug)]
pub struct Stopwatch(Mutex<State>);

#[derive(Debug)]
struct State {
    elapsed: Duration,
    read_at: Instant,
    sleepers: usize,
}

impl Stopwatch {
    /// One that starts now.
    pub fn start() -> Self {
        Self(Mutex::new(State { elapsed: Duration::ZERO, read_at: Instant::now(), sleepers: 0 }))
    }

    /// The time since it started.
    pub fn elapsed(&self) -> Duration {
        self.updated().elapsed
    }

    /// Returns once so much time has elapsed since it started.
    pub async fn sleep_until(&self, elapsed: Duration) {
        struct Sleeper<'a>(&'a Stopwatch);
        impl Drop for Sleeper<'_> {
            fn drop(&mut self) {
                self.0.updated().sleepers -= 1;
            }
        }

        self.updated().sleepers += 1;
        let _sleeper = Sleeper(self);
        while let Some(left) = elapsed.checked_sub(self.elapsed()).filter(|it| !it.is_zero()) {
            tokio::time::sleep(left.min(SHORT_SLEEP)).await;
        }
    }

    fn updated(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut state.read_at, now);
        let was_suspended = state.sleepers > 0 && gap > SUSPENDED_AFTER;
        state.elapsed += if was_suspended { SHORT_SLEEP } else { gap };
        state
    }
}
