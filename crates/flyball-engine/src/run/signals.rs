//! Changing a run from outside: answers, events, budgets and cancellations.

use std::num::NonZeroUsize;

use flyball_contracts::{Budget, Payload};
use futures_util::future::select;
use serde::Serialize;

use super::Engine;
use super::engine::unreadable;
use crate::journal::{Encoder, stored};
use crate::machine::Signal;
use crate::{ErrorKind, Result};

impl Engine {
    /// Answers an open question. A live driver goes on at once; otherwise, resume the run.
    ///
    /// Fails with [`ErrorKind::QuestionClosed`] if the question is no longer open. If two answers are given at the
    /// same time, one is accepted and the other fails in this way.
    pub async fn answer(
        &self,
        id: &str,
        question: &str,
        answer: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::answer(question, Payload::canonical(answer)?, None)).await
    }

    /// Like [`answer`](Self::answer), and records who gave the answer. The run's [history](Engine::history) shows it.
    pub async fn answer_as(
        &self,
        who: &str,
        id: &str,
        question: &str,
        answer: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::answer(question, Payload::canonical(answer)?, Some(who.into())))
            .await
    }

    /// Sends the run an event, which is kept until a node [receives](crate::Context::receive) it.
    ///
    /// A second event with the same `name` and `event_id` is ignored, even once the run is over, so a
    /// webhook may be delivered any number of times. Any other event for a run that is over fails.
    pub async fn send(
        &self,
        id: &str,
        name: &str,
        event_id: &str,
        payload: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::event(name, event_id, Payload::canonical(payload)?)).await
    }

    /// Replaces the run's budget, whether or not it has a driver. The limits are totals.
    pub async fn set_budget(&self, id: &str, budget: impl Into<Budget>) -> Result<()> {
        self.signal(id, Signal::Budget(budget.into())).await
    }

    /// Replaces the limit on how many of the run's nodes run at once. Those that are running go on.
    pub async fn set_parallel(&self, id: &str, parallel: NonZeroUsize) -> Result<()> {
        self.signal(id, Signal::Parallel(parallel)).await
    }

    /// Records settings of your own that differ from those that the run was started with, in place of
    /// any earlier ones. Nodes that start from now on [read them](crate::Context::overrides).
    pub async fn set_overrides(
        &self,
        id: &str,
        overrides: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::Overrides(Payload::canonical(overrides)?)).await
    }

    /// Ends the run for good. Calls in flight are dropped, and charged at their bounds.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.signal(id, Signal::Cancel).await?;
        self.conclude(id).await
    }

    /// For a run that is over, does what its last driver left undone: records its end, so that listings
    /// show it, and charges its spend to its pools. A live driver does this itself.
    #[doc(hidden)]
    pub async fn conclude(&self, id: &str) -> Result<()> {
        let lease = match self.store.claim(id).await {
            Err(error) if error.kind() == ErrorKind::Busy => return Ok(()),
            lease => lease?,
        };
        let (mut machine, journal) = self.load(id).await?;
        let is_pooled = !machine.state.tags.pools.is_empty();
        // A driver that died may have left holds, which only an engine with the pools can give back.
        if is_pooled && self.pools.is_none() && !machine.is_at_rest() {
            self.store.release(id, lease).await;
            return Ok(());
        }
        let books = self.open_books(id, &machine, &lease).await?;
        let mut ending = machine.catch_up(self.signals(id, machine.signals()).await?, false)?;
        let mut encoder = Encoder::after(&journal);
        if !ending.records.is_empty() {
            // Until the summary says that the run is over, a host would take it and close its books.
            let summary = (!is_pooled).then(|| stored::summary(&machine.summary())).transpose()?;
            self.store.append(id, lease.epoch(), encoder.encode(&ending.records)?, summary).await?;
        }
        if let Some(mut books) = books {
            books.follow(&mut ending);
            books.close().await.or_else(|error| if is_pooled { Err(error) } else { Ok(()) })?;
        }
        if is_pooled {
            let summary = stored::summary(&machine.summary())?;
            self.store.append(id, lease.epoch(), encoder.encode(&[])?, Some(summary)).await?;
        }
        self.store.release(id, lease).await;
        Ok(())
    }

    async fn signal(&self, id: &str, signal: Signal) -> Result<()> {
        loop {
            // Read first, so that no deadline which the check finds open is before this time.
            let now = self.now();
            let machine = self.observe(id, None).await?;
            machine.check(&signal)?;
            let signal = match signal.clone() {
                Signal::Event { name, id, .. } if machine.state.kernel.has_seen(&name, &id) => {
                    return Ok(());
                }
                // The release that started the run can still read it.
                Signal::Answered { question, answer, by: None, .. }
                    if machine.state.format.is_first() =>
                {
                    Signal::Answer(question, answer)
                }
                signal => signal.sent_at(now),
            };
            match self.store.post(id, machine.signals(), stored::signal(&signal)?).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                result => return result.map(|()| _ = self.signalled.notify(usize::MAX)),
            }
        }
    }

    pub(super) async fn signals(&self, id: &str, seen: usize) -> Result<Vec<Signal>> {
        let signals = self.store.signals(id, seen).await?;
        let decode =
            |text: &String| stored::decode("a signal", text).map_err(|e| unreadable(id, e));
        signals.iter().map(decode).collect()
    }

    /// Waits until the run has more than `seen` signals, and returns the new ones.
    pub(super) async fn next_signals(&self, id: &str, seen: usize) -> Result<Vec<Signal>> {
        loop {
            let (signalled, watched) = (self.signalled.listen(), self.store.watch(id));
            let poll =
                self.poll.map(|poll| poll.saturating_mul(if watched.is_some() { 10 } else { 1 }));
            let signalled =
                select(signalled, watched.unwrap_or_else(|| Box::pin(std::future::pending())));
            match self.signals(id, seen).await {
                Ok(signals) if signals.is_empty() => {}
                // Giving up would forfeit the calls in flight. A store that stays down fails a commit.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Unreachable) =>
                {
                    tracing::warn!(run = id, %error, "signals could not be read, and will be again");
                }
                signals => return signals,
            }
            match poll {
                Some(poll) => drop(select(signalled, self.sleep(poll)).await),
                None => drop(signalled.await),
            }
        }
    }
}
