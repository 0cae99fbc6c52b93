//! Usage, prices and bounds.

use flyball_models::contracts::model::Usage;
use flyball_models::contracts::{Account, Budget, Fit, Headroom, Spend, Timestamp, Usd};
use flyball_models::{Api, Endpoint, ErrorKind, Price, PriceList, Rates};
use serde_json::json;

fn own_price() -> Price {
    let rates = Rates::new(Usd::dollars(4), Usd::dollars(20));
    rates.with_cache_read(Usd::cents(40)).into()
}

#[test]
fn each_token_is_priced_once_however_it_is_reported() {
    let reports = [
        (
            Api::OpenAi,
            json!({
                "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100,
                "prompt_tokens_details": {"cached_tokens": 500, "cache_write_tokens": 200},
                "completion_tokens_details": {"reasoning_tokens": 60},
            }),
        ),
        // Reasoning beside the completion.
        (
            Api::OpenAi,
            json!({
                "prompt_tokens": 1000, "completion_tokens": 40, "total_tokens": 1100,
                "prompt_tokens_details": {"cached_tokens": 500, "cache_write_tokens": 200},
                "completion_tokens_details": {"reasoning_tokens": 60},
            }),
        ),
        (
            Api::Anthropic,
            json!({
                "input_tokens": 300, "output_tokens": 100, "cache_creation": null,
                "cache_read_input_tokens": 500, "cache_creation_input_tokens": 200,
            }),
        ),
    ];
    for (api, usage) in reports {
        let usage = api.usage(&usage).unwrap();
        // 300 × $4 + 500 × $0.40 + 200 × $5 + 100 × $20, for a million.
        assert_eq!(own_price().cost(usage).unwrap(), Spend::new(Usd::nanos(4_400_000), 1100));
        // 300 × $3 + 500 × $0.30 + 200 × $3.75 + 100 × $15.
        let listed = Price::listed("anthropic", "claude-sonnet-4-5").unwrap();
        assert_eq!(listed.cost(usage).unwrap().usd(), Usd::nanos(3_300_000));
    }
}

#[test]
fn usage_that_cannot_be_trusted_is_unknown() {
    let broken = [
        json!(null),
        json!({}),
        json!({"prompt_tokens": 10}),
        json!({"prompt_tokens": "10", "completion_tokens": 1}),
        json!({"prompt_tokens": 10, "completion_tokens": -1}),
        json!({"prompt_tokens": 0, "completion_tokens": 0}),
        json!({"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": "many"}),
        json!({"input_tokens": u64::MAX, "output_tokens": 1, "cache_read_input_tokens": 1}),
    ];
    for usage in broken {
        assert_eq!(
            [Api::OpenAi, Api::Anthropic].map(|api| api.usage(&usage)),
            [None; 2],
            "{usage}"
        );
    }
}

#[test]
fn a_bound_takes_the_tier_and_the_cache_that_the_request_can_reach() {
    let price = Price::listed("anthropic", "claude-haiku-5-5").unwrap();
    let bound = |request: &serde_json::Value| price.bound(request, 1000).unwrap().usd().as_nanos();
    // With its quotes and the margin, this is 100,000 tokens, at $0.125 and $0.50. A region adds a tenth.
    assert_eq!(bound(&json!("x".repeat(97_950))), 14_300_000);
    assert_eq!(bound(&json!("x".repeat(97_951))), 71_500_688);
    assert_eq!(bound(&json!({"ttl": "1h"})), (2048 + 12) * 220 + 550_000);
}

#[test]
fn no_usage_within_a_request_costs_more_than_its_bound() {
    let mut random = fastrand::Rng::with_seed(4);
    let list = genai_prices::Calculator::bundled();
    let providers = ["openai", "anthropic", "google", "deepseek", "perplexity", "x-ai"];
    let providers = list.providers().filter(|provider| providers.contains(&provider.id()));
    let listed = providers.flat_map(|it| {
        it.models().filter_map(move |model| Price::listed(it.id(), model.id()).ok())
    });
    let prices: Vec<_> = listed.chain([own_price(), own_price().with_percent(110)]).collect();
    assert!(prices.len() > 200);
    for price in prices {
        let (bytes, cap) = (random.choice([50, 150_000, 280_000]).unwrap(), random.u32(1..20_000));
        let bound = price.bound(&"x".repeat(bytes), cap).unwrap();
        for _ in 0..8 {
            let mut up_to = |most: u64| if random.bool() { most } else { random.u64(..=most) };
            let (input, output) = (up_to(bytes as u64 + 2048), up_to(cap.into()));
            let usage = Usage::new(input, output).with_cache_write(up_to(input));
            let cost = price
                .cost(usage.with_cache_read(up_to(input)).with_reasoning(up_to(output)))
                .unwrap();
            assert!(
                cost.usd() <= bound.usd() && cost.tokens() <= bound.tokens(),
                "{price:?} {usage:?}"
            );
        }
    }
}

#[test]
fn an_unknown_price_fits_no_dollar_budget_and_is_never_shown_as_a_total() {
    assert_eq!(Price::listed("openai", "no-such").unwrap_err().kind(), ErrorKind::UnknownPrice);
    let price = Endpoint::new(Api::OpenAi, "http://127.0.0.1:1", "gpt-5").unwrap().price();
    let bound = price.bound(&"hello", 10).unwrap();
    let fit = |budget| Account::default().fit(&budget, Headroom::NONE, bound);
    assert_eq!(fit(Budget::from(Usd::dollars(1000))), Fit::Never);
    assert_eq!(fit(Budget::new().with_tokens(5000)), Fit::Now);

    let total = price.cost(Usage::new(7, 3)).unwrap() + Usd::cents(5).into();
    assert_eq!(total.to_string(), "$0.05 plus unknown dollars and 10 tokens");
    let stored = json!({"usd": null, "tokens": 10, "known_usd": 0.05, "unpriced_calls": 1});
    assert_eq!(json!(total), stored);
    assert_eq!(serde_json::from_value::<Spend>(stored).unwrap(), total);
}

#[test]
fn an_address_is_read_as_people_write_it_and_never_holds_a_key() {
    let read = |url| Endpoint::new(Api::OpenAi, url, "m").map(|it| it.base_url().to_owned());
    for url in ["http://h:1", "http://h:1/", "http://h:1/v1/", " http://h:1/v1/chat/completions"] {
        assert_eq!(read(url).unwrap(), "http://h:1/v1");
    }
    for url in ["h:1", "", "http://me:secret@h/v1", "http://h/v1?key=secret"] {
        assert!(!read(url).unwrap_err().to_string().contains("secret"));
    }
}

#[test]
fn a_streamed_reply_costs_what_it_does_unstreamed() {
    let whole = json!({"input_tokens": 300, "cache_read_input_tokens": 500, "output_tokens": 100});
    let anthropic = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 300, "cache_read_input_tokens": 500, "output_tokens": 1}}}),
        json!({"type": "content_block_delta"}),
        json!({"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": 100}}),
    ];
    let last = json!({"prompt_tokens": 800, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 500}});
    let openai =
        [json!({"usage": null}), json!({"usage": null}), json!({"choices": [], "usage": last})];
    let counts = json!({"input_tokens": 800, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 500}});
    let responses = [
        json!({"response": {"usage": null}}),
        json!({"delta": "Hi"}),
        json!({"response": {"usage": counts}}),
    ];
    let so_far = json!({"choices": [{"delta": {}}], "usage": {"prompt_tokens": 800, "completion_tokens": 1}});
    let counting =
        [so_far.clone(), so_far, json!({"choices": [{"finish_reason": "stop"}], "usage": last})];
    for (api, events, whole) in [
        (Api::Anthropic, anthropic, whole),
        (Api::OpenAi, openai, last.clone()),
        (Api::OpenAi, counting, last),
        (Api::Responses, responses, counts),
    ] {
        let costs = [api.streamed_usage(&events), api.usage(&whole)]
            .map(|it| own_price().cost(it.unwrap()).unwrap());
        assert_eq!(costs, [Spend::new(Usd::nanos(3_400_000), 900); 2]);
        assert_eq!(
            api.streamed_usage(&events[..2]),
            None,
            "a stream that breaks off has no known cost"
        );
    }
}

fn dollars_for_a_million(price: &Price) -> [u64; 2] {
    [Usage::new(1000, 0), Usage::new(0, 1000)]
        .map(|it| price.cost(it).unwrap().usd().as_nanos() / 1_000_000)
}

#[test]
fn the_newest_models_have_their_prices_and_contexts() {
    for (name, prices) in [
        ("anthropic/claude-sonnet-5-6", [2, 10]),
        ("anthropic/claude-opus-5-6-20261201", [4, 20]),
        ("anthropic/claude-fable-5-2", [8, 40]),
        ("openai/gpt-5.6-sol", [5, 30]),
        ("openai/gpt-6.2-sol", [2, 10]),
        ("openai/gpt-6.3-astra", [8, 40]),
        ("gemini/gemini-4-neon", [3, 15]),
    ] {
        let endpoint = Endpoint::named(name).unwrap();
        assert_eq!(dollars_for_a_million(&endpoint.price()), prices, "{name}");
        assert!(
            endpoint.profile().context_tokens() >= 1_000_000 && endpoint.shutdown_date().is_none()
        );
    }
    let long =
        Price::listed("openai", "gpt-6.2-sol").unwrap().cost(Usage::new(1_000_000, 1_000_000));
    assert_eq!(long.unwrap().usd(), Usd::dollars(4 + 15));
    assert_eq!(
        Endpoint::named("openai/gpt-5-mini-2025-08-07").unwrap().shutdown_date(),
        Some("2026-12-11")
    );
}

#[test]
fn the_newer_of_two_lists_prices_a_model_that_both_have() {
    let model = |id| json!({"id": id, "match": {"equals": id}, "prices": {"input_mtok": 7, "output_mtok": 9}});
    let models = [model("gpt-6.2-sol"), model("gpt-9")];
    let json = json!([{"id": "openai", "name": "OpenAI", "api_pattern": "^$", "models": models}])
        .to_string();
    for (year, sol) in [(2025, [2, 10]), (2030, [7, 9])] {
        let date = Timestamp::from_millis((year - 1970) * 365 * 24 * 3_600_000);
        let list = PriceList::from_json(json.as_bytes(), date).unwrap();
        let price = |name| Price::listed_in(&list, "openai", name).unwrap();
        let prices =
            ["gpt-6.2-sol", "gpt-9", "gpt-6-astra"].map(|it| dollars_for_a_million(&price(it)));
        assert_eq!((prices, price("gpt-9").date()), ([sol, [7, 9], [10, 50]], Some(date)));
    }
    for json in ["", "[]", "{}", "<html>", r#"[{"id": 1}]"#] {
        assert!(PriceList::from_json(json.as_bytes(), Timestamp::default()).is_err(), "{json}");
    }
}

#[test]
fn responses_is_the_default_for_just_the_models_that_need_it() {
    let named = |name: &str| Endpoint::named(&format!("openai/{name}")).unwrap();
    for name in
        ["gpt-5.6-luna", "gpt-6-astra", "gpt-6.3-astra", "gpt-10", "gpt-5.5-pro", "gpt-5.3-codex"]
    {
        assert_eq!(named(name).api(), Api::Responses, "{name}");
    }
    for name in ["gpt-5.4-mini", "gpt-5.5", "gpt-4o", "gpt-35-turbo", "gpt-oss-20b"] {
        assert_eq!(named(name).api(), Api::OpenAi, "{name}");
    }
    assert_eq!(named("gpt-5.4-mini").with_effort("low").api(), Api::Responses);
    assert_eq!(named("gpt-6-astra").with_api(Api::OpenAi).api(), Api::OpenAi);
    let gateway = Endpoint::at("http://127.0.0.1:1", "gpt-6-astra").unwrap();
    assert_eq!(
        [gateway.api(), gateway.with_provider("openai").api()],
        [Api::OpenAi, Api::Responses]
    );
}

#[test]
fn a_model_on_an_account_at_ollama_is_not_free() {
    let known = ["qwen3", "gpt-oss:120b-cloud", "glm-5:cloud"]
        .map(|name| Endpoint::named(&format!("ollama/{name}")).unwrap().price().is_known());
    assert_eq!(known, [true, false, false]);
}
