//! What a service needs of the embedded engine: queues, readiness, draining, and nodes that await more
//! than their operations.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flyball_contracts::{Budget, Clock, Spend, Usd};
use flyball_engine::store::{Lease, MemoryStore, Store};
use flyball_engine::{
    Call, Context, Engine, Error, ErrorKind, Graph, Nodes, Permit, Result, Status, async_trait, ok,
};
use flyball_testkit::{VirtualClock, engine};
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryStreamExt};

use crate::support::{Provider, cents};

const HOUR: Duration = Duration::from_secs(3600);

fn engine_and_clock() -> (Engine, VirtualClock) {
    let clock = VirtualClock::new();
    (Engine::with_clock(MemoryStore::new(), clock.clone()).poll_every(None), clock)
}

#[tokio::test]
async fn a_run_is_ready_when_it_is_queued_answered_or_due_and_only_then() {
    let (engine, clock) = engine_and_clock();
    let nodes = Nodes::function_with(async |cx: Context, hours: u32| {
        cx.ask_within::<()>("go", &(), hours * HOUR).await
    });
    for (id, hours) in [("answered", 9), ("due", 1), ("waits", 9)] {
        let run = engine.run(id).label("customer", "acme");
        assert_eq!(run.enqueue(&Graph::function(), &hours).await.unwrap().status(), Status::Queued);
    }
    assert!(engine.run("due").enqueue(&Graph::function(), &1).await.is_ok());
    assert!(engine.run("due").enqueue(&Graph::function(), &2).await.is_err());
    for id in engine.ready().await.unwrap() {
        assert_eq!(engine.run(id).resume(&nodes).await.unwrap().status(), Status::Waiting);
    }
    assert_eq!(engine.ready().await.unwrap(), [""; 0]);

    engine.answer("answered", "go:1", &()).await.unwrap();
    clock.advance(2 * HOUR);
    assert_eq!(engine.ready().await.unwrap(), ["answered", "due"]);
    for (id, summary) in engine.list().await.unwrap() {
        let (summary, report) = (summary.unwrap(), engine.report(&id).await.unwrap());
        assert_eq!(
            (report.is_ready(), summary.label("customer")),
            (summary.is_ready(), Some("acme"))
        );
    }
}

#[tokio::test]
async fn what_was_sent_before_a_deadline_counts_however_late_the_driver_comes() {
    async fn agent(cx: Context) -> Result<(Option<u32>, u32)> {
        let first = tokio::select! {
            event = cx.receive("parcel") => Some(event?),
            _ = cx.timer("limit", 2 * HOUR) => None,
        };
        Ok((first, cx.receive("parcel").await?))
    }
    for (hours, expected) in [(1, (Some(1), 2)), (3, (None, 1))] {
        let (engine, clock) = engine_and_clock();
        engine.run("r").function(agent).await.unwrap();
        clock.advance(hours * HOUR);
        engine.send("r", "parcel", "a", &1).await.unwrap();
        engine.send("r", "parcel", "b", &2).await.unwrap();
        clock.advance(100 * HOUR);
        let report = engine.run("r").function(agent).await.unwrap();
        assert_eq!(
            (report.output::<(Option<u32>, u32)>().unwrap(), report.elapsed()),
            (expected, Duration::ZERO)
        );
    }
}

#[tokio::test]
async fn an_answer_after_the_deadline_is_refused_although_no_driver_has_seen_that_come() {
    let (engine, clock) = engine_and_clock();
    engine
        .run("r")
        .function(async |cx: Context| cx.ask_within::<()>("go", &(), HOUR).await)
        .await
        .unwrap();
    clock.advance(HOUR);
    assert_eq!(
        engine.answer("r", "go:1", &()).await.unwrap_err().kind(),
        ErrorKind::QuestionClosed
    );
}

#[tokio::test]
async fn an_interrupt_that_has_already_fired_costs_nothing() {
    let (engine, provider) = (engine(), Provider::default());
    let run = engine.run("r").interrupt_on(async {});
    let report = run.function(async |cx: Context| provider.pay(&cx, "a").await).await.unwrap();
    assert_eq!(
        (report.status(), report.spend(), provider.notes().len()),
        (Status::Interrupted, Spend::ZERO, 0)
    );
}

#[tokio::test]
async fn a_drain_lets_the_calls_in_flight_finish_and_makes_no_other() {
    let ((engine, clock), provider) = (engine_and_clock(), Provider::default());
    let agent = async |cx: Context| {
        for name in ["first", "second"] {
            let work = async |permit: Permit| {
                cx.sleep(HOUR).await;
                permit.charge(cents(1));
                ok(provider.note(name))
            };
            cx.call(name, &(), cents(50), work).await?;
        }
        ok(())
    };
    let report = engine
        .run("r")
        .drain_on(clock.sleep_until(clock.now() + HOUR / 2))
        .function(agent)
        .await
        .unwrap();
    assert_eq!(
        (report.status(), report.spend(), report.is_ready()),
        (Status::Interrupted, cents(1), true)
    );
    assert_eq!(engine.run("r").function(agent).await.unwrap().spend(), cents(2));
    assert_eq!(provider.notes(), ["first", "second"]);
}

#[tokio::test]
async fn waiting_does_not_drop_another_run_that_the_node_awaits() {
    let engine = engine();
    let other = async |cx: Context| {
        let work = async |permit: Permit| ok((cx.sleep(HOUR).await, permit.charge(cents(1))).0);
        cx.call("slow", &(), Usd::dollars(1), work).await
    };
    let agent = async |cx: Context| {
        tokio::join!(cx.ask::<()>("go", &()), engine.run("other").function(other)).0
    };
    assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Waiting);
    assert_eq!(engine.report("other").await.unwrap().spend(), cents(1));
}

#[tokio::test(start_paused = true)]
async fn a_long_timeout_that_is_not_the_engines_is_reported_and_a_plain_wait_is_not_held_up() {
    let engine = Engine::new(MemoryStore::new());
    let timed = async |cx: Context| {
        ok(tokio::time::timeout(48 * HOUR, cx.ask::<()>("go", &())).await.is_ok())
    };
    let reason = engine.run("timed").function(timed).await.unwrap().reason().unwrap_or_default();
    assert!(reason.contains("use `ask_within`"), "{reason}");

    // So many that `try_join_all` gives each a waker of its own.
    let plain = async |cx: Context| {
        try_join_all((0..40).map(|n: u32| cx.ask::<()>("go", &n.to_string()))).await
    };
    let report = engine.run("plain").function(plain).await.unwrap();
    assert_eq!(
        (report.questions().len(), report.reason(), report.elapsed()),
        (40, None, Duration::ZERO)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_tokio_timed_out_times_out_again_and_is_not_made_again() {
    let (engine, provider) =
        (Engine::new(MemoryStore::new()).poll_every(None), Provider::default());
    let agent = async |cx: Context| {
        let work = async |_| (provider.note("slow"), std::future::pending::<Result<()>>().await).1;
        let is_late =
            tokio::time::timeout(HOUR, cx.call("slow", &(), cents(1), work)).await.is_err();
        cx.ask::<()>("go", &()).await.map(|()| is_late)
    };
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "go:1", &()).await.unwrap();
    assert!(engine.run("r").function(agent).await.unwrap().output::<bool>().unwrap());
    assert_eq!(provider.notes().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_that_a_node_spawns_make_calls_and_find_their_records() {
    let (engine, provider) = (Engine::new(MemoryStore::new()), Arc::new(Provider::default()));
    let agent = async |cx: Context| {
        let spawn = |n: u32| {
            let (cx, provider) = (cx.clone(), provider.clone());
            tokio::spawn(async move { provider.pay(&cx, &n.to_string()).await.unwrap() })
        };
        let made = try_join_all((0..20).map(spawn)).await?.len();
        ok(cx.ask::<()>("go", &()).await.map(|()| made)?)
    };
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "go:1", &()).await.unwrap();
    assert_eq!(engine.run("r").function(agent).await.unwrap().output::<usize>().unwrap(), 20);
    assert_eq!(provider.notes().len(), 20);
}

/// A store that fails to read signals once.
struct Flaky(MemoryStore, AtomicBool);

#[async_trait]
impl Store for Flaky {
    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        match self.1.swap(true, Ordering::SeqCst) {
            true => self.0.signals(run, skip).await,
            false => Err(Error::new(ErrorKind::Storage, "a simulated failure")),
        }
    }
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        self.0.create(run, entry, summary).await
    }
    async fn claim(&self, run: &str) -> Result<Lease> {
        self.0.claim(run).await
    }
    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        self.0.append(run, epoch, entry, summary).await
    }
    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        self.0.entries(run).await
    }
    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        self.0.post(run, position, signal).await
    }
    async fn is_leased(&self, run: &str) -> Result<bool> {
        self.0.is_leased(run).await
    }
    async fn list(&self) -> Result<Vec<(String, String)>> {
        self.0.list().await
    }
    async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
        self.0.delete(run, epoch).await
    }
}

#[tokio::test]
async fn one_failed_look_for_signals_does_not_cut_a_call_off() {
    let (engine, provider) =
        (flyball_testkit::engine_on(Flaky(MemoryStore::new(), false.into())), Provider::default());
    let report =
        engine.run("r").function(async |cx: Context| provider.pay(&cx, "a").await).await.unwrap();
    assert_eq!((report.status(), report.spend()), (Status::Completed, cents(1)));
}

#[tokio::test]
async fn what_a_first_user_writes_compiles() {
    let agent = async |cx: Context, json: String| {
        let count: u32 = serde_json::from_str(&json)?;
        let calls =
            (0..count).map(|n| cx.call("echo", &format!("{n}"), Usd::ZERO, async move |_| ok(n)));
        let echoed = try_join_all(calls).await?;
        Result::<_>::Ok(echoed)
    };
    let report = engine().run("r").function_with(&"3".to_owned(), agent).await.unwrap();
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(
        (&json["status"], &json["output"]),
        (&"completed".into(), &serde_json::json!([0, 1, 2]))
    );
}

#[tokio::test]
async fn doubt_is_seen_through_anyhow() {
    let work = async |_| -> anyhow::Result<()> { Err(flyball_engine::InDoubt::new("no reply"))? };
    let agent = async |cx: Context| {
        cx.call(flyball_engine::Call::new("refund").unrepeatable(), &(), Usd::ZERO, work).await
    };
    assert_eq!(engine().run("r").function(agent).await.unwrap().status(), Status::Waiting);
}

#[tokio::test(start_paused = true)]
async fn a_replay_waits_for_a_branch_that_was_slow_the_first_time_too() {
    let (engine, provider) =
        (Engine::new(MemoryStore::new()).poll_every(None), Provider::default());
    let agent = async |cx: Context| {
        let build = async { (tokio::time::sleep(HOUR).await, provider.pay(&cx, "a").await).1 };
        let other = async {
            cx.sleep(2 * HOUR).await;
            cx.ask::<()>("go", &()).await.and(provider.pay(&cx, "c").await)
        };
        tokio::try_join!(build, other)
    };
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "go:1", &()).await.unwrap();
    assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Completed);
}

#[tokio::test]
async fn neither_a_drain_nor_the_time_with_no_driver_times_a_call_out() {
    let ((engine, clock), provider) = (engine_and_clock(), Provider::default());
    let agent = async |cx: Context| {
        let slow = cx.call("slow", &(), cents(1), async |_| ok(cx.sleep(9 * HOUR).await));
        let timed = async {
            cx.sleep(2 * HOUR).await;
            tokio::select! {
                paid = provider.pay(&cx, "quick") => paid.map(Some),
                () = cx.sleep(HOUR) => Ok(None),
            }
        };
        tokio::try_join!(slow, timed).map(|both| both.1)
    };
    engine.run("r").drain_on(clock.sleep_until(clock.now() + HOUR)).function(agent).await.unwrap();
    clock.advance(100 * HOUR);
    assert_eq!(
        engine.run("r").function(agent).await.unwrap().output::<Option<usize>>().unwrap(),
        Some(1)
    );
}

/// A call that waits for money is recorded when it stops waiting, so a replay may never come to it.
#[tokio::test(start_paused = true)]
async fn a_refused_call_that_lost_a_select_does_not_stop_a_later_call() {
    let engine = Engine::new(MemoryStore::new()).poll_every(None);
    let agent = async |cx: Context| {
        let winner = cx.call("all", &(), cents(10), async |_| {
            tokio::time::sleep(2 * HOUR).await;
            ok(())
        });
        let loser = async {
            tokio::time::sleep(HOUR).await;
            cx.try_call("more", &(), cents(5), async |_| ok(())).await
        };
        tokio::select! {
            won = winner => won?,
            _ = loser => panic!("it is refused only after the other has ended"),
        }
        cx.ask::<()>("go", &()).await?;
        cx.call("free", &(), Spend::ZERO, async |_| ok(())).await
    };
    engine.run("r").budget(Usd::cents(10)).function(agent).await.unwrap();
    engine.answer("r", "go:1", &()).await.unwrap();
    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!((report.status(), report.reason()), (Status::Completed, None));
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_has_waited_for_a_renamed_call_waits_again_for_the_next() {
    let engine = Engine::new(MemoryStore::new()).poll_every(None);
    let provider = Provider::default();
    let agent = async |cx: Context, name: &str| {
        let early = async {
            cx.call(Call::new(name).key("k"), &(), cents(1), async |_| ok(())).await?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            provider.pay(&cx, "a").await
        };
        let late = async {
            cx.sleep(HOUR).await;
            cx.ask::<()>("go", &()).await.and(provider.pay(&cx, "b").await)
        };
        // This combinator hides what its futures await, so the replay has to wait to find out.
        let both = FuturesUnordered::from_iter([early.boxed(), late.boxed()]);
        both.try_collect::<Vec<_>>().await
    };
    engine.run("r").function(|cx| agent(cx, "old")).await.unwrap();
    engine.answer("r", "go:1", &()).await.unwrap();
    let report = engine.run("r").function(|cx| agent(cx, "new")).await.unwrap();
    assert_eq!((report.reason(), provider.notes()), (None, vec!["a".into(), "b".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_failure_stands_once_its_retry_has_a_result_even_if_the_node_fails_before_reading_that() {
    let engine = Engine::new(MemoryStore::new()).poll_every(None);
    let (provider, has_bug) = (Provider::default(), AtomicBool::new(false));
    let agent = async |cx: Context| {
        let attempt = || {
            cx.call("flaky", &(), cents(1), async |_| {
                let count = provider.note("flaky");
                tokio::time::sleep(2 * HOUR).await;
                if count == 1 { Err("down") } else { Ok(()) }
            })
        };
        let retried = async { if attempt().await.is_err() { attempt().await } else { Ok(()) } };
        let buggy = async {
            cx.call("slow", &(), cents(1), async |_| ok(tokio::time::sleep(3 * HOUR).await))
                .await?;
            if has_bug.load(Ordering::SeqCst) {
                return Err(Error::new(ErrorKind::Node, "a bug"));
            }
            cx.timer("later", 9 * HOUR).await
        };
        tokio::try_join!(retried, buggy)
    };
    engine.run("r").function(agent).await.unwrap();
    tokio::time::sleep(10 * HOUR).await;
    for (is_buggy, status) in
        [(true, Status::Error), (true, Status::Error), (false, Status::Waiting)]
    {
        has_bug.store(is_buggy, Ordering::SeqCst);
        assert_eq!(engine.run("r").function(agent).await.unwrap().status(), status);
    }
    assert_eq!(provider.notes(), ["flaky", "flaky"]);
}

#[tokio::test]
async fn overruns_that_were_reported_count_although_the_time_ran_out_at_that_moment() {
    let (engine, clock) = engine_and_clock();
    let agent = async |cx: Context| {
        let overrun = |name: &'static str| {
            cx.call(name, &(), cents(1), async |permit: Permit| {
                permit.charge(cents(5));
                std::future::pending::<Result<()>>().await
            })
        };
        // This one ends in the poll in which the other two begin their work.
        let late = cx.call("late", &(), cents(0), async |_| ok(clock.advance(2 * HOUR)));
        tokio::try_join!(biased; late, overrun("a"), overrun("b"))
    };
    let budget = Budget::new().with_time(HOUR);
    let report = engine.run("r").budget(budget).function(agent).await.unwrap();
    assert_eq!((report.status(), report.spend()), (Status::OutOfBudget, cents(10)));
}

#[tokio::test(start_paused = true)]
async fn a_queued_call_that_changed_code_drops_is_never_reserved() {
    let engine = Engine::new(MemoryStore::new()).poll_every(None);
    let agent = async |cx: Context| {
        let slow = cx.call("slow", &(), cents(10), async |permit: Permit| {
            tokio::time::sleep(HOUR).await;
            ok(permit.charge(cents(0)))
        });
        // A keyed call whose result is of the wrong type fails as changed code does.
        let once = || Call::new("once").key("k").unrepeatable();
        let changed = async {
            cx.call(once(), &(), cents(0), async |_| ok("text".to_owned())).await?;
            cx.call(once(), &(), cents(0), async |_| ok(0)).await
        };
        let queued = cx.call("queued", &(), cents(10), async |_| ok(()));
        let (slow, failed) =
            tokio::join!(biased; slow, async { tokio::try_join!(queued, changed) });
        slow.and(cx.call("last", &(), cents(10), async |_| ok(())).await).and(failed)
    };
    let run = engine.run("r").budget(Usd::cents(10)).function(agent);
    let report = tokio::time::timeout(9 * HOUR, run).await.expect("it hung").unwrap();
    assert_eq!((report.status(), report.spend()), (Status::Error, cents(10)));
}
