use std::fmt;
use std::time::Duration;

use flyball_contracts::Budget;
use flyball_engine::machine::{Charter, Tags};
use flyball_engine::{Error, ErrorKind, Event, Events, Graph, Report, Result};
use futures::FutureExt;
use futures::channel::mpsc;
use futures::future::BoxFuture;
use serde::Serialize;
use temporalio_client::errors::WorkflowStartError;
use temporalio_client::tonic::Code;
use temporalio_client::{WorkflowIdReusePolicy, WorkflowStartOptions};

use super::follower::Follower;
use crate::Cluster;
use crate::client::Miss;
use crate::stream::Outbox;
use crate::wire::{Command, LARGE, Start};
use crate::workflow::RunWorkflow;

/// How often the journal is asked for: soon while it grows, and seldom while it does not.
const LOOKS: std::ops::Range<Duration> = Duration::from_millis(150)..Duration::from_secs(2);

/// A run that is about to be started or resumed, and followed.
///
/// Each way to do so returns when the run is at rest, with a [`Report`] that says how. The workers
/// drive the run, so it goes on if this future is dropped or fails, and any number of clients may
/// follow it at once. A run that rests on a timer goes on by itself when that fires.
#[must_use = "nothing runs until the run is given a graph, or is resumed"]
pub struct Run<'a> {
    cluster: &'a Cluster,
    id: String,
    budget: Option<Budget>,
    tags: Tags,
    must_be_new: bool,
    is_detached: bool,
    watchers: Vec<mpsc::UnboundedSender<Event>>,
    interrupt: BoxFuture<'a, ()>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(cluster: &'a Cluster, id: String) -> Self {
        Self {
            cluster,
            id,
            budget: None,
            tags: Tags::default(),
            must_be_new: false,
            is_detached: false,
            watchers: Vec::new(),
            interrupt: Box::pin(std::future::pending()),
        }
    }

    /// Sets the budget of a new run, or replaces that of an existing one. The limits are totals:
    /// what the run has spent so far counts against them.
    pub fn budget(self, budget: impl Into<Budget>) -> Self {
        Self { budget: Some(budget.into()), ..self }
    }

    /// Gives a new run a [label](flyball_engine::Run::label).
    pub fn label(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { tags: self.tags.with_label(key.into(), value.into()), ..self }
    }

    /// Puts a new run in a [pool](flyball_engine::Run::pool), which the [workers](crate::Worker::pools)
    /// must have. While their store does not answer, the run waits and spends nothing.
    pub fn pool(self, name: impl Into<String>) -> Self {
        Self { tags: self.tags.with_pool(name.into()), ..self }
    }

    /// Says which [version](flyball_engine::Run::version) of your code starts a new run. Raise it once
    /// every worker has that code.
    pub fn version(self, version: u32) -> Self {
        Self { tags: self.tags.with_version(version), ..self }
    }

    /// Fails with [`ErrorKind::RunExists`] where the run would otherwise be resumed.
    pub fn only_if_new(self) -> Self {
        Self { must_be_new: true, ..self }
    }

    /// Returns as soon as the run is under way, and leaves it to the workers. If they then refuse
    /// it, reading it says so.
    pub fn detached(self) -> Self {
        Self { is_detached: true, ..self }
    }

    /// Stops the run as [interrupted](flyball_engine::Status::Interrupted), on every worker, when
    /// this future is ready.
    pub fn interrupt_on(self, interrupt: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { interrupt: Box::pin(interrupt), ..self }
    }

    /// What happens from now on. It ends when the run is no longer followed.
    pub fn events(&mut self) -> Events {
        let (watcher, events) = Events::channel();
        self.watchers.push(watcher);
        events
    }

    /// Runs the workers' [plain function](flyball_engine::Nodes::function).
    pub async fn function(self) -> Result<Report> {
        self.graph(&Graph::function(), &()).await
    }

    /// Runs the workers' [function that takes an input](flyball_engine::Nodes::function_with).
    pub async fn function_with(self, input: &(impl Serialize + ?Sized)) -> Result<Report> {
        self.graph(&Graph::function(), input).await
    }

    /// Runs a graph. If the run exists, it goes on with the graph that it has stored, and fails if
    /// `input` is not the one that it was started with.
    ///
    /// A new run leaves its id free if the queue has no worker, or if the first to take it lacks an
    /// executor. Its input is limited to about 1 MB once compressed.
    pub async fn graph(self, graph: &Graph, input: &(impl Serialize + ?Sized)) -> Result<Report> {
        let charter = Charter::new(&self.id, graph, input, self.tags.clone())?;
        match self.start(&charter).await {
            Ok(()) => self.follow(None).await,
            Err(error) if error.kind() == ErrorKind::RunExists && !self.must_be_new => {
                self.follow(Some(Resumption { of: Some(&charter) })).await
            }
            Err(error) => Err(error),
        }
    }

    /// Goes on with a run that exists, or joins one that is going on.
    pub async fn resume(self) -> Result<Report> {
        self.follow(Some(Resumption { of: None })).await
    }

    fn start(&self, charter: &Charter) -> impl Future<Output = Result<()>> + use<'a> {
        let (cluster, id, budget) = (self.cluster, self.id.clone(), self.budget);
        let charter = Outbox::of(charter).map(|charter| charter.next(LARGE));
        async move {
            let charter = charter?;
            if charter.has_more {
                let why = "the run's input is too large for Temporal; \
                           store it elsewhere, and pass a reference to it";
                return Err(Error::new(ErrorKind::InvalidInput, why));
            }
            let exists =
                || Error::new(ErrorKind::RunExists, format!("there is a run `{id}` already"));
            // Temporal would let a workflow that was terminated be replaced, and paid for again.
            if cluster.has_run(&id).await? {
                return Err(exists());
            }
            let server = &cluster.server;
            server.require_worker().await?;
            let options =
                WorkflowStartOptions::new(&server.settings.queue, server.workflow_id(&id))
                    .id_reuse_policy(WorkflowIdReusePolicy::AllowDuplicateFailedOnly);
            let start = Start::New { charter, budget, pace: server.settings.pace };
            match server.client.start_workflow(RunWorkflow::run, start, options.build()).await {
                Ok(_) => Ok(()),
                Err(WorkflowStartError::AlreadyStarted { .. }) => Err(exists()),
                Err(WorkflowStartError::Rpc(status)) if status.code() != Code::InvalidArgument => {
                    Err(server.complaint(status.into()))
                }
                Err(other) => Err(server.complaint(Miss::Denied(other.to_string()))),
            }
        }
    }

    async fn follow(self, resumption: Option<Resumption<'_>>) -> Result<Report> {
        let Self { cluster, id, budget, tags, is_detached, mut watchers, interrupt, .. } = self;
        let mut follower = Follower::new(&cluster.server, &id);
        if let Some(Resumption { of }) = resumption {
            follower.catch_up().await?;
            let machine = follower.machine()?;
            of.map_or(Ok(()), |charter| machine.charter().check_same_input(charter))?;
            machine.charter().check_is_in_pools(&tags)?;
            if machine.status().is_final() {
                return Ok(machine.report());
            }
            cluster.command(&id, Command::Resume(budget)).await?;
        }

        let (mut interrupt, mut pause) = (interrupt.fuse(), LOOKS.start);
        let mut shown = follower.position();
        loop {
            let look = async {
                let told = follower.catch_up().await?;
                let new = follower.position().saturating_sub(shown).min(told.len());
                shown = shown.max(follower.position());
                for event in told[told.len() - new..].iter().flat_map(|(_, events)| events) {
                    watchers.retain(|watcher| watcher.unbounded_send(event.clone()).is_ok());
                }
                let is_over = is_detached || follower.machine()?.is_at_rest();
                pause = if new > 0 { LOOKS.start } else { (pause * 3 / 2).min(LOOKS.end) };
                if !is_over {
                    tokio::time::sleep(pause).await;
                }
                Result::<_>::Ok(is_over)
            };
            let is_over = tokio::select! {
                is_over = look => is_over?,
                () = &mut interrupt => cluster.command(&id, Command::Interrupt).await.map(|()| false)?,
            };
            if is_over {
                return match follower.obstacle.take() {
                    Some(why) => Err(Error::new(ErrorKind::InvalidInput, why)),
                    None => Ok(follower.machine()?.report()),
                };
            }
        }
    }
}

/// Going on with a run, which must have this charter's input if there is one.
struct Resumption<'a> {
    of: Option<&'a Charter>,
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Run");
        out.field("id", &self.id).field("budget", &self.budget).finish_non_exhaustive()
    }
}
