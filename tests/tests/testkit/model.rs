use std::time::Duration;

use flyball_contracts::model::{ModelError, Reply, Request};
use flyball_contracts::{Spend, Usd};
use flyball_engine::{Call, Context, FaultKind, Status};
use flyball_testkit::{CrashTest, ScriptedModel, engine};

fn limited(seconds: u64) -> Result<Reply, ModelError> {
    Err(ModelError::new("429")
        .with_cost(Spend::ZERO)
        .with_retry_after(Duration::from_secs(seconds)))
}

#[tokio::test]
async fn each_retry_reserves_anew_waits_and_is_not_repeated_on_resume() {
    let cut_off = Err(ModelError::new("cut off").with_retry_after(Duration::ZERO));
    let model = ScriptedModel::new(Usd::cents(10))
        .on("", [limited(30), cut_off, Ok(Reply::new("hi").with_cost(Usd::cents(1)))]);
    let agent = async |cx: Context| {
        let reply = cx.complete("greet", &model, &Request::new("hello", 5)).await?;
        cx.ask::<bool>("go", reply.text()).await
    };
    let engine = engine();
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "go:1", &true).await.unwrap();
    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!(
        (report.status(), report.spend().usd(), report.presumed().usd()),
        (Status::Completed, Usd::cents(11), Usd::cents(10))
    );
    assert_eq!((model.requests().len(), report.elapsed()), (3, Duration::from_secs(32)));
}

#[tokio::test]
async fn what_cannot_succeed_is_tried_once_and_what_costs_money_five_times() {
    let cut_off = Err(ModelError::new("cut off").with_retry_after(Duration::ZERO));
    for (reply, attempts) in [(Err(ModelError::new("bad key")), 1), (cut_off, 5)] {
        let model = ScriptedModel::new(Usd::cents(1)).on("", [reply]);
        let agent =
            async |cx: Context| cx.complete("greet", &model, &Request::new("hello", 5)).await;
        assert_eq!(engine().run("r").function(agent).await.unwrap().status(), Status::Error);
        assert_eq!(model.requests().len(), attempts);
    }
}

#[tokio::test]
async fn a_call_that_was_given_up_stays_given_up_in_a_replay() {
    let replies = std::iter::repeat_n(limited(0), 7).chain([Ok(Reply::new("too late"))]);
    let model = ScriptedModel::new(Usd::cents(1)).on("", replies);
    let agent = async |cx: Context| {
        let call = Call::new("greet").patience(Duration::from_secs(60));
        let has_failed = cx.complete(call, &model, &Request::new("hello", 5)).await.is_err();
        cx.ask::<bool>("go", &has_failed).await.map(|_| has_failed)
    };
    let engine = engine();
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "go:1", &true).await.unwrap();
    assert!(engine.run("r").function(agent).await.unwrap().output::<bool>().unwrap());
    assert_eq!(model.requests().len(), 7);
}

#[tokio::test]
async fn a_reply_that_followed_a_rate_limit_is_not_bought_again_after_a_later_error() {
    let model = ScriptedModel::new(Usd::cents(1)).on("", [limited(1), Ok(Reply::new("hi"))]);
    let agent = async |cx: Context| {
        cx.complete("greet", &model, &Request::new("hello", 5)).await?;
        Err::<(), _>(flyball_engine::BoxError::from("a bug"))
    };
    let engine = engine();
    for _ in 0..3 {
        assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Error);
    }
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn an_outage_that_outlasts_the_patience_is_no_bug_and_a_resume_tries_again() {
    let down = Err(ModelError::new("503").with_retry_after(Duration::ZERO));
    let model = ScriptedModel::new(Usd::cents(1))
        .on("", std::iter::repeat_n(down, 5).chain([Ok(Reply::new("hi"))]));
    let agent = async |cx: Context| cx.complete("greet", &model, &Request::new("hello", 5)).await;
    let engine = engine();
    let report = engine.run("r").function(agent).await.unwrap();
    assert_eq!(report.fault().unwrap().kind(), FaultKind::Unavailable);
    assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Completed);
}

#[tokio::test]
async fn a_crash_does_not_cut_short_the_wait_that_a_model_asked_for() {
    use flyball_contracts::Clock;
    let clock = flyball_testkit::VirtualClock::new();
    let engine = flyball_engine::Engine::with_clock(
        flyball_engine::store::MemoryStore::new(),
        clock.clone(),
    );
    let (engine, model) = (
        engine.poll_every(None),
        ScriptedModel::new(Usd::cents(1)).on("", [limited(100), Ok(Reply::new("hi"))]),
    );
    let agent = async |cx: Context| cx.complete("greet", &model, &Request::new("hello", 5)).await;
    let halfway = clock.sleep_until(clock.now() + Duration::from_secs(60));
    engine.run("r").interrupt_on(halfway).function(agent).await.unwrap();
    assert_eq!(engine.run("r").function(agent).await.unwrap().status(), Status::Completed);
    assert_eq!(clock.now().as_millis(), 100_000);
}

#[tokio::test]
async fn a_model_with_several_replies_passes_a_crash_test() {
    let model =
        ScriptedModel::new(Usd::cents(1)).on("", ["one", "two"].map(|text| Ok(Reply::new(text))));
    let agent = async |cx: Context| {
        let ask = async || cx.complete("count", &model, &Request::new("next", 5)).await;
        flyball_engine::ok([ask().await?, ask().await?].map(|reply| reply.text().to_owned()))
    };
    CrashTest::new().check(async |engine| engine.run("r").function(agent).await).await.unwrap();
}
