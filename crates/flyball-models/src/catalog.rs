//! The price list that the `genai-prices` crate maintains.

use std::time::SystemTime;

use flyball_contracts::Usd;
use flyball_contracts::model::Usage;
use genai_prices::{Calculator, PriceRequest, UsageKey};

use crate::{Error, ErrorKind, Result};

pub(crate) fn cost(provider: &str, model: &str, usage: Usage, at: SystemTime) -> Result<Usd> {
    let counts = [
        (UsageKey::INPUT_TOKENS, usage.input()),
        (UsageKey::CACHE_READ_TOKENS, usage.cache_read()),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write()),
        (UsageKey::CACHE_WRITE_1H_TOKENS, usage.long_cache_write()),
        (UsageKey::OUTPUT_TOKENS, usage.output()),
        (UsageKey::OUTPUT_REASONING_TOKENS, usage.reasoning()),
    ];
    let usage = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
    let request = PriceRequest::new(model, &usage).with_provider_id(provider).with_timestamp(at);
    let priced = genai_prices::calculate(&request).map_err(|_| {
        Error::new(ErrorKind::UnknownPrice, format!("no price is known for {provider}/{model}"))
    })?;
    // Rounded up, but not for the noise in the last digits of a float.
    Ok(Usd::nanos((priced.total_price * 1e9 - 1e-3).ceil() as u64))
}

pub(crate) fn provider_at(url: &str) -> Option<&'static str> {
    Some(Calculator::bundled().find_provider(None, Some(url)).ok()??.id())
}

pub(crate) fn context_tokens(provider: &str, model: &str) -> Option<u32> {
    let no_usage = genai_prices::Usage::new();
    let request = PriceRequest::new(model, &no_usage).with_provider_id(provider);
    let found = genai_prices::calculate(&request).ok()?;
    let provider = Calculator::bundled().find_provider(Some(provider), None).ok()??;
    let model = provider.models().find(|model| model.id() == found.model_id)?;
    model.context_window()?.try_into().ok()
}
