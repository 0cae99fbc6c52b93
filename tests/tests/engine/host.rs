//! The host, on tokio's paused clock. The provider in these tests is scripted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_contracts::{Clock, Timestamp, Usd};
use flyball_engine::pools::{MemoryPools, Period, Pool, Pools};
use flyball_engine::store::MemoryStore;
use flyball_engine::{
    Context, Engine, Error, ErrorKind, Graph, Host, Nodes, Result, Status, SystemClock,
    async_trait, ok,
};
use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::support::{Provider, cents};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn engine() -> Engine {
    Engine::new(MemoryStore::new()).poll_every(None)
}

async fn enqueue(engine: &Engine, ids: &[&str]) {
    for id in ids {
        engine.run(*id).enqueue(&Graph::function(), &()).await.unwrap();
    }
}

async fn statuses(engine: &Engine) -> Vec<Status> {
    engine.list().await.unwrap().into_iter().map(|(_, run)| run.unwrap().status()).collect()
}

async fn slow_call(cx: &Context, provider: &Provider, name: &str, time: Duration) -> Result<()> {
    let work = async |permit: flyball_engine::Permit| {
        provider.note(name);
        sleep(time).await;
        ok(permit.charge(cents(1)))
    };
    cx.call(name, &(), cents(10), work).await
}

#[tokio::test(start_paused = true)]
async fn a_run_goes_on_by_itself_after_an_answer_an_event_and_a_timer() {
    let engine = engine();
    let nodes = Nodes::function(async |cx: Context| {
        cx.ask::<()>("go", &()).await?;
        cx.receive::<()>("parcel").await?;
        cx.timer("cool off", HOUR).await
    });
    let person = async {
        enqueue(&engine, &["r"]).await;
        sleep(SECOND).await;
        engine.answer("r", "go:1", &()).await.unwrap();
        sleep(SECOND).await;
        engine.send("r", "parcel", "1", &()).await.unwrap();
        sleep(HOUR - SECOND).await;
        assert_eq!(statuses(&engine).await, [Status::Waiting]);
        sleep(2 * SECOND).await;
    };
    Host::new(&engine, &nodes).serve(person).await;
    assert_eq!(statuses(&engine).await, [Status::Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_a_pool_stopped_goes_on_with_a_higher_limit_or_a_new_period_and_not_before() {
    let pools = Pools::new(MemoryPools::with_clock(SystemClock::new()));
    let set = async |cents| pools.set(Pool::new("p", Usd::cents(cents))?.per(Period::Day)).await;
    set(5).await.unwrap();
    let (engine, rests) = (engine().with_pools(pools.clone()), Mutex::new(Vec::new()));
    let nodes = Nodes::function(async |cx: Context| {
        cx.call("a", &(), cents(10), async |_| ok(())).await?;
        cx.call("b", &(), cents(10), async |_| ok(())).await
    });
    let owner = async {
        engine.run("r").pool("p").enqueue(&Graph::function(), &()).await.unwrap();
        sleep(10 * SECOND).await;
        set(10).await.unwrap();
        sleep(25 * HOUR).await;
    };
    let note = |_: &str, run: &Result<flyball_engine::Report>| {
        rests.lock().unwrap().push(run.as_ref().map(|run| (run.status(), run.spend())).unwrap());
    };
    Host::new(&engine, &nodes).on_run_stopped(note).serve(owner).await;
    let stopped = |spend| (Status::OutOfBudget, cents(spend));
    assert_eq!(*rests.lock().unwrap(), [stopped(0), stopped(10), (Status::Completed, cents(20))]);
}

#[tokio::test(start_paused = true)]
async fn two_hosts_share_the_runs_and_each_keeps_to_its_limit() {
    let (engine, provider) = (engine(), Provider::default());
    let nodes = Nodes::function(async |cx: Context| slow_call(&cx, &provider, "a", HOUR).await);
    enqueue(&engine, &["1", "2", "3", "4", "5", "6", "7"]).await;
    let watch = async {
        sleep(HOUR / 2).await;
        assert_eq!(provider.notes().len(), 5);
        sleep(2 * HOUR).await;
    };
    let host = |limit| Host::new(&engine, &nodes).concurrency(limit);
    tokio::join!(host(2).serve(watch), host(3).serve(sleep(3 * HOUR)));
    assert_eq!((statuses(&engine).await, provider.notes().len()), (vec![Status::Completed; 7], 7));
}

#[tokio::test(start_paused = true)]
async fn a_host_that_stops_keeps_the_calls_that_end_within_its_grace_and_the_next_goes_on() {
    for (grace, spend, calls) in [(10, 2, 2), (1, 12, 3)] {
        let (engine, provider) = (engine(), Provider::default());
        let nodes = Nodes::function(async |cx: Context| {
            slow_call(&cx, &provider, "a", 5 * SECOND).await?;
            slow_call(&cx, &provider, "b", 5 * SECOND).await
        });
        enqueue(&engine, &["r"]).await;
        Host::new(&engine, &nodes).grace(grace * SECOND).serve(sleep(SECOND)).await;
        assert_eq!((statuses(&engine).await, provider.notes().len()), (vec![Status::Queued], 1));
        Host::new(&engine, &nodes).serve(sleep(60 * SECOND)).await;
        let report = engine.report("r").await.unwrap();
        assert_eq!(
            (report.status(), report.spend(), provider.notes().len()),
            (Status::Completed, cents(spend), calls)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_interrupted_or_failed_is_left_until_it_is_asked_for() {
    let (engine, provider) = (engine(), Provider::default());
    let nodes = Nodes::function(async |cx: Context| match provider.note(cx.run_id()) {
        1 if cx.run_id() == "failed" => Err(Error::new(ErrorKind::Node, "a bug")),
        _ => cx.sleep(5 * SECOND).map(Ok).await,
    });
    enqueue(&engine, &["failed", "interrupted"]).await;
    engine.run("interrupted").interrupt_on(sleep(SECOND)).resume(&nodes).await.unwrap();
    let host = Host::new(&engine, &nodes);
    let handle = host.handle();
    let person = async {
        sleep(60 * SECOND).await;
        assert_eq!(statuses(&engine).await, [Status::Error, Status::Interrupted]);
        ["failed", "interrupted"].into_iter().for_each(|id| handle.resume(id));
        sleep(60 * SECOND).await;
    };
    host.serve(person).await;
    assert_eq!(statuses(&engine).await, [Status::Completed; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_a_host_was_asked_for_goes_back_to_the_queue_when_it_stops() {
    let (engine, nodes) =
        (engine(), Nodes::function(async |cx: Context| cx.sleep(HOUR).map(Ok::<_, Error>).await));
    enqueue(&engine, &["r"]).await;
    engine.run("r").interrupt_on(sleep(SECOND)).resume(&nodes).await.unwrap();
    let host = Host::new(&engine, &nodes);
    host.handle().resume("r");
    host.serve(sleep(SECOND)).await;
    assert_eq!(statuses(&engine).await, [Status::Queued]);
}

/// The clock of a computer that can be put to sleep.
#[derive(Clone, Default)]
struct Laptop(SystemClock, Arc<Mutex<Duration>>);

#[async_trait]
impl Clock for Laptop {
    fn now(&self) -> Timestamp {
        self.0.now()
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        self.0.sleep_until(deadline).await;
    }

    fn lag(&self) -> Duration {
        *self.1.lock().unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_for_which_a_host_slept_fires_timers_and_is_no_running_time() {
    let clock = Laptop::default();
    let engine = Engine::with_clock(MemoryStore::new(), clock.clone()).poll_every(None);
    let nodes = Nodes::function(async |cx: Context| {
        if cx.run_id() == "timed" {
            cx.timer("night", 5 * HOUR).await?;
        }
        ok(cx.sleep(10 * SECOND).await)
    });
    enqueue(&engine, &["timed", "busy"]).await;
    let night = async {
        sleep(SECOND).await;
        *clock.1.lock().unwrap() = 8 * HOUR;
        sleep(12 * SECOND).await;
    };
    Host::new(&engine, &nodes).serve(night).await;
    for id in ["timed", "busy"] {
        let report = engine.report(id).await.unwrap();
        assert_eq!((report.status(), report.elapsed().as_secs()), (Status::Completed, 10), "{id}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_keeps_killing_its_host_is_set_aside_and_the_runs_beside_it_are_not() {
    let (engine, death, deaths) = (engine(), Notify::new(), AtomicUsize::new(0));
    let nodes = Nodes::function(async |cx: Context| {
        let work = async |_| {
            sleep(SECOND).await;
            if cx.run_id() == "killer" {
                deaths.fetch_add(1, Ordering::SeqCst);
                death.notify_one();
            }
            ok(sleep(300 * SECOND).await)
        };
        cx.call("work", &(), cents(10), work).await
    });
    enqueue(&engine, &["a", "killer", "b"]).await;
    for _ in 0..8 {
        tokio::select! {
            () = Host::new(&engine, &nodes).serve(sleep(HOUR)) => {}
            () = death.notified() => {}
        }
    }
    assert_eq!(statuses(&engine).await, [Status::Completed, Status::Error, Status::Completed]);
    let report = engine.report("killer").await.unwrap();
    assert_eq!(
        (report.is_crash_looping(), report.spend(), deaths.load(Ordering::SeqCst)),
        (true, cents(40), 4)
    );
    assert!(report.reason().unwrap().contains("died 4 times in a row"));
    assert_eq!(engine.run("killer").resume(&nodes).await.unwrap().status(), Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_cannot_be_driven_is_tried_ever_less_often_and_holds_up_no_other() {
    let (engine, errors) = (engine(), AtomicUsize::new(0));
    let graph = Graph::builder().step("unknown").build().unwrap();
    engine.run("unwired").enqueue(&graph, &()).await.unwrap();
    enqueue(&engine, &["r"]).await;
    let nodes = Nodes::function(async |_: Context| ok(()));
    let host = Host::new(&engine, &nodes).concurrency(1);
    let host =
        host.on_run_stopped(|_, run| _ = errors.fetch_add(run.is_err().into(), Ordering::SeqCst));
    host.serve(sleep(100 * SECOND)).await;
    assert_eq!(statuses(&engine).await, [Status::Queued, Status::Completed]);
    assert_eq!(errors.into_inner(), 7);
}
