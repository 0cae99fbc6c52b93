use flyball_contracts::Usd;
use flyball_models::metering::Tariff;
use flyball_models::{Endpoint, Rates};
use flyball_tests::fuzz::fuzz;
use flyball_tests::server::{Received, Say};
use serde_json::{Value, json};

use super::Wire::{Chat, Gemini, Messages, Responses};
use super::*;

fn tariff(wire: Wire, provider: &str) -> Tariff {
    let endpoint =
        Endpoint::new(wire.api(), "http://127.0.0.1:1", "m").unwrap().with_provider(provider);
    Tariff::new(endpoint.with_rates(Rates::new(Usd::dollars(1), Usd::dollars(10))))
}

fn read(wire: Wire, json: &str) -> Result<Request<'_>> {
    Request::read(wire, Some("m"), json.as_bytes())
}

#[test]
fn what_is_not_priced_by_its_text_is_refused_by_name() {
    let cases = [
        (Messages, r#"{"tools":[{"type":"web_search_20260209"}]}"#, "web_search_20260209"),
        (Messages, r#"{"mcp_servers":[{}]}"#, "mcp_servers"),
        (Messages, r#"{"container":"c"}"#, "container"),
        (Messages, r#"{"speed":"fast"}"#, "speed"),
        (Messages, r#"{"context_management":{"edits":[{"type":"compact_20260112"}]}}"#, "compact"),
        (
            Messages,
            r#"{"messages":[{"content":[{"type":"tool_result","content":[{"type":"image"}]}]}]}"#,
            "image",
        ),
        (Messages, r#"{"system":[{"type":"document","source":{"type":"url"}}]}"#, "document"),
        (Chat, r#"{"web_search_options":{}}"#, "web_search_options"),
        (Chat, r#"{"prediction":{"content":"a"}}"#, "prediction"),
        (Chat, r#"{"service_tier":"priority"}"#, "priority"),
        (Chat, r#"{"modalities":["text","audio"]}"#, "audio"),
        (Chat, r#"{"models":["dear"]}"#, "models"),
        (Chat, r#"{"tools":[{"type":"openrouter:web_search"}]}"#, "web_search"),
        (Chat, r#"{"messages":[{"content":[{"type":"image_url"}]}]}"#, "image_url"),
        (Responses, r#"{"previous_response_id":"r"}"#, "previous_response_id"),
        (Responses, r#"{"background":true}"#, "background"),
        (Responses, r#"{"reasoning":{"mode":"pro"}}"#, "pro"),
        (Responses, r#"{"plugins":[{"id":"web"}]}"#, "plugins"),
        (Responses, r#"{"prompt_cache_options":{"ttl":"12h"}}"#, "12h"),
        (Responses, r#"{"input":[{"id":"item"}]}"#, "item_reference"),
        (Responses, r#"{"input":[{"type":"web_search_call"}]}"#, "web_search_call"),
        (
            Responses,
            r#"{"input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]}"#,
            "web_search",
        ),
        (Responses, r#"{"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}"#, "mcp"),
        (
            Responses,
            r#"{"tools":[{"type":"shell","environment":{"type":"container_auto"}}]}"#,
            "shell",
        ),
        (
            Responses,
            r#"{"input":[{"type":"function_call_output","output":[{"type":"input_file"}]}]}"#,
            "input_file",
        ),
        (Gemini, r#"{"cached_content":"c"}"#, "cached_content"),
        (Gemini, r#"{"tools":{"googleSearch":{}}}"#, "googleSearch"),
        (Gemini, r#"{"contents":{"parts":[{"inline_data":{}}]}}"#, "inline_data"),
        (Gemini, r#"{"system_instruction":{"parts":[{"fileData":{}}]}}"#, "fileData"),
        (Gemini, r#"{"generationConfig":{"responseModalities":["IMAGE"]}}"#, "IMAGE"),
    ];
    for (wire, json, name) in cases {
        let flaw = read(wire, json).err();
        assert!(
            matches!(&flaw, Some(Flaw::Unbounded(what)) if what.contains(name)),
            "{json}: {flaw:?}"
        );
    }
    let searching = Request::read(Chat, None, br#"{"model":"gpt-5-search-api"}"#).err();
    assert_eq!(searching, Some(Flaw::Unbounded("model `gpt-5-search-api`".into())));
}

#[test]
fn a_cap_that_servers_might_read_in_two_ways_is_refused() {
    for (wire, json) in [
        (Chat, r#"{"max_tokens":-1}"#),
        (Chat, r#"{"n":"9"}"#),
        (Gemini, r#"{"generationConfig":{"maxOutputTokens":1,"max_output_tokens":9}}"#),
        (Messages, "[]"),
    ] {
        assert!(matches!(read(wire, json), Err(Flaw::Unreadable(_))), "{json}");
    }
}

#[test]
fn only_the_cap_and_what_the_bound_needs_are_changed() {
    let cases = [
        (
            Messages,
            "anthropic",
            r#"{"z": {"b":1, "a":2},"max_tokens":9,"max_tokens":99999}"#,
            r#"{"z":{"b":1, "a":2},"max_tokens":3000}"#,
        ),
        (
            Messages,
            "anthropic",
            r#"{"thinking":{"budget_tokens":8000}}"#,
            r#"{"thinking":{"budget_tokens":1976},"max_tokens":3000}"#,
        ),
        (
            Messages,
            "anthropic",
            r#"{"max_tokens":3000,"thinking":{"budget_tokens":2999}}"#,
            r#"{"max_tokens":3000,"thinking":{"budget_tokens":2999}}"#,
        ),
        (
            Chat,
            "openai",
            r#"{"stream":true}"#,
            r#"{"stream":true,"max_completion_tokens":3000,"stream_options":{"include_usage":true},"service_tier":"default"}"#,
        ),
        (
            Chat,
            "openai",
            r#"{"max_tokens":9999,"service_tier":"flex"}"#,
            r#"{"max_tokens":3000,"service_tier":"flex"}"#,
        ),
        (
            Chat,
            "deepseek",
            r#"{"max_completion_tokens":9999}"#,
            r#"{"max_completion_tokens":3000,"max_tokens":3000}"#,
        ),
        (Responses, "other", "{}", r#"{"max_output_tokens":3000}"#),
        (
            Gemini,
            "google",
            r#"{"generation_config":{"z":1,"max_output_tokens":9999}}"#,
            r#"{"generation_config":{"z":1,"max_output_tokens":3000}}"#,
        ),
    ];
    for (wire, provider, json, sent) in cases {
        assert_eq!(
            read(wire, json).unwrap().capped(1, 3000, &tariff(wire, provider)).unwrap(),
            sent
        );
    }
    let routed = read(Chat, r#"{"provider":{"sort":"latency"}}"#).unwrap().capped(
        1000,
        9,
        &tariff(Chat, "openrouter"),
    );
    let routing = json!({"sort": "latency", "require_parameters": true, "max_price": {"prompt": 1.0, "completion": 10.0}});
    assert_eq!(routed.unwrap().parse::<Value>().unwrap()["provider"], routing);
}

#[test]
fn no_request_and_no_reply_makes_a_panic() {
    let request = r#"{"max_tokens":9,"n":2,"stream":true,"thinking":{"budget_tokens":5},"generationConfig":{"candidateCount":2},"tools":[],"messages":[{"content":[{"type":"text"}]}],"input":"a"}"#;
    for (wire, path) in [
        (Messages, "/messages"),
        (Chat, "/"),
        (Responses, "/responses"),
        (Gemini, ":generateContent"),
    ] {
        let tariff = tariff(wire, "anthropic");
        fuzz(&[request], |json| read(wire, json).and_then(|it| it.capped(1, 9, &tariff)).is_ok());

        let body = json!({"stream_options": {"include_usage": true}});
        let asked =
            Received { path: path.into(), query: String::new(), headers: Default::default(), body };
        let events = asked.events(&asked.body_of(Say::text("Hi"), 9, 9));
        fuzz(
            &[&events.iter().map(|data| format!("data: {data}\n\n")).collect::<String>()],
            |text| {
                let mut reader = Reader::stream(wire, true);
                text.as_bytes()
                    .chunks(50)
                    .for_each(|bytes| drop(reader.push(bytes.to_vec().into())));
                reader.finish(&tariff, 9).1.usage.is_some()
            },
        );
    }
}
