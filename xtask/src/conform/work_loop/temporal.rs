//! The same cases on a Temporal server, each with a queue and a worker of its own.

use flyball_contracts::Budget;
use flyball_engine::{Event, Graph, Report, Result};
use flyball_temporal::{Cluster, Run, Settings, Worker};
use flyball_tests::temporal::{ADDRESS, setting};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::task::JoinSet;

use super::{Driver, run, run_on};
use crate::conform::{Case, compare, read};

struct Served {
    cluster: Cluster,
    _worker: JoinSet<Result<()>>,
}

impl Driver for Served {
    async fn drive(
        &self,
        start: Option<(&Graph, &Value)>,
        budget: Option<Budget>,
    ) -> Result<Report> {
        let run = budget.into_iter().fold(self.cluster.run("case"), Run::budget);
        match start {
            Some((graph, input)) => run.graph(graph, input).await,
            None => run.resume().await,
        }
    }

    async fn history(&self) -> Result<Vec<Event>> {
        self.cluster.history("case").await
    }
}

async fn on_temporal(case: &Case) -> anyhow::Result<Value> {
    let queue = format!("{} {}", case.name, fastrand::u32(..));
    // Each case also has its workflow continue as new, several times.
    let settings = Settings::new(setting(ADDRESS)).with_queue(queue).with_rollover(20);
    let serve = async |nodes| {
        let (cluster, mut worker) = (Cluster::connect(settings).await?, JoinSet::new());
        worker.spawn(Worker::new(&cluster, nodes).serve(std::future::pending()));
        Ok(Served { cluster, _worker: worker })
    };
    run_on(&case.input, serve).await
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn every_case_gives_what_it_does_on_the_embedded_engine() {
    let cases = read(setting("FLYBALL_TEST_CASES").as_ref()).unwrap();
    let results = stream::iter(&cases).map(on_temporal).buffered(6).collect::<Vec<_>>();
    let results = tokio::runtime::Runtime::new().unwrap().block_on(results);
    let failure = |(case, result): (&Case, anyhow::Result<Value>)| {
        let checked = result.and_then(|actual| {
            compare("expect", &case.expect, &actual)?;
            compare("embedded", &run(&case.input)?, &actual)
        });
        checked.err().map(|error| format!("{}: {error:#}", case.name))
    };
    let failures: Vec<_> = cases.iter().zip(results).filter_map(failure).collect();
    println!("passed {} of {}", cases.len() - failures.len(), cases.len());
    assert!(failures.is_empty(), "{failures:#?}");
}
