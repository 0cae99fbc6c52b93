//! Telling whether a command ran beside another, and running one alone.
//!
//! Checkouts are private, but ports, databases and `/tmp` are not. So a failure that happened beside
//! another command is not believed until it happens again with that command out of the way.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::RwLock;

/// A check is in both groups, and always joins `commands` first, so that waiting cannot deadlock.
#[derive(Debug, Default)]
pub(crate) struct Overlaps {
    pub(crate) commands: Group,
    pub(crate) checks: Group,
}

#[derive(Debug, Default)]
pub(crate) struct Group {
    lock: RwLock<()>,
    started: AtomicU64,
    ended: AtomicU64,
}

impl Group {
    /// Runs at once with others, and also says whether any did run meanwhile.
    pub(crate) async fn shared<T>(&self, command: impl Future<Output = T>) -> (T, bool) {
        struct Ending<'a>(&'a AtomicU64);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.fetch_add(1, Ordering::SeqCst);
            }
        }

        let _turn = self.lock.read().await;
        let ended_before = self.ended.load(Ordering::SeqCst);
        self.started.fetch_add(1, Ordering::SeqCst);
        let _ending = Ending(&self.ended);
        let output = command.await;
        (output, self.started.load(Ordering::SeqCst) > ended_before + 1)
    }

    /// Waits for those that are running, and keeps others from starting.
    pub(crate) async fn alone<T>(&self, command: impl Future<Output = T>) -> T {
        let _turn = self.lock.write().await;
        command.await
    }
}
