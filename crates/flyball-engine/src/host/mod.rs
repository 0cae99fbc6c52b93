//! Keeping a store's runs going. A host asks the store what is due, and reads no journal to find out.

mod serving;

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures_channel::{mpsc, oneshot};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use serving::Serving;

use crate::{BoxError, Engine, Error, Nodes, Report, Result, Run};

type Drive<'a> = Box<dyn Fn(Run<'a>) -> BoxFuture<'a, Result<Report>> + Send + Sync + 'a>;
type OnRunStopped<'a> = Box<dyn Fn(&str, &Result<Report>) + Send + Sync + 'a>;

/// Resumes the runs of a store as they become due. A service starts one host and keeps it running.
///
/// A run is due when it is [enqueued](Run::enqueue); when it waits and is sent an answer, an event or a
/// budget; when its timer fires or its pool has room again; and when its driver has died. One that was
/// interrupted on purpose, or stopped with an error or an escalation, is left for a person. Several
/// hosts can serve one store, in one process or many.
///
/// ```
/// use flyball_engine::store::MemoryStore;
/// use flyball_engine::{Context, Engine, Graph, Host, Nodes, Result, ok};
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let engine = Engine::new(MemoryStore::new());
/// let nodes = Nodes::function_with(async |_: Context, n: u32| ok(2 * n));
/// engine.run("double-21").enqueue(&Graph::function(), &21).await?;
///
/// let until_done = async {
///     while engine.report("double-21").await.is_ok_and(|run| !run.status().is_final()) {
///         tokio::time::sleep(std::time::Duration::from_millis(10)).await;
///     }
/// };
/// Host::new(&engine, &nodes).serve(until_done).await; // A service passes its SIGTERM.
/// assert_eq!(engine.report("double-21").await?.output::<u32>()?, 42);
/// # Ok(()) }
/// ```
#[must_use = "a host does nothing until it serves"]
pub struct Host<'a> {
    engine: &'a Engine,
    drive: Drive<'a>,
    on_run_stopped: OnRunStopped<'a>,
    concurrency: usize,
    grace: Duration,
    takes_due: bool,
    handle: HostHandle,
    requests: mpsc::UnboundedReceiver<String>,
}

/// A way to ask a [`Host`] for a run, from anywhere in its process.
#[derive(Debug, Clone)]
pub struct HostHandle(mpsc::UnboundedSender<String>);

impl HostHandle {
    /// Asks the host to resume a run, whatever stopped it. The run goes ahead of those that are due.
    pub fn resume(&self, id: impl Into<String>) {
        // A host that has stopped takes no more runs.
        let _ = self.0.unbounded_send(id.into());
    }
}

impl<'a> Host<'a> {
    /// A host that has the same executors for every run.
    pub fn new(engine: &'a Engine, nodes: &'a Nodes<'_>) -> Self {
        Self::per_run(engine, |run| run.resume(nodes))
    }

    /// A host that gives each run to `drive`, which picks its executors and [resumes](Run::resume) it.
    /// The host has already called [`Run::drain_on`] and [`Run::interrupt_on`] on the run that it passes.
    pub fn per_run<Fut, E>(
        engine: &'a Engine,
        drive: impl Fn(Run<'a>) -> Fut + Send + Sync + 'a,
    ) -> Self
    where
        Fut: Future<Output = Result<Report, E>> + Send + 'a,
        E: Into<BoxError> + 'a,
    {
        let own = |error: E| Error::of_body(error.into());
        let drive: Drive<'a> =
            Box::new(move |run| drive(run).map(move |it| it.map_err(own)).boxed());
        let (handle, requests) = mpsc::unbounded();
        Self {
            engine,
            drive,
            on_run_stopped: Box::new(|_, _| ()),
            concurrency: 64,
            grace: Duration::from_secs(20),
            takes_due: true,
            handle: HostHandle(handle),
            requests,
        }
    }

    /// Sets how many runs it drives at once, from 1 to 10,000. The default is 64.
    pub fn concurrency(self, runs: usize) -> Self {
        Self { concurrency: runs.clamp(1, 10_000), ..self }
    }

    /// Sets how long the calls in flight have to finish once it is told to stop. The default is 20 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets a callback that gets a run's id and result each time the run stops or cannot be driven. A run
    /// that cannot be driven is tried again after a second, and then less and less often. The callback must
    /// not block.
    pub fn on_run_stopped(
        self,
        on_run_stopped: impl Fn(&str, &Result<Report>) + Send + Sync + 'a,
    ) -> Self {
        Self { on_run_stopped: Box::new(on_run_stopped), ..self }
    }

    /// Takes only the runs that it is [asked for](HostHandle::resume), and none that is merely due.
    pub fn only_on_request(self) -> Self {
        Self { takes_due: false, ..self }
    }

    /// A handle with which another task can control the host while it runs.
    pub fn handle(&self) -> HostHandle {
        self.handle.clone()
    }

    /// Works until `stop` is ready. Then it takes no new run and makes no new call, waits up to its
    /// [grace](Host::grace) for the calls in flight, and puts the runs that were due back in the queue.
    ///
    /// It outlasts an outage of the store. All its runs share the task that polls this future, so a
    /// node must not block. Dropping the future is a crash like any other.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let (engine, grace) = (self.engine, self.grace);
        let ((drain, drained), (interrupt, interrupted)) = (oneshot::channel(), oneshot::channel());
        let mut serving = Serving::new(self, drained.shared(), interrupted.shared());
        select(pin!(stop), std::future::poll_fn(|task| serving.poll(task))).await;

        drop(drain);
        serving.stop_looking();
        let mut emptied = std::future::poll_fn(|task| serving.poll_runs(task));
        let is_late = matches!(select(&mut emptied, engine.sleep(grace)).await, Either::Right(_));
        drop(interrupt);
        if is_late {
            emptied.await;
        }
    }
}

impl fmt::Debug for Host<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Host");
        out.field("concurrency", &self.concurrency).field("grace", &self.grace);
        out.finish_non_exhaustive()
    }
}
