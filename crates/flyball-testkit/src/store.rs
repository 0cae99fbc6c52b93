//! The rules of the `Store` trait, as checks.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Clock, Timestamp, Usd};
use flyball_engine::pools::{MemoryPools, Pool, Pools};
use flyball_engine::store::{DueQuery, Store};
use flyball_engine::{Context, Engine, Error, ErrorKind, Graph, Result, async_trait, ok};

use crate::{Failure, engine_on};

/// Checks your own store against every rule of the [`Store`] trait except durability, which only a real
/// power cut can test. The store must be empty.
///
/// ```
/// # use flyball_engine::store::MemoryStore;
/// flyball_testkit::block_on(flyball_testkit::check_store(MemoryStore::new())).unwrap();
/// ```
pub async fn check_store(store: impl Store + 'static) -> Result<(), Failure> {
    unknown_runs(&store).await?;
    entries_and_summaries(&store).await?;
    leases(&store).await?;
    snapshots(&store).await?;
    signals(&store).await?;
    deletion(&store).await?;
    reused_ids(&store).await?;
    let store = Arc::new(store);
    schedules(&store).await?;
    a_whole_run(store).await
}

fn expect<T: PartialEq<U> + Debug, U: Debug>(
    rule: &str,
    actual: Result<T>,
    expected: U,
) -> Result<(), Failure> {
    match actual {
        Ok(actual) if actual == expected => Ok(()),
        actual => {
            Err(Failure::new(format!("{rule}: expected {expected:.200?}, got {actual:.200?}")))
        }
    }
}

fn refused<T: Debug>(rule: &str, actual: Result<T>, kind: ErrorKind) -> Result<(), Failure> {
    match actual {
        Err(error) if error.kind() == kind => Ok(()),
        actual => Err(Failure::new(format!(
            "{rule}: expected an error of kind {kind:?}, got {actual:.200?}"
        ))),
    }
}

async fn unknown_runs(store: &impl Store) -> Result<(), Failure> {
    let kind = ErrorKind::UnknownRun;
    expect("the store starts empty", store.list().await.map(|runs| runs.len()), 0)?;
    refused("claim of an unknown run", store.claim("none").await, kind)?;
    refused("append to an unknown run", store.append("none", 1, "e".into(), None).await, kind)?;
    refused("entries of an unknown run", store.entries("none").await, kind)?;
    refused("post to an unknown run", store.post("none", 0, "s".into()).await, kind)?;
    refused("signals of an unknown run", store.signals("none", 0).await, kind)?;
    refused("is_leased of an unknown run", store.is_leased("none").await, kind)?;
    refused("delete of an unknown run", store.delete("none", 1).await, kind)
}

async fn entries_and_summaries(store: &impl Store) -> Result<(), Failure> {
    let (z, odd) = ("z", "Z'; -- %_/../é");
    let (first, second) = (
        store.create(z, "0".into(), "s0".into()).await?,
        store.create(odd, "x".into(), "y".into()).await?,
    );
    refused(
        "create with an id that is taken",
        store.create(z, "no".into(), "no".into()).await,
        ErrorKind::RunExists,
    )?;

    // More than ten, to catch an order by text.
    let mut entries: Vec<_> = (0..12).map(|n| n.to_string()).collect();
    entries.extend([" \u{1}é'\"\\\r\n ".to_owned(), "x".repeat(1 << 20)]);
    for (index, entry) in entries.iter().enumerate().skip(1) {
        store.append(z, first.epoch(), entry.clone(), (index == 3).then(|| "s3".into())).await?;
    }
    store.append(odd, second.epoch(), "x2".into(), None).await?;
    expect(
        "entries come back whole and in order",
        store.entries(z).await.map(|read| read == entries),
        true,
    )?;
    expect("runs keep their entries apart", store.entries(odd).await, ["x", "x2"])?;
    let listed = [(z.to_owned(), "s3".to_owned()), (odd.to_owned(), "y".to_owned())];
    expect("list has the latest summaries, oldest run first", store.list().await, listed)
}

async fn leases(store: &impl Store) -> Result<(), Failure> {
    let run = "leases";
    let first = store.create(run, "0".into(), "s".into()).await?;
    expect("a held lease shows", store.is_leased(run).await, true)?;
    let mut stale = first.epoch();
    match store.claim(run).await {
        Ok(rival) => {
            expect("a takeover has a higher epoch", Ok(rival.epoch() > stale), true)?;
            refused(
                "append after a takeover",
                store.append(run, stale, "no".into(), None).await,
                ErrorKind::Busy,
            )?;
            stale = rival.epoch();
        }
        busy => refused("claim of a leased run", busy, ErrorKind::Busy)?,
    }
    drop(first);

    let next = store
        .claim(run)
        .await
        .map_err(|error| Failure::new(format!("claim after a lease is dropped: {error}")))?;
    expect("each lease has a higher epoch", Ok(next.epoch() > stale), true)?;
    let append = store.append(run, stale, "no".into(), Some("no".into())).await;
    refused("append under an old epoch", append, ErrorKind::Busy)?;
    expect("a refused append adds no entry", store.entries(run).await, ["0"])?;
    expect(
        "a refused append keeps the summary",
        store.list().await.map(|runs| runs.iter().any(|run| run.1 == "no")),
        false,
    )?;
    Ok(store.append(run, next.epoch(), "1".into(), None).await?)
}

/// A store need not keep snapshots, but one that it returns must fit the entries after it.
async fn snapshots(store: &impl Store) -> Result<(), Failure> {
    let run = "snapshots";
    let latest = |snapshot: Option<&str>, entries: &[&str]| {
        (snapshot.map(String::from), entries.iter().map(ToString::to_string).collect::<Vec<_>>())
    };
    let lease = store.create(run, "0".into(), "s".into()).await?;
    expect("a run begins with no snapshot", store.latest(run).await, latest(None, &["0"]))?;
    for (snapshot, entry) in [("a", "1"), ("b", "2")] {
        store.keep_snapshot(run, lease.epoch(), snapshot.into()).await?;
        store.append(run, lease.epoch(), entry.into(), None).await?;
    }
    drop(store.keep_snapshot(run, lease.epoch() + 1, "no".into()).await);
    let expected = match store.latest(run).await?.0 {
        Some(_) => latest(Some("b"), &["2"]),
        None => latest(None, &["0", "1", "2"]),
    };
    expect(
        "the lease's latest snapshot comes with the entries after it",
        store.latest(run).await,
        expected,
    )?;
    expect("a snapshot removes no entry", store.entries(run).await, ["0", "1", "2"])?;
    store.delete(run, lease.epoch()).await?;
    drop(lease);
    let lease = store.create(run, "new".into(), "s".into()).await?;
    expect("a deleted run leaves no snapshot", store.latest(run).await, latest(None, &["new"]))?;
    Ok(store.delete(run, lease.epoch()).await?)
}

async fn signals(store: &impl Store) -> Result<(), Failure> {
    let run = "signals";
    let _lease = store.create(run, "0".into(), "s".into()).await?;
    refused("post past the end", store.post(run, 1, "no".into()).await, ErrorKind::Conflict)?;
    store.post(run, 0, "a".into()).await?;
    refused(
        "post at a position that is taken",
        store.post(run, 0, "no".into()).await,
        ErrorKind::Conflict,
    )?;
    store.post(run, 1, "b".into()).await?;
    expect("signals come back in order", store.signals(run, 0).await, ["a", "b"])?;
    expect("signals can be skipped", store.signals(run, 1).await, ["b"])?;
    expect("skipping all signals leaves none", store.signals(run, 2).await, [""; 0])?;
    expect("runs keep their signals apart", store.signals("z", 0).await, [""; 0])
}

async fn deletion(store: &impl Store) -> Result<(), Failure> {
    let run = "signals";
    let lease = store.claim(run).await?;
    refused(
        "delete under another epoch",
        store.delete(run, lease.epoch() + 1).await,
        ErrorKind::Busy,
    )?;
    store.delete(run, lease.epoch()).await?;
    drop(lease);
    refused("entries of a deleted run", store.entries(run).await, ErrorKind::UnknownRun)?;
    expect("deleting leaves the other runs", store.list().await.map(|runs| runs.len()), 3)?;
    store.create(run, "new".into(), "s".into()).await?;
    expect("a deleted run leaves no entries", store.entries(run).await, ["new"])?;
    expect("a deleted run leaves no signals", store.signals(run, 0).await, [""; 0])
}

/// Where a run can be taken over, it can also be deleted under its driver.
async fn reused_ids(store: &impl Store) -> Result<(), Failure> {
    let run = "reused";
    let first = store.create(run, "0".into(), "s".into()).await?;
    let Ok(rival) = store.claim(run).await else { return Ok(()) };
    store.delete(run, rival.epoch()).await?;
    store.create(run, "new".into(), "s".into()).await?;
    let append = store.append(run, first.epoch(), "no".into(), None).await;
    refused("append under the lease of a deleted run with the same id", append, ErrorKind::Busy)
}

/// A virtual clock would jump to a run's timer while a real store commits.
#[derive(Clone, Copy)]
struct Stopped;

#[async_trait]
impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(1000)
    }

    async fn sleep_until(&self, _: Timestamp) {
        std::future::pending().await
    }
}

async fn schedules(store: &Arc<impl Store + 'static>) -> Result<(), Failure> {
    const HOUR: Duration = Duration::from_secs(3600);
    let (clock, pools) = (Stopped, Pools::new(MemoryPools::new()));
    pools.set(Pool::new("empty", Usd::ZERO).map_err(Error::from)?).await.map_err(Error::from)?;
    let engine = Engine::with_clock(store.clone(), clock).poll_every(None).with_pools(pools);
    let ask = async |cx: Context| cx.ask::<()>("go", &()).await;
    let timer = async |cx: Context| cx.timer("wait", HOUR).await;
    let pay = async |cx: Context| cx.call("pay", &(), Usd::cents(5), async |_| ok(())).await;
    engine.run("queued").enqueue(&Graph::function(), &()).await?;
    engine.run("poor").pool("empty").function(pay).await?;
    engine.run("over").function(pay).await?;
    engine.run("timed").function(timer).await?;
    engine.run("answered").function(ask).await?;
    let due = async |later, cents, limit| {
        let mut due = DueQuery::new(clock.now() + later, limit);
        due.pools.insert("empty".into(), Usd::cents(cents));
        Ok(store.due(&due).await?.into_iter().map(|(id, _)| id).collect::<Vec<_>>())
    };
    expect("only a queued run is due at first", due(HOUR / 2, 4, 9).await, ["queued"])?;
    let awaited = async || store.awaited_pools().await.map(Vec::from_iter);
    let need = [("empty".to_owned(), Usd::cents(5))];
    expect("a run that a pool stopped names it, and what it needs", awaited().await, need)?;
    engine.answer("answered", "go:1", &()).await?;
    let all = ["answered", "timed", "poor", "queued"];
    expect("runs are due in the order of their urgency", due(HOUR, 5, 9).await, all)?;
    expect("no more runs are due than the limit", due(HOUR, 5, 2).await, &all[..2])?;
    engine.run("answered").function(ask).await?;
    engine.cancel("poor").await?;
    expect("a run that is over is not due", due(HOUR, 5, 9).await, ["timed", "queued"])?;
    expect("a run that is over waits for no pool", awaited().await.map(|it| it.len()), 0)
}

async fn a_whole_run(store: impl Store + 'static) -> Result<(), Failure> {
    async fn agent(cx: Context) -> Result<u32> {
        let paid: u32 = cx.call("pay", &(), Usd::cents(1), async |_| ok(40)).await?;
        Ok(paid + cx.ask::<u32>("add", &()).await?)
    }
    let engine = engine_on(store);
    engine.run("whole").function(agent).await?;
    engine.answer("whole", "add:1", &2).await?;
    let report = engine.run("whole").function(agent).await?;
    expect("a run waits, is answered and resumes", report.output::<u32>(), 42)?;
    expect("it pays once", Ok(report.spend().usd()), Usd::cents(1))
}
