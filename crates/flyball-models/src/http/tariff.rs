//! What one model's requests can cost, and what each kind of answer did cost.

#![expect(missing_docs, reason = "hidden")]

use flyball_contracts::Spend;
use flyball_contracts::model::Usage;
use serde_json::Value;

use super::stream::Assembled;
use super::{chat, failure};
use crate::price::Cache;
use crate::{Api, Endpoint, Price, Result};

/// Where a cost is `None`, it is unknown, and the bound is charged.
#[derive(Debug)]
pub struct Tariff {
    pub(super) endpoint: Endpoint,
    price: Price,
    /// The price that bounds assume.
    pub(super) ceiling: Price,
}

impl Tariff {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { price: endpoint.price(), ceiling: endpoint.ceiling(), endpoint }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn provider(&self) -> Option<&str> {
        self.endpoint.provider()
    }

    pub fn is_known(&self) -> bool {
        self.price.is_known()
    }

    pub fn bound(&self, input: u64, output: u32, cache: Cache) -> Result<Spend> {
        self.ceiling.dearest(input, output, cache)
    }

    /// OpenRouter's `provider` member, which holds its hosts to the bound of so many tokens.
    pub fn routing(&self, input: u64) -> Result<Option<Value>> {
        let is_needed = self.endpoint.provider() == Some("openrouter");
        is_needed.then(|| chat::routing(&self.ceiling, input)).transpose()
    }

    /// `reported` is the member that `usage` was read from.
    pub fn cost(&self, usage: Usage, reported: &Value) -> Option<Spend> {
        match chat::billed(&self.endpoint, reported) {
            Some(usd) => Some(Spend::new(usd, usage.total())),
            None => self.price.cost(usage).ok(),
        }
    }

    pub fn cost_of_refusal(&self, status: u16, body: &str) -> Option<Spend> {
        failure::is_free(&self.endpoint, status, body).then_some(Spend::ZERO)
    }

    /// Anthropic counts the input before it writes. How much it then wrote is unknown, since
    /// thinking is not all shown, so the whole cap is charged. Other providers count only at the end.
    pub fn cost_of_broken_stream(&self, stream: &Assembled, cap: u32) -> Option<Spend> {
        let error = failure::error_in(&stream.body).map(Value::to_string).unwrap_or_default();
        let is_refused =
            failure::is_turned_away(&self.endpoint, &error) || failure::finish_in(&error).is_some();
        if is_refused && !stream.has_output {
            return Some(Spend::ZERO);
        }
        let api = self.endpoint.api();
        if api != Api::Anthropic || self.endpoint.provider() != Some("anthropic") {
            return None;
        }
        let mut usage = stream.body["usage"].as_object()?.clone();
        usage.insert("output_tokens".to_owned(), cap.into());
        self.price.cost(api.usage(&usage.into())?).ok()
    }
}
