use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use flyball_contracts::{Clock, Timestamp};

/// The system's time, with tokio's timers. It notices when the machine has been asleep, which a
/// monotonic clock does not.
#[derive(Debug, Default)]
pub struct WallClock {
    latest: AtomicU64,
}

impl WallClock {
    /// The system's time.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl Clock for WallClock {
    fn now(&self) -> Timestamp {
        let now = (Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
            .as_millis();
        Timestamp::from_millis(self.latest.fetch_max(now, Ordering::Relaxed).max(now))
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        while self.now() < deadline {
            tokio::time::sleep(deadline.since(self.now()).min(Duration::from_secs(10))).await;
        }
    }
}
