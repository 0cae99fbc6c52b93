use std::fmt;
use std::sync::Arc;

use flyball_contracts::Budget;
use futures_channel::mpsc;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::driver::Driver;
use crate::journal::Encoder;
use crate::journal::stored;
use crate::machine::{Commands, Input, Machine, Workers};
use crate::node::OnActivity;
use crate::store::Lease;
use crate::{
    Activity, BoxError, Context, Engine, ErrorKind, Event, Events, Graph, Nodes, Report, Result,
};

/// A run that is about to be driven.
///
/// Each way to drive it returns when the run is at rest, with a [`Report`] that says how. An error
/// means that it could not be driven: it has another driver, an executor is missing, or the store
/// failed. Dropping the future is a crash like any other.
#[must_use = "nothing runs until the run is given a function or a graph, or is resumed"]
pub struct Run<'a> {
    engine: &'a Engine,
    id: String,
    budget: Option<Budget>,
    must_be_new: bool,
    watchers: Vec<mpsc::UnboundedSender<Event>>,
    on_activity: Option<OnActivity>,
    interrupt: Option<BoxFuture<'a, ()>>,
}

/// A run that this driver owns, before its first order is obeyed.
struct Opened<'a> {
    lease: Lease,
    machine: Machine,
    encoder: Encoder,
    workers: Workers<'a>,
    stored: Commands,
    unstored: Commands,
}

impl<'a> Run<'a> {
    pub(crate) fn new(engine: &'a Engine, id: String) -> Self {
        let (budget, watchers, on_activity, interrupt) = Default::default();
        Self { engine, id, budget, must_be_new: false, watchers, on_activity, interrupt }
    }

    /// Sets the budget of a new run, or replaces that of an existing one. The limits are totals:
    /// what the run has spent so far counts against them.
    pub fn budget(self, budget: impl Into<Budget>) -> Self {
        Self { budget: Some(budget.into()), ..self }
    }

    /// Fails with [`ErrorKind::RunExists`] where the run would otherwise be resumed.
    pub fn only_if_new(self) -> Self {
        Self { must_be_new: true, ..self }
    }

    /// Stops the run as [interrupted](crate::Status::Interrupted) when this future is ready.
    pub fn interrupt_on(self, interrupt: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { interrupt: Some(Box::pin(interrupt)), ..self }
    }

    /// What happens under this driver, each event once it is durable. It ends when the driver does.
    pub fn events(&mut self) -> Events {
        let (watcher, events) = Events::channel();
        self.watchers.push(watcher);
        events
    }

    /// Calls this with each piece of a model's reply, and before each wait for a model that has
    /// failed. It runs on the run's own task, so it must not block.
    pub fn on_activity(self, on_activity: impl Fn(&Activity<'_>) + Send + Sync + 'static) -> Self {
        Self { on_activity: Some(Arc::new(on_activity)), ..self }
    }

    /// Drives a plain async function, as a graph of one step named `main`. If the run exists, the
    /// function runs again from the top, and the calls and questions that it had finished give
    /// their recorded results.
    pub async fn function<O, E, Fut>(
        self,
        function: impl Fn(Context) -> Fut + Send + Sync,
    ) -> Result<Report>
    where
        O: Serialize,
        E: Into<BoxError>,
        Fut: Future<Output = Result<O, E>> + Send,
    {
        self.graph(&Graph::function(), &(), &Nodes::function(function)).await
    }

    /// Drives a graph. If the run exists, it goes on with the graph that it has stored, and fails
    /// if `input` is not the one that it was started with.
    pub async fn graph(
        self,
        graph: &Graph,
        input: &(impl Serialize + ?Sized),
        nodes: &Nodes<'_>,
    ) -> Result<Report> {
        let machine = Machine::new(&self.id, graph, input, self.budget, self.engine.clock.now())?;
        let wanted = machine.charter();
        let opened = match create(self.engine, &self.id, machine, nodes).await {
            Err(error) if error.kind() == ErrorKind::RunExists && !self.must_be_new => {
                let opened = claim(self.engine, &self.id, self.budget, nodes).await?;
                opened.machine.charter().check_same_input(&wanted)?;
                opened
            }
            opened => opened?,
        };
        self.drive(opened).await
    }

    /// Goes on with a run that exists.
    pub async fn resume(self, nodes: &Nodes<'_>) -> Result<Report> {
        let opened = claim(self.engine, &self.id, self.budget, nodes).await?;
        self.drive(opened).await
    }

    async fn drive(self, opened: Opened<'_>) -> Result<Report> {
        let Opened { lease, machine, encoder, mut workers, stored, unstored } = opened;
        let summary = unstored.records.is_empty().then(|| machine.summary());
        let Self { engine, id, watchers, on_activity, interrupt, .. } = self;
        workers.on_activity = on_activity;
        let id = id.as_str();
        let driver =
            Driver { engine, id, lease, machine, encoder, summary, workers, watchers, interrupt };
        driver.drive(stored, unstored).await
    }
}

async fn create<'a>(
    engine: &Engine,
    id: &str,
    mut machine: Machine,
    nodes: &Nodes<'a>,
) -> Result<Opened<'a>> {
    let workers = Workers::new(machine.charter(), nodes, engine.clock.clone())?;
    let stored = machine.handle(engine.clock.now(), Input::Open(None))?;
    let mut encoder = Encoder::default();
    let (entry, summary) = (encoder.encode(&stored.records)?, stored::encode(&machine.summary())?);
    let lease = engine.store.create(id, entry, summary).await?;
    Ok(Opened { lease, machine, encoder, workers, stored, unstored: Commands::default() })
}

async fn claim<'a>(
    engine: &Engine,
    id: &str,
    budget: Option<Budget>,
    nodes: &Nodes<'a>,
) -> Result<Opened<'a>> {
    let lease = engine.store.claim(id).await?;
    let (mut machine, journal) = engine.load(id, |_| ()).await?;
    let workers = Workers::new(machine.charter(), nodes, engine.clock.clone())?;
    let mut unstored = machine.catch_up(engine.signals(id, machine.signals()).await?, false)?;
    let opening = machine.handle(engine.clock.now(), Input::Open(budget))?;
    unstored.records.extend(opening.records);
    unstored.orders.extend(opening.orders);
    unstored.events.extend(opening.events);
    let encoder = Encoder::after(&journal);
    Ok(Opened { lease, machine, encoder, workers, stored: Commands::default(), unstored })
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
