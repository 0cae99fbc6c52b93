//! One execution of a node: its line to the machine, and what its operations share.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use flyball_contracts::model::Trace;
use flyball_contracts::{Clock, Fingerprint};
use futures_channel::{mpsc, oneshot};

use super::OnActivity;
use super::alarm::Alarm;
use super::operations::Operations;
use super::v1;
use crate::FaultKind;
use crate::machine::Charter;
use crate::machine::kernel::Address;
use crate::machine::message::{Body, Job, Message, Notice, Ticket};
use crate::machine::record::Exit;

pub(super) struct Execution {
    pub(super) ticket: Ticket,
    pub(super) charter: Arc<Charter>,
    pub(super) job: Job,
    pub(super) trace: Trace,
    pub(super) on_activity: Option<OnActivity>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) outbox: Outbox,
    pub(super) alarm: Arc<Alarm>,
    pub(super) ended: event_listener::Event,
    pub(super) shared: Mutex<Shared>,
}

/// An overrun goes ahead of other messages, any of which may find that the run's time is up.
#[derive(Clone)]
pub(super) struct Outbox {
    pub(super) overruns: mpsc::UnboundedSender<Message>,
    pub(super) others: mpsc::UnboundedSender<Message>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) operations: Operations,
    pub(super) transient: Transient,
    pub(super) v1: Option<Box<v1::Requests>>,
    /// Each request to a model so far, with its reply.
    pub(super) conversations: HashSet<Fingerprint>,
    /// The failures that the node has been given, but for those of calls that it has made again.
    pub(super) failures: Vec<Failure>,
    /// These two count what is no operation: a run inside the node, a reopening, and format 1's waits.
    pub(super) busy: usize,
    pub(super) waiting: usize,
    /// How to class the error, if the node returns one.
    pub(super) fault: Option<FaultKind>,
    /// How to end when nothing is busy, in place of parking.
    pub(super) exit: Option<Exit>,
    pub(super) has_ended: bool,
}

/// The calls of the execution's spenders, which are no part of a replay.
#[derive(Default)]
pub(super) struct Transient {
    pub(super) count: i64,
    /// Those that the machine has yet to answer.
    pub(super) waiting: BTreeMap<Address, oneshot::Sender<Notice>>,
}

pub(super) struct Failure {
    /// `None` in format 1.
    pub(super) address: Option<Address>,
    /// The message of the error that the node was given.
    pub(super) text: String,
    pub(super) error: Weak<()>,
    pub(super) is_outage: bool,
}

thread_local! {
    /// The execution whose node this thread is polling.
    static POLLED: RefCell<Option<Arc<Execution>>> = const { RefCell::new(None) };
}

/// Keeps the node that is being polled, if there is one, from being set aside while the guard lives.
pub(crate) fn keep_enclosing_node() -> Option<impl Send> {
    POLLED.with_borrow(|polled| polled.as_ref().map(Execution::busy))
}

impl Execution {
    pub(super) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_v1(&self) -> bool {
        self.charter.format.is_first()
    }

    pub(super) fn send(&self, body: Body) {
        let message = Message { ticket: self.ticket, body };
        let line = if message.is_overrun() { &self.outbox.overruns } else { &self.outbox.others };
        // The workers may be gone, and with them any interest in this execution.
        let _ = line.unbounded_send(message);
    }

    /// Runs `poll`, which must not panic, as this execution's own.
    pub(super) fn polling<T>(self: &Arc<Self>, poll: impl FnOnce() -> T) -> T {
        let outer = POLLED.replace(Some(self.clone()));
        let output = poll();
        POLLED.set(outer);
        output
    }

    /// Whether the caller is the node's own future, and not a task that it has spawned.
    pub(super) fn is_polling(&self) -> bool {
        POLLED.with_borrow(|polled| polled.as_deref().is_some_and(|it| std::ptr::eq(it, self)))
    }

    /// Keeps the node from being set aside while the guard lives.
    pub(super) fn busy(self: &Arc<Self>) -> Count {
        Count::new(self, |shared| &mut shared.busy)
    }

    /// Waits in a way that lets the node be set aside as soon as nothing else in it is busy.
    pub(super) async fn wait_for<T>(
        self: &Arc<Self>,
        busy: Count,
        news: impl Future<Output = T>,
    ) -> T {
        let _waiting = Count::new(self, |shared| &mut shared.waiting);
        drop(busy);
        news.await
    }

    /// Like `wait_for`, but for what cannot come in this execution.
    pub(super) async fn wait<T>(self: &Arc<Self>, busy: Count) -> T {
        self.wait_for(busy, std::future::pending()).await
    }

    pub(super) fn is_listening(&self) -> bool {
        let shared = self.shared();
        let has_requests = shared.v1.as_ref().is_some_and(|requests| requests.is_listening());
        shared.waiting > 0
            || has_requests
            || !shared.transient.waiting.is_empty()
            || shared.operations.is_listening()
    }

    pub(super) fn end(&self) {
        let mut shared = self.shared();
        shared.has_ended = true;
        shared.v1 = None;
        shared.transient.waiting.clear();
        shared.operations.wake_all();
        self.ended.notify(usize::MAX);
    }
}

/// Adds one to a counter for as long as it lives.
pub(super) struct Count {
    execution: Arc<Execution>,
    counter: fn(&mut Shared) -> &mut usize,
}

impl Count {
    fn new(execution: &Arc<Execution>, counter: fn(&mut Shared) -> &mut usize) -> Self {
        *counter(&mut execution.shared()) += 1;
        Self { execution: execution.clone(), counter }
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        *(self.counter)(&mut self.execution.shared()) -= 1;
        if !self.execution.is_polling() {
            self.execution.alarm.ring();
        }
    }
}
