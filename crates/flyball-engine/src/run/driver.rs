//! The shell around the machine: it stores records, then obeys orders.
//!
//! It is one future, which polls the nodes itself. While a commit is on its way the nodes go on,
//! and all that they say meanwhile goes into the next commit.

use std::task::{Context, Poll};

use flyball_contracts::Timestamp;
use futures_channel::mpsc;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::journal::Encoder;
use crate::journal::snapshot::Snapshots;
use crate::journal::stored;
use crate::machine::{Commands, Input, Machine, Record, Signal, Workers};
use crate::store::Lease;
use crate::{Engine, Event, Report, Result, Summary};

/// With this many records waiting for the disk, the nodes wait too, which bounds memory.
const MAX_WAITING_RECORDS: usize = 768;

pub(crate) struct Driver<'a, 'n> {
    pub(crate) engine: &'a Engine,
    pub(crate) id: &'a str,
    /// Before the lease, so that on any exit the nodes are gone before another driver can start.
    pub(crate) workers: Workers<'n>,
    pub(crate) lease: Lease,
    pub(crate) machine: Machine,
    pub(crate) encoder: Encoder,
    pub(crate) snapshots: Snapshots,
    /// As the store has it, if that is known.
    pub(crate) summary: Option<Summary>,
    pub(crate) watchers: Vec<mpsc::UnboundedSender<Event>>,
    pub(crate) interrupt: Option<BoxFuture<'a, ()>>,
    pub(crate) drain: Option<BoxFuture<'a, ()>>,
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
}

impl<'a> Driver<'a, '_> {
    /// Drives the run until it is at rest. `stored` is what was committed with the run's creation.
    pub(crate) async fn drive(mut self, stored: Commands, unstored: Commands) -> Result<Report> {
        self.release(stored);
        let mut waits = Waits { batch: unstored, ..Waits::default() };
        loop {
            std::future::poll_fn(|task| self.poll(&mut waits, task)).await?;
            self.workers.abort_all();
            if self.machine.status().is_final() {
                return Ok(self.machine.report());
            }
            // Whoever signalled since the last look saw a live driver, and counts on it.
            let signals = self.engine.signals(self.id, self.machine.signals()).await?;
            if signals.is_empty() {
                return Ok(self.machine.report());
            }
            waits = Waits::default();
            let reopening = self.machine.reopening();
            for input in signals.into_iter().map(Input::Signal).chain(reopening) {
                self.handle(input, &mut waits.batch)?;
            }
        }
    }

    fn poll(&mut self, waits: &mut Waits<'a>, task: &mut Context<'_>) -> Poll<Result<()>> {
        // A store that is always ready must not keep the thread from other tasks.
        for _ in 0..64 {
            self.listen(waits, task)?;
            if waits.commit.is_none() {
                let mut batch = std::mem::take(&mut waits.batch);
                if batch.records.is_empty() && batch.orders.is_empty() {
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
            let has_room = waits.batch.records.len() < MAX_WAITING_RECORDS;
            if has_room && let Poll::Ready(message) = self.workers.poll_next(task) {
                self.handle(Input::Message(message), &mut waits.batch)?;
            } else if take_ready(&mut self.interrupt, task).is_some() {
                self.stop(Input::Interrupt, waits)?;
            } else if take_ready(&mut self.drain, task).is_some() {
                self.handle(Input::Drain, &mut waits.batch)?;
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
        let clock = &self.engine.clock;
        let (_, timer) = waits.timer.get_or_insert_with(|| (deadline, clock.sleep_until(deadline)));
        timer.poll_unpin(task).is_ready() && waits.timer.take().is_some()
    }

    fn handle(&mut self, input: Input, batch: &mut Commands) -> Result<()> {
        let commands = self.machine.handle(self.engine.clock.now(), input)?;
        batch.records.extend(commands.records);
        commands.events.iter().for_each(|event| self.workers.observe(event));
        if !self.watchers.is_empty() {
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
        let summary = Some(self.machine.summary());
        let changed = summary.as_ref().filter(|_| summary != self.summary).map(stored::summary);
        self.summary = summary.clone();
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
    fn release(&mut self, commands: Commands) {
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
