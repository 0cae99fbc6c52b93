//! The same workload through a Temporal server and one worker, all on this machine.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Result, ensure};
use flyball_contracts::{Task, Usd};
use flyball_engine::{Graph, LoopConfig, Status};
use flyball_temporal::{Cluster, Settings, Worker};
use flyball_tests::temporal::DevServer;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::options::{Shape, peak_rss_mib};
use super::workload::{Metering, Workload};

const PARALLEL: usize = 32;

pub(super) fn run(folder: &Path, shape: Shape, metering: Metering) -> Result<Value> {
    ensure!(shape.is_timed_whole(), "this shape is not measured on Temporal");
    let server = DevServer::start(crate::services::temporal::program()?, folder);
    let (children, runs, at_once) = shape.size();
    let workload = Box::leak(Box::new(Workload { children, metering, steps: 0.into() }));
    let graph = Graph::standard_loop(&LoopConfig::default())?.parallel(PARALLEL).build()?;
    let task = Task::new("t", "measure")?.with_budget(Usd::dollars(1000));

    let seconds = tokio::runtime::Runtime::new()?.block_on(async {
        let cluster = Cluster::connect(Settings::new(server.address())).await?;
        tokio::spawn(Worker::new(&cluster, workload.nodes()).serve(std::future::pending()));
        let began = Instant::now();
        let run = async |index| {
            let report = cluster.run(format!("run-{index}")).graph(&graph, &task).await?;
            ensure!(report.status() == Status::Completed, "a run stopped: {:?}", report.reason());
            Ok(())
        };
        stream::iter(0..runs).map(Ok).try_for_each_concurrent(at_once, run).await?;
        anyhow::Ok(began.elapsed().as_secs_f64())
    })?;
    let steps = shape.steps();
    Ok(json!({
        "peer": if metering == Metering::Off { "flyball-temporal" } else { "flyball-temporal-metered" },
        "shape": shape,
        "steps": steps,
        "steps_executed": workload.steps.load(Ordering::Relaxed),
        "seconds": (seconds * 1e3).round() / 1e3,
        "steps_per_s": (steps as f64 / seconds * 10.0).round() / 10.0,
        "peak_rss_mib": peak_rss_mib(),
    }))
}
