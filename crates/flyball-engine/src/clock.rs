use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::{Clock, Timestamp};
use flyball_pools::protocol::system_time;
use tokio::time::Instant;

/// A smaller lag is left alone, so that time does not jump with each correction of the system's clock.
const LEAST_LAG: Duration = Duration::from_secs(30);

/// The real time, with tokio's timers. Once made, it ignores changes to the system's clock.
#[derive(Debug, Clone, Copy)]
pub struct SystemClock {
    origin: Timestamp,
    started: Instant,
}

impl SystemClock {
    /// A clock that starts at the system's time.
    pub fn new() -> Self {
        Self { origin: system_time(), started: Instant::now() }
    }
}

impl Default for SystemClock {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        self.origin + self.started.elapsed()
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        while self.now() < deadline {
            tokio::time::sleep(deadline.since(self.now()).min(Duration::from_secs(3600))).await;
        }
    }

    fn lag(&self) -> Duration {
        Some(system_time().since(self.now())).filter(|it| *it >= LEAST_LAG).unwrap_or_default()
    }
}
