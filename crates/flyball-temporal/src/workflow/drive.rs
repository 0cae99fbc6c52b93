//! The workflow's loop: it keeps one activity for each session, one for the pools, and a timer for the machine.
//!
//! It polls its futures itself, in a fixed order. Combinators with wakers of their own, such as
//! `FuturesUnordered`, look to Temporal like a source of chance, and stall the workflow.

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use flyball_contracts::Timestamp;
use flyball_engine::machine::Signal;
use flyball_engine::{Error, ErrorKind, Result, Summary};
use temporalio_common::RetryPolicy;
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, CancellableFuture, MemoValue, TimerResult,
    WorkflowCancellationToken,
};

use super::host::{Host, MAX_PENDING};
use super::{Context, Phase, now};
use crate::wire::{
    Book, Booking, Command, Ending, Refusal, ServeNode, SessionId, Start, node_queue,
};

/// Only its heartbeat, and the run's own limits, end a node.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

type Pending<'a, T> = Pin<Box<dyn CancellableFuture<Output = T> + 'a>>;

/// Why a workflow ends.
pub(super) enum End {
    Final(Summary),
    Continued(Start),
    Refused(Refusal),
}

enum News {
    Ended(SessionId, Option<Ending>),
    Booked(Booking),
    Tick,
    Cancel,
    /// An update has changed the host.
    Updated,
}

#[derive(Default)]
struct Waits<'a> {
    activities: BTreeMap<SessionId, Pending<'a, Result<Ending, ActivityExecutionError>>>,
    booking: Option<Pending<'a, Result<Booking, ActivityExecutionError>>>,
    timer: Option<(Timestamp, Pending<'a, TimerResult>)>,
}

pub(super) async fn drive(cx: &Context) -> Result<End> {
    let (mut waits, mut has_unrecorded_news) = (Waits::default(), false);
    loop {
        // A workflow must not end, or pass the run on, before the pools have answered.
        let may_end = waits.booking.is_none();
        if may_end && host(cx, |host| Ok(host.machine.status().is_final() && host.is_settled()))? {
            return host(cx, |host| Ok(End::Final(host.machine.summary())));
        }
        if may_end && host(cx, |host| Ok(host.is_due_to_continue()))? {
            return cx.state_mut(|workflow| workflow.phase.seal()).map(End::Continued);
        }
        if !waits.keep_up(cx)? && has_unrecorded_news {
            emit_command(cx)?;
        }
        let news = waits.next(cx).await?;
        has_unrecorded_news = news.iter().any(|news| !matches!(news, News::Updated));
        let at = now(cx.workflow_time());
        for news in news {
            let refusal = host(cx, |host| match news {
                News::Ended(session, ending) => host.at(at).conclude(&session, ending),
                News::Booked(booking) => host.at(at).booked(booking),
                News::Tick => host.at(at).tick().map(|()| None),
                News::Cancel => host.at(at).obey(Command::Signal(Signal::Cancel)).map(|_| None),
                News::Updated => Ok(None),
            })?;
            if let Some(refusal) = refusal {
                return Ok(End::Refused(refusal));
            }
        }
    }
}

/// A replay merges a workflow task that asked for nothing into the next. Its news would then be
/// taken at another time, and give another journal; so each such task emits a Temporal command.
fn emit_command(cx: &Context) -> Result<()> {
    let steps = host(cx, |host| Ok(host.steps))?;
    let marked = cx.upsert_memo([("steps", Some(MemoValue::new(steps)))]);
    marked.map_err(|error| Error::new(ErrorKind::Corrupt, error))
}

fn host<T>(cx: &Context, act: impl FnOnce(&mut Host) -> Result<T>) -> Result<T> {
    cx.state_mut(|workflow| act(workflow.phase.host()?))
}

impl<'a> Waits<'a> {
    /// Says whether it scheduled an activity.
    fn keep_up(&mut self, cx: &'a Context) -> Result<bool> {
        let (assigned, over, deadline) = host(cx, |host| {
            let over =
                self.activities.extract_if(.., |id, _| host.carried.sessions.get(id).is_none());
            let over: Vec<_> = over.collect();
            let room = MAX_PENDING - self.activities.len();
            let assigned = host.assign(|id| self.activities.contains_key(id), room);
            Ok((assigned, over, host.machine.deadline().or(host.machine.wake_at())))
        })?;
        over.iter().for_each(|(_, activity)| activity.cancel());
        let has_scheduled = self.book(cx)? || !assigned.is_empty();
        for (assignment, title) in assigned {
            let session = assignment.session.clone();
            // The machine decides what is tried again, under a ticket that fences the last try off.
            let options = ActivityOptions::with_start_to_close_timeout(FOR_EVER)
                .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
                .task_queue(node_queue(cx.task_queue()))
                .activity_id(session.name.clone())
                .heartbeat_timeout(assignment.heartbeat)
                .cancellation_token(WorkflowCancellationToken::new())
                .summary(title);
            let activity = cx.execute_activity(ServeNode, assignment, options.build());
            self.activities.insert(session, Box::pin(activity));
        }

        // A timer that is set too early only costs a tick, so it is not moved for every record.
        let Some(deadline) = deadline else { return Ok(has_scheduled) };
        if let Some((_, late)) = self.timer.take_if(|(set_for, _)| *set_for > deadline) {
            late.cancel();
        }
        let wait =
            deadline.since(now(cx.workflow_time())).clamp(Duration::from_millis(1), FOR_EVER);
        self.timer.get_or_insert_with(|| (deadline, Box::pin(cx.timer(wait))));
        Ok(has_scheduled)
    }

    /// Says whether it sent the pools an update.
    fn book(&mut self, cx: &'a Context) -> Result<bool> {
        if self.booking.is_some() {
            return Ok(false);
        }
        let Some(update) = host(cx, |host| Ok(host.next_update()))? else { return Ok(false) };
        let options = ActivityOptions::with_start_to_close_timeout(Duration::from_secs(30))
            .retry_policy(RetryPolicy::builder().maximum_interval(Duration::from_secs(10)).build())
            .cancellation_token(WorkflowCancellationToken::new());
        self.booking = Some(Box::pin(cx.execute_activity(Book, update, options.build())));
        Ok(true)
    }

    async fn next(&mut self, cx: &Context) -> Result<Vec<News>> {
        let seen = host(cx, |host| Ok(host.steps))?;
        let mut updated = pin!(cx.wait_condition(move |workflow| {
            !matches!(&workflow.phase, Phase::Driving(host) if host.steps == seen)
        }));
        Ok(std::future::poll_fn(|task| {
            let mut news = Vec::new();
            self.activities.retain(|session, activity| {
                let Poll::Ready(ending) = activity.as_mut().poll(task) else { return true };
                news.push(News::Ended(session.clone(), ending.ok()));
                false
            });
            if let Some(Poll::Ready(booking)) =
                self.booking.as_mut().map(|it| it.as_mut().poll(task))
            {
                self.booking = None;
                news.push(News::Booked(booking.unwrap_or_else(|error| Err(error.to_string()))));
            }
            if self.timer.take_if(|(_, timer)| timer.as_mut().poll(task).is_ready()).is_some() {
                news.push(News::Tick);
            }
            if let Poll::Ready(waited) = updated.as_mut().poll(task) {
                news.push(if waited.is_ok() { News::Updated } else { News::Cancel });
            }
            if news.is_empty() { Poll::Pending } else { Poll::Ready(news) }
        })
        .await)
    }
}
