use std::time::Duration;

use flyball_contracts::{Finding, Ruling, Severity, Task};
use flyball_engine::{Child, Context, EventKind, Status, ok};
use flyball_testkit::{Play, Script, engine};

use crate::support::{Provider, fan, play, states, task, transcript};

fn takes(seconds: u64) -> Play {
    Play::new().takes(Duration::from_secs(seconds))
}

#[tokio::test]
async fn children_respect_the_limit_and_after_and_are_reported_in_order() {
    let (engine, graph) = (engine(), fan().parallel(2).build().unwrap());
    let script = Script::new()
        .tasks([task("last").with_after("slow").unwrap(), task("slow"), task("b"), task("c")])
        .always("work", takes(2))
        .child("slow", "work", [takes(5)]);
    let report = play(&engine, &graph, &script).await;
    assert_eq!(
        report.children().iter().map(Child::id).collect::<Vec<_>>(),
        ["last", "slow", "b", "c"]
    );

    let history = engine.history("r").await.unwrap();
    let ended = history.iter().filter(|event| matches!(event.kind(), EventKind::Ended { .. }));
    let ended: Vec<_> =
        ended.map(|event| (event.child().unwrap(), event.at().as_millis() / 1000)).collect();
    assert_eq!(ended, [("b", 2), ("c", 4), ("slow", 5), ("last", 7)]);
}

#[tokio::test]
async fn a_failure_skips_its_dependents_and_spares_the_rest() {
    let script = Script::new()
        .tasks([
            task("a"),
            task("b").with_after("a").unwrap(),
            task("c").with_after("b").unwrap(),
            task("d"),
            task("e"),
        ])
        .child("a", "work", [Play::fails("broke")])
        .child("d", "check", [Play::returns(&"no verdict")]);
    let report = play(&engine(), &fan().build().unwrap(), &script).await;
    assert_eq!(report.status(), Status::Completed);
    insta::assert_snapshot!(states(&report).join("\n"));
}

#[tokio::test]
async fn an_outage_stops_the_run_without_ending_the_child_or_using_a_retry() {
    let (engine, graph, provider) = (engine(), fan().build().unwrap(), Provider::default());
    let nodes = Script::new().children(["a", "b"]).nodes(&graph).add(
        "work",
        async |cx: Context, task: Task| {
            let is_down = provider.note(task.id()) == 1 && task.id() == "a";
            if is_down { Err(format!("wrapped: {}", cx.unavailable("quota"))) } else { Ok(()) }
        },
    );
    let report = engine.run("r").graph(&graph, &(), &nodes).await.unwrap();
    assert_eq!((report.status(), report.children()[1].is_done()), (Status::Error, true));
    let report = engine.run("r").resume(&nodes).await.unwrap();
    assert_eq!((report.status(), report.children()[0].attempts()), (Status::Completed, 1));
}

#[tokio::test]
async fn reopening_a_child_is_bounded_by_its_retries() {
    let (engine, graph, notes) = (engine(), fan().build().unwrap(), Provider::default());
    let nodes = Script::new()
        .children(["a", "b"])
        .child("b", "check", [Play::rules(Ruling::Fail)])
        .nodes(&graph)
        .add("work", async |cx: Context, _: Task| {
            ok(cx.reopened_with::<String>()?.map(|note| notes.note(&note)))
        })
        .add("join", async |cx: Context, children: Vec<Child>| match children[1].is_done() {
            true => cx.reopen("b", [Finding::new(Severity::Error, "conflict")?], "new base").await,
            false => Ok(()),
        });
    engine.run("r").graph(&graph, &(), &nodes).await.unwrap();
    assert_eq!(notes.notes(), ["new base"]);
    insta::assert_snapshot!(transcript(&engine).await);
}

#[tokio::test]
async fn a_bad_list_of_children_breaks_the_contract() {
    let looped = [task("a").with_after("b").unwrap(), task("b").with_after("a").unwrap()];
    for (tasks, why) in [([task("a"), task("a")], "two children"), (looped, "cycle")] {
        let report = play(&engine(), &fan().build().unwrap(), &Script::new().tasks(tasks)).await;
        assert!(report.reason().unwrap().contains(why), "{:?}", report.reason());
        assert_eq!(report.children(), []);
    }
}
