use std::sync::Mutex;

use flyball_contracts::{Outcome, OutcomeStatus, Ruling, Task, Usd};
use flyball_engine::{Context, ErrorKind, Graph, LoopConfig, Permit, Status, ok};
use flyball_testkit::{Play, Script, Transcript, engine};

fn with_retries(max: u32) -> Graph {
    Graph::standard_loop(&LoopConfig::default().with_max_retries(max).unwrap())
        .unwrap()
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_fork_has_its_own_settings_budget_and_keys_and_leaves_the_original_alone() {
    let (engine, graph, keys) = (engine(), with_retries(1), Mutex::new(Vec::new()));
    let nodes = Script::new()
        .children(["a"])
        .always("plan", Play::new().costs(Usd::cents(50)))
        .child("a", "quality", vec![Play::rules(Ruling::Fail); 2])
        .nodes(&graph)
        .add("implement", async |cx: Context, _: Task| {
            let work = async |permit: Permit| {
                keys.lock().unwrap().push(permit.key().to_owned());
                ok(cx.outcome(OutcomeStatus::Success))
            };
            cx.call::<Outcome, _, _>("work", &(), Usd::cents(5), work).await
        });
    engine.run("old").graph(&graph, &Task::new("t", "g").unwrap(), &nodes).await.unwrap();
    let original = engine.export("old").await.unwrap().to_string();

    let fork = engine.fork("old", "a:implement:2").graph(&with_retries(2)).budget(Usd::cents(10));
    assert_eq!(fork.create("new").await.unwrap().status(), Status::Interrupted);
    assert_eq!(engine.export("old").await.unwrap().to_string(), original);
    engine.delete("old").await.unwrap();

    let report = engine.run("new").resume(&nodes).await.unwrap();
    assert_eq!((report.spend().usd(), report.inherited().usd()), (Usd::cents(10), Usd::cents(55)));
    insta::assert_snapshot!(Transcript::of(&engine, "new").await.unwrap());
    let keys = keys.lock().unwrap().clone();
    assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), 4);
}

#[tokio::test]
async fn a_fork_needs_a_step_that_was_reached_the_same_steps_and_a_free_id() {
    let (engine, graph) = (engine(), with_retries(1));
    engine
        .run("r")
        .graph(&graph, &Task::new("t", "g").unwrap(), &Script::new().nodes(&graph))
        .await
        .unwrap();
    assert_eq!(engine.fork("r", "3").create("at-3").await.unwrap().step(), Some("plan"));
    assert!(
        engine
            .fork("r", "implement")
            .create("x")
            .await
            .unwrap_err()
            .to_string()
            .contains("never started")
    );
    assert_eq!(
        engine.fork("r", "plan").create("r").await.unwrap_err().kind(),
        ErrorKind::RunExists
    );
    let other = Graph::builder().step("plan").build().unwrap();
    assert!(
        engine
            .fork("r", "plan")
            .graph(&other)
            .create("x")
            .await
            .unwrap_err()
            .to_string()
            .contains("not its steps")
    );
    assert_eq!(engine.list().await.unwrap().len(), 2);
}
