//! A host at work: finding the runs that are due, and driving as many as it has room for.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::task::Poll;
use std::time::Duration;

use flyball_contracts::{Timestamp, Usd};
use futures_channel::oneshot;
use futures_util::future::{BoxFuture, Shared, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::Host;
use crate::error::describe;
use crate::journal::stored;
use crate::run::Taker;
use crate::store::DueQuery;
use crate::{Engine, ErrorKind, Events, Report, Result, Run, Status, Summary};

/// How often the store is asked what is due, and how often the pools are asked what room they have.
const LOOK: Duration = Duration::from_millis(250);
const POOL_LOOK: Duration = Duration::from_secs(2);
/// A run that cannot be driven is left for a time that doubles within this range.
const BACKOFF: std::ops::Range<Duration> = Duration::from_secs(1)..Duration::from_secs(300);
/// A run that has crashed twice may be what kills the process. So that others are not set aside with
/// it, the next such run starts only once it has got further, or has had this long.
const PROBATION: Duration = Duration::from_secs(600);

/// Ready once its sender is dropped.
type Stop = Shared<oneshot::Receiver<()>>;

pub(super) struct Serving<'a> {
    host: Host<'a>,
    stops: (Stop, Stop),
    runs: FuturesUnordered<BoxFuture<'a, (String, Result<Report>)>>,
    driven: HashSet<String>,
    requested: VecDeque<String>,
    /// The runs to pass over: until when, and how long that wait is.
    postponed: HashMap<String, (Timestamp, Duration)>,
    /// The events of the run that is on probation, and when that ends at the latest.
    suspect: Option<(Events, Timestamp)>,
    /// The room in the pools that runs wait for, and when that is out of date.
    rooms: (BTreeMap<String, Usd>, Timestamp),
    looking: Option<BoxFuture<'a, Result<Found>>>,
    /// The wait before the next look. There is none while there is reason to look at once.
    pause: Option<BoxFuture<'a, ()>>,
}

struct Found {
    runs: Vec<(String, String)>,
    /// The room in the pools, if this look has asked them.
    rooms: Option<BTreeMap<String, Usd>>,
}

impl<'a> Serving<'a> {
    pub(super) fn new(host: Host<'a>, drained: Stop, interrupted: Stop) -> Self {
        let (runs, driven, requested, postponed, suspect, rooms, looking, pause) =
            Default::default();
        let stops = (drained, interrupted);
        Self { host, stops, runs, driven, requested, postponed, suspect, rooms, looking, pause }
    }

    /// Never ready.
    pub(super) fn poll(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let _ = self.poll_runs(task);
        self.suspect.take_if(|(events, _)| gets_further(events, task));
        let before = self.driven.len();
        while let Poll::Ready(Some(id)) = self.host.requests.poll_next_unpin(task) {
            if !self.requested.contains(&id) {
                self.requested.push_back(id);
            }
        }
        // A request for a run that is being driven waits, since that driver may be about to stop.
        while self.free() > 0
            && let Some(at) = self.requested.iter().position(|id| !self.driven.contains(id))
        {
            let taker = if self.host.takes_due { Taker::AskedHost } else { Taker::Caller };
            if let Some(id) = self.requested.remove(at) {
                self.start(self.host.engine.run(id), taker);
            }
        }
        let has_looked = self.host.takes_due && self.poll_look(task).is_ready();
        if has_looked || self.driven.len() > before {
            task.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Ready once no run is being driven.
    pub(super) fn poll_runs(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        while let Some((id, result)) = std::task::ready!(self.runs.poll_next_unpin(task)) {
            self.driven.remove(&id);
            self.pause = None;
            let now = self.now();
            match &result {
                Ok(_) => _ = self.postponed.remove(&id),
                // Another host was quicker, or has taken the run over.
                Err(error) if error.kind() == ErrorKind::Busy => {
                    self.postponed.insert(id, (now + LOOK, Duration::ZERO));
                    continue;
                }
                Err(error) => {
                    tracing::warn!(run = id, error = describe(error), "a run could not be driven");
                    self.postpone(&id);
                }
            }
            // What is known of a pool that has just refused a run would only wake more in vain.
            if let Some(refusal) = result.as_ref().ok().and_then(Report::empty_pool) {
                self.rooms.0.remove(refusal.pool());
            }
            (self.host.on_run_stopped)(&id, &result);
        }
        Poll::Ready(())
    }

    /// A read that is left unpolled could hold up a store's other reads.
    pub(super) fn stop_looking(&mut self) {
        self.looking = None;
    }

    fn postpone(&mut self, id: &str) {
        let last = self.postponed.get(id).map(|it| it.1).unwrap_or_default();
        let wait = (last * 2).clamp(BACKOFF.start, BACKOFF.end);
        self.postponed.insert(id.to_owned(), (self.now() + wait, wait));
    }

    /// Ready when it has looked for runs that are due, and started them.
    fn poll_look(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let (engine, now) = (self.host.engine, self.now());
        if self.looking.is_none() {
            if self.free() == 0 {
                return Poll::Pending;
            }
            if let Some(pause) = &mut self.pause {
                std::task::ready!(pause.poll_unpin(task));
            }
            // It listens from before the look, so that nothing sent through this engine is missed.
            let (signalled, timer) = (engine.signalled.listen(), engine.sleep(LOOK));
            self.pause = Some(select(signalled, timer).map(drop).boxed());
            self.postponed.retain(|_, (until, wait)| now < *until + *wait);
            // The store knows nothing of the runs that are passed over, or are yet to be claimed.
            let limit = self.host.concurrency + self.postponed.len();
            let rooms = (now < self.rooms.1).then(|| self.rooms.0.clone());
            self.looking = Some(look(engine, DueQuery::new(now, limit), rooms).boxed());
        }
        let Some(looking) = &mut self.looking else { return Poll::Pending };
        let found = std::task::ready!(looking.poll_unpin(task));
        self.looking = None;
        match found {
            Ok(Found { runs, rooms }) => {
                rooms.into_iter().for_each(|rooms| self.rooms = (rooms, now + POOL_LOOK));
                runs.into_iter().for_each(|(id, summary)| self.take(id, &summary));
            }
            Err(error) => tracing::warn!(%error, "the store did not say what is due"),
        }
        Poll::Ready(())
    }

    fn take(&mut self, id: String, summary: &str) {
        let now = self.now();
        let is_postponed = self.postponed.get(&id).is_some_and(|(until, _)| now < *until);
        if self.free() == 0 || is_postponed || self.driven.contains(&id) {
            return;
        }
        // The crash that has just left it running is not counted yet.
        let summary = stored::decode::<Summary>("", summary);
        let mut run = self.host.engine.run(&id);
        if summary.is_ok_and(|it| it.status == Status::Running && it.crashes > 0) {
            match &self.suspect {
                Some((_, until)) if now < *until => {
                    self.postponed.insert(id, (now, LOOK * 2));
                    return;
                }
                _ => self.suspect = Some((run.events(), now + PROBATION)),
            }
        }
        self.start(run, Taker::Host);
    }

    fn start(&mut self, run: Run<'a>, taker: Taker) {
        let ((drained, interrupted), id) = (self.stops.clone(), run.id().to_owned());
        let mut run = run.drain_on(drained.map(drop)).interrupt_on(interrupted.map(drop));
        run.taker = taker;
        self.driven.insert(id.clone());
        self.runs.push((self.host.drive)(run).map(|result| (id, result)).boxed());
    }

    fn free(&self) -> usize {
        self.host.concurrency - self.driven.len()
    }

    fn now(&self) -> Timestamp {
        self.host.engine.now()
    }
}

/// Whether a run has made progress, or has lost its driver.
fn gets_further(events: &mut Events, task: &mut std::task::Context<'_>) -> bool {
    while let Poll::Ready(event) = events.poll_next_unpin(task) {
        if event.is_none_or(|event| event.kind.is_progress()) {
            return true;
        }
    }
    false
}

async fn look(
    engine: &Engine,
    mut due: DueQuery,
    known: Option<BTreeMap<String, Usd>>,
) -> Result<Found> {
    let rooms = match known {
        Some(known) => {
            due.pools = known;
            None
        }
        None => {
            // Runs in no pool must not wait for pools that cannot be reached.
            due.pools = rooms(engine).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "the pools did not say what room they have");
                BTreeMap::new()
            });
            Some(due.pools.clone())
        }
    };
    Ok(Found { runs: engine.store.due(&due).await?, rooms })
}

async fn rooms(engine: &Engine) -> Result<BTreeMap<String, Usd>> {
    let Some(pools) = &engine.pools else { return Ok(BTreeMap::new()) };
    let needs = engine.store.awaited_pools().await?;
    let names: Vec<_> = needs.keys().cloned().collect();
    let statuses = if names.is_empty() { Vec::new() } else { pools.find(&names).await? };
    let rooms = statuses.into_iter().flatten().map(|it| (it.pool().name().to_owned(), it.room()));
    // An empty pool usually has a few cents left, which are no reason to look for its runs.
    Ok(rooms.filter(|(name, room)| needs.get(name).is_some_and(|need| need <= room)).collect())
}
