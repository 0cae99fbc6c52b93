//! Servers that have most of OpenAI's API.

use flyball_contracts::model::{Model, Request};
use flyball_models::Api;
use flyball_tests::server::{Answer, Received, Say, Server};
use serde_json::{Value, json};

use crate::{APIS, connect, endpoint};

fn question() -> Request {
    let schema =
        json!({"type": "object", "required": ["sum"], "properties": {"sum": {"type": "integer"}}});
    Request::new("Add", 50).with_schema(schema)
}

fn format_of(request: &Received) -> &str {
    let places = ["/response_format/type", "/text/format/type", "/output_config/format/type"];
    places.iter().find_map(|place| request.body.pointer(place)?.as_str()).unwrap_or("none")
}

#[tokio::test]
async fn a_format_that_is_refused_gives_way_to_a_weaker_one_within_the_bound_and_for_good() {
    let cases = [
        (Api::OpenAi, "json_object", &["json_schema", "json_object", "json_object"][..]),
        (Api::OpenAi, "none", &["json_schema", "json_object", "none", "none"]),
        (Api::Responses, "none", &["json_schema", "json_object", "none", "none"]),
        (Api::Anthropic, "none", &["json_schema", "none", "none"]),
    ];
    for (api, taken, tried) in cases {
        let server = Server::start(move |request| match format_of(request) == taken {
            true => request.reply(Say::text(json!({"sum": 3}))),
            false => Answer::bad_request("Unsupported parameter"),
        });
        let model = connect(endpoint(api, &server));
        let bound = model.bound(&question()).unwrap().tokens();
        for _ in 0..2 {
            let reply = model.stream(&question(), &mut |_| ()).await.unwrap();
            assert_eq!(reply.parse::<Value>().unwrap()["sum"], 3);
        }
        let sent = server.received();
        assert_eq!(sent.iter().map(format_of).collect::<Vec<_>>(), tried);
        assert!(sent.last().unwrap().has(r#"JSON that fits this schema: {"#));
        let bytes = sent.iter().map(|it| it.headers["content-length"].parse::<u64>().unwrap());
        assert!(bytes.max().unwrap() + 2048 + 50 <= bound);
    }
}

#[tokio::test]
async fn a_refusal_that_no_format_cures_is_shown_and_weakens_nothing() {
    let server =
        Server::start(|request| Answer::bad_request(&format!("Not {}", format_of(request))));
    let model = connect(endpoint(Api::OpenAi, &server));
    for _ in 0..2 {
        let error = model.complete(&question()).await.unwrap_err();
        assert!(error.to_string().ends_with("Not json_schema") && error.cost().unwrap().is_zero());
    }
}

#[tokio::test]
async fn a_server_that_refuses_or_ignores_a_stream_is_still_heard() {
    for (api, refuses) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let server = Server::start(move |request| match request.is_streamed() && refuses {
            true => Answer::bad_request("Unknown field: stream_options"),
            false => Answer::new(200, request.body_of(Say::text("Hi"), 100, 10)),
        });
        let (model, mut pieces) = (connect(endpoint(api, &server)), 0);
        for _ in 0..2 {
            let reply = model.stream(&Request::new("Go", 50), &mut |_| pieces += 1).await.unwrap();
            assert_eq!((reply.text(), reply.cost().unwrap().tokens()), ("Hi", 110));
        }
        assert_eq!((pieces, server.received().len()), (2, if refuses { 3 } else { 2 }));
    }
}

#[tokio::test]
async fn a_sound_answer_is_understood_in_each_common_shape() {
    let answer = r#"{"sum": 3}"#;
    let choices = [
        json!({"message": {"content": [{"type": "text", "text": answer}]}}),
        json!({"message": {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": answer}]}}),
        json!({"message": {"content": null, "reasoning_content": answer}, "finish_reason": "stop"}),
        json!({"message": {"content": answer, "reasoning": "Hm", "tool_calls": null}, "finish_reason": "STOP"}),
        json!({"message": {"content": answer, "refusal": ""}, "finish_reason": "end_turn"}),
    ];
    for choice in choices {
        let body = json!({"choices": [choice]});
        let server = Server::start(move |_| Answer::new(200, &body));
        let reply = connect(endpoint(Api::OpenAi, &server)).complete(&question()).await.unwrap();
        assert_eq!(reply.parse::<Value>().unwrap()["sum"], 3, "{reply:?}");
    }
    let function = json!({"name": "read", "arguments": {"path": "a"}});
    for message in [
        json!({"function_call": function}),
        json!({"tool_calls": [{"id": "", "function": function}]}),
    ] {
        let server =
            Server::start(move |_| Answer::new(200, json!({"choices": [{"message": message}]})));
        let reply = connect(endpoint(Api::OpenAi, &server)).complete(&question()).await.unwrap();
        let call = &reply.tool_calls()[0];
        assert_eq!(
            (call.id(), call.name(), call.arguments()),
            ("call_0", "read", &json!({"path": "a"}))
        );
    }
}

#[tokio::test]
async fn a_reply_of_an_unknown_shape_is_shown_and_is_paid_for_twice_at_most() {
    let body = json!({"choices": [{"message": {"content": {"verdict": "sound"}}}]});
    let server = Server::start(move |_| Answer::new(200, &body));
    let model = connect(endpoint(Api::OpenAi, &server));
    for may_pass in [true, false] {
        let error = model.complete(&question()).await.unwrap_err();
        assert!(error.to_string().contains(r#"{"verdict":"sound"}"#), "{error}");
        assert_eq!(error.retry_after().is_some(), may_pass);
    }
}
