use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use flyball_contracts::{Ruling, Task, Usd};
use flyball_engine::store::{MemoryStore, SqliteStore, Store};
use flyball_engine::{Context, Engine, Graph, LoopConfig, ok};
use flyball_testkit::{CrashTest, Play, Script, Transcript, check_store};

#[tokio::test]
async fn both_stores_conform_and_one_that_is_not_empty_does_not() {
    let dir = tempfile::tempdir().unwrap();
    check_store(MemoryStore::new()).await.unwrap();
    check_store(SqliteStore::open(dir.path().join("runs.db")).unwrap()).await.unwrap();

    let used = MemoryStore::new();
    used.create("r", String::new(), String::new()).await.unwrap();
    assert_eq!(
        check_store(used).await.unwrap_err().to_string(),
        "the store starts empty: expected 0, got Ok(1)"
    );
}

fn busy_loop() -> (Graph, Script) {
    let script = Script::new()
        .children(["a", "b", "c"])
        .main("vote", [Play::rules(Ruling::Reject).costs(Usd::cents(1))])
        .always("implement", Play::new().costs(Usd::cents(2)))
        .child("b", "quality", [Play::rules(Ruling::Fail).finding("broken")]);
    (Graph::standard_loop(&LoopConfig::default()).unwrap().build().unwrap(), script)
}

#[tokio::test]
async fn the_standard_loop_survives_a_crash_anywhere_and_also_when_it_halts() {
    let ((graph, script), task) = (busy_loop(), Task::new("t", "a goal").unwrap());
    for script in [script.clone(), script.always("vote", Play::rules(Ruling::Escalate))] {
        for nodes in [script.nodes(&graph), script.nodes(&graph).pure()] {
            assert!(
                CrashTest::new()
                    .check(async |engine| engine.run("r").graph(&graph, &task, &nodes).await)
                    .await
                    .unwrap()
                    >= 6
            );
        }
    }
}

#[tokio::test]
async fn a_request_that_varies_fails_the_crash_test() {
    let clock = AtomicU32::new(0);
    let agent = async |cx: Context| {
        cx.call("ask", &clock.fetch_add(1, Ordering::Relaxed), Usd::cents(1), async |_| ok(()))
            .await
    };
    let failure = CrashTest::new()
        .check(async |engine| engine.run("r").function(agent).await)
        .await
        .unwrap_err();
    insta::assert_snapshot!(failure);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transcript_is_the_same_whichever_child_finishes_first() {
    let ((graph, script), task) = (busy_loop(), Task::new("t", "a goal").unwrap());
    let mut transcripts = Vec::new();
    for slowest in ["a", "b", "c"] {
        let nodes =
            script.nodes(&graph).add("review", async |cx: Context, _: serde_json::Value| {
                let call = |name, millis| {
                    cx.call(name, &(), Usd::cents(1), async move |_| {
                        tokio::time::sleep(Duration::from_millis(millis)).await;
                        ok(())
                    })
                };
                let delay = if cx.task_id() == slowest { 20 } else { 0 };
                futures_util::future::try_join(call("x", delay), call("y", 20 - delay)).await?;
                ok(cx.verdict(Ruling::Pass))
            });
        let dir = tempfile::tempdir().unwrap();
        let engine = Engine::new(SqliteStore::open(dir.path().join("runs.db")).unwrap());
        engine.run("r").graph(&graph, &task, &nodes).await.unwrap();
        transcripts.push(Transcript::of(&engine, "r").await.unwrap().with_values().to_string());
    }
    transcripts.dedup();
    assert_eq!(transcripts.len(), 1, "{transcripts:#?}");
}

#[tokio::test]
async fn paying_twice_is_not_excused_by_a_tight_budget_nor_a_run_that_never_works() {
    let names = AtomicU32::new(0);
    let agent = async |cx: Context| {
        cx.call(names.fetch_add(1, Ordering::Relaxed).to_string(), &(), Usd::cents(1), async |_| {
            ok(())
        })
        .await
    };
    let tight = CrashTest::new()
        .check(async |engine| engine.run("r").budget(Usd::cents(1)).function(agent).await);
    assert!(tight.await.is_err());
    let broken = async |_: Context| Err::<(), _>("a bug");
    assert!(
        CrashTest::new()
            .check(async |engine| engine.run("r").function(broken).await)
            .await
            .is_err()
    );
}

#[tokio::test]
async fn an_effect_that_a_crash_would_repeat_fails_the_crash_test() {
    let check = async |test: CrashTest, uses_key: bool| {
        let work = async |permit: flyball_engine::Permit| ok(_ = uses_key.then(|| permit.key()));
        let agent = async |cx: Context| cx.call("refund", &(), Usd::ZERO, work).await;
        test.check(async |engine| engine.run("r").function(agent).await).await
    };
    let failure = check(CrashTest::new(), false).await.unwrap_err().to_string();
    assert!(failure.contains("the effect of call `refund` may have happened twice"), "{failure}");
    check(CrashTest::new(), true).await.unwrap();
    check(CrashTest::new().idempotent("refund"), false).await.unwrap();
}

#[tokio::test]
async fn a_crash_test_sends_events_and_waits_for_timers() {
    let agent = async |cx: Context| {
        let parcel: u32 = cx.receive("parcel").await?;
        let approved =
            cx.ask_within::<bool>("approve", &parcel, std::time::Duration::from_secs(3600)).await?;
        cx.scope("refund", Usd::cents(5), async |cx| {
            cx.call("pay", &approved, Usd::cents(1), async |_| ok(1)).await
        })
        .await
    };
    let test = CrashTest::new().event("parcel", &7);
    assert!(test.check(async |engine| engine.run("r").function(agent).await).await.unwrap() > 20);
}

#[tokio::test]
async fn a_transcript_in_order_shows_that_two_calls_changed_places() {
    let told = async |names: [&str; 2]| {
        let agent = async |cx: Context| {
            for name in names {
                cx.call(name, &(), Usd::cents(1), async |_| ok(1)).await?;
            }
            ok(())
        };
        let engine = flyball_testkit::engine();
        engine.run("r").function(agent).await.unwrap();
        flyball_testkit::Transcript::of(&engine, "r").await.unwrap().in_order().to_string()
    };
    assert_ne!(told(["check", "refund"]).await, told(["refund", "check"]).await);
}
