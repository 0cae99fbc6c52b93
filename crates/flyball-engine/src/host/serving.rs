//! A host at work: finding the runs that are due, and driving as many as it has room for.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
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
use crate::store::Due;
use crate::{Engine, ErrorKind, Report, Result, Status, Summary};

/// How often the store is asked what is due, and how often the pools are asked what room they have.
const LOOK: Duration = Duration::from_millis(250);
const POOL_LOOK: Duration = Duration::from_secs(2);
/// A run that cannot be driven is left for a time that doubles within this range.
const BACKOFF: std::ops::Range<Duration> = Duration::from_secs(1)..Duration::from_secs(300);
/// A run that has crashed twice may be what kills the process. Such runs start one at a time, each
/// with this long to show it, so that the others are not set aside with it.
const PROBATION: Duration = Duration::from_secs(10);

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
    /// The run that is on probation, and until when.
    suspect: Option<(String, Timestamp)>,
    /// The room in the pools that runs wait for, and when that is out of date.
    rooms: (Arc<BTreeMap<String, Usd>>, Timestamp),
    looking: Option<BoxFuture<'a, Result<Found>>>,
    /// The wait before the next look. There is none while there is reason to look at once.
    pause: Option<BoxFuture<'a, ()>>,
}

struct Found {
    runs: Vec<(String, String)>,
    rooms: Option<Arc<BTreeMap<String, Usd>>>,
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
            self.requested.remove(at).into_iter().for_each(|id| self.start(id, Taker::Caller));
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
            self.suspect.take_if(|(suspect, _)| *suspect == id);
            self.pause = None;
            let now = self.now();
            // The pools go by their store's clock, by which the new period may not have begun yet.
            let is_early =
                |it: &Report| it.empty_pool().and(it.wake_at()).is_some_and(|at| at <= now);
            match &result {
                Ok(report) if is_early(report) => self.postpone(&id),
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
                Arc::make_mut(&mut self.rooms.0).remove(refusal.pool());
            }
            (self.host.on_rest)(&id, &result);
        }
        Poll::Ready(())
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
            let (signalled, timer) =
                (engine.signalled.listen(), engine.clock.sleep_until(now + LOOK));
            self.pause = Some(select(signalled, timer).map(drop).boxed());
            self.postponed.retain(|_, (until, wait)| now < *until + *wait);
            // The store knows nothing of the runs that are passed over, or are yet to be claimed.
            let limit = self.host.concurrency + self.postponed.len();
            let rooms = Some(self.rooms.0.clone()).filter(|_| now < self.rooms.1);
            self.looking = Some(look(engine, Due::new(now, limit), rooms).boxed());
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
        if summary.is_ok_and(|it| it.status == Status::Running && it.crashes > 0) {
            match &self.suspect {
                Some((_, until)) if now < *until => {
                    self.postponed.insert(id, (now, LOOK * 2));
                    return;
                }
                _ => self.suspect = Some((id.clone(), now + PROBATION)),
            }
        }
        self.start(id, Taker::Host);
    }

    fn start(&mut self, id: String, taker: Taker) {
        let (drained, interrupted) = self.stops.clone();
        let run = self.host.engine.run(&id);
        let mut run = run.drain_on(drained.map(drop)).interrupt_on(interrupted.map(drop));
        run.taker = taker;
        self.driven.insert(id.clone());
        self.runs.push((self.host.drive)(run).map(|result| (id, result)).boxed());
    }

    fn free(&self) -> usize {
        self.host.concurrency - self.driven.len()
    }

    fn now(&self) -> Timestamp {
        self.host.engine.clock.now()
    }
}

async fn look(
    engine: &Engine,
    mut due: Due,
    known: Option<Arc<BTreeMap<String, Usd>>>,
) -> Result<Found> {
    let rooms = match known {
        Some(known) => {
            due.pools = (*known).clone();
            None
        }
        None => {
            // Runs in no pool must not wait for pools that cannot be reached.
            due.pools = rooms(engine).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "the pools did not say what room they have");
                BTreeMap::new()
            });
            Some(Arc::new(due.pools.clone()))
        }
    };
    Ok(Found { runs: engine.store.due(&due).await?, rooms })
}

async fn rooms(engine: &Engine) -> Result<BTreeMap<String, Usd>> {
    let Some(pools) = &engine.pools else { return Ok(BTreeMap::new()) };
    let names = engine.store.awaited_pools().await?;
    let statuses = if names.is_empty() { Vec::new() } else { pools.find(&names).await? };
    let with_room = statuses.into_iter().flatten().filter(|status| status.room() > Usd::ZERO);
    Ok(with_room.map(|status| (status.pool().name().to_owned(), status.room())).collect())
}
