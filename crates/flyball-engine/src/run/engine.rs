use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Budget, Clock, Payload};
use futures_util::future::select;
use serde::Serialize;

use crate::journal::stored;
use crate::journal::{Decoder, Encoder};
use crate::machine::{Machine, Signal};
use crate::store::Store;
use crate::{Error, ErrorKind, Event, Fork, Recording, Report, Result, Run, Status, Summary};

/// A store and a clock: the place where runs are started, resumed, read and answered.
///
/// It is cheap to clone. Several engines, in one process or many, can share a store.
#[derive(Clone)]
pub struct Engine {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    poll: Option<Duration>,
    signalled: Arc<event_listener::Event>,
}

impl Engine {
    /// An engine on the system's clock. Its runs need a tokio runtime with timers.
    #[cfg(feature = "tokio")]
    pub fn new(store: impl Store + 'static) -> Self {
        Self::with_clock(store, crate::SystemClock::new())
    }

    /// An engine on a clock of your own. Its runs need no particular runtime.
    pub fn with_clock(store: impl Store + 'static, clock: impl Clock + 'static) -> Self {
        let (store, clock) = (Arc::new(store), Arc::new(clock));
        Self { store, clock, poll: Some(Duration::from_millis(100)), signalled: Arc::default() }
    }

    /// Sets how often a driver looks for answers, cancellations and budgets that came through
    /// another engine; `None` is never. The default is 100 ms. Those that come through this engine
    /// or its clones arrive at once.
    pub fn poll_every(self, interval: Option<Duration>) -> Self {
        Self { poll: interval.map(|interval| interval.max(Duration::from_millis(1))), ..self }
    }

    /// Prepares to start the run of this id, or to go on with it.
    pub fn run(&self, id: impl Into<String>) -> Run<'_> {
        Run::new(self, id.into())
    }

    /// The run as it stands, with any answers that no driver has taken yet.
    pub async fn report(&self, id: &str) -> Result<Report> {
        Ok(self.observe(id, |_| ()).await?.report())
    }

    /// All that has happened in the run.
    pub async fn history(&self, id: &str) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.observe(id, |new| events.extend_from_slice(new)).await?;
        Ok(events)
    }

    /// The run's journal so far, to keep in a file and [replay](Recording::replay).
    pub async fn export(&self, id: &str) -> Result<Recording> {
        let (mut machine, journal) = self.load(id, |_| ()).await?;
        let mut records = journal.records().collect::<Result<Vec<_>>>()?;
        records.extend(machine.catch_up(self.signals(id, machine.signals()).await?, true)?.records);
        Recording::new(records)
    }

    /// Prepares a new run that shares this one's history up to a step, which is then its next.
    ///
    /// `at` is the first start that matches `step`, `step:attempt`, `child:step`,
    /// `child:step:attempt`, or the `number` of a [start](crate::EventKind::Started).
    pub fn fork<'a>(&'a self, id: &'a str, at: &'a str) -> Fork<'a> {
        Fork::new(self, id, at)
    }

    /// Whether the run has a live driver, in this process or another.
    pub async fn is_driven(&self, id: &str) -> Result<bool> {
        self.store.is_leased(id).await
    }

    /// Every run, oldest first. A run whose summary cannot be read is listed with its error.
    pub async fn list(&self) -> Result<Vec<(String, Result<Summary>)>> {
        let mut runs = Vec::new();
        for (id, summary) in self.store.list().await? {
            let mut summary = stored::decode::<Summary>("its summary", &summary);
            if let Ok(summary) = &mut summary
                && summary.status == Status::Running
                && matches!(self.store.is_leased(&id).await, Ok(false))
            {
                summary.status = Status::Interrupted;
                summary.spend += std::mem::take(&mut summary.reserved);
            }
            runs.push((id, summary));
        }
        Ok(runs)
    }

    /// Answers an open question. A live driver goes on at once; otherwise, resume the run.
    ///
    /// Fails if the question is not open, which is so for all but one of two rival answers.
    pub async fn answer(
        &self,
        id: &str,
        question: &str,
        answer: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::Answer(question.to_owned(), Payload::canonical(answer)?)).await
    }

    /// Replaces the run's budget, whether or not it has a driver. The limits are totals.
    pub async fn set_budget(&self, id: &str, budget: impl Into<Budget>) -> Result<()> {
        self.signal(id, Signal::Budget(budget.into())).await
    }

    /// Ends the run for good. Calls in flight are dropped, and charged at their bounds.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.signal(id, Signal::Cancel).await?;
        // With no driver to record the end, record it here, so that listings show it.
        let lease = match self.store.claim(id).await {
            Err(error) if error.kind() == ErrorKind::Busy => return Ok(()),
            lease => lease?,
        };
        let (mut machine, journal) = self.load(id, |_| ()).await?;
        let records = machine.catch_up(self.signals(id, machine.signals()).await?, false)?.records;
        let entry = Encoder::after(&journal).encode(&records)?;
        self.store.append(id, lease.epoch(), entry, Some(stored::encode(&machine.summary())?)).await
    }

    /// Removes a run that has no driver, with all its payloads. The run need not be readable.
    pub async fn delete(&self, id: &str) -> Result<()> {
        let lease = self.store.claim(id).await?;
        self.store.delete(id, lease.epoch()).await
    }

    async fn signal(&self, id: &str, signal: Signal) -> Result<()> {
        loop {
            let machine = self.observe(id, |_| ()).await?;
            machine.check(&signal)?;
            match self.store.post(id, machine.signals(), stored::encode(&signal)?).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                result => return result.map(|()| _ = self.signalled.notify(usize::MAX)),
            }
        }
    }

    /// The machine as the next driver would find it.
    async fn observe(&self, id: &str, mut on_events: impl FnMut(&[Event])) -> Result<Machine> {
        // Asked before and after the reading, so that a driver that comes or goes is not called dead.
        let was_leased = self.store.is_leased(id).await?;
        let (mut machine, _) = self.load(id, &mut on_events).await?;
        let is_driven = was_leased || self.store.is_leased(id).await?;
        let pending = self.signals(id, machine.signals()).await?;
        on_events(&machine.catch_up(pending, is_driven)?.events);
        Ok(machine)
    }

    pub(crate) async fn load(
        &self,
        id: &str,
        mut on_events: impl FnMut(&[Event]),
    ) -> Result<(Machine, Decoder)> {
        let loaded = Decoder::new(self.store.entries(id).await?).and_then(|journal| {
            Ok((Machine::fold(journal.records(), |_, events| on_events(events))?, journal))
        });
        loaded.map_err(|error| unreadable(id, error))
    }

    pub(crate) async fn signals(&self, id: &str, seen: usize) -> Result<Vec<Signal>> {
        let signals = self.store.signals(id, seen).await?;
        let decode =
            |text: &String| stored::decode("a signal", text).map_err(|e| unreadable(id, e));
        signals.iter().map(decode).collect()
    }

    /// Waits until the run has more than `seen` signals, and returns the new ones.
    pub(crate) async fn next_signals(&self, id: &str, seen: usize) -> Result<Vec<Signal>> {
        loop {
            let signalled = self.signalled.listen();
            let signals = self.signals(id, seen).await?;
            if !signals.is_empty() {
                return Ok(signals);
            }
            match self.poll {
                Some(poll) => {
                    drop(select(signalled, self.clock.sleep_until(self.clock.now() + poll)).await)
                }
                None => signalled.await,
            }
        }
    }
}

fn unreadable(id: &str, error: Error) -> Error {
    error.within(format_args!("run `{id}` cannot be read"))
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("poll", &self.poll).finish_non_exhaustive()
    }
}
