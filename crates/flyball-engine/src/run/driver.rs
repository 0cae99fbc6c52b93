//! The shell around the machine: it stores records, then obeys orders.
//!
//! It is one future, which polls the nodes itself. While a commit is on its way the nodes go on,
//! and all that they say meanwhile goes into the next commit.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use flyball_contracts::{Clock, Timestamp};
use futures_channel::mpsc;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::books::Books;
use super::opening::Taker;
use crate::journal::Encoder;
use crate::journal::snapshot::Snapshots;
use crate::journal::stored;
use crate::machine::{Commands, Input, Machine, Record, Signal, Workers};
use crate::store::Lease;
use crate::{Engine, Error, ErrorKind, Event, Report, Result, Status, Summary};

/// With this many records waiting for the disk, the nodes wait too, which bounds memory.
const MAX_WAITING_RECORDS: usize = 768;
/// A lease that can run out is looked at this often, even if nothing else wakes the driver.
const LEASE_LOOK: Duration = Duration::from_millis(250);

pub(super) struct Driver<'a, 'n> {
    pub(super) engine: &'a Engine,
    pub(super) id: &'a str,
    pub(super) clock: Arc<dyn Clock>,
    /// Before the lease, so that on any exit the nodes are gone before another driver can start.
    pub(super) workers: Workers<'n>,
    pub(super) lease: Lease,
    pub(super) machine: Machine,
    pub(super) encoder: Encoder,
    pub(super) snapshots: Snapshots,
    /// As the store has it, if that is known.
    pub(super) summary: Option<Summary>,
    pub(super) books: Option<Books<'a>>,
    /// Why the pools can give no holds. The calls in flight finish before the driver returns it.
    pub(super) failure: Option<Error>,
    pub(super) taker: Taker,
    /// Whether the driver has told the machine to drain or to stop.
    pub(super) was_stopped: bool,
    pub(super) watchers: Vec<mpsc::UnboundedSender<Event>>,
    pub(super) interrupt: Option<BoxFuture<'a, ()>>,
    pub(super) drain: Option<BoxFuture<'a, ()>>,
}

/// The things that the driver is waiting for.
#[derive(Default)]
struct Waits<'a> {
    /// What the next commit will hold.
    batch: Commands,
    commit: Option<BoxFuture<'a, Result<()>>>,
    /// The orders and events that wait for that commit.
    committing: Commands,
    signals: Option<BoxFuture<'a, Result<Vec<Signal>>>>,
    timer: Option<(Timestamp, BoxFuture<'a, ()>)>,
    /// Once the timer has fired, the look for what was sent before its time.
    last_look: Option<BoxFuture<'a, Result<Vec<Signal>>>>,
    lease_look: Option<BoxFuture<'a, ()>>,
}

impl<'a> Driver<'a, '_> {
    /// Drives the run until it is at rest. The records of `stored` are durable already.
    pub(super) async fn drive(mut self, stored: Commands, unstored: Commands) -> Result<Report> {
        self.release(stored);
        self.come_to_rest(Waits { batch: unstored, ..Waits::default() }).await?;
        let Self { engine, id, workers, lease, machine, failure, .. } = self;
        drop(workers);
        engine.store.release(id, lease).await;
        failure.map_or_else(|| Ok(machine.report()), Err)
    }

    async fn come_to_rest(&mut self, mut waits: Waits<'a>) -> Result<()> {
        loop {
            std::future::poll_fn(|task| self.poll(&mut waits, task)).await?;
            // A read that is left unpolled could hold up a store's other reads.
            waits = Waits::default();
            self.workers.abort_all();
            self.settle_up().await?;
            if self.machine.status().is_final() {
                return Ok(());
            }
            // Whoever signalled since the last look saw a live driver, and counts on it.
            let signals = self.engine.signals(self.id, self.machine.signals()).await?;
            if signals.is_empty() {
                return Ok(());
            }
            let reopening = self.machine.reopening();
            for input in signals.into_iter().map(Input::Signal).chain(reopening) {
                self.handle(input, &mut waits.batch)?;
            }
        }
    }

    /// Closes the books of a run at rest, and only then lets its summary say so. A host therefore
    /// takes the run again if this driver dies in between.
    async fn settle_up(&mut self) -> Result<()> {
        if let Some(books) = &mut self.books {
            match books.close().await {
                Err(error) if books.is_pooled() => {
                    let (id, status) = (self.id, self.machine.status());
                    let state = format!(
                        "run `{id}` is stored as {status}, but its pools have not been told"
                    );
                    return Err(self.failure.take().unwrap_or_else(|| error.within(state)));
                }
                Err(error) => {
                    tracing::warn!(run = self.id, %error, "its spend will be missing from the index for now")
                }
                Ok(()) => {}
            }
        }
        let summary = self.machine.summary();
        let may_lag = self.taker != Taker::Caller || self.is_pooled();
        if may_lag && self.summary.as_ref() != Some(&summary) {
            let (entry, text) = (self.encoder.encode(&[])?, stored::summary(&summary)?);
            self.engine.store.append(self.id, self.lease.epoch(), entry, Some(text)).await?;
            self.summary = Some(summary);
        }
        Ok(())
    }

    fn is_pooled(&self) -> bool {
        self.books.as_ref().is_some_and(Books::is_pooled)
    }

    fn poll(&mut self, waits: &mut Waits<'a>, task: &mut Context<'_>) -> Poll<Result<()>> {
        while self.lease.can_run_out()
            && (waits.lease_look.is_none() || take_ready(&mut waits.lease_look, task).is_some())
        {
            waits.lease_look = Some(self.engine.sleep(LEASE_LOOK));
        }
        // A store that is always ready must not keep the thread from other tasks.
        for _ in 0..64 {
            self.listen(waits, task)?;
            if waits.commit.is_none() {
                let mut batch = std::mem::take(&mut waits.batch);
                if batch.records.is_empty() && batch.orders.is_empty() && batch.notes.is_empty() {
                    return if self.machine.is_at_rest() {
                        Poll::Ready(Ok(()))
                    } else {
                        Poll::Pending
                    };
                }
                waits.commit = Some(self.commit(std::mem::take(&mut batch.records))?);
                waits.committing = batch;
            }
            if let Some(commit) = &mut waits.commit {
                std::task::ready!(commit.poll_unpin(task))?;
                waits.commit = None;
                self.release(std::mem::take(&mut waits.committing));
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }

    /// Gives the machine all the input that is ready.
    fn listen(&mut self, waits: &mut Waits<'a>, task: &mut Context<'_>) -> Result<()> {
        while !self.machine.is_at_rest() {
            if self.lease.is_lost() {
                let why = format!(
                    "the lease on run `{}` has run out, so another driver may have it",
                    self.id
                );
                return Err(Error::new(ErrorKind::Busy, why));
            }
            let has_room = waits.batch.records.len() < MAX_WAITING_RECORDS;
            if has_room && let Poll::Ready(message) = self.workers.poll_next(task) {
                self.handle(Input::Message(message), &mut waits.batch)?;
            } else if take_ready(&mut self.interrupt, task).is_some() {
                self.stop(Input::Interrupt, waits)?;
            } else if take_ready(&mut self.drain, task).is_some() {
                self.handle(Input::Drain, &mut waits.batch)?;
            } else if let Some(Poll::Ready(answer)) = self.books.as_mut().map(|it| it.poll(task)) {
                let inputs = answer.unwrap_or_else(|error| {
                    Vec::from_iter(self.failure.replace(error).is_none().then_some(Input::Drain))
                });
                inputs.into_iter().try_for_each(|input| self.handle(input, &mut waits.batch))?;
            } else if waits.last_look.is_some() {
                let Some(signals) = take_ready(&mut waits.last_look, task) else { break };
                // A store that cannot be read just now must not hold a deadline up.
                self.signal(signals.unwrap_or_default(), waits)?;
                self.handle(Input::Tick, &mut waits.batch)?;
            } else if self.is_due(waits, task) {
                waits.signals = None;
                waits.last_look =
                    Some(self.engine.signals(self.id, self.machine.signals()).boxed());
            } else {
                let (engine, id, seen) = (self.engine, self.id, self.machine.signals());
                waits.signals.get_or_insert_with(|| engine.next_signals(id, seen).boxed());
                let Some(signals) = take_ready(&mut waits.signals, task) else { break };
                self.signal(signals?, waits)?;
            }
        }
        Ok(())
    }

    fn signal(&mut self, signals: Vec<Signal>, waits: &mut Waits<'a>) -> Result<()> {
        signals.into_iter().try_for_each(|signal| match signal {
            Signal::Cancel => self.stop(Input::Signal(signal), waits),
            signal => self.handle(Input::Signal(signal), &mut waits.batch),
        })
    }

    /// Stops the run. A call whose work has not been allowed to begin is not charged.
    fn stop(&mut self, input: Input, waits: &mut Waits<'a>) -> Result<()> {
        // Giving one reservation back may let another through.
        let mut recalled = 0;
        loop {
            let mut unreleased =
                waits.committing.orders.iter().chain(&waits.batch.orders).skip(recalled);
            let Some(order) = unreleased.next() else {
                return self.handle(input, &mut waits.batch);
            };
            recalled += 1;
            if let Some(unmade) = order.recall() {
                self.handle(Input::Message(unmade), &mut waits.batch)?;
            }
        }
    }

    fn is_due(&self, waits: &mut Waits<'a>, task: &mut Context<'_>) -> bool {
        let Some(deadline) = self.machine.deadline() else { return false };
        // A timer that is set too early only costs a tick, so it is not moved for every record.
        waits.timer.take_if(|(set_for, _)| *set_for > deadline);
        let (_, timer) = waits.timer.get_or_insert_with(|| {
            let clock = self.clock.clone();
            (deadline, async move { clock.sleep_until(deadline).await }.boxed())
        });
        timer.poll_unpin(task).is_ready() && waits.timer.take().is_some()
    }

    fn handle(&mut self, input: Input, batch: &mut Commands) -> Result<()> {
        self.was_stopped |= matches!(input, Input::Interrupt | Input::Drain);
        let mut commands = self.machine.handle(self.clock.now(), input)?;
        // What one host leaves unfinished is for the next.
        if self.taker != Taker::Caller
            && self.was_stopped
            && self.machine.status() == Status::Interrupted
        {
            commands.append(self.machine.enqueue()?);
        }
        batch.records.extend(commands.records);
        batch.notes.extend(commands.notes);
        commands.events.iter().for_each(|event| self.workers.observe(event));
        if !self.watchers.is_empty() || self.books.is_some() {
            batch.events.extend(commands.events);
        }
        for order in commands.orders {
            if self.workers.is_harmless(&order) {
                self.workers.obey(order);
            } else {
                batch.orders.push(order);
            }
        }
        Ok(())
    }

    fn commit(&mut self, records: Vec<Record>) -> Result<BoxFuture<'a, Result<()>>> {
        if records.is_empty() {
            return Ok(std::future::ready(Ok(())).boxed());
        }
        let entry = self.encoder.encode(&records)?;
        let waits_for_books = self.machine.is_at_rest() && self.is_pooled();
        let summary = Some(self.machine.summary())
            .filter(|it| !waits_for_books && Some(it) != self.summary.as_ref());
        let changed = summary.map(|summary| stored::summary(self.summary.insert(summary)));
        let (store, id, epoch) = (&self.engine.store, self.id, self.lease.epoch());
        let append = store.append(id, epoch, entry, changed.transpose()?);
        let Some(snapshot) = self.snapshots.take(&self.machine, &mut self.encoder) else {
            return Ok(append);
        };
        Ok(Box::pin(async move {
            append.await?;
            if let Err(error) = store.keep_snapshot(id, epoch, snapshot).await {
                tracing::warn!(run = id, %error, "a snapshot was not kept, so a resume will read more");
            }
            Ok(())
        }))
    }

    /// Acts on commands whose records are durable.
    fn release(&mut self, mut commands: Commands) {
        self.books.iter_mut().for_each(|books| books.follow(&mut commands));
        commands.orders.into_iter().for_each(|order| self.workers.obey(order));
        for event in commands.events {
            self.watchers.retain(|watcher| watcher.unbounded_send(event.clone()).is_ok());
        }
    }
}

/// The output of the future in `slot` if it is ready, which empties the slot.
fn take_ready<T>(slot: &mut Option<BoxFuture<'_, T>>, task: &mut Context<'_>) -> Option<T> {
    let Poll::Ready(output) = slot.as_mut()?.poll_unpin(task) else { return None };
    *slot = None;
    Some(output)
}
