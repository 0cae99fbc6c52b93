use std::time::{Duration, SystemTime};

use flyball_contracts::model::Usage;
use flyball_contracts::{Spend, Usd};
use serde::Serialize;

use crate::{Error, Rates, Result, catalog};

/// Covers what a provider adds to a request, such as its prompts for tools and schemas.
const MARGIN_TOKENS: u64 = 2048;
/// Some listed prices change with the hour or the date, perhaps while a call is in flight.
const LONGEST_CALL: Duration = Duration::from_secs(3600);

/// What a model's tokens cost. Convert [`Rates`] into one for prices of your own.
#[derive(Debug, Clone, PartialEq)]
pub struct Price {
    source: Source,
    percent: u32,
}

#[derive(Debug, Clone, PartialEq)]
enum Source {
    Listed { provider: String, model: String },
    Own(Rates),
    Unknown,
}

impl Price {
    /// No price. Its bounds and costs are [unpriced](Spend::unpriced), so its calls are counted in
    /// tokens, and none is made under a budget in dollars.
    pub const UNKNOWN: Self = Self { source: Source::Unknown, percent: 100 };

    /// The provider's standard price, from the list in the `genai-prices` crate. Fails if the model
    /// is not there.
    pub fn listed(provider: &str, model: &str) -> Result<Self> {
        catalog::cost(provider, model, Usage::default(), SystemTime::now())?;
        let source = Source::Listed { provider: provider.into(), model: model.into() };
        Ok(Self { source, percent: 100 })
    }

    /// Scales every price: 110 for a regional surcharge of a tenth, 200 for a fast tier.
    pub fn with_percent(self, percent: u32) -> Self {
        Self { percent, ..self }
    }

    /// Whether this is any price but [`Price::UNKNOWN`].
    pub fn is_known(&self) -> bool {
        self.source != Source::Unknown
    }

    /// What a reply cost. Each token is priced once, and the sum is rounded up to a nano-dollar.
    pub fn cost(&self, usage: Usage) -> Result<Spend> {
        self.cost_at(usage, SystemTime::now())
    }

    /// The most that a request can cost, if it is all text and its output is capped as given.
    ///
    /// `request` is whatever will be sent, in any form that holds all of its text, tools and schemas.
    /// Each byte of its JSON counts as a token, with 2,048 more for what the provider adds, at the
    /// dearest rate that so many tokens can reach. Images, files and tools that the server runs are
    /// not covered.
    pub fn bound(&self, request: &impl Serialize, max_output_tokens: u32) -> Result<Spend> {
        let json = serde_json::to_string(request).map_err(Error::invalid)?;
        let input = json.len() as u64 + MARGIN_TOKENS;
        let plain = Usage::new(input, max_output_tokens.into());
        let written = plain.with_cache_write(input);
        let mut inputs = vec![plain, plain.with_cache_read(input), written];
        // Only a request that asks for it gets the long-lived cache.
        inputs.extend(json.contains(r#""1h""#).then(|| written.with_long_cache_write(input)));

        let (now, mut dearest) = (SystemTime::now(), Spend::ZERO);
        for usage in inputs.into_iter().flat_map(|it| [it, it.with_reasoning(it.output())]) {
            for at in [now, now + LONGEST_CALL] {
                let cost = self.cost_at(usage, at)?;
                dearest = std::cmp::max_by_key(dearest, cost, |spend| spend.usd());
            }
        }
        Ok(dearest)
    }

    fn cost_at(&self, usage: Usage, at: SystemTime) -> Result<Spend> {
        let usd = match &self.source {
            Source::Listed { provider, model } => catalog::cost(provider, model, usage, at)?,
            Source::Own(rates) => rates.cost(usage),
            Source::Unknown => return Ok(Spend::unpriced(usage.total())),
        };
        let nanos = (u128::from(usd.as_nanos()) * u128::from(self.percent)).div_ceil(100);
        Ok(Spend::new(nanos.try_into().map_or(Usd::MAX, Usd::nanos), usage.total()))
    }
}

impl From<Rates> for Price {
    fn from(rates: Rates) -> Self {
        Self { source: Source::Own(rates), percent: 100 }
    }
}
