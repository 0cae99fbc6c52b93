use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::Clock;
use flyball_pools::Pools;
use futures_util::future::select;

use crate::journal::{Decoder, snapshot, stored};
use crate::machine::Machine;
use crate::store::Store;
use crate::{
    Error, ErrorKind, Event, Fork, IncompatibleRun, Nodes, Recording, Report, Result, Run, Status,
    Summary,
};

/// How often [`Engine::until_ready`] looks at the pool that a run waits for.
const POOL_LOOK: Duration = Duration::from_secs(10);

/// A store and a clock: the place where runs are started, resumed, read and answered.
///
/// It is cheap to clone. Several engines, in one process or many, can share a store.
#[derive(Clone)]
pub struct Engine {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) pools: Option<Pools>,
    pub(super) poll: Option<Duration>,
    pub(crate) signalled: Arc<event_listener::Event>,
    pub(super) snapshots_eagerly: bool,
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
        let poll = Some(Duration::from_millis(100));
        Self {
            store,
            clock,
            pools: None,
            poll,
            signalled: Arc::default(),
            snapshots_eagerly: false,
        }
    }

    /// Makes these [pools](Run::pool) available to runs, and records every run's spend in the pools' spend index.
    ///
    /// Give every engine that drives a run the same pools. They may be in another store than the runs.
    pub fn with_pools(self, pools: Pools) -> Self {
        Self { pools: Some(pools), ..self }
    }

    /// Sets how often a driver looks for answers, cancellations and budgets that came through
    /// another engine; `None` is never. The default is 100 ms. Those that come through this engine
    /// or its clones arrive at once.
    pub fn poll_every(self, interval: Option<Duration>) -> Self {
        Self { poll: interval.map(|interval| interval.max(Duration::from_millis(1))), ..self }
    }

    /// Writes a snapshot with every commit, to test that they change nothing.
    #[doc(hidden)]
    pub fn snapshot_eagerly(self) -> Self {
        Self { snapshots_eagerly: true, ..self }
    }

    /// Prepares to start the run of this id, or to go on with it.
    pub fn run(&self, id: impl Into<String>) -> Run<'_> {
        Run::new(self, id.into())
    }

    /// The run as it stands, with any answers that no driver has taken yet.
    pub async fn report(&self, id: &str) -> Result<Report> {
        Ok(self.observe(id, None).await?.report())
    }

    /// All that has happened in the run.
    pub async fn history(&self, id: &str) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.observe(id, Some(&mut events)).await?;
        Ok(events)
    }

    /// The run's journal so far, to keep in a file and [replay](Recording::replay).
    pub async fn export(&self, id: &str) -> Result<Recording> {
        let (mut machine, journal) = self.load_whole(id, |_| ()).await?;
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
            let summary = self.listed(&id, &summary).await;
            runs.push((id, summary));
        }
        Ok(runs)
    }

    /// Brings a stored summary up to date with the run's lease, its signals and the time.
    async fn listed(&self, id: &str, summary: &str) -> Result<Summary> {
        let mut summary = stored::decode::<Summary>("its summary", summary)?;
        if summary.status == Status::Running && matches!(self.store.is_leased(id).await, Ok(false))
        {
            summary.status = Status::Interrupted;
            summary.spend += std::mem::take(&mut summary.reserved);
        }
        let has_signals =
            async |taken| Result::<_>::Ok(!self.store.signals(id, taken).await?.is_empty());
        summary.is_ready = match (summary.status, summary.signals) {
            (Status::Queued | Status::Interrupted, _) => true,
            (Status::Waiting | Status::OutOfBudget, Some(taken)) => {
                summary.timer.is_some_and(|at| at <= self.now())
                    || self.has_room_again(summary.empty_pool()).await
                    || has_signals(taken).await?
            }
            // In format 1 only the journal says which signals have been taken.
            (Status::Waiting | Status::OutOfBudget, None) => {
                has_signals(0).await? && self.report(id).await.is_ok_and(|report| report.is_ready())
            }
            _ => false,
        };
        Ok(summary)
    }

    /// Lists the runs that would [make progress](Summary::is_ready) if they were resumed, oldest first. It
    /// reads no journal.
    pub async fn ready(&self) -> Result<Vec<String>> {
        let runs = self.list().await?.into_iter();
        Ok(runs
            .filter(|(_, run)| run.as_ref().is_ok_and(Summary::is_ready))
            .map(|(id, _)| id)
            .collect())
    }

    /// Waits until a run that is waiting or out of budget [is ready](Report::is_ready) to be resumed. For a
    /// run with any other status, it returns at once.
    pub async fn until_ready(&self, id: &str) -> Result<Report> {
        loop {
            let machine = self.observe(id, None).await?;
            if machine.reopening().is_none() || machine.state.is_ready() {
                return Ok(machine.report());
            }
            let signalled = Box::pin(self.next_signals(id, machine.signals()));
            // A pool's limit may be raised at any time, and its periods go by another clock.
            let now = self.now();
            let look = machine.state.empty_pool().map(|_| now + POOL_LOOK);
            let timer = machine.wake_at().filter(|at| *at > now || look.is_none());
            match timer.into_iter().chain(look).min() {
                Some(at) => drop(select(signalled, self.sleep(at.since(now))).await),
                None => drop(signalled.await),
            }
        }
    }

    /// Checks every run that is not over against these nodes, and returns those that they would break.
    /// Call it with new code, before that is deployed.
    ///
    /// Each unfinished node is run as far as its records go. No call's work is run and nothing is
    /// stored, but the code between its recorded operations runs again, as it does on any resume.
    pub async fn check(&self, nodes: &Nodes<'_>) -> Result<Vec<IncompatibleRun>> {
        let mut broken = Vec::new();
        for (id, summary) in self.store.list().await? {
            if !stored::decode::<Summary>("its summary", &summary)
                .is_ok_and(|it| it.status.is_final())
            {
                let machine = self.load(&id).await.map(|(machine, _)| machine);
                broken.extend(IncompatibleRun::find(&id, machine, nodes, self.clock.clone()).await);
            }
        }
        Ok(broken)
    }

    /// Removes a run that has no driver, with all its payloads. The run need not be readable.
    /// What it has spent stays in its pools and in their index.
    pub async fn delete(&self, id: &str) -> Result<()> {
        let lease = self.store.claim(id).await?;
        let readable = async || match self.load(id).await {
            Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Unreachable) => {
                Err(error)
            }
            loaded => Ok(loaded.ok()),
        };
        if self.pools.is_some()
            && let Some((mut machine, _)) = readable().await?
            && let Some(mut books) = self.open_books(id, &machine, &lease).await?
        {
            books.follow(&mut machine.catch_up(Vec::new(), false)?);
            books.close().await?;
        }
        self.store.delete(id, lease.epoch()).await
    }

    /// The machine as the next driver would find it. `history` is given all its events.
    pub(super) async fn observe(
        &self,
        id: &str,
        mut history: Option<&mut Vec<Event>>,
    ) -> Result<Machine> {
        // Asked before and after the reading, so that a driver that comes or goes is not called dead.
        let was_leased = self.store.is_leased(id).await?;
        let (mut machine, _) = match &mut history {
            Some(history) => {
                self.load_whole(id, |events| history.extend_from_slice(events)).await?
            }
            None => self.load(id).await?,
        };
        let is_driven = was_leased || self.store.is_leased(id).await?;
        let pending = self.signals(id, machine.signals()).await?;
        let mut events = machine.catch_up(pending, is_driven)?.events;
        events.extend(machine.catch_up_with(self.now())?.events);
        history.into_iter().for_each(|history| history.append(&mut events));
        machine.state.is_refusal_over = self.has_room_again(machine.state.empty_pool()).await;
        Ok(machine)
    }

    /// The run, from its snapshot if it has one that can be used.
    pub(super) async fn load(&self, id: &str) -> Result<(Machine, Decoder)> {
        match self.store.latest(id).await? {
            (None, entries) => fold(id, entries, |_| ()),
            (Some(snapshot), entries) => match snapshot::restore(&snapshot, entries, |_| ()) {
                Some(restored) => Ok(restored),
                None => self.load_whole(id, |_| ()).await,
            },
        }
    }

    pub(super) async fn load_whole(
        &self,
        id: &str,
        on_events: impl FnMut(&[Event]),
    ) -> Result<(Machine, Decoder)> {
        fold(id, self.store.entries(id).await?, on_events)
    }
}

fn fold(
    id: &str,
    entries: Vec<String>,
    mut on_events: impl FnMut(&[Event]),
) -> Result<(Machine, Decoder)> {
    let loaded = Decoder::new(entries).and_then(|journal| {
        Ok((Machine::fold(journal.records(), |_, events| on_events(events))?, journal))
    });
    loaded.map_err(|error| unreadable(id, error))
}

pub(super) fn unreadable(id: &str, error: Error) -> Error {
    error.within(format_args!("run `{id}` cannot be read"))
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("poll", &self.poll).finish_non_exhaustive()
    }
}
