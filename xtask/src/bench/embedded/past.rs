//! What a resume costs as a run's past grows: from opening the database to the run resting again.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flyball_contracts::model::{Message, Model, ModelError, Reply, Request};
use flyball_contracts::{Budget, Ruling, Spend};
use flyball_engine::store::SqliteStore;
use flyball_engine::{Context, Engine, Gate, Graph, Nodes, Status, async_trait, ok};
use serde_json::{Value, json};

use super::workload::payload;

/// A run ends anywhere between two snapshots, so each figure is a mean over runs of nearly one length.
const LENGTHS: u64 = 8;
const RESUMES: usize = 9;

pub(super) fn run(dir: &Path) -> Result<Value> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let draft = Graph::builder()
        .step("draft")
        .gate(Gate::new("judge").retry("draft", u32::MAX))
        .step("main");
    let shapes = [
        (
            "steps",
            draft.build()?,
            Nodes::function_with(async |cx, _: String| wait(cx).await),
            [1_000, 100_000],
        ),
        ("calls_in_scopes", Graph::function(), Nodes::function_with(batches), [1_000, 100_000]),
        ("turns", Graph::function(), Nodes::function_with(conversation), [100, 1_600]),
    ];
    let mut line = json!({"shape": "past"});
    for (name, graph, nodes, sizes) in shapes {
        let nodes = nodes
            .add("draft", async |cx: Context, _: u64| ok(payload(cx.attempt().into())))
            .add("judge", judge)
            .pure();
        for size in sizes {
            let mut total = Duration::ZERO;
            for steps in (0..LENGTHS).map(|n| size + 26 * n.min(size / 1000 * LENGTHS)) {
                let file = tempfile::tempdir_in(dir)?;
                total += runtime.block_on(resume(
                    &file.path().join("runs.db"),
                    &graph,
                    &nodes,
                    steps,
                ))?;
            }
            line[format!("{name}_ms")][size.to_string()] =
                json!((total.as_micros() / u128::from(LENGTHS)) as f64 / 1e3);
        }
    }
    Ok(line)
}

/// The median time in which a run that waits after this many steps is opened, answered and rests again.
async fn resume(path: &Path, graph: &Graph, nodes: &Nodes<'_>, steps: u64) -> Result<Duration> {
    Engine::new(SqliteStore::open(path)?).run("r").graph(graph, &steps, nodes).await?;
    let mut times = Vec::new();
    for round in 1..=RESUMES {
        let began = Instant::now();
        let engine = Engine::new(SqliteStore::open(path)?);
        engine.answer("r", &format!("go:{round}"), &()).await?;
        let report = engine.run("r").resume(nodes).await?;
        times.push(began.elapsed());
        ensure!(report.status() == Status::Waiting, "the run stopped: {:?}", report.reason());
    }
    times.sort();
    Ok(times[RESUMES / 2])
}

async fn wait(cx: Context) -> flyball_engine::Result<()> {
    loop {
        cx.ask::<()>("go", &()).await?;
    }
}

async fn judge(cx: Context, _: String) -> flyball_engine::Result<flyball_contracts::Verdict> {
    let is_enough = 2 * u64::from(cx.attempt()) >= cx.run_input()?;
    Ok(cx.verdict(if is_enough { Ruling::Pass } else { Ruling::Fail }))
}

/// Each thousand calls are a scope, with a scope in it for each hundred.
async fn batches(cx: Context, calls: u64) -> flyball_engine::Result<()> {
    for thousand in (0..calls).step_by(1000) {
        let batch = async |cx: Context| {
            for hundred in (thousand..calls.min(thousand + 1000)).step_by(100) {
                let each = |cx: Context| {
                    let call = |n| cx.call("work", &n, Spend::ZERO, async move |_| ok(payload(n)));
                    let all = futures_util::future::try_join_all(
                        (hundred..calls.min(hundred + 100)).map(call),
                    );
                    async { all.await.map(|all| all.len()) }
                };
                cx.scope("hundred", Budget::new(), each).await?;
            }
            ok(())
        };
        cx.scope("thousand", Budget::new(), batch).await?;
    }
    wait(cx).await
}

/// A scripted model, whose every reply is 1 KiB.
struct Talker;

#[async_trait]
impl Model for Talker {
    fn bound(&self, _: &Request) -> Result<Spend, ModelError> {
        Ok(Spend::ZERO)
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        Ok(Reply::new(payload(request.messages().len() as u64)).with_cost(Spend::ZERO))
    }
}

async fn conversation(cx: Context, turns: u64) -> flyball_engine::Result<()> {
    let mut request = Request::new("Begin", 1000);
    for turn in 0..turns {
        let reply = cx.complete("turn", &Talker, &request).await?;
        request = request
            .with_message(Message::Assistant(reply))
            .with_message(Message::User(payload(!turn)));
    }
    wait(cx).await
}
