use std::time::Duration;

use flyball_contracts::{Budget, Ruling, Spend, Usd};
use flyball_engine::{Call, Cause, Context, Status, ok};
use flyball_testkit::{Play, Script, engine};

use crate::support::{cents, fan, play, states, task, transcript};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn eight_children_with_money_for_five_calls_make_five() {
    let (engine, graph) = (engine(), fan().parallel(8).build().unwrap());
    let script = Script::new()
        .children("abcdefgh".chars())
        .always("work", Play::new().costs(cents(10)).takes(SECOND));
    let nodes = script.nodes(&graph);
    let report = engine.run("r").budget(Usd::cents(59)).graph(&graph, &(), &nodes).await.unwrap();
    assert_eq!((report.status(), report.spend()), (Status::OutOfBudget, cents(50)));
    assert_eq!(report.children().iter().map(|child| child.spend()).sum::<Spend>(), report.spend());
    assert_eq!(report.reason().unwrap(), "the next call needs $0.10, and $0.09 is left");

    engine.set_budget("r", Usd::cents(80)).await.unwrap();
    let report = engine.run("r").resume(&nodes).await.unwrap();
    assert_eq!((report.status(), report.spend()), (Status::Completed, cents(80)));
}

#[tokio::test]
async fn a_call_that_fits_but_for_open_reservations_waits_its_turn() {
    let (engine, graph) = (engine(), fan().build().unwrap());
    let cautious = Play::new().costs(cents(1)).bounded_by(cents(90)).takes(SECOND);
    let nodes = Script::new().children(["a", "b", "c"]).always("work", cautious).nodes(&graph);
    let report = engine.run("r").budget(Usd::dollars(1)).graph(&graph, &(), &nodes).await.unwrap();
    assert_eq!(
        (report.status(), report.spend(), report.elapsed()),
        (Status::Completed, cents(3), 3 * SECOND)
    );
}

#[tokio::test]
async fn slices_and_overruns_end_only_their_own_child() {
    let (engine, graph) = (engine(), fan().build().unwrap());
    let script = Script::new()
        .tasks([
            task("exact").with_budget(Usd::cents(10)),
            task("short").with_budget(Usd::cents(15)),
            task("no-tokens").with_budget(Budget::new().with_tokens(0)),
            task("overrun"),
        ])
        .always("work", Play::new().costs(Spend::new(Usd::cents(10), 1)))
        .child("short", "check", [Play::rules(Ruling::Fail)])
        .child("overrun", "work", [Play::new().costs(cents(30)).bounded_by(cents(20))]);
    play(&engine, &graph, &script).await;
    insta::assert_snapshot!(transcript(&engine).await);
}

#[tokio::test]
async fn a_block_ends_a_child_that_is_already_over_its_slice() {
    let graph = fan().build().unwrap();
    let script = Script::new()
        .tasks([task("a").with_budget(Budget::new().with_tokens(5))])
        .always("check", Play::rules(Ruling::Fail));
    let nodes = script.nodes(&graph).add("work", async |cx: Context, _: serde_json::Value| {
        let work =
            async |permit: flyball_engine::Permit| ok(permit.charge(Spend::new(Usd::ZERO, 9)));
        cx.call(Call::new("agent").metered_tokens(), &(), Spend::ZERO, work).await
    });
    let report = engine().run("r").graph(&graph, &(), &nodes).await.unwrap();
    assert_eq!(states(&report), ["escalated: the child's own budget ran out at check"]);
}

#[tokio::test]
async fn an_overrun_halts_the_main_chain_and_keeps_the_result() {
    let (engine, graph) = (engine(), fan().build().unwrap());
    let script = Script::new().main("split", [Play::new().costs(cents(3)).bounded_by(cents(2))]);
    assert_eq!(play(&engine, &graph, &script).await.escalation().unwrap().cause(), Cause::Overrun);
    let report = play(&engine, &graph, &script).await;
    assert_eq!((report.status(), report.spend()), (Status::Completed, cents(3)));
}

#[tokio::test]
async fn a_resume_has_only_what_was_left_of_the_money_and_the_retries() {
    let (engine, graph) = (engine(), fan().build().unwrap());
    let script = Script::new().children(["a"]).always("work", Play::new().costs(cents(40))).child(
        "a",
        "check",
        [Play::rules(Ruling::Fail), Play::rules(Ruling::Fail).asks("pause")],
    );
    let nodes = script.nodes(&graph);
    engine.run("r").budget(Usd::dollars(1)).graph(&graph, &(), &nodes).await.unwrap();
    engine.answer("r", "a:pause:1", &()).await.unwrap();
    let report = engine.run("r").resume(&nodes).await.unwrap();
    assert_eq!(report.reason().unwrap(), "the next call needs $0.40, and $0.20 is left");
    assert_eq!((report.children()[0].attempts(), report.children()[0].iteration()), (2, 2));
}
