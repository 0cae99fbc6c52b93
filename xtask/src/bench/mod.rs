//! The benchmark. Each measurement is a fresh process on a fresh database, at default durability.

#[cfg(feature = "browser")]
mod page;
mod proposals;
#[cfg(feature = "temporal")]
mod temporal;
mod workload;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use flyball_contracts::{Outcome, Task, Usd};
use flyball_engine::store::SqliteStore;
use flyball_engine::{Context, Engine, Graph, LoopConfig, Status};
use futures_util::{StreamExt, TryStreamExt, stream};
use rusqlite::Connection;
use serde::Serialize;
use workload::{Metering, Workload, payload};

#[derive(clap::Args)]
pub(crate) struct Options {
    shape: Shape,
    /// Send each step's work through `call`, under a budget
    #[arg(long)]
    metered: bool,
    /// With --metered: do not declare the nodes pure
    #[arg(long, requires = "metered")]
    undeclared: bool,
    /// Measure the baseline instead: no engine, and one commit of 1 KiB for each step
    #[arg(long, conflicts_with = "metered")]
    floor: bool,
    /// Run on a Temporal server, which is started for the purpose
    #[arg(long, conflicts_with_all = ["floor", "undeclared"])]
    temporal: bool,
    /// Where to put the database [default: the workspace's target folder]
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl Options {
    /// Cargo's flags for the build that it needs, unless this is one.
    pub(crate) fn rebuild_with(&self) -> Option<&'static [&'static str]> {
        let is_slow = !crate::is_optimized();
        let (flags, is_needed): (&[&str], _) = match (self.shape, self.temporal) {
            // What it times is the program, which it builds itself.
            (Shape::Page, _) => (&["--features", "browser"], !cfg!(feature = "browser")),
            (_, true) => (
                &["--profile=dist", "--features", "temporal"],
                is_slow || !cfg!(feature = "temporal"),
            ),
            _ => (&["--profile=dist"], is_slow),
        };
        is_needed.then_some(flags)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Shape {
    /// 20 runs of 3 children, one after another
    Single,
    /// 64 runs of 3 children, all at once
    Many,
    /// One run of 100 children
    Wide100,
    /// One run of 1,000 children
    Wide1000,
    /// One run of 10,000 children
    Wide10000,
    /// Resuming a run of 10,000 children at its last step
    Resume,
    /// Listing the runs of a database that holds that run
    List,
    /// A page of proposals, from 1,000 and from 100,000
    Proposals,
    /// The web page of a run of 1,000 children, in Chromium
    Page,
}

impl Shape {
    /// Children, runs, and runs at once.
    fn size(self) -> (usize, usize, usize) {
        match self {
            Self::Single => (3, 20, 1),
            Self::Many => (3, 64, 64),
            Self::Wide100 => (100, 1, 1),
            Self::Wide1000 => (1000, 1, 1),
            Self::Wide10000 | Self::Resume | Self::List => (10_000, 1, 1),
            Self::Proposals | Self::Page => (0, 0, 0),
        }
    }

    /// Otherwise the steps are only set-up, and a rate or a peak of memory would mislead.
    fn is_timed_whole(self) -> bool {
        !matches!(self, Self::Resume | Self::List | Self::Proposals | Self::Page)
    }

    fn steps(self) -> u64 {
        let (children, runs, _) = self.size();
        (runs * (7 + 4 * children)) as u64
    }
}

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

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(options.shape.is_timed_whole() || !options.floor, "this shape has no floor");
    // Not the system's temporary folder, which may be in memory.
    let parent = options
        .dir
        .clone()
        .unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../target"));
    std::fs::create_dir_all(&parent)?;
    let dir = tempfile::tempdir_in(parent)?;
    if options.shape == Shape::Proposals {
        println!("{}", proposals::run(dir.path())?);
        return Ok(());
    }
    #[cfg(feature = "browser")]
    if options.shape == Shape::Page {
        println!("{}", page::run(&dir.path().canonicalize()?)?);
        return Ok(());
    }
    let (path, shape) = (dir.path().join("bench.db"), options.shape);
    let (peer, metering) = match (options.floor, options.metered, options.undeclared) {
        (true, ..) => ("floor", None),
        (_, false, _) => ("flyball", Some(Metering::Off)),
        (_, true, false) => ("flyball-metered", Some(Metering::Pure)),
        (_, true, true) => ("flyball-metered-undeclared", Some(Metering::Undeclared)),
    };
    #[cfg(feature = "temporal")]
    if let Some(metering) = metering.filter(|_| options.temporal) {
        println!("{}", temporal::run(dir.path(), shape, metering)?);
        return Ok(());
    }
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

/// Known only on Linux.
fn peak_rss_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some((kib / 102.4).round() / 10.0)
}
