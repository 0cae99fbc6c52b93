//! Bounds that build on what the server has counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flyball_contracts::model::{Message, Model, Reply, Request};
use flyball_contracts::{ToolSpec, Usd};
use flyball_engine::{Context, Result, Status};
use flyball_models::{Api, Rates};
use flyball_tests::server::{Received, Say, Server};
use serde_json::json;

use crate::{APIS, connect, endpoint};

fn bytes_of(request: &Received) -> u64 {
    request.headers["content-length"].parse().unwrap()
}

fn continued(request: Request, reply: Reply, text: String) -> Request {
    request.with_message(Message::Assistant(reply)).with_message(Message::User(text))
}

#[tokio::test]
async fn one_long_conversation_at_four_bytes_a_token_spends_over_four_fifths_of_its_budget() {
    for api in APIS {
        let nanos = Arc::new(AtomicU64::new(0));
        let billed = nanos.clone();
        let server = Server::start(move |request| {
            let input = bytes_of(request) / 4;
            billed.fetch_add(input * 2000 + 500 * 10_000, Ordering::SeqCst);
            request.reply_using(Say::text("More").thoughtfully(), input, 500)
        });
        let rates = Rates::new(Usd::dollars(2), Usd::dollars(10));
        let model = connect(endpoint(api, &server).with_rates(rates));
        let talk = async |cx: Context| -> Result<()> {
            let mut request = Request::new("word ".repeat(1600), 4096);
            loop {
                let reply = cx.complete("turn", &model, &request).await?;
                request = continued(request, reply, "word ".repeat(1600));
            }
        };
        let engine = flyball_testkit::engine();
        let report = engine.run("talk").budget(Usd::dollars(1)).function(talk).await.unwrap();
        let bill = Usd::nanos(nanos.load(Ordering::SeqCst));
        assert_eq!((report.status(), report.spend().usd()), (Status::OutOfBudget, bill));
        assert!((Usd::cents(80)..=Usd::dollars(1)).contains(&bill), "{api:?}: {bill}");
    }
}

/// The server counts old text cheaply and each new byte as a token, and expands all the reasoning.
#[tokio::test]
async fn a_bound_holds_when_what_is_new_is_as_dear_as_it_can_be() {
    for api in APIS {
        let (first, count) = (AtomicU64::new(0), AtomicU64::new(0));
        let server = Server::start(move |request| {
            let _ =
                first.compare_exchange(0, bytes_of(request), Ordering::SeqCst, Ordering::SeqCst);
            let (first, turns) =
                (first.load(Ordering::SeqCst), count.fetch_add(1, Ordering::SeqCst));
            let input = first / 5 + (bytes_of(request) - first) + turns * request.cap();
            request.reply_using(Say::text("More").thoughtfully(), input, request.cap())
        });
        let (model, mut random) = (connect(endpoint(api, &server)), fastrand::Rng::with_seed(7));
        let mut request = Request::new("word ".repeat(10_000), 5000);
        for turn in 0..6 {
            let bound = model.bound(&request).unwrap();
            let reply = model.stream(&request, &mut |_| ()).await.unwrap();
            let cost = reply.cost().unwrap();
            assert!(cost.usd() <= bound.usd() && cost.tokens() <= bound.tokens(), "{api:?}");
            assert!(
                turn == 0 || bound.tokens() < cost.tokens() + 2200,
                "{api:?}: {bound} for {cost}"
            );
            request = continued(request, reply, "\"字\n".repeat(random.usize(..3000)));
        }
    }
}

#[tokio::test]
async fn a_count_is_not_built_on_if_it_is_of_another_request_or_cannot_be_right() {
    let server = Server::start(|request| {
        let tokens = if request.has("cached") { 5 } else { bytes_of(request) / 4 };
        request.reply_using(Say::text("More"), tokens, 10)
    });
    let (long, own) = ("word ".repeat(8000), endpoint(Api::OpenAi, &server));
    let model = connect(own.clone());
    let reply = model.complete(&Request::new(&long, 50)).await.unwrap();
    let after = |start: Request| continued(start, reply.clone(), "Go on".to_owned());
    let same = after(Request::new(&long, 50));
    assert!(model.bound(&same).unwrap().tokens() < 13_000);

    let tool = ToolSpec::new("read", "Reads", json!({"type": "object"})).unwrap();
    let cached = Request::new(format!("cached {long}"), 50);
    let undercounted = model.complete(&cached).await.unwrap();
    let changed = [
        after(Request::new(long.replace("word", "字x"), 50)),
        same.clone().with_system("Be brief"),
        same.clone().with_tool(tool),
        continued(cached, undercounted, "Go on".to_owned()),
    ];
    let mut bounds = changed.map(|request| model.bound(&request).unwrap().tokens()).to_vec();
    bounds.push(connect(own.with_provider("other")).bound(&same).unwrap().tokens());
    assert!(bounds.iter().all(|tokens| *tokens > 42_000), "{bounds:?}");
}
