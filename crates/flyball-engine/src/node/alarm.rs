//! The waker that a node is polled with. It notes that it was woken, and can count who holds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use futures_util::task::AtomicWaker;

#[derive(Default)]
pub(super) struct Alarm {
    has_rung: AtomicBool,
    /// The task of the execution. It is absent while that is being polled.
    task: AtomicWaker,
}

impl Alarm {
    pub(super) fn ring(&self) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.task.wake();
    }

    pub(super) fn has_rung(&self) -> bool {
        self.has_rung.load(Ordering::SeqCst)
    }

    pub(super) fn reset(&self) {
        self.has_rung.store(false, Ordering::SeqCst);
    }

    /// The execution is being polled, and looks at the alarm itself.
    pub(super) fn disconnect(&self) {
        self.task.take();
    }

    pub(super) fn connect(&self, task: &Waker) {
        self.task.register(task);
        if self.has_rung() {
            self.task.wake();
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

/// A waker that nothing holds yet. A future that is pending keeps a clone of the waker that it was
/// last polled with, so after one poll with this, its clones are what the node is waiting for.
pub(super) struct Probe {
    relay: Arc<Relay>,
    pub(super) waker: Waker,
}

struct Relay(Arc<Alarm>);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.0.ring();
    }
}

impl Probe {
    pub(super) fn new(alarm: &Arc<Alarm>) -> Self {
        let relay = Arc::new(Relay(alarm.clone()));
        Self { waker: relay.clone().into(), relay }
    }

    /// How many clones others hold.
    pub(super) fn holders(&self) -> usize {
        Arc::strong_count(&self.relay) - 2
    }
}
