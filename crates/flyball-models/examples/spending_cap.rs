//! Holds a client of one's own to a budget, with prices alone. The provider here is scripted.

#![expect(clippy::print_stdout, reason = "an example")]

use flyball_models::contracts::{Account, Budget, Fit, Headroom, Usd};
use flyball_models::{Api, Price, Rates};
use serde_json::{Value, json};

fn scripted_provider(_request: &Value) -> Value {
    json!({"usage": {"input_tokens": 40, "cache_read_input_tokens": 900, "output_tokens": 700}})
}

fn main() -> Result<(), flyball_models::Error> {
    // Or `Price::listed("anthropic", "claude-sonnet-5-6")?`.
    let price =
        Price::from(Rates::new(Usd::dollars(3), Usd::dollars(15)).with_cache_read(Usd::cents(30)));
    let (budget, mut account) = (Budget::from(Usd::cents(10)), Account::default());
    let request = json!({"messages": [{"role": "user", "content": "Go on."}], "max_tokens": 1000});

    let bound = price.bound(&request, 1000)?;
    while account.fit(&budget, Headroom::NONE, bound) == Fit::Now {
        account.reserve(bound);
        match Api::Anthropic.usage(&scripted_provider(&request)["usage"]) {
            Some(usage) => account.settle(bound, price.cost(usage)?),
            None => account.presume(bound),
        }
    }
    println!("Spent {}; the next call may cost {}.", account.spent(), bound.usd());
    assert_eq!(account.spent().usd().to_string(), "$0.08712");
    Ok(())
}
