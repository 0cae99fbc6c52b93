//! A driver of one's own, with no tokio and no `Store`: the pure machine, a file of JSON lines, and
//! one thread. (`Engine::with_clock` needs no tokio either; write a driver to change how it is hosted.)

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flyball_engine::contracts::{Clock, Payload, Timestamp, Usd};
use flyball_engine::machine::{Input, Machine, Signal, Workers};
use flyball_engine::{BoxError, Context, Graph, Nodes, Report, async_trait, ok};
use futures_executor::block_on;

struct ThreadClock;

#[async_trait]
impl Clock for ThreadClock {
    fn now(&self) -> Timestamp {
        Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO)
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        std::thread::sleep(deadline.since(self.now()));
    }
}

/// Drives the run in `journal` until it is at rest. A driver for runs with a time limit would also
/// send `Input::Tick` at `machine.deadline()`.
fn drive(
    journal: &Path,
    graph: &Graph,
    nodes: &Nodes<'_>,
    signals: Vec<Signal>,
) -> Result<Report, BoxError> {
    let mut file = File::options().create(true).append(true).open(journal)?;
    file.try_lock()?;
    let stored = std::fs::read_to_string(journal)?;
    let mut machine = match stored.as_str() {
        "" => Machine::new("poem", graph, "rain", Some(Usd::dollars(1).into()), ThreadClock.now())?,
        _ => Machine::restore(
            stored.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?,
        )?,
    };
    let mut workers = Workers::new(machine.charter(), nodes, Arc::new(ThreadClock))?;
    let mut opening = signals.into_iter().map(Input::Signal).chain([Input::Open(None)]);
    loop {
        let input = match opening.next() {
            Some(input) => input,
            None if machine.is_at_rest() => return Ok(machine.report()),
            None => Input::Message(block_on(workers.next())),
        };
        let commands = machine.handle(ThreadClock.now(), input)?;
        for record in &commands.records {
            writeln!(file, "{}", serde_json::to_string(record)?)?;
        }
        file.sync_data()?;
        commands.orders.into_iter().for_each(|order| workers.obey(order));
    }
}

fn main() -> Result<(), BoxError> {
    let graph = Graph::builder().step("write").build()?;
    let nodes = Nodes::new().add("write", async |cx: Context, topic: String| {
        let poem: String = cx
            .call("draft", &topic, Usd::cents(2), async |_| ok(format!("Ode to {topic}")))
            .await?;
        ok(format!("{poem}, by {}", cx.ask::<String>("author", &poem).await?))
    });
    let dir = tempfile::tempdir()?;
    let journal = dir.path().join("poem.jsonl");

    let waiting = drive(&journal, &graph, &nodes, Vec::new())?;
    let answer = Signal::Answer(waiting.questions()[0].id().into(), Payload::new("a cloud")?);
    let report = drive(&journal, &graph, &nodes, vec![answer])?;
    assert_eq!(
        (report.output::<String>()?.as_str(), report.spend().usd()),
        ("Ode to rain, by a cloud", Usd::cents(2))
    );
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
