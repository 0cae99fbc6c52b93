//! One execution of a node: its line to the machine, and whether it has anything left to do.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flyball_contracts::model::Trace;
use flyball_contracts::{Clock, Fingerprint, Payload};
use futures_channel::{mpsc, oneshot};
use futures_util::task::AtomicWaker;

use super::OnActivity;
use crate::FaultKind;
use crate::machine::Charter;
use crate::machine::message::{Body, Job, Message, Reply, Request, Ticket};
use crate::machine::record::{Exit, Slot};

pub(super) struct Execution {
    pub(super) ticket: Ticket,
    pub(super) charter: Arc<Charter>,
    pub(super) job: Job,
    pub(super) trace: Trace,
    pub(super) on_activity: Option<OnActivity>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) outbox: mpsc::UnboundedSender<Message>,
    /// Wakes the node's future when a call on another task changes what it waits for.
    pub(super) waker: AtomicWaker,
    pub(super) ended: event_listener::Event,
    pub(super) answered: event_listener::Event,
    pub(super) shared: Mutex<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    requests: u64,
    replies: HashMap<u64, oneshot::Sender<Reply>>,
    slots: HashMap<(Family, String, Fingerprint), u32>,
    /// Each request to a model so far, with its reply.
    pub(super) conversations: HashSet<Fingerprint>,
    busy: usize,
    waiting: usize,
    /// How to class the error, if the node returns one.
    pub(super) fault: Option<FaultKind>,
    /// How to end when nothing is busy, in place of parking.
    pub(super) exit: Option<Exit>,
    pub(super) has_ended: bool,
}

/// Calls and questions are numbered apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Call,
    Ask,
}

impl Execution {
    pub(super) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn next_slot(&self, family: Family, name: &str, request: &Payload) -> Slot {
        let (request, mut shared) = (Fingerprint::of(request.json()), self.shared());
        let count = shared.slots.entry((family, name.to_owned(), request)).or_default();
        *count += 1;
        let mut hash = Fingerprint::of(format!("{request} {count}")).to_string();
        hash.truncate(16);
        Slot(name.to_owned(), hash)
    }

    pub(super) fn send(&self, body: Body) {
        // The workers may be gone, and with them any interest in this execution.
        let _ = self.outbox.unbounded_send(Message { ticket: self.ticket, body });
    }

    /// The machine's reply, or `None` if this execution is over.
    pub(super) async fn request(&self, request: Request) -> Option<Reply> {
        let (sender, reply) = oneshot::channel();
        {
            let mut shared = self.shared();
            if shared.has_ended {
                return None;
            }
            shared.requests += 1;
            let number = shared.requests;
            shared.replies.insert(number, sender);
            self.send(Body::Request(number, request));
        }
        reply.await.ok()
    }

    pub(super) fn deliver(&self, number: u64, reply: Reply) {
        let sender = self.shared().replies.remove(&number);
        if let Some(sender) = sender {
            // The call may have been dropped meanwhile.
            let _ = sender.send(reply);
        }
    }

    /// Keeps the node from being parked while the guard lives.
    pub(super) fn busy(&self) -> Count<'_> {
        Count::new(self, |shared| &mut shared.busy)
    }

    /// Waits in a way that lets the node be set aside as soon as nothing else in it is busy.
    pub(super) async fn wait_for<T>(&self, busy: Count<'_>, news: impl Future<Output = T>) -> T {
        let _waiting = Count::new(self, |shared| &mut shared.waiting);
        drop(busy);
        news.await
    }

    /// The same, for what cannot come in this execution.
    pub(super) async fn wait<T>(&self, busy: Count<'_>) -> T {
        self.wait_for(busy, std::future::pending()).await
    }

    pub(super) fn is_listening(&self) -> bool {
        let shared = self.shared();
        shared.waiting > 0 || !shared.replies.is_empty()
    }

    /// How the node ends, if it can get no further.
    pub(super) fn stuck(&self) -> Option<Exit> {
        let mut shared = self.shared();
        let is_stuck = shared.waiting > 0 && shared.busy == 0;
        is_stuck.then(|| shared.exit.take().unwrap_or(Exit::Parked(None)))
    }

    pub(super) fn end(&self) {
        let mut shared = self.shared();
        shared.has_ended = true;
        shared.replies.clear();
        self.ended.notify(usize::MAX);
    }
}

/// Adds one to a counter for as long as it lives.
pub(super) struct Count<'a> {
    execution: &'a Execution,
    counter: fn(&mut Shared) -> &mut usize,
}

impl<'a> Count<'a> {
    fn new(execution: &'a Execution, counter: fn(&mut Shared) -> &mut usize) -> Self {
        *counter(&mut execution.shared()) += 1;
        Self { execution, counter }
    }
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        let mut shared = self.execution.shared();
        *(self.counter)(&mut shared) -= 1;
        if shared.waiting > 0 {
            self.execution.waker.wake();
        }
    }
}
