//! Outages, on a test clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_contracts::model::Request;
use flyball_contracts::{Clock, Timestamp, Usd};
use flyball_engine::store::MemoryStore;
use flyball_engine::{ActivityKind, Call, Context, Engine, Report, Status};
use flyball_models::Api;
use flyball_testkit::VirtualClock;
use flyball_tests::server::{Answer, Say, Server};
use serde_json::json;

use crate::{connect, endpoint};

const MINUTE: Duration = Duration::from_secs(60);

/// A run of one call, to a server that refuses it for so long. Also gives the waits that were shown.
async fn through(
    (api, provider, status, kind): (Api, &str, u16, &'static str),
    outage: Duration,
    call: Call,
) -> (Report, Vec<u64>) {
    let clock = VirtualClock::new();
    let engine = Engine::with_clock(MemoryStore::new(), clock.clone()).poll_every(None);
    let server =
        Server::start(move |request| match clock.now().since(Timestamp::default()) < outage {
            true => Answer::new(status, json!({"error": {"type": kind, "message": "Busy"}})),
            false => request.reply(Say::text("Back")),
        });
    let model = connect(endpoint(api, &server).with_provider(provider));
    let waits = Arc::new(Mutex::new(Vec::new()));
    let shown = waits.clone();
    let run = engine.run("night").budget(Usd::dollars(1)).on_activity(move |activity| {
        if let ActivityKind::Waiting { why, wait, .. } = activity.kind() {
            assert!(why.contains("Busy"));
            shown.lock().unwrap().push(wait.as_secs());
        }
    });
    let ask = async |cx: Context| cx.complete(call.clone(), &model, &Request::new("Go", 50)).await;
    (run.function(ask).await.unwrap(), waits.lock().unwrap().clone())
}

const OVERLOADED: (Api, &str, u16, &str) = (Api::Anthropic, "anthropic", 529, "overloaded_error");

#[tokio::test]
async fn ten_minutes_of_refusals_cost_nothing_and_the_run_ends_by_itself() {
    let refusals = [
        OVERLOADED,
        (Api::OpenAi, "vllm", 429, "rate_limit"),
        (Api::Responses, "openai", 503, "server_is_overloaded"),
        (Api::OpenAi, "google", 503, "UNAVAILABLE"),
    ];
    for refusal in refusals {
        let (report, waits) = through(refusal, 10 * MINUTE, "ask".into()).await;
        assert_eq!((report.status(), report.presumed().is_zero()), (Status::Completed, true));
        assert_eq!(report.spend().to_string(), "$0.00012 and 110 tokens");
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 120, 120, 120, 120]);
    }
}

#[tokio::test]
async fn an_outage_is_waited_for_one_night_or_as_long_as_the_call_says() {
    for (call, minutes) in [("ask".into(), 480), (Call::new("ask").patience(3 * MINUTE), 3)] {
        let (report, _) = through(OVERLOADED, Duration::MAX, call).await;
        assert_eq!((report.status(), report.elapsed()), (Status::Error, minutes * MINUTE));
        assert!(report.spend().is_zero() && report.reason().unwrap().ends_with("try again later"));
    }
}

#[tokio::test]
async fn failures_that_may_be_billed_get_five_attempts_in_about_an_hour() {
    let behind_a_gateway = (Api::Anthropic, "gateway", 529, "overloaded_error");
    let (report, waits) = through(behind_a_gateway, Duration::MAX, "ask".into()).await;
    assert_eq!((report.status(), waits), (Status::Error, vec![2, 10, 300, 3600]));
    assert!(report.presumed() == report.spend() && report.spend().tokens() > 5 * 2048);
}
