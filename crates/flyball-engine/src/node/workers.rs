use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use flyball_contracts::{Clock, Payload};
use futures_channel::mpsc;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tracing::Instrument;

use super::execution::{Execution, Outbox, Shared};
use super::executor::execute;
use super::handle::Scope;
use super::operations::{Mismatch, Mode, Operations};
use super::spans::Spans;
use super::{Context, Executor, Nodes, OnActivity};
use crate::machine::Charter;
use crate::machine::kernel::Address;
use crate::machine::message::{Action, Body, Job, JobInput, Message, Notice, Order, Ticket};
use crate::machine::record::Exit;
use crate::machine::v1::message::Reply;
use crate::{Event, EventKind, FaultKind, Result};

/// Runs nodes as the machine orders, and collects what they say. Dropping it drops them all.
pub struct Workers<'a> {
    charter: Arc<Charter>,
    executors: BTreeMap<Arc<str>, Executor<'a>>,
    clock: Arc<dyn Clock>,
    executions: HashMap<Ticket, Live>,
    futures: FuturesUnordered<BoxFuture<'a, Ticket>>,
    spans: Spans,
    pub(crate) on_activity: Option<OnActivity>,
    /// Why the nodes that start from now on are run.
    pub(crate) mode: Mode,
    outbox: Outbox,
    overruns: mpsc::UnboundedReceiver<Message>,
    inbox: mpsc::UnboundedReceiver<Message>,
}

/// Gives the cancel signal however the execution ends.
struct Live(Arc<Execution>);

impl Drop for Live {
    fn drop(&mut self) {
        self.0.end();
        self.0.alarm.ring();
    }
}

impl<'a> Workers<'a> {
    /// Fails if a step of the graph has no executor.
    pub fn new(charter: Charter, nodes: &Nodes<'a>, clock: Arc<dyn Clock>) -> Result<Self> {
        let ((sender, overruns), (others, inbox)) = (mpsc::unbounded(), mpsc::unbounded());
        let (executions, futures, spans, on_activity) = Default::default();
        let (executors, charter) = (nodes.wire(charter.graph())?, Arc::new(charter));
        Ok(Self {
            charter,
            executors,
            clock,
            executions,
            futures,
            spans,
            on_activity,
            mode: Mode::Live,
            outbox: Outbox { overruns: sender, others },
            overruns,
            inbox,
        })
    }

    /// Starts a node, replies to one, or ends one. Nodes run while [`Workers::next`] is polled.
    pub fn obey(&mut self, Order { ticket, action }: Order) {
        match (action, self.executions.get(&ticket)) {
            (Action::Start(job), _) => self.start(ticket, *job),
            (Action::Abort, _) => drop(self.executions.remove(&ticket)),
            (Action::Notice(address, notice), Some(Live(execution))) => {
                let mut shared = execution.shared();
                match shared.transient.waiting.remove(&address) {
                    Some(waiter) => drop(waiter.send(notice)),
                    None => {
                        shared.operations.notice(address, notice);
                        drop(shared);
                        execution.alarm.ring();
                    }
                }
            }
            (Action::Reply(number, reply), Some(Live(execution))) => {
                execution.shared().v1.get_or_insert_default().deliver(number, reply);
            }
            (Action::Notify, Some(Live(execution))) => {
                execution.shared().v1.get_or_insert_default().answered.notify(usize::MAX);
            }
            (_, None) => {}
        }
    }

    /// How the code of a node in a dry run differs from its history, and what it left out.
    pub(crate) fn take_findings(&mut self, ticket: Ticket) -> (Option<Mismatch>, Vec<Address>) {
        let ended = self.executions.remove(&ticket);
        ended.map(|live| live.0.shared().operations.findings()).unwrap_or_default()
    }

    /// Whether a node waits for a reply or an answer. While none does, no order is urgent but the
    /// one to end, so a driver that must ask for orders need not.
    #[doc(hidden)]
    pub fn is_listening(&self) -> bool {
        self.executions.values().any(|Live(execution)| execution.is_listening())
    }

    /// Closes the span of a child that has ended. Any that is left closes with these workers.
    pub(crate) fn observe(&mut self, event: &Event) {
        if let (Some(child), EventKind::Ended { .. }) = (event.child(), event.kind()) {
            self.spans.end_child(child);
        }
    }

    pub(crate) fn abort_all(&mut self) {
        self.executions.clear();
        self.futures.clear();
    }

    /// Whether an order can have no effect outside the engine, and so need not wait for the disk.
    pub(crate) fn is_harmless(&self, order: &Order) -> bool {
        let job = match &order.action {
            Action::Notice(_, Notice::Go(_)) | Action::Reply(_, Reply::Go(_)) => None,
            Action::Notify | Action::Abort => None,
            Action::Notice(..) | Action::Reply(..) => {
                self.executions.get(&order.ticket).map(|live| &live.0.job)
            }
            Action::Start(job) => Some(&**job),
        };
        job.and_then(|job| self.executors.get(&job.step)).is_some_and(|executor| executor.is_pure)
    }

    /// The next thing that a node says. It is safe to drop this future and call again.
    pub async fn next(&mut self) -> Message {
        std::future::poll_fn(|task| self.poll_next(task)).await
    }

    pub(crate) fn poll_next(&mut self, task: &mut std::task::Context<'_>) -> Poll<Message> {
        if let Ok(message) = self.overruns.try_recv().or_else(|_| self.inbox.try_recv()) {
            return Poll::Ready(message);
        }
        while let Poll::Ready(Some(ticket)) = self.futures.poll_next_unpin(task) {
            if self.mode == Mode::Live {
                self.executions.remove(&ticket);
            }
        }
        let next = match self.overruns.poll_next_unpin(task) {
            Poll::Pending => self.inbox.poll_next_unpin(task),
            overrun => overrun,
        };
        next.map(|message| message.expect("`outbox` keeps it open"))
    }

    fn start(&mut self, ticket: Ticket, mut job: Job) {
        let input = std::mem::replace(&mut job.input, JobInput::Value(Payload::default()));
        let operations = Operations::new(std::mem::take(&mut job.history), self.mode);
        let span = self.spans.node(self.charter.run_id(), &job);
        let executor = self.executors.get(&job.step).cloned();
        let execution = Arc::new(Execution {
            ticket,
            charter: self.charter.clone(),
            job,
            trace: executor.as_ref().map(|executor| executor.trace).unwrap_or_default(),
            on_activity: self.on_activity.clone(),
            clock: self.clock.clone(),
            outbox: self.outbox.clone(),
            alarm: Arc::default(),
            ended: Default::default(),
            shared: Mutex::new(Shared { operations, ..Shared::default() }),
        });
        self.executions.insert(ticket, Live(execution.clone()));
        let run = async move {
            let last = match executor {
                Some(Executor { run, .. }) => {
                    let cx = Context(Scope::new(execution.clone(), None));
                    execute(&execution, async move { run(cx, input).await }).await
                }
                None => {
                    let why = "these workers have no executor for it";
                    Body::Exit(Exit::Failed(FaultKind::Unavailable, why.into()))
                }
            };
            execution.send(last);
            ticket
        };
        self.futures.push(Box::pin(run.instrument(span)));
    }
}

impl fmt::Debug for Workers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workers").field("running", &self.executions.len()).finish_non_exhaustive()
    }
}
