//! The charters and executors of the runs that a worker has served lately.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use flyball_contracts::Timestamp;
use flyball_engine::machine::{Charter, Workers};
use flyball_engine::{BoxError, Error, ErrorKind, Nodes, SystemClock};
use futures::future::BoxFuture;
use temporalio_client::Client;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::client::{WorkflowClient, persist};
use crate::server::identity;
use crate::stream::Inbox;
use crate::wire::{Cursor, Document, Refusal};

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
const MAX_IDLE: usize = 32;
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub(super) type Provider =
    Box<dyn Fn(Charter) -> BoxFuture<'static, Result<Nodes<'static>, BoxError>> + Send + Sync>;

/// The id of a workflow, and when its run was created.
type Key = (String, Timestamp);

/// It is kept for as long as a session holds it.
pub(super) struct CachedRun {
    pub(super) client: WorkflowClient,
    tools: OnceCell<(Charter, Nodes<'static>)>,
}

pub(crate) struct RunCache {
    client: Client,
    provider: Provider,
    runs: Mutex<HashMap<Key, (Arc<CachedRun>, Instant)>>,
}

impl RunCache {
    pub(super) fn new(client: Client, provider: Provider) -> Self {
        Self { client, provider, runs: Mutex::default() }
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<Key, (Arc<CachedRun>, Instant)>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn run(&self, key: Key) -> Arc<CachedRun> {
        let mut runs = self.runs();
        let (run, used) = runs.entry(key).or_insert_with_key(|(workflow, _)| {
            let client = WorkflowClient::new(&self.client, workflow.clone());
            (Arc::new(CachedRun { client, tools: OnceCell::new() }), Instant::now())
        });
        *used = Instant::now();
        run.clone()
    }

    /// The error is `None` where the workflow does not answer, and so could not be told.
    pub(super) async fn workers(
        &self,
        run: &CachedRun,
        patience: Duration,
    ) -> Result<Workers<'static>, Option<Refusal>> {
        let load = async || {
            let charter = read_charter(&run.client, patience).await?;
            let nodes = (self.provider)(charter.clone()).await;
            nodes.map(|nodes| (charter, nodes)).map_err(|why| refusal(&why, None))
        };
        let (charter, nodes) = run.tools.get_or_try_init(load).await?;
        Workers::new(charter.clone(), nodes, Arc::new(SystemClock::new())).map_err(refusal_for)
    }

    pub(super) async fn sweep(&self) -> Infallible {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let (mut runs, now) = (self.runs(), Instant::now());
            let mut idle = Vec::new();
            for (key, (run, used)) in runs.iter_mut() {
                match Arc::strong_count(run) {
                    1 => idle.push((now - *used, key.clone())),
                    _ => *used = now,
                }
            }
            idle.sort();
            let stale =
                idle.iter().enumerate().filter(|(at, (age, _))| *at >= MAX_IDLE || *age > KEPT_FOR);
            let stale: Vec<_> = stale.filter_map(|(_, (_, key))| runs.remove(key)).collect();
            // Executors may have folders to remove.
            tokio::task::spawn_blocking(move || drop(stale));
        }
    }
}

async fn read_charter(
    client: &WorkflowClient,
    patience: Duration,
) -> Result<Charter, Option<Refusal>> {
    let mut inbox = Inbox::default();
    loop {
        let cursor = Cursor { document: Document::Charter, offset: inbox.received() };
        let reading = persist(patience, || client.read(cursor)).await.map_err(|_| None)?;
        let chunk = reading.chunk.ok_or(None)?;
        if let Some(charter) = inbox.accept_json(chunk).map_err(refusal_for)?.pop() {
            return Ok(charter);
        }
    }
}

fn refusal_for(error: Error) -> Option<Refusal> {
    refusal(&error, error.subject().filter(|_| error.kind() == ErrorKind::UnwiredNode))
}

fn refusal(why: &dyn std::fmt::Display, step: Option<&str>) -> Option<Refusal> {
    let message =
        format!("worker {} cannot serve the run: {why:.4000}", identity(), why = why.to_string());
    Some(Refusal { message, step: step.map(str::to_owned), lacks_pool: false })
}
