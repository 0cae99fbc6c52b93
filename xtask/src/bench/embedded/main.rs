//! The benchmark of the embedded engine, which `cargo xtask bench` runs.
//!
//! It is a program of its own, as each peer is, so that its memory is not that of the other tasks' code.
#![expect(clippy::print_stdout, reason = "a command-line program")]

#[path = "../options.rs"]
mod options;
mod past;
#[path = "../workload.rs"]
mod workload;

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::Parser;
use flyball_contracts::{Outcome, Task, Usd};
use flyball_engine::store::SqliteStore;
use flyball_engine::{Context, Engine, Graph, LoopConfig, Status};
use futures_util::{StreamExt, TryStreamExt, stream};
use options::{Options, Shape, peak_rss_mib};
use rusqlite::Connection;
use serde::Serialize;
use workload::{Metering, Workload, payload};

#[derive(Serialize)]
struct Line {
    peer: &'static str,
    shape: Shape,
    steps: u64,
    seconds: f64,
    steps_per_s: Option<f64>,
    peak_rss_mib: Option<f64>,
    db_bytes: u64,
    synchronous: &'static str,
    journal_mode: String,
    timed_out: bool,
}

struct Measured {
    steps: u64,
    time: Duration,
    synchronous: usize,
    journal_mode: String,
}

fn main() -> Result<()> {
    // It is given the arguments of `cargo xtask`, of which the first is `bench`.
    let options = Options::parse_from(std::env::args_os().skip(1));
    ensure!(options.shape.is_timed_whole() || !options.floor, "this shape has no floor");
    let dir = options.folder()?;
    if options.shape == Shape::Past {
        println!("{}", past::run(dir.path())?);
        return Ok(());
    }
    let (path, shape) = (dir.path().join("bench.db"), options.shape);
    let (peer, metering) = match (options.floor, options.metered, options.undeclared) {
        (true, ..) => ("floor", None),
        (_, false, _) => ("flyball", Some(Metering::Off)),
        (_, true, false) => ("flyball-metered", Some(Metering::Pure)),
        (_, true, true) => ("flyball-metered-undeclared", Some(Metering::Undeclared)),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let Measured { steps, time, synchronous, journal_mode } = match metering {
        Some(metering) => runtime.block_on(engine(&path, shape, metering))?,
        None => floor(&path, shape.steps())?,
    };
    ensure!(steps == shape.steps(), "{steps} steps were executed, not {}", shape.steps());

    let peak_rss_mib = peak_rss_mib().filter(|_| shape.is_timed_whole());
    Connection::open(&path)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    let line = Line {
        peer,
        shape,
        steps,
        seconds: (time.as_secs_f64() * 1e6).round() / 1e6,
        steps_per_s: shape
            .is_timed_whole()
            .then(|| (steps as f64 / time.as_secs_f64() * 10.0).round() / 10.0),
        peak_rss_mib,
        db_bytes: path.metadata()?.len(),
        synchronous: ["OFF", "NORMAL", "FULL", "EXTRA"]
            .get(synchronous)
            .context("an unknown durability")?,
        journal_mode,
        timed_out: false,
    };
    println!("{}", serde_json::to_string(&line)?);
    Ok(())
}

async fn engine(path: &Path, shape: Shape, metering: Metering) -> Result<Measured> {
    let (children, runs, at_once) = shape.size();
    let (store, workload) =
        (SqliteStore::open(path)?, Workload { children, metering, steps: 0.into() });
    let (engine, nodes) = (Engine::new(store.clone()), workload.nodes());
    let graph = Graph::standard_loop(&LoopConfig::default())?.parallel(children).build()?;
    let task = Task::new("t", "measure")?.with_budget(Usd::dollars(1000));
    if !shape.is_timed_whole() {
        let stalling = nodes
            .clone()
            .add("retrospect", async |cx: Context, _: Outcome| Err::<(), _>(cx.aborted()));
        engine.run("run-0").graph(&graph, &task, &stalling).await?;
    }

    let began = Instant::now();
    if shape == Shape::List {
        ensure!(engine.list().await?.len() == 1, "the run is not listed");
    }
    let listing = began.elapsed();
    let run = async |index| {
        let report = engine.run(format!("run-{index}")).graph(&graph, &task, &nodes).await?;
        ensure!(report.status() == Status::Completed, "a run stopped: {:?}", report.reason());
        Ok(())
    };
    stream::iter(0..runs).map(Ok).try_for_each_concurrent(at_once, run).await?;
    Ok(Measured {
        time: if shape == Shape::List { listing } else { began.elapsed() },
        steps: workload.steps.load(Ordering::Relaxed),
        synchronous: store.pragma("synchronous").await?.parse()?,
        journal_mode: store.pragma("journal_mode").await?,
    })
}

fn floor(path: &Path, steps: u64) -> Result<Measured> {
    let db = Connection::open(path)?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE steps (payload TEXT)",
    )?;
    let mut insert = db.prepare("INSERT INTO steps VALUES (?)")?;
    let began = Instant::now();
    for step in 0..steps {
        insert.execute([payload(step)])?;
    }
    Ok(Measured {
        time: began.elapsed(),
        steps,
        synchronous: db.pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0))?.into(),
        journal_mode: db.pragma_query_value(None, "journal_mode", |row| row.get(0))?,
    })
}
