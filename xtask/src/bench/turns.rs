//! The tool loop's own cost for each turn, early and late in one conversation. Its model is scripted.

use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};
use flyball_agent::{Agent, Tool};
use flyball_contracts::model::{Message, Model, ModelError, Profile, Reply, Request, ToolCall};
use flyball_contracts::{Spend, Usd};
use flyball_engine::store::SqliteStore;
use flyball_engine::{Engine, async_trait, ok};
use serde_json::{Value, json};

/// The late one is wide, so that it has its share of summaries and snapshots.
const WINDOWS: [Range<usize>; 2] = [5..15, 800..1200];
const ROUNDS: usize = 7;

/// It calls `read` for ever, or sums up when it is asked to.
struct Reader;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[async_trait]
impl Model for Reader {
    fn profile(&self) -> Profile {
        Profile::default().with_context_tokens(u32::MAX)
    }

    fn bound(&self, _: &Request) -> Result<Spend, ModelError> {
        Ok(Usd::cents(1).into())
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        let reply = match request.messages() {
            [_, .., Message::User(_)] => Reply::new(text(2000)),
            _ => Reply::new(text(100)).with_tool_call(ToolCall::new(text(8), "read", json!({}))),
        };
        Ok(reply.with_cost(Usd::cents(1)))
    }
}

/// It is random, since the journal stores equal text once.
fn text(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

pub(super) fn run(dir: &Path) -> Result<Value> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut result = json!({"shape": "turns", "turns": [10, 1000]});
    for (name, compact_at) in [("with_summaries", 100_000), ("one_conversation", u32::MAX)] {
        let round =
            |round| runtime.block_on(measure(&dir.join(format!("{name}{round}")), compact_at));
        let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        for (index, unit) in ["micros", "bytes"].into_iter().enumerate() {
            result[name][unit] = json!([0, 1].map(|window| {
                let mut all: Vec<_> = rounds.iter().map(|it| it[window][index]).collect();
                *all.select_nth_unstable(ROUNDS / 2).1
            }));
        }
    }
    Ok(result)
}

/// The microseconds and the stored bytes of a turn, in each window.
async fn measure(path: &Path, compact_at: u32) -> Result<[[u64; 2]; 2]> {
    let (engine, marks) = (Engine::new(SqliteStore::open(path)?), &Mutex::new(Vec::new()));
    let read = Tool::new("read", "Reads on", |Nothing {}| async {
        let (began, turn) = (Instant::now(), marks.lock().unwrap().len());
        let is_edge = WINDOWS.iter().any(|window| [window.start, window.end].contains(&turn));
        let bytes = if is_edge { stored_bytes(path)? } else { 0 };
        marks.lock().unwrap().push((began, Instant::now(), bytes));
        ok(text(1000))
    });
    let turns = WINDOWS[1].end + 1;
    let agent = Agent::new(&Reader).tool(read.repeatable()).compact_at(compact_at);
    let agent = agent.max_turns(turns.try_into()?);
    let run = engine.run("r").budget(Usd::dollars(100));
    run.function(async |cx| ok(agent.run(&cx, "Read on.").await.is_ok())).await?;

    let marks = marks.lock().unwrap();
    ensure!(marks.len() == turns, "the loop stopped at turn {}", marks.len());
    Ok(WINDOWS.map(|window| {
        let ((_, from, before), (to, _, after)) = (marks[window.start], marks[window.end]);
        [(to - from).as_micros() as u64, after - before].map(|all| all / window.len() as u64)
    }))
}

fn stored_bytes(path: &Path) -> Result<u64> {
    let query = "SELECT (SELECT total(octet_length(entry)) FROM entries)
                      + (SELECT total(octet_length(snapshot)) FROM snapshots)";
    Ok(rusqlite::Connection::open(path)?.query_row(query, [], |row| row.get::<_, f64>(0))? as u64)
}
