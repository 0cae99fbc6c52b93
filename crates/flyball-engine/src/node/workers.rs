use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use flyball_contracts::{Clock, Payload};
use futures_channel::mpsc;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tracing::Instrument;

use super::execution::Execution;
use super::spans::Spans;
use super::{Context, Executor, Nodes, OnActivity};
use crate::machine::Charter;
use crate::machine::message::{Action, Body, Job, JobInput, Message, Order, Reply, Ticket};
use crate::machine::record::Exit;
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
    outbox: mpsc::UnboundedSender<Message>,
    inbox: mpsc::UnboundedReceiver<Message>,
}

/// Gives the cancel signal however the execution ends.
struct Live(Arc<Execution>);

impl Drop for Live {
    fn drop(&mut self) {
        self.0.end();
        self.0.waker.wake();
    }
}

impl<'a> Workers<'a> {
    /// Fails if a step of the graph has no executor.
    pub fn new(charter: Charter, nodes: &Nodes<'a>, clock: Arc<dyn Clock>) -> Result<Self> {
        let (outbox, inbox) = mpsc::unbounded();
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
            outbox,
            inbox,
        })
    }

    /// Starts a node, replies to one, or ends one. Nodes run while [`Workers::next`] is polled.
    pub fn obey(&mut self, Order { ticket, action }: Order) {
        match action {
            Action::Start(job) => self.start(ticket, *job),
            Action::Reply(number, reply) => {
                if let Some(Live(execution)) = self.executions.get(&ticket) {
                    execution.deliver(number, reply);
                }
            }
            Action::Notify => {
                if let Some(Live(execution)) = self.executions.get(&ticket) {
                    execution.answered.notify(usize::MAX);
                }
            }
            Action::Abort => drop(self.executions.remove(&ticket)),
        }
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
            Action::Reply(_, Reply::Go(_)) | Action::Notify | Action::Abort => None,
            Action::Reply(..) => self.executions.get(&order.ticket).map(|live| &live.0.job),
            Action::Start(job) => Some(&**job),
        };
        job.and_then(|job| self.executors.get(&job.step)).is_some_and(|executor| executor.is_pure)
    }

    /// The next thing that a node says. It is safe to drop this future and call again.
    pub async fn next(&mut self) -> Message {
        std::future::poll_fn(|task| self.poll_next(task)).await
    }

    pub(crate) fn poll_next(&mut self, task: &mut std::task::Context<'_>) -> Poll<Message> {
        if let Ok(message) = self.inbox.try_recv() {
            return Poll::Ready(message);
        }
        while let Poll::Ready(Some(ticket)) = self.futures.poll_next_unpin(task) {
            self.executions.remove(&ticket);
        }
        self.inbox.poll_next_unpin(task).map(|message| message.expect("`outbox` keeps it open"))
    }

    fn start(&mut self, ticket: Ticket, mut job: Job) {
        let input = std::mem::replace(&mut job.input, JobInput::Value(Payload::default()));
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
            waker: Default::default(),
            ended: Default::default(),
            answered: Default::default(),
            shared: Default::default(),
        });
        self.executions.insert(ticket, Live(execution.clone()));
        let run = async move {
            let exit = match executor {
                Some(executor) => execute(&execution, executor, input).await,
                None => Exit::Failed(
                    FaultKind::Unavailable,
                    "these workers have no executor for it".into(),
                ),
            };
            execution.send(Body::Exit(exit));
            ticket
        };
        self.futures.push(Box::pin(run.instrument(span)));
    }
}

/// Runs a node until it returns, panics, is aborted or has only waiting left to do.
async fn execute(execution: &Arc<Execution>, executor: Executor<'_>, input: JobInput) -> Exit {
    let node = async { (executor.run)(Context(execution.clone()), input).await };
    let mut node = pin!(AssertUnwindSafe(node).catch_unwind());
    std::future::poll_fn(|task| {
        execution.waker.register(task.waker());
        if execution.shared().has_ended {
            return Poll::Ready(Exit::Failed(FaultKind::Aborted, "it was told to stop".into()));
        }
        Poll::Ready(match node.as_mut().poll(task) {
            Poll::Pending => return execution.stuck().map_or(Poll::Pending, Poll::Ready),
            Poll::Ready(Ok(Ok(output))) => Exit::Returned(output),
            Poll::Ready(Ok(Err((kind, why)))) => {
                Exit::Failed(execution.shared().fault.unwrap_or(kind), why)
            }
            Poll::Ready(Err(panic)) => Exit::Failed(FaultKind::Executor, describe_panic(&*panic)),
        })
    })
    .await
}

fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("it panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("(no message)"))
}

impl fmt::Debug for Workers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workers").field("running", &self.executions.len()).finish_non_exhaustive()
    }
}
