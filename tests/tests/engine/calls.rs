use std::future::pending;

use flyball_contracts::{Clock, Spend, Timestamp};
use flyball_engine::store::MemoryStore;
use flyball_engine::{
    BoxError, Call, Context, Decision, Engine, ErrorKind, FaultKind, OnChange, Permit, Status, ok,
};
use flyball_testkit::{VirtualClock, engine};
use futures_util::FutureExt;

use crate::support::{Provider, cents, crash};

#[tokio::test]
async fn a_crash_repeats_only_the_call_in_flight_under_the_same_key_and_charges_its_bound() {
    let (engine, provider, keys) = (engine(), Provider::default(), Provider::default());
    let agent = async |cx: Context| {
        provider.pay(&cx, "first").await?;
        provider.pay(&cx, "first").await?;
        let work = async |permit: Permit| {
            if keys.note(permit.key()) == 1 {
                pending::<()>().await;
            }
            permit.charge(cents(2));
            ok(())
        };
        cx.call("second", &(), cents(50), work).await
    };
    crash(engine.run("r").function(agent)).await;
    let dead = engine.report("r").await.unwrap();
    assert_eq!((dead.status(), dead.spend()), (Status::Interrupted, cents(52)));
    assert_eq!(engine.list().await.unwrap()[0].1.as_ref().unwrap().spend(), cents(52));

    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!(
        (report.status(), report.spend(), report.presumed()),
        (Status::Completed, cents(54), cents(50))
    );
    assert_eq!((provider.notes().len(), keys.notes().len()), (2, 2));
}

#[tokio::test]
async fn an_unrepeatable_call_in_doubt_goes_to_a_person() {
    for (decision, status, sent) in [
        (Decision::Retry(String::new()), Status::Completed, 2),
        (Decision::GiveUp, Status::Error, 1),
    ] {
        let (engine, provider) = (engine(), Provider::default());
        let agent = async |cx: Context| {
            let work = async |_| {
                if provider.note("mail") == 1 {
                    pending::<()>().await;
                }
                ok(())
            };
            cx.call(Call::new("mail").unrepeatable(), &(), Spend::ZERO, work).await
        };
        crash(engine.run("r").function(agent)).await;
        assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Waiting);
        assert!(engine.answer("r", "mail:1", &Decision::Approve).await.is_err());
        engine.answer("r", "mail:1", &decision).await.unwrap();
        assert_eq!(
            (engine.run("r").function(agent).await.unwrap().status(), provider.notes().len()),
            (status, sent)
        );
    }
}

#[tokio::test]
async fn a_changed_request_stops_keeps_or_pays_again() {
    for (policy, expected) in
        [(OnChange::Stop, None), (OnChange::Keep, Some("old")), (OnChange::PayAgain, Some("new"))]
    {
        let engine = engine();
        let agent = |prompt: &'static str| {
            move |cx: Context| async move {
                let call = Call::new("draft").on_change(policy);
                let draft: String =
                    cx.call(call, prompt, cents(1), async |_| ok(prompt.to_owned())).await?;
                cx.ask::<bool>("go", &()).await.map(|_| draft)
            }
        };
        engine.run("r").function(agent("old")).await.unwrap();
        engine.answer("r", "go:1", &true).await.unwrap();
        let report = engine.run("r").function(agent("new")).await.unwrap();
        assert_eq!(report.output::<String>().ok().as_deref(), expected);
        assert_eq!(
            report.fault().map(|fault| fault.kind()),
            expected.is_none().then_some(FaultKind::ChangedCall)
        );
    }
}

#[tokio::test]
async fn a_failure_that_the_node_went_past_is_replayed_and_one_that_stopped_it_is_tried_again() {
    let (engine, provider) = (engine(), Provider::default());
    let fails_once = async |cx: &Context, name: &str| {
        let work =
            async |_| if provider.note(name) == 1 { Err(BoxError::from("down")) } else { Ok(()) };
        cx.call(name, &(), cents(1), work).await
    };
    let agent = async |cx: Context| {
        if fails_once(&cx, "primary").await.is_err() {
            provider.pay(&cx, "fallback").await?;
        }
        fails_once(&cx, "last").await
    };
    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!(report.reason().unwrap(), "main could not finish: call `last` failed: down");
    assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Completed);
    assert_eq!(provider.notes(), ["primary", "fallback", "last", "last"]);
}

#[tokio::test]
async fn a_node_is_never_stuck_on_a_replayed_failure() {
    let (engine, provider) = (engine(), Provider::default());
    let agent = async |cx: Context| {
        let work =
            async |_| if provider.note("a") == 1 { Err(BoxError::from("down")) } else { Ok(()) };
        let first = cx.call("a", &(), cents(1), work).await;
        provider.pay(&cx, "b").await?;
        first
    };
    let mut statuses = Vec::new();
    for _ in 0..3 {
        statuses.push(engine.run("r").function(agent).await.unwrap().status());
    }
    assert_eq!(statuses.last(), Some(&Status::Completed));
    assert_eq!(provider.notes(), ["a", "b", "a"]);
}

#[tokio::test]
async fn calling_or_asking_inside_work_is_an_error() {
    let agent = async |cx: Context| {
        let work = async |_| {
            let call = cx.call("inner", &(), Spend::ZERO, async |_| ok(())).await.unwrap_err();
            let ask = cx.ask::<bool>("inner", &()).await.unwrap_err();
            ok([call, ask].map(|error| error.kind() == ErrorKind::Node))
        };
        cx.call("outer", &(), Spend::ZERO, work).await
    };
    assert_eq!(
        engine().run("r").function(agent).await.unwrap().output::<[bool; 2]>().unwrap(),
        [true; 2]
    );
}

#[tokio::test]
async fn a_dropped_or_panicking_call_is_charged_its_bound() {
    let agent = async |cx: Context| {
        let slow = cx.call("slow", &(), cents(5), async |_| ok(pending::<()>().await)).boxed();
        futures_util::future::select(slow, cx.sleep(std::time::Duration::from_secs(1)).boxed())
            .await;
        cx.call("bug", &(), cents(7), async |permit| ok(assert!(permit.key().is_empty(), "a bug")))
            .await
    };
    let report = engine().run("r").function(agent).await.unwrap();
    assert_eq!((report.presumed(), report.reserved()), (cents(12), Spend::ZERO));
    assert_eq!(report.fault().unwrap().message(), "it panicked: a bug");
}

#[tokio::test]
async fn a_run_can_be_spawned_and_its_errors_keep_their_type() {
    let agent = async |cx: Context| {
        let work = async |_| Err::<(), _>(std::io::Error::from(std::io::ErrorKind::TimedOut));
        let error = cx.call("net", &(), Spend::ZERO, work).await.unwrap_err();
        ok(error.work_error::<std::io::Error>().is_some())
    };
    let report = tokio::spawn(async move { engine().run("r").function(agent).await });
    assert!(report.await.unwrap().unwrap().output::<bool>().unwrap());
}

#[tokio::test]
async fn calls_and_questions_of_one_name_find_their_own_records_in_any_order() {
    let (clock, provider) = (VirtualClock::new(), Provider::default());
    let engine = Engine::with_clock(MemoryStore::new(), clock.clone()).poll_every(None);
    let agent = async |cx: Context| {
        let item = async |seconds: u64| {
            for name in ["draft", "review"] {
                let work = async |_| {
                    cx.sleep(std::time::Duration::from_secs(seconds)).await;
                    ok(provider.note(&format!("{name} {seconds}")))
                };
                cx.call(name, &seconds, cents(1), work).await?;
            }
            cx.ask::<u64>("which", &seconds).await
        };
        futures_util::future::try_join_all([item(100), item(10), item(1)]).await
    };
    // It dies when only the last item has been reviewed, so the first two reviews are new calls.
    engine
        .run("r")
        .interrupt_on(clock.sleep_until(Timestamp::from_millis(5000)))
        .function(agent)
        .await
        .unwrap();
    for question in engine.run("r").function(agent).await.unwrap().questions() {
        engine
            .answer("r", question.id(), &question.topic().to_string().parse::<u64>().unwrap())
            .await
            .unwrap();
    }
    assert_eq!(
        engine.run("r").function(agent).await.unwrap().output::<Vec<u64>>().unwrap(),
        [100, 10, 1]
    );
    assert_eq!(provider.notes().len(), 6);
}

#[tokio::test]
async fn a_retry_in_doubt_is_put_to_a_person_and_not_hidden_by_the_failure_before_it() {
    let (engine, provider) = (engine(), Provider::default());
    let agent = async |cx: Context| {
        let work = async |_| {
            if provider.note("pay") == 1 { Err("503") } else { pending::<Result<(), _>>().await }
        };
        let pay = || cx.call(Call::new("pay").unrepeatable(), &(), cents(1), work);
        if pay().await.is_err() { pay().await } else { Ok(()) }
    };
    crash(engine.run("r").function(agent)).await;
    assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Waiting);
    assert_eq!(provider.notes().len(), 2);
}
