//! The same graphs and nodes, across machines, on a [Temporal](https://temporal.io) cluster.
//!
//! A run is a workflow that holds the engine's own machine, and each execution of a node is an
//! activity. Every call reserves and settles through the workflow, so the budget is one ceiling
//! however many workers there are, and a recorded call is never made again.
//!
//! ```no_run
//! use flyball_engine::contracts::Usd;
//! use flyball_engine::{Context, Graph, Nodes, Result, ok};
//! use flyball_temporal::{Cluster, Settings, Worker};
//!
//! # #[tokio::main] async fn main() -> Result<()> {
//! let cluster = Cluster::connect(Settings::new("localhost:7233")).await?;
//!
//! // On each machine that is to work:
//! let nodes = Nodes::new().add("greet", async |cx: Context, name: String| {
//!     cx.call("draft", &name, Usd::cents(10), async |_| ok(format!("Dear {name}"))).await
//! });
//! tokio::spawn(Worker::new(&cluster, nodes).serve(std::future::pending()));
//!
//! // Anywhere:
//! let graph = Graph::builder().step("greet").build()?;
//! let report = cluster.run("letter").budget(Usd::dollars(1)).graph(&graph, "Ada").await?;
//! assert_eq!(report.output::<String>()?, "Dear Ada");
//! # Ok(()) }
//! ```

mod cluster;
mod follower;
mod line;
mod parcel;
mod replica;
mod run;
mod server;
mod settings;
mod stream;
mod wire;
mod worker;
mod workflow;

pub use cluster::Cluster;
pub use run::Run;
pub use settings::Settings;
pub use worker::Worker;
