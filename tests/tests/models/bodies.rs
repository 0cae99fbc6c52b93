use flyball_contracts::model::{Finish, Message, Model, Reply, Request, ToolCall};
use flyball_contracts::{ToolSpec, Usd};
use flyball_models::{Api, Endpoint};
use flyball_tests::server::{Answer, Say, Server};
use serde_json::{Value, json};

use crate::{APIS, KEY, connect, endpoint};

fn schema() -> Value {
    let n = json!({"type": "integer", "minimum": 1});
    json!({"type": "object", "required": ["minimum"], "properties": {"minimum": n}})
}

fn conversation() -> Request {
    let calls = Reply::new("")
        .with_tool_call(ToolCall::new("1", "read", json!({"path": "a"})))
        .with_tool_call(ToolCall::new("2", "read", json!("{\"pa")));
    let result = |call: &str| Message::tool_result(call, "text");
    Request::new("Go", 50)
        .with_system("Be brief")
        .with_tool(ToolSpec::new("read", "Reads", json!({"type": "object"})).unwrap())
        .with_message(Message::Assistant(calls))
        .with_message(result("1"))
        .with_message(result("2"))
        .with_schema(schema())
}

#[tokio::test]
async fn each_provider_gets_a_cap_a_schema_that_it_takes_and_its_own_guards() {
    let server = Server::start(|request| request.reply(Say::call("read", json!({"path": "b"}))));
    let providers = [
        (Api::OpenAi, "vllm"),
        (Api::OpenAi, "openai"),
        (Api::OpenAi, "openrouter"),
        (Api::Anthropic, "anthropic"),
        (Api::Responses, "openai"),
        (Api::OpenAi, "deepseek"),
    ];
    let mut bodies = String::new();
    for (api, provider) in providers {
        let model = connect(endpoint(api, &server).with_provider(provider));
        let reply = model.complete(&conversation()).await.unwrap();
        assert_eq!(reply.tool_calls()[0].arguments(), &json!({"path": "b"}));
        assert_eq!(reply.cost().unwrap().to_string(), "$0.00012 and 110 tokens");

        let mut sent = server.received().pop().unwrap();
        let key = if sent.is_anthropic() { "x-api-key" } else { "authorization" };
        assert!(sent.headers[key].ends_with(KEY) && !format!("{model:?}").contains(KEY));
        let bytes: u64 = sent.headers["content-length"].parse().unwrap();
        // The bound also covers the few bytes that a stream or a weaker format would add.
        let spare = model.bound(&conversation()).unwrap().tokens() - (bytes + 2048 + 50);
        assert!(spare < 120, "{spare}");
        sent.body.sort_all_objects();
        bodies += &format!("{provider} {}\n", sent.path);
        bodies.extend(
            sent.body.as_object().unwrap().iter().map(|(key, it)| format!("  {key}: {it}\n")),
        );
    }
    insta::assert_snapshot!(bodies);
}

#[tokio::test]
async fn a_reply_is_held_to_the_whole_schema_whatever_the_server_does() {
    let cases = [
        (r#"{"minimum": 2}"#, None),
        (r#"{"minimum": 0}"#, Some("at $/minimum: value is less than the minimum of 1")),
        ("```json\n{\"minimum\": 2}\n```\n", None),
        ("{}", Some("\"minimum\" is a required property")),
        ("Sure! Two.", Some("not plain JSON")),
        ("Sure! {}", Some("required property")),
        ("Here:\n```json\n{\"minimum\": 2}\n```\nAnything {else}?", None),
        ("<think>Is {this} sound? Not {\"minimum\": 7}.</think>\n{\"minimum\": 2}", None),
        ("Is it {\"minimum\": 7}?</think>```json\n{\"minimum\": 2}```", None),
        ("<think>Perhaps {\"minimum\": 7}", Some("has no answer")),
        (r#"{"minimum": 2, "note": "a </think> in a string"}"#, None),
        (r#"Either {"minimum": 2} or {"minimum": 3}"#, Some("several different answers")),
        (r#"The file says {"minimum": 2}, but I disagree."#, Some("not plain JSON")),
        (r#"My answer is {"minimum": 2}."#, None),
        (r#"{"outer": {"minimum": 2}, "and": "#, Some("not plain JSON")),
    ];
    for (api, (text, flaw)) in APIS.into_iter().flat_map(|api| cases.map(|it| (api, it))) {
        let server = Server::start(move |request| request.reply(Say::text(text)));
        let request = Request::new("Go", 50).with_schema(schema());
        let reply = connect(endpoint(api, &server)).complete(&request).await.unwrap();
        match (reply.parse::<Value>(), flaw) {
            (Ok(value), None) => assert_eq!(value["minimum"], 2),
            (Err(error), Some(flaw)) => assert!(error.to_string().contains(flaw), "{error}"),
            other => panic!("{other:?}"),
        }
        assert!(reply.cost().is_some());
    }
}

async fn reply_to(api: Api, provider: &str, body: Value) -> Reply {
    let server = Server::start(move |_| Answer::new(200, &body));
    connect(endpoint(api, &server).with_provider(provider))
        .complete(&Request::new("Go", 50))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_reply_that_is_cut_off_is_paid_for_and_is_no_answer() {
    let call = json!({"id": "1", "function": {"name": "edit", "arguments": "{\"pa"}});
    let choice =
        json!({"message": {"content": "{}", "tool_calls": [call]}, "finish_reason": "length"});
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 50});
    let reply = reply_to(Api::OpenAi, "vllm", json!({"choices": [choice], "usage": usage})).await;
    assert_eq!((reply.finish(), reply.cost().unwrap().tokens()), (Finish::CutOff, 60));
    assert!(reply.parse::<Value>().is_err());

    let reply =
        reply_to(Api::Anthropic, "anthropic", json!({"content": [], "stop_reason": "refusal"}))
            .await;
    assert_eq!((reply.finish(), reply.cost()), (Finish::Refused, None));
}

#[tokio::test]
async fn openrouters_own_charge_counts_with_the_upstream_part_of_a_users_key() {
    for (is_byok, cents) in [(false, 1), (true, 21)] {
        let usage = json!({
            "prompt_tokens": 10, "completion_tokens": 5, "cost": 0.01, "is_byok": is_byok,
            "cost_details": {"upstream_inference_cost": 0.2},
        });
        let body = json!({"choices": [{"message": {"content": "hi"}}], "usage": usage});
        assert_eq!(
            reply_to(Api::OpenAi, "openrouter", body).await.cost().unwrap().usd(),
            Usd::cents(cents)
        );
    }
}

#[tokio::test]
async fn signed_thinking_goes_back_as_it_came() {
    let content = json!([
        {"type": "thinking", "thinking": "Hm", "signature": "s"},
        {"type": "tool_use", "id": "1", "name": "read", "input": {}},
    ]);
    let reply = reply_to(
        Api::Anthropic,
        "anthropic",
        json!({"content": content, "stop_reason": "tool_use"}),
    )
    .await;
    let stored: Reply = serde_json::from_value(json!(reply)).unwrap();

    let server = Server::start(|request| request.reply(Say::text("ok")));
    let request = Request::new("Go", 50).with_message(Message::Assistant(stored));
    connect(endpoint(Api::Anthropic, &server)).complete(&request).await.unwrap();
    assert_eq!(server.received()[0].body["messages"][1]["content"], content);
}

#[tokio::test]
async fn a_schema_that_could_not_be_enforced_is_a_flaw_and_no_cut_off() {
    let content = json!([{"type": "tool_use", "id": "1", "name": "read", "input": {}}]);
    let body = json!({"content": content, "stop_reason": "schema_enforcement_failed"});
    let reply = reply_to(Api::Anthropic, "anthropic", body).await;
    assert_eq!((reply.finish(), reply.tool_calls().len()), (Finish::Complete, 0));
    assert!(reply.parse::<Value>().unwrap_err().to_string().contains("does not fit its schema"));
}

#[tokio::test]
async fn a_workspace_that_runs_in_one_region_pays_a_tenth_more_within_the_bound() {
    let server = Server::start(|request| {
        let bytes: u64 = request.headers["content-length"].parse().unwrap();
        let mut body = request.body_of(Say::text("Hi"), 0, 50);
        body["usage"]["cache_creation_input_tokens"] = (bytes + 2048).into();
        body["usage"]["inference_geo"] = "us".into();
        Answer::Reply(body)
    });
    let request = Request::new("Go", 50);
    for (percent, tenths) in [(100, 11), (110, 11), (200, 22)] {
        let model = connect(endpoint(Api::Anthropic, &server).with_price_percent(percent));
        let reply = model.stream(&request, &mut |_| ()).await.unwrap();
        let (input, cost) = (reply.usage().unwrap().input(), reply.cost().unwrap());
        assert_eq!(cost.usd(), Usd::nanos((input * 1250 + 50 * 2000) * tenths / 10));
        assert_eq!(model.bound(&request).unwrap(), cost);
    }
}

#[tokio::test]
async fn openrouter_may_choose_a_host_that_is_a_quarter_dearer_and_the_bound_allows_for_it() {
    let server =
        Server::start(|_| Answer::new(404, json!({"error": {"message": "No endpoints found"}})));
    let listed = Endpoint::named("openrouter/anthropic/claude-haiku-4.5").unwrap();
    let listed = listed.with_base_url(&server.url()).unwrap().with_key_env("KEY").unwrap();
    let (model, request) = (connect(listed), Request::new("Go", 1_000_000));
    let error = model.complete(&request).await.unwrap_err().to_string();
    assert!(error.contains("`price_percent`") && !error.contains("check the address"), "{error}");
    let highest = &server.received()[0].body["provider"]["max_price"];
    assert_eq!(*highest, json!({"prompt": 1.25, "completion": 6.25}));
    assert!(model.bound(&request).unwrap().usd() > Usd::cents(625));
}
