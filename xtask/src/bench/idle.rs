//! What waiting runs cost a host, and how soon one that is answered from elsewhere goes on.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use flyball_contracts::Usd;
use flyball_engine::pools::{Pool, PoolStore, Pools};
use flyball_engine::store::{SqliteStore, Store};
use flyball_engine::{Context, Engine, Graph, Host, Nodes, ok};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;

const POOLS: u64 = 20;
const IDLE: Duration = Duration::from_secs(20);
const ANSWERS: u64 = 21;

pub(super) fn on_sqlite(folder: &Path) -> Result<Value> {
    run("sqlite", async || Ok(SqliteStore::open(folder.join("bench.db"))?))
}

/// Each call of `open` makes a connection of its own, so that an answer comes as another process's would.
pub(super) fn run<S: Store + PoolStore + Clone + 'static>(
    store: &str,
    open: impl AsyncFn() -> Result<S>,
) -> Result<Value> {
    let engine = |store: S| Engine::new(store.clone()).with_pools(Pools::new(store));
    let went_on = Notify::new();
    // A third of the runs wait for an answer, a third for that or a deadline, and a third for a pool.
    let nodes = Nodes::function_with(async |cx: Context, run: u64| {
        match run % 3 {
            0 => cx.ask("go", &()).await?,
            1 => _ = cx.ask_within::<()>("go", &(), Duration::from_secs(48 * 3600)).await?,
            _ => cx.call("pay", &(), Usd::cents(2), async |_| ok(())).await?,
        }
        went_on.notify_one();
        ok(())
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (person, host, pools) =
            (engine(open().await?), engine(open().await?), Pools::new(open().await?));
        for pool in 0..POOLS {
            pools.set(Pool::new(pool.to_string(), Usd::cents(1))?).await?;
        }
        let (graph, mut sizes) = (Graph::function(), Vec::new());
        for runs in [0..10_000, 10_000..100_000] {
            let start = async |run: u64| {
                let new = person.run(run.to_string()).pool((run % POOLS).to_string());
                ensure!(!new.graph(&graph, &run, &nodes).await?.status().is_final(), "a run ended");
                Ok(())
            };
            stream::iter(runs.clone()).map(Ok).try_for_each_concurrent(256, start).await?;
            let measure = async {
                sleep(IDLE / 10).await;
                let before = cpu_time()?;
                sleep(IDLE).await;
                let share = (cpu_time()? - before).as_secs_f64() / IDLE.as_secs_f64();
                let mut times = Vec::new();
                for answer in 1..=ANSWERS {
                    sleep(Duration::from_millis(fastrand::u64(300..600))).await;
                    let began = Instant::now();
                    person.answer(&((runs.end / 3 - answer) * 3).to_string(), "go:1", &()).await?;
                    went_on.notified().await;
                    times.push(began.elapsed().as_millis() as u64);
                }
                times.sort_unstable();
                anyhow::Ok(json!({
                    "waiting_runs": runs.end,
                    "idle_percent_of_a_core": (share * 1e4).round() / 100.0,
                    "answer_median_ms": times[times.len() / 2],
                    "answer_slowest_ms": times.last(),
                }))
            };
            let mut measured = None;
            Host::new(&host, &nodes).serve(async { measured = Some(measure.await) }).await;
            sizes.push(measured.context("the host stopped")??);
        }
        Ok(json!({"peer": "flyball", "shape": "idle", "store": store, "sizes": sizes}))
    })
}

/// Of all this process's threads.
fn cpu_time() -> Result<Duration> {
    Ok(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into()?)
}
