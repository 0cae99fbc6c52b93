//! A process that drives runs and executes their nodes.

mod archive;
mod cache;
mod pools;
mod session;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use archive::Archive;
use cache::{Provider, RunCache};
use flyball_engine::machine::Charter;
use flyball_engine::pools::Pools;
use flyball_engine::{BoxError, Error, ErrorKind, Nodes, Result};
use futures::{FutureExt, TryFutureExt};
use pools::SharedPools;
use session::Sessions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::Cluster;
use crate::server::Server;
use crate::wire::{Book, ReadArchive, ServeNode, node_queue};
use crate::workflow::RunWorkflow;
use temporalio_common::ActivityDefinition;

/// How long a worker that is stopping waits for the server to hear of it.
const FAREWELL: Duration = Duration::from_secs(5);

/// Serves a [`Cluster`]'s queue: it drives runs, and executes their nodes.
///
/// It keeps nothing that a run needs, so it may be killed at any time. That costs the calls in
/// flight, as a crash does under the embedded engine.
#[must_use = "a worker does nothing until it serves"]
pub struct Worker {
    server: Server,
    provider: Provider,
    pools: Option<Pools>,
    slots: usize,
    grace: Duration,
}

/// How far a worker is from stopping.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Lifecycle {
    Working,
    /// It takes no new node.
    Draining,
    /// Nodes that are still running are given back.
    Leaving,
}

impl Worker {
    /// A worker that has the same executors for every run.
    pub fn new(cluster: &Cluster, nodes: Nodes<'static>) -> Self {
        Self::per_run(cluster, move |_| std::future::ready(flyball_engine::ok(nodes.clone())))
    }

    /// A worker that makes its executors for each run, when it is first given one of its nodes. It
    /// drops them some minutes after the last. An error stops the run, with that message.
    pub fn per_run<Fut, E>(
        cluster: &Cluster,
        nodes: impl Fn(Charter) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Nodes<'static>, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let provider = Box::new(move |charter| nodes(charter).map_err(E::into).boxed());
        let (server, grace) = (cluster.server.clone(), Duration::from_secs(20));
        Self { server, provider, pools: None, slots: 64, grace }
    }

    /// Gives it the pools that runs may [name](crate::Run::pool). Every worker of the queue must have
    /// the same ones, so across machines they belong in Postgres.
    pub fn pools(self, pools: Pools) -> Self {
        Self { pools: Some(pools), ..self }
    }

    /// Sets how many nodes it runs at once, from 1 to 10,000. The default is 64.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots: slots.clamp(1, 10_000), ..self }
    }

    /// Sets how long running nodes have to finish once it is told to stop. The default is 20 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Works until `stop` is ready. Then it takes no new node, waits out its
    /// [grace](Worker::grace), and gives what is still running to other workers.
    ///
    /// It outlasts an outage of the server. Dropping the future is a crash like any other. One
    /// [connection](Cluster::connect) can have only one worker.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { server, provider, pools, slots, grace } = self;
        let (lifecycle, watched) = watch::channel(Lifecycle::Working);
        let cache = Arc::new(RunCache::new(server.client.clone(), provider));
        let sessions = Sessions::new(cache.clone(), watched.clone());

        // Workflows are tied to one thread, and a long replay must not hold up the heartbeats.
        let (report, ended) = oneshot::channel();
        let poll = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let polling = poll(&server, sessions, SharedPools(pools), slots, watched);
            report.send(runtime.map_err(failed).and_then(|runtime| runtime.block_on(polling)))
        };
        std::thread::Builder::new().name("flyball-workflows".into()).spawn(poll).map_err(failed)?;

        let wind_down = async {
            stop.await;
            lifecycle.send_replace(Lifecycle::Draining);
            sleep(grace).await;
            lifecycle.send_replace(Lifecycle::Leaving);
            sleep(FAREWELL).await;
        };
        tokio::select! {
            ended = ended => ended.map_err(|_| failed("it panicked"))?,
            () = wind_down => Ok(()),
            never = cache.sweep() => match never {},
        }
    }
}

/// Polls both queues until the nodes have drained, or until nobody holds the `lifecycle` any more.
async fn poll(
    server: &Server,
    sessions: Sessions,
    pools: SharedPools,
    slots: usize,
    mut lifecycle: watch::Receiver<Lifecycle>,
) -> Result<()> {
    let (runtime, queue) =
        (Runtime::from_current_tokio(Default::default()), &server.settings.queue);
    let runtime = runtime.map_err(failed)?;
    let connect = |options| temporalio_sdk::Worker::new(&runtime, server.client.clone(), options);

    // The workflow asks for activities by their definitions, and these must be the ones that answer.
    debug_assert_eq!(
        [Sessions::serve.name(), Archive::read.name(), SharedPools::book.name()],
        [ServeNode.name(), ReadArchive.name(), Book.name()]
    );
    let options = WorkerOptions::new(queue)
        .register_workflow::<RunWorkflow>()
        .map_err(failed)?
        .register_activities(Archive(server.client.clone()))
        .register_activities(pools)
        .sticky_queue_schedule_to_start_timeout(Duration::from_secs(3));
    let mut workflows = connect(options.build()).map_err(failed)?;
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
    let options = WorkerOptions::new(node_queue(queue)).register_activities(sessions);
    let mut nodes = connect(options.tuner(tuner.build()).build()).map_err(failed)?;

    let (stop_workflows, stop_nodes) = (workflows.shutdown_handle(), nodes.shutdown_handle());
    let mut driving = pin!(workflows.run());
    let obey = async {
        let _ = lifecycle.wait_for(|lifecycle| *lifecycle >= Lifecycle::Draining).await;
        stop_nodes();
        while lifecycle.changed().await.is_ok() {}
    };
    // The workflows stop last, since a node may have no other worker to settle with.
    tokio::select! {
        ended = &mut driving => return ended.map_err(failed),
        drained = nodes.run() => drained.map_err(failed)?,
        () = obey => {}
    }
    stop_workflows();
    timeout(FAREWELL, driving).await.unwrap_or(Ok(())).map_err(failed)
}

fn failed(error: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unreachable, format!("the worker cannot serve: {error}"))
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Worker");
        out.field("settings", &self.server.settings).field("slots", &self.slots);
        out.finish_non_exhaustive()
    }
}
