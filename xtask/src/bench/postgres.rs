//! The workload on a Postgres server of this machine, metered and in a pool, and then DBOS on the same.

use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Result, ensure};
use flyball_contracts::{Task, Usd};
use flyball_engine::pools::{Period, Pool, Pools};
use flyball_engine::{Engine, Graph, LoopConfig, Status};
use flyball_postgres::PostgresStore;
use flyball_tests::postgres::Postgres;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::idle;
use super::options::{Shape, peak_rss_mib};
use super::workload::{Metering, Workload};
use crate::services::{postgres, python, workspace};

pub(super) fn run(shape: Shape) -> Result<Value> {
    let server = Postgres::start(postgres::programs()?);
    if shape == Shape::Idle {
        return idle::run("postgres", async || Ok(PostgresStore::connect(&server.url()).await?));
    }
    ensure!(shape.is_timed_whole(), "this shape is not measured on Postgres");
    let python = python::environment("dbos", &[python::DBOS])?.join("python");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let own = runtime.block_on(flyball(&server, shape))?;

    let (children, runs, at_once) = shape.size();
    let mut peer = Command::new(python);
    peer.arg(workspace().join("xtask/src/bench/dbos_peer.py")).arg(server.url());
    let output = peer
        .args([children, runs, at_once].map(|it| it.to_string()))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "DBOS ended with {}", output.status);
    let peer: Value = serde_json::from_slice(&output.stdout)?;

    let mut lines = Vec::new();
    for mut line in [own, peer] {
        ensure!(line["steps"] == shape.steps(), "not every step was executed once: {line}");
        let seconds = line["seconds"].as_f64().unwrap_or(f64::NAN);
        line["steps_per_s"] = json!((shape.steps() as f64 / seconds * 10.0).round() / 10.0);
        lines.push(line);
    }
    Ok(
        json!({"shape": shape, "server": server.sql("SHOW server_version"), "fsync": server.sql("SHOW fsync"), "peers": lines}),
    )
}

async fn flyball(server: &Postgres, shape: Shape) -> Result<Value> {
    let (children, runs, at_once) = shape.size();
    let store = PostgresStore::connect(&server.url()).await?;
    let pools = Pools::new(store.clone());
    pools.set(Pool::new("all", Usd::dollars(1000))?.per(Period::Month)).await?;
    let workload = Workload { children, metering: Metering::Pure, steps: 0.into() };
    let (engine, nodes) = (Engine::new(store.clone()).with_pools(pools.clone()), workload.nodes());
    let graph = Graph::standard_loop(&LoopConfig::default())?.parallel(children).build()?;
    let task = Task::new("t", "measure")?.with_budget(Usd::dollars(1000));

    let began = Instant::now();
    let run = async |index| {
        let report =
            engine.run(format!("run-{index}")).pool("all").graph(&graph, &task, &nodes).await?;
        ensure!(report.status() == Status::Completed, "a run stopped: {:?}", report.reason());
        Ok(())
    };
    stream::iter(0..runs).map(Ok).try_for_each_concurrent(at_once, run).await?;
    let seconds = began.elapsed().as_secs_f64();
    Ok(json!({
        "peer": "flyball-metered-pooled",
        "steps": workload.steps.load(Ordering::Relaxed),
        "seconds": (seconds * 1e3).round() / 1e3,
        "peak_rss_mib": peak_rss_mib(),
        "synchronous_commit": store.setting("synchronous_commit").await?,
        "pool_spent_usd": pools.get("all").await?.spent(),
    }))
}
