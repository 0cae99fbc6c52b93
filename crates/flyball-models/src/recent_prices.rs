//! Prices that are newer than the list in the `genai-prices` crate, from the same project's database.
//! A row can go once the crate has it.

use genai_prices::Calculator;
use serde_json::{Value, json};

/// 29 December 2026, when the rows were last compared with that database, in days since 1970.
pub(crate) const DAY: u64 = 20_816;

/// A name, the size of the context, and dollars for a million tokens of input, of cached input and
/// of output.
type Row = (&'static str, u32, [f64; 3]);

const ANTHROPIC: &[Row] = &[
    ("claude-fable-5-2", 1_000_000, [8.0, 0.2, 40.0]),
    ("claude-mythos-5-2", 1_000_000, [8.0, 0.2, 40.0]),
    ("claude-opus-5-6", 1_000_000, [4.0, 0.2, 20.0]),
    ("claude-sonnet-5-6", 1_000_000, [2.0, 0.1, 10.0]),
];
const GOOGLE: &[Row] = &[
    ("gemini-4-carbon", 1_048_576, [4.0, 0.2, 20.0]),
    ("gemini-4-hydrogen", 1_048_576, [1.5, 0.075, 7.5]),
    ("gemini-4-neon", 1_048_576, [3.0, 0.15, 15.0]),
];
const OPENAI: &[Row] = &[
    ("gpt-5.6", 1_050_000, [5.0, 0.5, 30.0]),
    ("gpt-5.6-sol", 1_050_000, [5.0, 0.5, 30.0]),
    ("gpt-6.2-astra", 1_050_000, [8.0, 0.4, 40.0]),
    ("gpt-6.2-sol", 1_050_000, [2.0, 0.1, 10.0]),
    ("gpt-6.3-astra", 1_050_000, [8.0, 0.4, 40.0]),
];
/// A request with more input than this has higher prices at OpenAI for all of its tokens.
const LONG_INPUT: u32 = 272_000;

pub(crate) fn calculator() -> Calculator {
    let anthropic = provider("anthropic", ANTHROPIC, |[input, cached, output]| {
        json!({
            "input_mtok": input, "cache_read_mtok": cached, "output_mtok": output,
            "cache_write_mtok": input * 1.25, "cache_write_1h_mtok": input * 2.0,
        })
    });
    let google = provider(
        "google",
        GOOGLE,
        |[input, cached, output]| json!({"input_mtok": input, "cache_read_mtok": cached, "output_mtok": output}),
    );
    let openai = provider("openai", OPENAI, |[input, cached, output]| {
        let tiers = |base: f64, factor: f64| json!({"base": base, "tiers": [{"start": LONG_INPUT, "price": base * factor}]});
        json!({
            "input_mtok": tiers(input, 2.0), "cache_read_mtok": tiers(cached, 2.0),
            "cache_write_mtok": tiers(input * 1.25, 2.0), "output_mtok": tiers(output, 1.5),
        })
    });
    Calculator::from_json(json!([anthropic, google, openai]).to_string())
        .expect("the tests load these prices")
}

fn provider(id: &str, rows: &[Row], prices: impl Fn([f64; 3]) -> Value) -> Value {
    let models = rows.iter().map(|(name, context, rates)| {
        let dated = format!(r"^{}-(\d{{8}}|\d{{4}}-\d\d-\d\d)$", name.replace('.', r"\."));
        let names = json!({"or": [{"equals": name}, {"regex": dated}]});
        json!({"id": name, "match": names, "context_window": context, "prices": prices(*rates)})
    });
    json!({"id": id, "name": id, "api_pattern": "^$", "models": models.collect::<Value>()})
}
