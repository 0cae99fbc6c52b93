//! Calls of tools, sound and unsound, and how a loop ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use flyball_agent::{Agent, ErrorKind, Tool};
use flyball_contracts::Usd;
use flyball_contracts::model::{Delta, Finish, Reply};
use flyball_engine::{ActivityKind, BoxError, Context, InDoubt, Status, Topic, ok};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Barrier;

use crate::scripted::{Number, Scripted, answer_of, calls, double, turn};

#[tokio::test]
async fn a_tools_schema_comes_from_its_arguments() {
    let model = Scripted::of([calls([("double", json!({"n": 21}))])]);
    assert_eq!(answer_of(&Agent::new(&model).tool(double())).await.unwrap(), "42");
    let n = json!({"description": "Any whole number.", "type": "integer", "format": "uint32", "minimum": 0});
    assert_eq!(
        *model.requests()[0].tools()[0].parameters(),
        json!({"type": "object", "properties": {"n": n}, "required": ["n"]})
    );
}

#[tokio::test]
async fn whatever_goes_wrong_with_a_call_goes_back_to_the_model() {
    let model = Scripted::of([calls([
        ("double", json!({"n": "two"})),
        ("double", json!("{\"n\":")),
        ("treble", json!({})),
        ("fail", json!({"n": 1})),
        ("long", json!({"n": 1000})),
    ])]);
    let fail = Tool::new("fail", "", async |_: Number| Err::<(), _>("the shop is shut"));
    let long = Tool::new("long", "", async |Number { n }| ok("x".repeat(n as usize)));
    let agent = Agent::new(&model).tools([double(), fail, long]).max_result_bytes(200);
    insta::assert_snapshot!(answer_of(&agent).await.unwrap().replace(&"x".repeat(76), "x…"), @r#"
    Error: the arguments do not fit the schema: n: invalid type: string "two", expected u32
    Error: the arguments are not a JSON object
    Error: there is no tool `treble`; use one of: double, fail, long
    Error: the shop is shut
    x…
    [848 of 1000 bytes are cut here]
    x…
    "#);
}

#[tokio::test]
async fn a_loop_that_gets_nowhere_is_stopped() {
    let with = |n: usize| calls([("double", json!({"n": n}))]);
    let finishing = |finish| Scripted::new(move |_| Reply::new("No").with_finish(finish));
    for (model, kind, turns) in [
        (Scripted::new(move |_| with(1)), ErrorKind::Repeating, 4),
        (Scripted::new(move |it| with(turn(it) % 3)), ErrorKind::Repeating, 6),
        (Scripted::new(move |it| with(turn(it))), ErrorKind::TooManyTurns, 20),
        (Scripted::new(|it| calls([("no", json!({"n": turn(it)}))])), ErrorKind::Failing, 5),
        (finishing(Finish::CutOff), ErrorKind::Failing, 5),
        (finishing(Finish::Refused), ErrorKind::Refused, 1),
        (finishing(Finish::ContextFull), ErrorKind::ContextFull, 1),
    ] {
        let error = answer_of(&Agent::new(&model).tool(double()).max_turns(20)).await.unwrap_err();
        assert_eq!((error.kind(), model.requests().len()), (kind, turns), "{error}");
    }
}

#[tokio::test]
async fn a_tool_that_no_provider_would_take_is_refused_before_any_spend() {
    let model = Scripted::of([]);
    for (tool, says) in [
        (double(), "two tools are named `double`"),
        (Tool::new("a b", "", async |_: Number| ok(())), "cannot name a tool"),
        (Tool::new("plain", "", async |_: String| ok(())), "must be a struct"),
    ] {
        let error = answer_of(&Agent::new(&model).tools([double(), tool])).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidTool && error.to_string().contains(says));
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn the_calls_of_a_turn_run_at_once_and_their_results_keep_their_order() {
    let model = Scripted::of([calls([1, 2, 3].map(|n| ("meet", json!({"n": n}))))]);
    let all_three = &Barrier::new(3);
    let meet = Tool::new("meet", "", |Number { n }| async move {
        all_three.wait().await;
        ok(n)
    });
    assert_eq!(answer_of(&Agent::new(&model).tool(meet)).await.unwrap(), "1\n2\n3");
}

#[tokio::test]
async fn a_person_approves_each_calls_exact_arguments_or_says_why_not() {
    let model = Scripted::of([calls([1, 2, 3].map(|n| ("pay", json!({"n": n}))))]);
    let (engine, paid) = (flyball_testkit::engine(), &Mutex::new(Vec::new()));
    let pay = Tool::new("pay", "", |Number { n }| async move {
        paid.lock().unwrap().push(n);
        ok(())
    });
    let agent = Agent::new(&model).tool(pay.needs_approval());
    let drive = || engine.run("r").function(async |cx| agent.run(&cx, "Go").await);

    let report = drive().await.unwrap();
    let second = report.questions().iter().find(|it| it.id() == "pay:2").unwrap();
    assert_eq!(second.topic().to_string(), r#"{"arguments":{"n":2},"tool":"pay"}"#);
    for (id, answer) in [("pay:1", json!(false)), ("pay:2", json!(true)), ("pay:3", json!(7))] {
        engine.answer("r", id, &answer).await.unwrap();
    }
    let report = drive().await.unwrap();
    assert!(report.questions()[0].refusal().unwrap().contains("true, false, or a reason"));
    engine.answer("r", report.questions()[0].id(), "too much").await.unwrap();
    assert_eq!(
        drive().await.unwrap().output::<String>().unwrap(),
        "Error: a person declined this\nDone.\nError: a person declined this: too much"
    );
    assert_eq!(*paid.lock().unwrap(), [2]);
}

#[tokio::test]
async fn an_effect_in_doubt_goes_to_a_person_and_an_outage_stops_the_run() {
    let model = Scripted::of([calls([("send", json!({"n": 1}))])]);
    let doubtful = Tool::new("send", "", async |_: Number| Err::<(), _>(InDoubt::new("no reply")));
    let down = Tool::with_context("send", "", async |cx: Context, _: Number| {
        Err::<(), _>(cx.unavailable("the database is down"))
    });
    let mut reports = Vec::new();
    for tool in [doubtful, down] {
        let (engine, agent) = (flyball_testkit::engine(), Agent::new(&model).tool(tool));
        reports
            .push(engine.run("r").function(async |cx| agent.run(&cx, "Go").await).await.unwrap());
    }
    assert!(matches!(reports[0].questions()[0].topic(), Topic::InDoubt { .. }));
    assert_eq!((reports[1].status(), model.requests().len()), (Status::Error, 2));
}

#[tokio::test]
async fn a_tool_that_has_failed_is_not_put_in_doubt_by_a_later_error() {
    let (engine, is_down) = (flyball_testkit::engine(), &AtomicBool::new(true));
    let model = Scripted::of([calls([("send", json!({"n": 1})), ("check", json!({"n": 1}))])]);
    let send = Tool::new("send", "", async |_: Number| Err::<(), _>("no such address"));
    let check = Tool::with_context("check", "", |cx: Context, _: Number| async move {
        if is_down.swap(false, Ordering::SeqCst) { Err(cx.unavailable("down")) } else { Ok(()) }
    });
    let agent = Agent::new(&model).tools([send, check]).max_parallel(1);
    for status in [Status::Error, Status::Completed] {
        let run = engine.run("r").function(async |cx| agent.run(&cx, "Go").await);
        assert_eq!(run.await.unwrap().status(), status);
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Verdict {
    Keep,
    Refund { cents: u32 },
}

#[tokio::test]
async fn a_typed_answer_is_asked_for_until_it_fits() {
    let sound = ("final_answer", json!({"answer": {"Refund": {"cents": 500}}}));
    let model = Scripted::of([
        Reply::new("Refund it."),
        calls([("final_answer", json!({"answer": "Refund"}))]),
        calls([("double", json!({"n": 1})), ("final_answer", json!({"answer": "Keep"}))]),
        calls([sound]),
    ]);
    let (engine, agent) = (flyball_testkit::engine(), Agent::new(&model).tool(double()));
    let run = engine.run("r").function(async |cx| agent.run_typed::<Verdict>(&cx, "Go").await);
    assert_eq!(run.await.unwrap().output::<Verdict>().unwrap(), Verdict::Refund { cents: 500 });
    assert!(!model.requests()[0].tools()[1].parameters().to_string().contains("$ref"));
}

#[tokio::test]
async fn replies_stream_under_the_name_of_the_agent_that_gives_them() {
    let (model, helper) =
        (Scripted::of([calls([("help", json!({"task": "Think"}))])]), Scripted::of([]));
    let agent = Agent::new(&model).tool(Agent::new(&helper).into_tool("help", "", Usd::dollars(1)));
    let (engine, pieces) = (flyball_testkit::engine(), Arc::new(Mutex::new(Vec::new())));
    let shown = pieces.clone();
    let run = engine.run("r").on_activity(move |activity| {
        if let ActivityKind::Delta(Delta::Text(text)) = activity.kind() {
            shown.lock().unwrap().push(format!("{}: {text}", activity.call()));
        }
    });
    run.function(async |cx| Ok::<_, BoxError>(agent.run(&cx, "Go").await?)).await.unwrap();
    assert_eq!(*pieces.lock().unwrap(), ["help 1.1: turn 1: Think", "turn 2: Think"]);
}
