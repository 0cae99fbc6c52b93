use std::fmt::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flyball_contracts::Usd;
use flyball_contracts::model::{Finish, Message, Model, Request};
use flyball_engine::{EventKind, ok};
use flyball_models::{Api, ErrorKind, HttpModel};
use flyball_tests::server::{Answer, Say, Server};
use serde_json::json;

use crate::{KEY, connect, endpoint};

fn waiting(status: u16, header: &str) -> Answer {
    Answer::Http(status, format!("retry-after: {header}\r\n"), "slow down".into())
}

#[tokio::test]
async fn each_failure_has_its_cost_and_says_whether_to_retry() {
    let error = |status, error| Answer::new(status, json!({"error": error}));
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
    let long = json!({"prompt_tokens": 10, "completion_tokens": 500});
    let answers = [
        waiting(429, "7"),
        waiting(429, "-1e999"),
        error(429, json!({"type": "insufficient_quota", "message": "No money"})),
        error(
            429,
            json!({"message": "Limit", "details": {"error_code": "enforced_spend_limit_reached"}}),
        ),
        error(402, json!("Pay")),
        waiting(402, "1.5"),
        error(401, json!({"message": format!("Bad key {KEY}.")})),
        error(400, json!({"message": "Bad schema"})),
        Answer::Http(307, "location: /elsewhere\r\n".into(), String::new()),
        Answer::new(500, "<html>"),
        waiting(529, "2"),
        error(200, json!({"code": 502, "message": "Upstream"})),
        error(200, json!({"code": 403, "message": "Flagged"})),
        Answer::new(200, json!({"choices": [{"error": {"message": "Died"}}], "usage": usage})),
        Answer::new(
            200,
            json!({"choices": [{"message": {"content": "On and on"}}], "usage": long}),
        ),
        Answer::new(200, "{\"choices\": "),
        Answer::new(200, "[]"),
        Answer::new(200, "x".repeat(5 << 20)),
        Answer::CutOff,
        Answer::Silence,
    ];
    let mut table = String::new();
    for answer in answers {
        let server = Server::start(move |_| answer.clone());
        let model = connect(endpoint(Api::OpenAi, &server).with_timeout(Duration::from_secs(2)));
        let error = model.complete(&Request::new("Go", 50)).await.unwrap_err();
        assert_eq!(server.received().len(), 1);
        let message = error.to_string().replace(&format!("scripted at {}: ", server.url()), "");
        writeln!(table, "{message}\n  cost {:?}, retry {:?}", error.cost(), error.retry_after())
            .unwrap();
    }
    insta::assert_snapshot!(table);
}

#[tokio::test]
async fn a_request_that_is_never_taken_costs_nothing() {
    let server =
        Server::start(|_| Answer::new(400, r#"{"error": {"type": "exceed_context_size_error"}}"#));
    let endpoint = endpoint(Api::OpenAi, &server);
    let reply = connect(endpoint.clone()).complete(&Request::new("Go", 50)).await.unwrap();
    assert!(reply.finish() == Finish::ContextFull && reply.cost().unwrap().is_zero());

    // The server speaks no TLS, so no connection is made.
    let secure = endpoint.clone().with_base_url(&server.url().replace("http", "https")).unwrap();
    let error = connect(secure).complete(&Request::new("Go", 50)).await.unwrap_err();
    assert!(error.cost().unwrap().is_zero() && error.retry_after().is_some(), "{error}");

    assert_eq!(HttpModel::new(endpoint, |_| None).unwrap_err().kind(), ErrorKind::Key);
}

#[tokio::test]
async fn retries_go_through_the_ledger_and_wait_as_told() {
    let count = AtomicUsize::new(0);
    let server = Server::start(move |request| match count.fetch_add(1, Ordering::SeqCst) {
        0 => waiting(429, "90"),
        1 => Answer::new(500, ""),
        2 => request.reply(Say::text("Hello")),
        _ => waiting(429, "36000"),
    });
    let (model, request) = (connect(endpoint(Api::Anthropic, &server)), Request::new("Go", 50));
    let run = async |id| {
        let ask =
            async |cx: flyball_engine::Context| ok(cx.complete("ask", &model, &request).await?);
        flyball_testkit::engine().run(id).budget(Usd::dollars(1)).function(ask).await.unwrap()
    };
    let report = run("first").await;
    assert_eq!(report.presumed(), model.bound(&request).unwrap());
    assert_eq!(report.spend().tokens(), report.presumed().tokens() + 110);
    assert_eq!(report.elapsed(), Duration::from_secs(92));

    let report = run("second").await;
    assert!(
        report.reason().unwrap().ends_with("try again in 600 minutes") && report.spend().is_zero()
    );
    assert_eq!(server.received().len(), 4);
}

#[tokio::test]
async fn a_conversation_is_recorded_once() {
    let server = Server::start(|request| request.reply(Say::text("More")));
    let (model, engine) = (connect(endpoint(Api::OpenAi, &server)), flyball_testkit::engine());
    let talk = async |cx: flyball_engine::Context| {
        let mut request = Request::new("x".repeat(1000), 50);
        for _ in 0..30 {
            let reply = Message::Assistant(cx.complete("turn", &model, &request).await?);
            request = request.with_message(reply).with_message(Message::User("y".repeat(1000)));
        }
        ok(())
    };
    engine.run("talk").function(talk).await.unwrap().output::<()>().unwrap();
    let history = engine.history("talk").await.unwrap();
    let sizes = history.iter().filter_map(|event| match event.kind() {
        EventKind::Reserved { request, .. } => Some(request.json().len()),
        _ => None,
    });
    assert!((30_000..35_000).contains(&sizes.sum::<usize>()));
    assert_eq!(server.received()[29].turn(), 29);
}
