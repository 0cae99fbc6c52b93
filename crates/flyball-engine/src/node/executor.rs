//! Polling a node: one outcome at a time, until it returns or has only waiting left to do.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use flyball_contracts::Payload;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};

use super::alarm::Probe;
use super::execution::Execution;
use super::operations::{Activity, Progress};
use crate::error::describe;
use crate::machine::kernel::{Address, Change, Need};
use crate::machine::message::{Body, Ending};
use crate::machine::record::Exit;
use crate::{BoxError, FaultKind};

/// A node that waits, and also awaits something that is not recorded, gets this long for that.
const LINGER: Duration = Duration::from_secs(5);
/// A replay waits this long for a branch that is busy with something that is not recorded to come
/// to its next operation, beyond twice what it took the first time. After that, the code is taken to have changed.
const REPLAY_PATIENCE: Duration = Duration::from_secs(60);
/// A long replay must not keep the thread from other tasks.
const POLLS_AT_ONCE: usize = 256;
/// A combinator may wake itself a few times before all its futures have been polled.
pub(super) const POLLS_TO_SETTLE: usize = 8;

type Returned = Result<Payload, (FaultKind, BoxError)>;

/// Runs a node, and returns its last message.
pub(super) async fn execute(
    execution: &Arc<Execution>,
    node: impl Future<Output = Returned>,
) -> Body {
    let node = pin!(AssertUnwindSafe(node).catch_unwind());
    let waker = execution.alarm.clone().into();
    let mut executor = Executor { execution, node, waker, patience: None, blamed: None };
    let exit = std::future::poll_fn(|task| {
        execution.alarm.disconnect();
        let polled = executor.poll(task);
        if polled.is_pending() {
            execution.alarm.connect(task.waker());
        }
        polled
    })
    .await;
    let last = last_message(execution, exit, executor.blamed);
    // The node is about to be dropped, and what it still waits for has not been abandoned.
    execution.end();
    last
}

type Timer<'a> = Fuse<BoxFuture<'a, ()>>;

struct Executor<'a, F> {
    execution: &'a Arc<Execution>,
    node: Pin<&'a mut F>,
    waker: Waker,
    /// The timer for what is not recorded, with the progress at which it was set.
    patience: Option<((Progress, bool), Timer<'a>)>,
    /// The operation whose failure the node has returned.
    blamed: Option<Address>,
}

/// What a poll of the node leads to.
enum Polled {
    Again,
    /// Something that it waits for is under way.
    Pending,
    /// It waits for its replay to go on, and has not come to the operation that is next.
    Stalled,
    /// It waits only for what cannot come soon.
    Idle,
    Exit(Exit),
}

/// What a node awaits besides its operations.
#[derive(PartialEq)]
enum Unrecorded {
    Nothing,
    /// Its operations are in a combinator with wakers of its own, which could hide anything.
    Unknown,
    Something,
    /// It holds operations, and awaits none of them.
    Only,
}

impl<'a, F: Future<Output = Result<Returned, Box<dyn Any + Send>>>> Executor<'a, F> {
    fn poll(&mut self, task: &mut task::Context<'_>) -> Poll<Exit> {
        let waker = self.waker.clone();
        for _ in 0..POLLS_AT_ONCE {
            let (step, unrecorded) = match self.step(&waker) {
                // It keeps waking itself, so there is no need to look again.
                step if self.patience.is_some() && self.execution.alarm.has_rung() => {
                    (step, Unrecorded::Something)
                }
                Polled::Stalled | Polled::Idle => self.probe(),
                step => (step, Unrecorded::Unknown),
            };
            match (step, unrecorded) {
                (Polled::Exit(exit), _) => return Poll::Ready(exit),
                (Polled::Again, _) => {}
                (Polled::Pending, _) | (_, Unrecorded::Only) => return Poll::Pending,
                (Polled::Stalled, unrecorded) => {
                    if unrecorded != Unrecorded::Nothing {
                        task::ready!(self.be_patient(task, true));
                    }
                    self.execution.shared().operations.force();
                }
                (Polled::Idle, Unrecorded::Something) => {
                    task::ready!(self.be_patient(task, false));
                    let step = &*self.execution.job.step;
                    tracing::warn!(
                        step,
                        "a node is set aside while it awaits something that is not recorded"
                    );
                    return Poll::Ready(Exit::ParkedEarly(None));
                }
                (Polled::Idle, _) => return Poll::Ready(Exit::Parked(None)),
            }
        }
        self.execution.alarm.ring();
        Poll::Pending
    }

    fn step(&mut self, waker: &Waker) -> Polled {
        let execution = self.execution;
        {
            let mut shared = execution.shared();
            if shared.has_ended {
                return Polled::Exit(Exit::Failed(
                    FaultKind::Aborted,
                    "it was told to stop".into(),
                ));
            }
            shared.operations.choose_next();
        }
        execution.alarm.reset();
        let polled =
            execution.polling(|| self.node.as_mut().poll(&mut task::Context::from_waker(waker)));
        match polled {
            Poll::Pending => {}
            Poll::Ready(Ok(Ok(output))) => return Polled::Exit(Exit::Returned(output)),
            Poll::Ready(Ok(Err((kind, error)))) => return Polled::Exit(self.failure(kind, &error)),
            Poll::Ready(Err(panic)) => {
                return Polled::Exit(Exit::Failed(FaultKind::Executor, describe_panic(&*panic)));
            }
        }
        let mut shared = execution.shared();
        let activity = shared.operations.activity(execution.alarm.has_rung());
        for address in shared.operations.excused.drain(..) {
            execution.send(Body::Change(address, Change::Needed(Need::Optional)));
        }
        match activity {
            Activity::Moving => Polled::Again,
            Activity::Over => Polled::Exit(Exit::Parked(None)),
            _ if shared.busy > 0 => Polled::Pending,
            Activity::Busy => Polled::Pending,
            Activity::Stalled => Polled::Stalled,
            _ if shared.waiting > 0 => {
                Polled::Exit(shared.exit.take().unwrap_or(Exit::Parked(None)))
            }
            Activity::Waiting => Polled::Idle,
            Activity::None => Polled::Pending,
        }
    }

    /// Classes the node's error, and finds the operation that it came from.
    fn failure(&mut self, kind: FaultKind, error: &BoxError) -> Exit {
        let (why, shared) = (describe(&**error), self.execution.shared());
        let quoted: Vec<_> = shared.failures.iter().filter(|it| why.contains(&it.text)).collect();
        // An error that was turned into text is known by that text, unless two failures share it.
        let held = quoted.iter().rfind(|failure| failure.error.strong_count() > 0);
        self.blamed =
            held.or(quoted.first().filter(|_| quoted.len() == 1)).and_then(|it| it.address);
        let outage =
            quoted.iter().any(|failure| failure.is_outage).then_some(FaultKind::Unavailable);
        Exit::Failed(shared.fault.or(outage).unwrap_or(kind), why)
    }

    /// Polls until the node stops waking itself, or gets somewhere.
    fn settle(&mut self, waker: &Waker) -> Polled {
        let mut polls = 1..POLLS_TO_SETTLE;
        loop {
            let step = self.step(waker);
            let is_stuck = matches!(step, Polled::Stalled | Polled::Idle);
            if !is_stuck || !self.execution.alarm.has_rung() || polls.next().is_none() {
                return step;
            }
        }
    }

    /// Finds out what else the node awaits, by counting who keeps a fresh waker.
    fn probe(&mut self) -> (Polled, Unrecorded) {
        let probe = Probe::new(&self.execution.alarm);
        self.execution.shared().operations.forget_waker(&self.waker);
        let step = self.settle(&probe.waker);
        if !matches!(step, Polled::Stalled | Polled::Idle) {
            return (step, Unrecorded::Unknown);
        }
        let is_spinning = self.execution.alarm.has_rung();
        // Waking the operations in a combinator makes it let go of its own clone.
        let (direct, nested) = self.execution.shared().operations.count_wakers(&probe.waker);
        let unrecorded = match (direct + nested, is_spinning || probe.holders() > direct) {
            (0, _) => Unrecorded::Only,
            (_, true) => Unrecorded::Something,
            _ if nested > 0 => Unrecorded::Unknown,
            _ => Unrecorded::Nothing,
        };
        (if nested > 0 { self.settle(&self.waker.clone()) } else { step }, unrecorded)
    }

    /// Ready once the node has got nowhere for long enough.
    fn be_patient(&mut self, task: &mut task::Context<'_>, is_replaying: bool) -> Poll<()> {
        let (clock, shared) = (&self.execution.clock, self.execution.shared());
        let (progress, reached_after) =
            (shared.operations.progress(), shared.operations.next_reached_after());
        drop(shared);
        self.patience.take_if(|(set_at, _)| *set_at != (progress, is_replaying));
        let (_, timer) = self.patience.get_or_insert_with(|| {
            let time = if is_replaying {
                REPLAY_PATIENCE.saturating_add(reached_after.saturating_mul(2))
            } else {
                LINGER
            };
            ((progress, is_replaying), clock.sleep_until(clock.now() + time).fuse())
        });
        if timer.is_terminated() { Poll::Ready(()) } else { timer.poll_unpin(task) }
    }
}

fn last_message(execution: &Execution, exit: Exit, blamed: Option<Address>) -> Body {
    let mut shared = execution.shared();
    let operations = &mut shared.operations;
    if execution.is_v1() || operations.is_dry_run() {
        operations.finish_dry_run(&exit);
        return Body::Exit(exit);
    }
    if matches!(exit, Exit::Parked(_) | Exit::ParkedEarly(_)) {
        // The node got as far as it can without these, so it no longer wants their outcomes.
        for address in operations.unfinished() {
            execution.send(Body::Change(address, Change::Withdrawn));
        }
    }
    Body::End(Box::new(Ending { exit, hold: operations.hold(), heard: operations.heard(), blamed }))
}

fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("it panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("(no message)"))
}
