use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use flyball_contracts::Task;
use flyball_engine::{Child, FanOut, Graph, Nodes, Result, ok};
use flyball_temporal::{Cluster, Settings, Worker};
use flyball_tests::temporal::{ADDRESS, setting};
use tokio::task::JoinHandle;

/// A queue of its own on the shared server.
pub(super) fn settings() -> Settings {
    Settings::new(setting(ADDRESS)).with_queue(format!("test-{}", fastrand::u64(..)))
}

pub(super) async fn connect(settings: &Settings) -> Cluster {
    Cluster::connect(settings.clone()).await.unwrap()
}

/// Aborting it is a crash.
pub(super) async fn worker(settings: &Settings, nodes: Nodes<'static>) -> JoinHandle<()> {
    let serving = Worker::new(&connect(settings).await, nodes).serve(std::future::pending());
    tokio::spawn(async { serving.await.unwrap() })
}

/// A graph that runs `work` for as many children as its input says, and counts those that are done.
pub(super) fn wide(parallel: usize) -> (Graph, Nodes<'static>) {
    let graph =
        Graph::builder().step("split").fan_out(FanOut::new("all").step("work")).step("count");
    let child = |index| Task::new(format!("c{index}"), "work");
    let nodes = Nodes::new()
        .add("split", move |_, count: u32| async move {
            (0..count).map(child).collect::<Result<Vec<_>, _>>()
        })
        .add("count", async |_, all: Vec<Child>| ok(all.iter().filter(|it| it.is_done()).count()));
    (graph.parallel(parallel).build().unwrap(), nodes)
}

/// Counts what happens outside the engine.
#[derive(Clone, Copy)]
pub(super) struct Tally(&'static AtomicU64);

impl Tally {
    pub(super) fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    /// Returns the count, this one included.
    pub(super) fn add(self) -> u64 {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(super) fn count(self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    pub(super) async fn reaches(self, count: u64) {
        let wait = async {
            while self.count() < count {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), wait).await.expect("the count is reached");
    }

    /// Adds one when it is dropped.
    pub(super) fn on_drop(self) -> impl Send {
        struct Guard(Tally);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.add();
            }
        }
        Guard(self)
    }
}

/// Text that does not compress.
pub(super) fn noise(bytes: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}
