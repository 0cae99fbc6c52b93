use std::time::Duration;

use flyball_contracts::{Budget, Clock};
use flyball_engine::store::MemoryStore;
use flyball_engine::{Context, Engine, Shortfall, Status, ok};
use flyball_testkit::{Play, Script, VirtualClock, block_on, engine};

use crate::support::{cents, fan, play, states, task};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn only_running_time_counts_against_the_deadline() {
    let clock = VirtualClock::new();
    let engine = Engine::with_clock(MemoryStore::new(), clock.clone()).poll_every(None);
    let agent = async |cx: Context| {
        cx.call("first", &(), cents(1), async |_| ok(cx.sleep(2 * MINUTE).await)).await?;
        cx.ask::<bool>("go", &()).await?;
        cx.call("second", &(), cents(1), async |_| ok(cx.sleep(2 * MINUTE).await)).await
    };
    engine.run("r").budget(Budget::new().with_time(3 * MINUTE)).function(agent).await.unwrap();
    clock.advance(1000 * MINUTE);
    engine.answer("r", "go:1", &true).await.unwrap();
    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!(
        (report.status(), report.shortfall()),
        (Status::OutOfBudget, Some(Shortfall::Time(3 * MINUTE)))
    );

    let report =
        engine.run("r").budget(Budget::new().with_time(9 * MINUTE)).function(agent).await.unwrap();
    assert_eq!((report.status(), report.elapsed()), (Status::Completed, 5 * MINUTE));
}

#[tokio::test]
async fn a_child_that_runs_out_of_its_own_time_ends_alone() {
    let script = Script::new()
        .tasks([task("a").with_budget(Budget::new().with_time(MINUTE)), task("b")])
        .always("work", Play::new().costs(cents(1)).takes(2 * MINUTE));
    let report = play(&engine(), &fan().build().unwrap(), &script).await;
    assert_eq!(states(&report), ["escalated: the child's own time ran out at work", "done"]);
    assert_eq!(report.presumed(), cents(1));
}

#[tokio::test]
async fn an_interrupt_stops_the_nodes_and_gives_them_the_cancel_signal() {
    let clock = VirtualClock::new();
    let engine = Engine::with_clock(MemoryStore::new(), clock.clone()).poll_every(None);
    let seen = std::sync::Mutex::new(None);
    let agent = async |cx: Context| {
        *seen.lock().unwrap() = Some((cx.clone(), cx.is_cancelled()));
        ok(cx.sleep(9 * MINUTE).await)
    };
    let run = engine.run("r").interrupt_on(clock.sleep_until(clock.now() + MINUTE));
    assert_eq!(run.function(agent).await.unwrap().status(), Status::Interrupted);
    let (cx, was_cancelled) = seen.into_inner().unwrap().unwrap();
    cx.cancelled().await;
    assert!(!was_cancelled && cx.call("late", &(), cents(1), async |_| ok(())).await.is_err());
}

#[test]
fn an_answer_given_at_rest_is_not_dated_before_its_question() {
    let slow = async |cx: flyball_engine::Context| {
        cx.sleep(Duration::from_secs(60)).await;
        cx.ask::<()>("go", &()).await
    };
    let history = block_on(async {
        let engine = engine();
        engine.run("r").function(slow).await.unwrap();
        engine.answer("r", "go:1", &()).await.unwrap();
        engine.run("r").function(slow).await.unwrap();
        engine.history("r").await.unwrap()
    });
    assert!(history.is_sorted_by_key(flyball_engine::Event::at), "{history:#?}");
}
