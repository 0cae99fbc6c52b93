//! A cluster, for the suite that every driver passes.

use std::time::Duration;

use flyball_contracts::Usd;
use flyball_engine::{Event, Graph, IncompatibleRun, Nodes, Report, Result, Status};
use flyball_temporal::Cluster;
use serde::Serialize;

use super::rig::{connect, settings, worker};

macro_rules! case {
    ($name:ident $($body:tt)*) => {
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs a Temporal server: cargo xtask services temporal"]
        async fn $name() { $($body)* }
    };
}
pub(super) use case;

/// Follows run `r`, on a queue and a worker of its own.
pub(super) struct Rig {
    cluster: Cluster,
    nodes: Nodes<'static>,
}

impl Rig {
    pub(super) async fn new(nodes: Nodes<'static>) -> Self {
        // So low that most runs are passed on to a successor, with timers and calls open.
        let settings = settings().with_rollover(10);
        worker(&settings, nodes.clone()).await;
        Self { cluster: connect(&settings).await, nodes }
    }

    pub(super) async fn start(&self, cents: u64) -> Report {
        self.cluster.run("r").budget(Usd::cents(cents)).function().await.unwrap()
    }

    pub(super) async fn start_as(&self, version: u32, customer: &str) -> Report {
        self.cluster.run("r").version(version).label("customer", customer).function().await.unwrap()
    }

    pub(super) async fn start_graph(&self, graph: &Graph) -> Report {
        self.cluster.run("r").graph(graph, &()).await.unwrap()
    }

    pub(super) async fn resume(&self) -> Report {
        self.cluster.run("r").resume().await.unwrap()
    }

    /// Only watches, since Temporal's own timer must wake the run.
    pub(super) async fn wake(&self) -> Report {
        loop {
            let report = self.cluster.report("r").await.unwrap();
            if report.wake_at().is_none() && report.status() != Status::Running {
                return report;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub(super) async fn answer(&self, question: &str, answer: &impl Serialize) -> Result<()> {
        self.cluster.answer("r", question, answer).await
    }

    pub(super) async fn answer_as(&self, who: &str, question: &str, answer: &impl Serialize) {
        self.cluster.answer_as(who, "r", question, answer).await.unwrap();
    }

    pub(super) async fn send(&self, name: &str, id: &str, payload: &impl Serialize) -> Result<()> {
        self.cluster.send("r", name, id, payload).await
    }

    pub(super) async fn set_budget(&self, cents: u64) {
        self.cluster.set_budget("r", Usd::cents(cents)).await.unwrap();
    }

    pub(super) async fn history(&self) -> Vec<Event> {
        self.cluster.history("r").await.unwrap()
    }

    pub(super) async fn check(&self) -> Vec<IncompatibleRun> {
        // The server lists a new run only after a moment.
        tokio::time::sleep(Duration::from_secs(2)).await;
        self.cluster.check(&self.nodes).await.unwrap()
    }
}
