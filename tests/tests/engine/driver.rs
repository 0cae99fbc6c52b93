//! The embedded engine, for the suite that every driver passes.

use flyball_contracts::Usd;
use flyball_engine::store::MemoryStore;
use flyball_engine::{Engine, Event, Graph, IncompatibleRun, Nodes, Report, Result};
use serde::Serialize;

macro_rules! case {
    ($name:ident $($body:tt)*) => {
        // Tokio's own clock, paused, also moves `tokio::time::timeout`.
        #[tokio::test(start_paused = true)]
        async fn $name() { $($body)* }
    };
}
pub(crate) use case;

/// Drives run `r`. It reads the run from a snapshot each time, so the suite tests those too.
pub(crate) struct Rig {
    engine: Engine,
    nodes: Nodes<'static>,
}

impl Rig {
    pub(crate) async fn new(nodes: Nodes<'static>) -> Self {
        Self { engine: Engine::new(MemoryStore::new()).poll_every(None).snapshot_eagerly(), nodes }
    }

    pub(crate) async fn start(&self, cents: u64) -> Report {
        self.engine
            .run("r")
            .budget(Usd::cents(cents))
            .graph(&Graph::function(), &(), &self.nodes)
            .await
            .unwrap()
    }

    pub(crate) async fn start_as(&self, version: u32, customer: &str) -> Report {
        let run = self.engine.run("r").version(version).label("customer", customer);
        run.graph(&Graph::function(), &(), &self.nodes).await.unwrap()
    }

    pub(crate) async fn start_graph(&self, graph: &Graph) -> Report {
        self.engine.run("r").graph(graph, &(), &self.nodes).await.unwrap()
    }

    pub(crate) async fn resume(&self) -> Report {
        self.engine.run("r").resume(&self.nodes).await.unwrap()
    }

    /// Waits for the run's timer, and returns the run when it next rests.
    pub(crate) async fn wake(&self) -> Report {
        self.engine.until_ready("r").await.unwrap();
        self.resume().await
    }

    pub(crate) async fn answer(&self, question: &str, answer: &impl Serialize) -> Result<()> {
        self.engine.answer("r", question, answer).await
    }

    pub(crate) async fn answer_as(&self, who: &str, question: &str, answer: &impl Serialize) {
        self.engine.answer_as(who, "r", question, answer).await.unwrap();
    }

    pub(crate) async fn send(&self, name: &str, id: &str, payload: &impl Serialize) -> Result<()> {
        self.engine.send("r", name, id, payload).await
    }

    pub(crate) async fn set_budget(&self, cents: u64) {
        self.engine.set_budget("r", Usd::cents(cents)).await.unwrap();
    }

    pub(crate) async fn history(&self) -> Vec<Event> {
        self.engine.history("r").await.unwrap()
    }

    pub(crate) async fn check(&self) -> Vec<IncompatibleRun> {
        self.engine.check(&self.nodes).await.unwrap()
    }
}
