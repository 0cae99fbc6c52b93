use std::fmt;
use std::sync::Arc;

use flyball_contracts::Budget;
use futures_channel::mpsc;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::driver::Driver;
use super::opening::{Opened, Taker};
use crate::journal::{Encoder, stored};
use crate::machine::{Charter, Machine, Tags};
use crate::node::{OnActivity, keep_enclosing_node};
use crate::{
    Activity, BoxError, Context, Engine, ErrorKind, Event, Events, Graph, Nodes, Report, Result,
};

/// A run that is about to be driven.
///
/// To drive a run is to execute its nodes, and the process that does so is its driver. Each method that
/// drives it returns when the run has finished or cannot continue for now, with a [`Report`] that says why.
/// An error means that it could not be driven: it has another driver, an executor is missing, or the store
/// failed. Dropping the future has the same effect as a crash.
#[must_use = "nothing runs until the run is given a function or a graph, or is resumed"]
pub struct Run<'a> {
    engine: &'a Engine,
    id: String,
    budget: Option<Budget>,
    tags: Tags,
    must_be_new: bool,
    pub(crate) taker: Taker,
    watchers: Vec<mpsc::UnboundedSender<Event>>,
    on_activity: Option<OnActivity>,
    interrupt: Option<BoxFuture<'a, ()>>,
    drain: Option<BoxFuture<'a, ()>>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(engine: &'a Engine, id: String) -> Self {
        let (budget, tags, watchers, on_activity, interrupt, drain) = Default::default();
        Self {
            engine,
            id,
            budget,
            tags,
            must_be_new: false,
            taker: Taker::Caller,
            watchers,
            on_activity,
            interrupt,
            drain,
        }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Sets the budget of a new run, or replaces that of an existing one. The limits are totals:
    /// what the run has spent so far counts against them.
    pub fn budget(self, budget: impl Into<Budget>) -> Self {
        Self { budget: Some(budget.into()), ..self }
    }

    /// Gives a new run a label, such as its customer. Listings show it, and nodes can read it. A run
    /// that exists keeps the labels that it has. They may take up 4 KiB in all.
    pub fn label(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { tags: self.tags.with_label(key.into(), value.into()), ..self }
    }

    /// Puts a new run in one of the engine's [pools](Engine::with_pools), besides its own budget.
    ///
    /// Each call must then fit all the run's pools, of which it can have up to 16. A call that does not fit
    /// stops the run as [out of budget](Report::empty_pool). Driving the run fails if the pool does not
    /// exist, or if the run exists already and is not in that pool.
    pub fn pool(self, name: impl Into<String>) -> Self {
        Self { tags: self.tags.with_pool(name.into()), ..self }
    }

    /// Says which version of your code starts a new run. The default is 0. A run that exists keeps
    /// its own, which [`Context::version`] returns, so new code can keep an old path for old runs.
    pub fn version(self, version: u32) -> Self {
        Self { tags: self.tags.with_version(version), ..self }
    }

    /// Fails with [`ErrorKind::RunExists`] where the run would otherwise be resumed.
    pub fn only_if_new(self) -> Self {
        Self { must_be_new: true, ..self }
    }

    /// Stops the run as [interrupted](crate::Status::Interrupted) when this future is ready.
    pub fn interrupt_on(self, interrupt: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { interrupt: Some(Box::pin(interrupt)), ..self }
    }

    /// Stops the run gracefully when this future is ready. The calls in flight finish first and no new call
    /// is made, so nothing that was paid for is lost. To limit how long that takes, also use
    /// [`Run::interrupt_on`].
    pub fn drain_on(self, drain: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { drain: Some(Box::pin(drain)), ..self }
    }

    /// Returns a stream of the events that happen while this driver has the run. Each event arrives once it
    /// is stored durably, and the stream ends when the driver stops.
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
        function: impl Fn(Context) -> Fut + Send + Sync, // To use a value, borrow it: leave `move` out.
    ) -> Result<Report>
    where
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<O, E>> + Send,
    {
        self.graph(&Graph::function(), &(), &Nodes::function(function)).await
    }

    /// Like [`function`](Self::function), but for a function that takes the run's input. If the run exists, this fails unless
    /// `input` is the one that it was started with.
    pub async fn function_with<I, O, E, Fut>(
        self,
        input: &I,
        function: impl Fn(Context, I) -> Fut + Send + Sync, // To use a value, borrow it: leave `move` out.
    ) -> Result<Report>
    where
        I: Serialize + DeserializeOwned + 'static,
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<O, E>> + Send,
    {
        self.graph(&Graph::function(), input, &Nodes::function_with(function)).await
    }

    /// Stores a new run as [queued](crate::Status::Queued), for a [host](crate::Host) or whoever
    /// [resumes](Run::resume) it. For a plain function, the graph is [`Graph::function`].
    ///
    /// A run that exists is left as it is, and this fails unless it was started with `input`.
    pub async fn enqueue(self, graph: &Graph, input: &(impl Serialize + ?Sized)) -> Result<Report> {
        let (engine, charter) = (self.engine, Charter::new(&self.id, graph, input, self.tags)?);
        let mut machine = Machine::create(charter.clone(), self.budget, engine.now())?;
        let entry = Encoder::default().encode(&machine.enqueue()?.records)?;
        let create = async {
            engine.check_new(&charter).await?;
            let lease =
                engine.store.create(&self.id, entry, stored::summary(&machine.summary())?).await?;
            engine.store.release(&self.id, lease).await;
            Result::<_>::Ok(engine.signalled.notify(usize::MAX))
        };
        match create.await {
            Err(error) if error.kind() == ErrorKind::RunExists && !self.must_be_new => {
                let machine = engine.observe(&self.id, None).await?;
                machine.charter().check_same_input(&charter).map(|()| machine.report())
            }
            created => created.map(|_| machine.report()),
        }
    }

    /// Drives a graph. If the run exists, it goes on with the graph that it has stored, and fails
    /// if `input` is not the one that it was started with.
    pub async fn graph(
        self,
        graph: &Graph,
        input: &(impl Serialize + ?Sized),
        nodes: &Nodes<'_>,
    ) -> Result<Report> {
        let _node = keep_enclosing_node();
        let wanted = Charter::new(&self.id, graph, input, self.tags.clone())?;
        let machine = Machine::create(wanted.clone(), self.budget, self.engine.now())?;
        let (engine, terms) = (self.engine, (self.taker, self.budget));
        let (opened, is_new) = match engine.create(machine, nodes).await {
            Err(error) if error.kind() == ErrorKind::RunExists && !self.must_be_new => (
                engine.claim(&self.id, terms, nodes, |it| it.check_same_input(&wanted)).await?,
                false,
            ),
            opened => (opened?, true),
        };
        self.drive(opened, is_new).await
    }

    /// Goes on with a run that exists.
    pub async fn resume(self, nodes: &Nodes<'_>) -> Result<Report> {
        let _node = keep_enclosing_node();
        let (engine, terms) = (self.engine, (self.taker, self.budget));
        let opened =
            engine.claim(&self.id, terms, nodes, |it| it.check_is_in_pools(&self.tags)).await?;
        self.drive(opened, false).await
    }

    async fn drive(self, opened: Opened<'_, '_>, is_new: bool) -> Result<Report> {
        let Opened {
            clock,
            lease,
            machine,
            encoder,
            snapshots,
            mut workers,
            books,
            stored,
            unstored,
        } = opened;
        let Self { engine, id, watchers, on_activity, interrupt, drain, taker, .. } = self;
        let summary = is_new.then(|| machine.summary());
        workers.on_activity = on_activity;
        let id = id.as_str();
        let driver = Driver {
            engine,
            id,
            clock,
            workers,
            lease,
            machine,
            encoder,
            snapshots,
            summary,
            books,
            failure: None,
            watchers,
            interrupt,
            drain,
            taker,
            was_stopped: false,
        };
        driver.drive(stored, unstored).await
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
