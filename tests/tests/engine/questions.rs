use flyball_contracts::Ruling;
use flyball_engine::{Context, Decision, Gate, Graph, OnEscalation, Question, Status};
use flyball_testkit::{Play, Script, engine};
use futures_util::future::try_join;

use crate::support::{Provider, cents, fan, play, states, transcript};

#[tokio::test]
async fn children_that_ask_alike_get_their_own_answers_hold_no_slot_and_pay_once() {
    let (engine, graph) = (engine(), fan().parallel(1).build().unwrap());
    let script = Script::new()
        .children(["a", "b", "c"])
        .always("work", Play::new().costs(cents(1)).asks("ok"));
    let report = play(&engine, &graph, &script).await;
    assert_eq!(
        report.questions().iter().map(Question::id).collect::<Vec<_>>(),
        ["a:ok:1", "b:ok:1", "c:ok:1"]
    );

    engine.answer("r", "b:ok:1", "yes").await.unwrap();
    assert!(engine.answer("r", "b:ok:1", "no").await.is_err());
    let report = play(&engine, &graph, &script).await;
    assert_eq!((report.status(), report.spend()), (Status::Waiting, cents(3)));
    assert_eq!(states(&report), ["waiting", "done", "waiting"]);
    assert_eq!(
        report.questions().iter().map(Question::id).collect::<Vec<_>>(),
        ["a:ok:1", "c:ok:1"]
    );
}

#[tokio::test]
async fn an_answer_of_the_wrong_type_opens_the_question_again() {
    let engine = engine();
    let agent = async |cx: Context| cx.ask::<u32>("count", "How many?").await;
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "count:1", "lots").await.unwrap();
    let report = engine.run("r").function(agent).await.unwrap();
    assert!(report.questions()[0].refusal().unwrap().contains("expected u32"));
    engine.answer("r", "count:1", &7).await.unwrap();
    assert_eq!(engine.run("r").function(agent).await.unwrap().output::<u32>().unwrap(), 7);
}

#[tokio::test]
async fn an_answer_is_not_carried_over_to_a_changed_prompt() {
    let engine = engine();
    let agent =
        |draft: &'static str| move |cx: Context| async move { cx.ask::<bool>("send", draft).await };
    engine.run("r").function(agent("polite")).await.unwrap();
    engine.answer("r", "send:1", &true).await.unwrap();
    assert_eq!(
        engine.run("r").function(agent("rude")).await.unwrap().questions()[0].id(),
        "send:2"
    );
}

#[tokio::test]
async fn a_node_is_set_aside_only_once_its_other_calls_are_done() {
    let (engine, provider) = (engine(), Provider::default());
    let agent = async |cx: Context| {
        let calls = async { provider.pay(&cx, "a").await.and(provider.pay(&cx, "b").await) };
        try_join(cx.ask::<bool>("go", &()), calls).await
    };
    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!(
        (report.status(), report.spend(), report.presumed()),
        (Status::Waiting, cents(2), cents(0))
    );
}

#[tokio::test]
async fn escalations_become_questions_with_three_answers() {
    let (engine, graph) = (engine(), fan().on_escalation(OnEscalation::Ask).build().unwrap());
    let blocked = || vec![Play::rules(Ruling::Reject).finding("too wide"); 3];
    let script = Script::new()
        .children(["approved", "retried", "dropped"])
        .child("approved", "check", [Play::rules(Ruling::Escalate)])
        .child("retried", "check", [blocked(), vec![Play::rules(Ruling::Reject)]].concat())
        .child("dropped", "check", blocked());
    play(&engine, &graph, &script).await;
    engine.answer("r", "approved:check:1", &Decision::Approve).await.unwrap();
    engine.answer("r", "retried:check:1", &Decision::Retry("split it".into())).await.unwrap();
    engine.answer("r", "dropped:check:1", &Decision::GiveUp).await.unwrap();
    let report = play(&engine, &graph, &script).await;
    assert_eq!(report.children()[1].findings()[1].message(), "split it");
    insta::assert_snapshot!(transcript(&engine).await);
}

#[tokio::test]
async fn a_binding_block_cannot_be_approved_and_giving_up_ends_the_run() {
    let graph = Graph::builder()
        .step("plan")
        .gate(Gate::new("test").binding())
        .on_escalation(OnEscalation::Ask);
    let (engine, graph, script) =
        (engine(), graph.build().unwrap(), Script::new().always("test", Play::rules(Ruling::Fail)));
    play(&engine, &graph, &script).await;
    assert!(engine.answer("r", "test:1", &Decision::Approve).await.is_err());
    assert!(engine.answer("r", "test:1", "nonsense").await.is_err());
    engine.answer("r", "test:1", &Decision::GiveUp).await.unwrap();
    assert_eq!(play(&engine, &graph, &script).await.status(), Status::GaveUp);
}

#[tokio::test]
async fn a_node_that_is_still_running_gets_its_answer() {
    let engine = engine();
    let agent = async |cx: Context| {
        tokio::select! {
            answer = cx.ask::<bool>("go", &()) => answer,
            () = cx.sleep(std::time::Duration::from_secs(3600)) => Ok(false),
        }
    };
    let mut run = engine.run("r");
    let mut events = run.events();
    let person = async {
        while !matches!(
            events.recv().await.unwrap().kind(),
            flyball_engine::EventKind::Asked { .. }
        ) {}
        engine.answer("r", "go:1", &true).await.unwrap();
    };
    assert!(tokio::join!(run.function(agent), person).0.unwrap().output::<bool>().unwrap());
}

#[tokio::test]
async fn an_open_question_that_is_no_longer_asked_is_withdrawn() {
    let engine = engine();
    let agent = |draft: &'static str| {
        move |cx: Context| async move {
            try_join(cx.ask::<bool>("go", &()), cx.ask::<bool>("send", draft)).await
        }
    };
    engine.run("r").function(agent("old")).await.unwrap();
    engine.answer("r", "go:1", &true).await.unwrap();
    let report = engine.run("r").function(agent("new")).await.unwrap();
    assert_eq!(report.questions().iter().map(Question::id).collect::<Vec<_>>(), ["send:2"]);
}

#[tokio::test]
async fn an_answer_that_comes_as_the_driver_stops_is_not_missed() {
    let store = flyball_engine::store::MemoryStore::new();
    let (driver, other) =
        (flyball_testkit::engine_on(store.clone()), flyball_testkit::engine_on(store));
    let graph = fan().build().unwrap();
    let nodes = Script::new().children(["a", "b"]).nodes(&graph).add(
        "work",
        async |cx: Context, _: serde_json::Value| {
            if cx.task_id() == "a" {
                return cx.ask::<()>("go", &()).await;
            }
            cx.sleep(std::time::Duration::from_secs(1)).await;
            other.answer("r", "a:go:1", &()).await
        },
    );
    assert_eq!(
        driver.run("r").graph(&graph, &(), &nodes).await.unwrap().status(),
        Status::Completed
    );
}
