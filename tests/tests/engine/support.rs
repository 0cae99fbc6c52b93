use std::sync::Mutex;

use flyball_contracts::{Spend, Task, Usd};
use flyball_engine::{Context, Engine, FanOut, Gate, Graph, GraphBuilder, Report, Result, ok};
use flyball_testkit::{Script, Transcript};

/// `split`, then `work` and `check` (two retries) for each child, then `join`.
pub(crate) fn fan() -> GraphBuilder {
    let each = FanOut::new("each").step("work").gate(Gate::new("check").retry("work", 2));
    Graph::builder().step("split").fan_out(each).step("join")
}

pub(crate) fn task(id: &str) -> Task {
    Task::new(id, "a goal").unwrap()
}

/// Starts or resumes run `r`.
pub(crate) async fn play(engine: &Engine, graph: &Graph, script: &Script) -> Report {
    engine.run("r").graph(graph, &task("t"), &script.nodes(graph)).await.unwrap()
}

pub(crate) async fn transcript(engine: &Engine) -> Transcript {
    Transcript::of(engine, "r").await.unwrap()
}

pub(crate) fn cents(cents: u64) -> Spend {
    Usd::cents(cents).into()
}

pub(crate) fn states(report: &Report) -> Vec<String> {
    report.children().iter().map(|child| child.state().to_string()).collect()
}

/// A scripted provider, which notes each call that really reaches it.
#[derive(Default)]
pub(crate) struct Provider(Mutex<Vec<String>>);

impl Provider {
    /// Returns how often it has now seen this note.
    pub(crate) fn note(&self, note: &str) -> usize {
        let mut notes = self.0.lock().unwrap();
        notes.push(note.to_owned());
        notes.iter().filter(|seen| *seen == note).count()
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A call that is bounded by ten cents and costs one.
    pub(crate) async fn pay(&self, cx: &Context, name: &str) -> Result<usize> {
        let work = async |permit: flyball_engine::Permit| {
            permit.charge(cents(1));
            ok(self.note(name))
        };
        cx.call(name, &(), cents(10), work).await
    }
}

/// Drives a run until it can get no further, then drops it as a crash would.
pub(crate) async fn crash(run: impl Future<Output = Result<Report>>) {
    let mut run = std::pin::pin!(run);
    for _ in 0..5 {
        assert!(futures_util::poll!(&mut run).is_pending(), "the run came to rest");
    }
}
