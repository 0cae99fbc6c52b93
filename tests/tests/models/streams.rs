//! Streams: whole, broken, and in the shapes that servers really send.

use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_contracts::Usd;
use flyball_contracts::model::{Delta, Finish, Message, Model, ModelError, Reply, Request};
use flyball_engine::{ActivityKind, Context, EventKind};
use flyball_models::Api;
use flyball_tests::server::{Answer, Ending, Received, Say, Server};
use serde_json::{Value, json};

use crate::{APIS, connect, endpoint};

fn two_calls() -> Say {
    Say::Calls(vec![("read", json!({"path": "é"})), ("list", json!({}))]).thoughtfully()
}

#[tokio::test]
async fn a_streamed_reply_is_the_unstreamed_one_and_its_pieces_add_up_to_it() {
    let cases = [
        (Say::text("Grüße aus Köln").thoughtfully(), "Let me see.", "Grüße aus Köln", ""),
        (two_calls(), "Let me see.", "", r#"read{"path":"é"}list{}"#),
    ];
    for (api, (say, thought, text, calls)) in
        APIS.iter().flat_map(|api| cases.clone().map(|it| (*api, it)))
    {
        let server = Server::start(move |request| request.reply(say.clone()));
        let (model, request) = (connect(endpoint(api, &server)), Request::new("Go", 50));
        let (mut seen, mut pieces) = (<[String; 3]>::default(), 0);
        let mut on_delta = |delta: Delta<'_>| {
            pieces += 1;
            match delta {
                Delta::Reasoning(piece) => seen[0] += piece,
                Delta::Text(piece) => seen[1] += piece,
                Delta::ToolCall(piece) | Delta::Arguments(piece) => seen[2] += piece,
                _ => unreachable!(),
            }
        };
        let streamed = model.stream(&request, &mut on_delta).await.unwrap();
        assert_eq!(seen, [thought, text, calls], "{api:?}");
        assert!(pieces >= 4);
        assert_eq!(streamed, model.complete(&request).await.unwrap());
        assert_eq!(
            server.received().iter().map(Received::is_streamed).collect::<Vec<_>>(),
            [true, false]
        );

        let stored: Reply = serde_json::from_value(json!(streamed)).unwrap();
        model.complete(&request.with_message(Message::Assistant(stored))).await.unwrap();
        let next = server.received().pop().unwrap();
        assert!(
            next.turn() == 1 && next.has_all_signatures() && next.has(thought),
            "{}",
            next.body
        );
    }
}

#[tokio::test]
async fn a_run_shows_the_pieces_once_and_records_only_the_reply() {
    let server = Server::start(|request| request.reply(Say::text("One two")));
    let (model, engine) = (connect(endpoint(Api::Responses, &server)), flyball_testkit::engine());
    let agent = async |cx: Context| {
        let reply = cx.complete("count", &Arc::new(&model), &Request::new("Go", 50)).await?;
        cx.ask::<bool>("fine", reply.text()).await
    };
    let seen = Arc::new(Mutex::new(Vec::new()));
    for _ in 0..2 {
        let seen = seen.clone();
        let run = engine.run("r").on_activity(move |activity| {
            if let ActivityKind::Delta(Delta::Text(piece)) = activity.kind() {
                seen.lock().unwrap().push(format!(
                    "{} {}: {piece}",
                    activity.call(),
                    activity.attempt()
                ));
            }
        });
        run.function(agent).await.unwrap();
    }
    assert_eq!(*seen.lock().unwrap(), ["count 1: One ", "count 1: two"]);
    let history = engine.history("r").await.unwrap();
    assert_eq!(
        history.iter().filter(|it| matches!(it.kind(), EventKind::Settled { .. })).count(),
        1
    );
}

async fn stream(
    api: Api,
    provider: &str,
    script: impl Fn(&Received) -> Answer + Send + Sync + 'static,
) -> Result<Reply, ModelError> {
    let server = Server::start(script);
    let endpoint = endpoint(api, &server).with_provider(provider);
    let model = connect(endpoint.with_silence_timeout(Duration::from_secs(1)));
    model.stream(&Request::new("Go", 50), &mut |_| ()).await
}

#[tokio::test]
async fn wherever_a_stream_breaks_it_gives_the_whole_reply_or_none_and_is_never_undercharged() {
    for (api, provider) in APIS.into_iter().zip(["openai", "anthropic", "openai"]) {
        let whole = stream(api, provider, |request| request.reply(two_calls())).await.unwrap();
        let mut failures = 0;
        for (length, ending) in (0..20).flat_map(|it| [(it, Ending::Break), (it, Ending::Orderly)])
        {
            let cut = move |request: &Received| {
                let events = request.events(&request.body_of(two_calls(), 100, 10));
                Answer::Events(events.into_iter().take(length).collect(), ending)
            };
            let result = stream(api, provider, cut).await;
            let cost = result.as_ref().map_or_else(ModelError::cost, Reply::cost);
            assert!(
                cost.is_none_or(|cost| cost.usd() >= whole.cost().unwrap().usd()),
                "{api:?} {length}"
            );
            match result {
                Ok(reply) => assert_eq!(reply.tool_calls(), whole.tool_calls(), "{api:?} {length}"),
                Err(error) => failures += u32::from(error.retry_after().is_some()),
            }
        }
        assert!((20..40).contains(&failures), "{api:?}: {failures}");
    }
}

#[tokio::test]
async fn a_stream_that_fails_is_charged_as_its_provider_would_bill_it() {
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let failed = |code, usage: Value| {
        let response =
            json!({"status": "failed", "error": {"code": code, "message": code}, "usage": usage});
        Some(json!({"type": "response.failed", "response": response}))
    };
    let counted = json!({"input_tokens": 100, "output_tokens": 7});
    let so_far = json!({"choices": [{"delta": {}}], "usage": {"prompt_tokens": 100, "completion_tokens": 1}});
    // Each has so many sound events, then perhaps one more, and then silence.
    let cases = [
        ("silence", Api::Anthropic, "anthropic", 4, None),
        ("silence behind a gateway", Api::Anthropic, "gateway", 4, None),
        ("overloaded at once", Api::Anthropic, "anthropic", 2, Some(overloaded.clone())),
        ("overloaded while writing", Api::Anthropic, "anthropic", 4, Some(overloaded.clone())),
        ("overloaded behind a gateway", Api::Anthropic, "gateway", 2, Some(overloaded)),
        ("silence after a count so far", Api::OpenAi, "google", 2, Some(so_far)),
        (
            "an error",
            Api::OpenAi,
            "openrouter",
            2,
            Some(json!({"error": {"code": 502, "message": "Upstream"}})),
        ),
        ("a rate limit", Api::Responses, "openai", 1, failed("rate_limit_exceeded", Value::Null)),
        ("no quota", Api::Responses, "openai", 1, failed("insufficient_quota", Value::Null)),
        ("a failure", Api::Responses, "openai", 3, failed("server_error", Value::Null)),
        ("a counted failure", Api::Responses, "openai", 3, failed("server_error", counted)),
    ];
    let results = cases.map(async |(name, api, provider, length, last)| {
        let script = move |request: &Received| {
            let events = request.events(&request.body_of(Say::text("Hello"), 100, 10)).into_iter();
            let events = events.take(length).chain(last.as_ref().map(Value::to_string));
            Answer::Events(events.collect(), Ending::Silence)
        };
        (name, api, stream(api, provider, script).await.unwrap_err())
    });
    let mut table = String::new();
    for (name, api, error) in futures_util::future::join_all(results).await {
        let (message, may_pass) = (error.to_string(), error.retry_after().is_some());
        let cost = error.cost().map_or("its bound".to_owned(), |cost| cost.to_string());
        let message = message.split_once(": ").unwrap().1;
        writeln!(table, "{api:?}, {name}: {message}\n  costs {cost}; may pass: {may_pass}")
            .unwrap();
    }
    insta::assert_snapshot!(table);
}

#[tokio::test]
async fn a_request_that_is_too_long_may_be_refused_inside_a_stream() {
    let error = json!({"type": "error", "code": "context_length_exceeded", "message": "Too long"});
    let script = move |_: &Received| Answer::Events(vec![error.to_string()], Ending::Orderly);
    let reply = stream(Api::Responses, "openai", script).await.unwrap();
    assert_eq!((reply.finish(), reply.cost().unwrap().usd()), (Finish::ContextFull, Usd::ZERO));
}

/// The message that goes back to a server which has streamed these deltas.
async fn echo_of(deltas: Value) -> Value {
    let server = Server::start(move |request| {
        let deltas = deltas.as_array().unwrap().iter();
        let events = deltas.map(|delta| json!({"choices": [{"delta": delta}]}).to_string());
        match request.turn() {
            0 => Answer::Events(events.chain(["[DONE]".to_owned()]).collect(), Ending::Orderly),
            _ => request.reply(Say::text("Fine")),
        }
    });
    let (model, request) = (connect(endpoint(Api::OpenAi, &server)), Request::new("Go", 50));
    let reply = model.stream(&request, &mut |_| ()).await.unwrap();
    model.stream(&request.with_message(Message::Assistant(reply)), &mut |_| ()).await.unwrap();
    let next = server.received().pop().unwrap();
    assert!(
        !next.is_streamed(),
        "a server that counts nothing in a stream is asked for none again"
    );
    next.body["messages"][1].clone()
}

#[tokio::test]
async fn calls_with_no_index_or_the_same_one_stay_apart_and_keep_a_signature_that_comes_alone() {
    let signature = json!({"google": {"thought_signature": "s"}});
    for index in [Value::Null, json!(0)] {
        let piece = |mut piece: Value| {
            piece["index"] = index.clone();
            json!({"tool_calls": [piece]})
        };
        let message = echo_of(json!([
            piece(json!({"id": "a", "function": {"name": "read", "arguments": "{\"pa"}})),
            piece(json!({"function": {"arguments": "th\":1}"}})),
            piece(json!({"extra_content": signature})),
            piece(json!({"id": "b", "function": {"name": "list", "arguments": "{}"}})),
        ]))
        .await;
        let expected = json!([
            {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{\"path\":1}"}, "extra_content": signature},
            {"id": "b", "type": "function", "function": {"name": "list", "arguments": "{}"}},
        ]);
        assert_eq!(message["tool_calls"], expected);
    }
}

#[tokio::test]
async fn blocks_of_reasoning_are_joined_as_they_are_unstreamed() {
    let detail = |kind: &str, key: &str, text: &str| json!({"role": "assistant", "reasoning_details": [{"type": kind, key: text, "format": "f", "index": 0}]});
    let message = echo_of(json!([
        detail("reasoning.text", "text", "Let "),
        detail("reasoning.text", "text", "me"),
        detail("reasoning.text", "signature", "s"),
        detail("reasoning.encrypted", "data", "x"),
        detail("reasoning.encrypted", "data", "y"),
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
        {"content": "Ye"},
        {"content": "s"},
    ]))
    .await;
    let details = json!([
        {"type": "reasoning.text", "text": "Let me", "signature": "s", "format": "f", "index": 0},
        {"type": "reasoning.encrypted", "data": "x", "format": "f", "index": 0},
        {"type": "reasoning.encrypted", "data": "y", "format": "f", "index": 0},
    ]);
    assert_eq!((&message["role"], &message["reasoning_details"]), (&json!("assistant"), &details));
    assert_eq!(message["content"][1], json!({"type": "text", "text": "Yes"}));
}
