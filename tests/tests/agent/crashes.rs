//! A crash at every position of a run that has all that an agent can have.

use std::sync::Mutex;

use flyball_agent::{Agent, Tool};
use flyball_contracts::model::{Reply, Request};
use flyball_contracts::{Payload, Usd};
use flyball_engine::{CallResult, Decision, Engine, EventKind, Report, Result, Topic, ok};
use flyball_testkit::CrashTest;
use serde_json::json;

use crate::compaction::{read, reader};
use crate::scripted::{Number, Scripted, calls, double, last, turn};

fn lead(request: &Request) -> Reply {
    let (task, told) = (|task| json!({"task": task}), last(request));
    match reader(request, 6) {
        _ if told == "Go" => {
            calls([("help", task("a")), ("help", task("b")), ("double", json!({"n": 4}))])
        }
        _ if told.contains("Paid 1") => Reply::new(told),
        reply if reply.text() == "All is read." => {
            calls([("pay", json!({"n": 1})), ("mail", json!({"n": 2}))])
        }
        reply => reply,
    }
}

fn helper(request: &Request) -> Reply {
    match turn(request) {
        0 => calls([
            ("mail", json!({"n": last(request).as_bytes()[0]})),
            ("double", json!({"n": 1})),
        ]),
        _ => Reply::new(last(request)),
    }
}

/// An unrepeatable tool, which notes in `effects` each time that it runs.
fn effect<'a>(name: &'static str, effects: &'a Mutex<Vec<u32>>) -> Tool<'a> {
    Tool::new(name, "", move |Number { n }| async move {
        effects.lock().unwrap().push(n);
        // A crash may come between the effect and its record.
        tokio::task::yield_now().await;
        ok(format!("Paid {n}"))
    })
}

/// A person looks at what has happened. Calls in doubt are asked about in the order in which they began.
async fn settle_doubts(
    engine: &Engine,
    report: &Report,
    effects: &Mutex<Vec<u32>>,
) -> Result<bool> {
    let is_doubt = |topic: &Topic| matches!(topic, Topic::InDoubt { .. });
    let doubts: Vec<_> = report.questions().iter().filter(|it| is_doubt(it.topic())).collect();
    let (mut open, history) = (Vec::new(), engine.history("r").await?);
    for event in &history {
        match event.kind() {
            EventKind::Reserved { call, request, .. } if call == "pay" || call == "mail" => {
                open.push((call, request.parse::<Number>()?.n));
            }
            EventKind::Settled { result: CallResult::Returned(result), .. } => {
                open.retain(|(_, n)| result.json() != format!("\"Paid {n}\""));
            }
            _ => {}
        }
    }
    for doubt in &doubts {
        let at = open.iter().position(|(call, _)| doubt.id().starts_with(*call)).unwrap();
        let (_, n) = open.remove(at);
        let has_happened = effects.lock().unwrap().contains(&n);
        let decision = match has_happened {
            true => Decision::Done(Payload::new(&format!("Paid {n}"))?),
            false => Decision::Retry(String::new()),
        };
        engine.answer("r", doubt.id(), &decision).await?;
    }
    Ok(!doubts.is_empty())
}

#[tokio::test]
async fn no_crash_changes_the_answer_repeats_a_recorded_call_or_runs_an_unrepeatable_tool_twice() {
    let (lead, helper, effects) = (Scripted::new(lead), Scripted::new(helper), Mutex::default());
    let help = Agent::new(&helper).tools([double(), effect("mail", &effects)]);
    let agent = Agent::new(&lead)
        .tool(help.into_tool("help", "", Usd::dollars(1)))
        .tools([
            double(),
            read(),
            effect("mail", &effects),
            effect("pay", &effects).needs_approval(),
        ])
        .compact_at(600);
    let run = async |engine: &Engine| {
        if engine.list().await?.is_empty() {
            effects.lock().unwrap().clear();
        }
        loop {
            let run = engine.run("r").budget(Usd::dollars(5));
            let report = run.function(async |cx| agent.run(&cx, "Go").await).await?;
            if settle_doubts(engine, &report, &effects).await? {
                continue;
            }
            if let Ok(answer) = report.output::<String>() {
                let mut effects = effects.lock().unwrap().clone();
                effects.sort_unstable();
                assert_eq!((&*answer, &*effects), ("Paid 1\nPaid 2", &[1, 2, 97, 98][..]));
            }
            return Ok(report);
        }
    };
    let crashes = CrashTest::new().answer("pay:1", &true).check(run).await.unwrap();
    assert!(crashes > 80, "{crashes}");
    assert!(lead.requests().iter().any(|it| last(it).contains("replaced by your summary")));
}
