//! The clock by which a project's runs keep time.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use flyball_contracts::{Clock, Timestamp};
use flyball_coworker::WallClock;
use flyball_support::stopwatch::Stopwatch;

/// A clock that starts at the system's time and stands still while a driver is suspended, so that
/// Ctrl-Z uses up none of a run's minutes. [`WallClock`] does the opposite, to keep a schedule.
pub(crate) struct AwakeClock {
    origin: Timestamp,
    stopwatch: Stopwatch,
}

impl AwakeClock {
    pub(crate) fn new() -> Self {
        Self { origin: now(), stopwatch: Stopwatch::start() }
    }
}

#[async_trait]
impl Clock for AwakeClock {
    fn now(&self) -> Timestamp {
        self.origin + self.stopwatch.elapsed()
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        self.stopwatch.sleep_until(deadline.since(self.origin)).await;
    }

    fn lag(&self) -> Duration {
        Some(now().since(self.now())).filter(|lag| lag.as_secs() > 0).unwrap_or_default()
    }
}

/// The system's time.
pub(crate) fn now() -> Timestamp {
    WallClock::new().now()
}

/// Converts a file's date.
pub(crate) fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
