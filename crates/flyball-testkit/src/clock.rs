use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::{Clock, Timestamp};

/// Sleepers yield this often each, with nobody using the clock, before time jumps. All of them do,
/// as the earliest may belong to a future that is no longer polled.
const QUIET_POLLS: usize = 4;

/// A clock that starts at zero, and jumps to the next sleeper's deadline when all else is quiet.
/// Clones share their time.
///
/// It cannot see real I/O: under a time limit, a node that waits for a socket runs out of time.
#[derive(Debug, Clone, Default)]
pub struct VirtualClock(Arc<Mutex<Time>>);

#[derive(Debug, Default)]
struct Time {
    now: Timestamp,
    sleepers: BTreeSet<(Timestamp, u64)>,
    sleeps: u64,
    quiet_polls: usize,
}

impl VirtualClock {
    /// A clock at the Unix epoch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves time on, as between one driver and the next.
    pub fn advance(&self, time: Duration) {
        let mut clock = self.time();
        clock.now = clock.now + time;
    }

    fn time(&self) -> MutexGuard<'_, Time> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Clock for VirtualClock {
    fn now(&self) -> Timestamp {
        let mut time = self.time();
        time.quiet_polls = 0;
        time.now
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        let key = {
            let mut time = self.time();
            time.sleeps += 1;
            let key = (deadline, time.sleeps);
            time.sleepers.insert(key);
            key
        };
        let sleeper = Sleeper { clock: self, key };
        std::future::poll_fn(|task| sleeper.poll(task)).await;
    }
}

struct Sleeper<'a> {
    clock: &'a VirtualClock,
    key: (Timestamp, u64),
}

impl Sleeper<'_> {
    fn poll(&self, task: &Context<'_>) -> Poll<()> {
        let (mut time, deadline) = (self.clock.time(), self.key.0);
        if time.now >= deadline {
            return Poll::Ready(());
        }
        time.quiet_polls += 1;
        if time.quiet_polls > QUIET_POLLS * (time.sleepers.len() + 1) {
            let next = time.sleepers.range((time.now, u64::MAX)..).next();
            (time.now, time.quiet_polls) = (next.map_or(deadline, |(at, _)| *at), 0);
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        let mut time = self.clock.time();
        time.sleepers.remove(&self.key);
        time.quiet_polls = 0;
    }
}
