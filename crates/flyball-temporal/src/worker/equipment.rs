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

use crate::line::{Line, persist};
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

/// A run's kit is kept for as long as a session holds it.
pub(super) struct Kit {
    pub(super) line: Line,
    tools: OnceCell<(Charter, Nodes<'static>)>,
}

pub(crate) struct Equipment {
    client: Client,
    provider: Provider,
    kits: Mutex<HashMap<Key, (Arc<Kit>, Instant)>>,
}

impl Equipment {
    pub(super) fn new(client: Client, provider: Provider) -> Self {
        Self { client, provider, kits: Mutex::default() }
    }

    fn kits(&self) -> MutexGuard<'_, HashMap<Key, (Arc<Kit>, Instant)>> {
        self.kits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn kit(&self, key: Key) -> Arc<Kit> {
        let mut kits = self.kits();
        let (kit, used) = kits.entry(key).or_insert_with_key(|(workflow, _)| {
            let line = Line::new(&self.client, workflow.clone());
            (Arc::new(Kit { line, tools: OnceCell::new() }), Instant::now())
        });
        *used = Instant::now();
        kit.clone()
    }

    /// The error is `None` where the workflow does not answer, and so could not be told.
    pub(super) async fn workers(
        &self,
        kit: &Kit,
        patience: Duration,
    ) -> Result<Workers<'static>, Option<Refusal>> {
        let equip = async || {
            let charter = read_charter(&kit.line, patience).await?;
            let nodes = (self.provider)(charter.clone()).await;
            nodes.map(|nodes| (charter, nodes)).map_err(|why| refusal(&why, None))
        };
        let (charter, nodes) = kit.tools.get_or_try_init(equip).await?;
        Workers::new(charter.clone(), nodes, Arc::new(SystemClock::new())).map_err(refusal_for)
    }

    pub(super) async fn sweep(&self) -> Infallible {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let (mut kits, now) = (self.kits(), Instant::now());
            let mut idle = Vec::new();
            for (key, (kit, used)) in kits.iter_mut() {
                match Arc::strong_count(kit) {
                    1 => idle.push((now - *used, key.clone())),
                    _ => *used = now,
                }
            }
            idle.sort();
            let stale =
                idle.iter().enumerate().filter(|(at, (age, _))| *at >= MAX_IDLE || *age > KEPT_FOR);
            let stale: Vec<_> = stale.filter_map(|(_, (_, key))| kits.remove(key)).collect();
            // Executors may have folders to remove.
            tokio::task::spawn_blocking(move || drop(stale));
        }
    }
}

async fn read_charter(line: &Line, patience: Duration) -> Result<Charter, Option<Refusal>> {
    let mut inbox = Inbox::default();
    loop {
        let cursor = Cursor { document: Document::Charter, offset: inbox.received() };
        let reading = persist(patience, || line.read(cursor)).await.map_err(|_| None)?;
        let parcel = reading.parcel.ok_or(None)?;
        if let Some(charter) = inbox.accept_json(parcel).map_err(refusal_for)?.pop() {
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
    Some(Refusal { message, step: step.map(str::to_owned) })
}
