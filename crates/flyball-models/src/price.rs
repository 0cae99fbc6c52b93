use std::time::{Duration, SystemTime};

use flyball_contracts::model::Usage;
use flyball_contracts::{Spend, Timestamp, Usd};
use serde::Serialize;

use crate::{Error, PriceList, Rates, Result};

/// Covers what a provider adds to a request, such as its prompts for tools and schemas.
pub const MARGIN_TOKENS: u64 = 2048;
/// Some listed prices change with the hour or the date, perhaps while a call is in flight.
pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(3600);
const REGIONAL_PERCENT: u32 = 110;

/// What a model's tokens cost. Convert [`Rates`] into one for prices of your own.
#[derive(Debug, Clone, PartialEq)]
pub struct Price {
    source: Source,
    percent: u32,
    /// Whether the account's settings can make a request regional, so that bounds must allow for it.
    pub(crate) may_be_regional: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Source {
    Listed { list: PriceList, provider: String, model: String, date: Timestamp },
    Own(Rates),
    Unknown,
}

/// The longest-lived cache that a request can write to.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[expect(clippy::exhaustive_enums, reason = "hidden")]
pub enum Cache {
    /// The usual one.
    #[default]
    Short,
    /// One that lasts an hour.
    Long,
}

impl Price {
    /// No price. Its bounds and costs are [unpriced](Spend::unpriced), so its calls are counted in
    /// tokens, and none is made under a budget in dollars.
    pub const UNKNOWN: Self =
        Self { source: Source::Unknown, percent: 100, may_be_regional: false };

    /// The provider's standard price, from the list that Flyball was built with. Fails if the model
    /// is not there.
    pub fn listed(provider: &str, model: &str) -> Result<Self> {
        Self::listed_in(&PriceList::default(), provider, model)
    }

    /// Like [`Price::listed`], but looks the model up in `list`.
    pub fn listed_in(list: &PriceList, provider: &str, model: &str) -> Result<Self> {
        let date = list.find(provider, model, Usage::default(), SystemTime::now())?.date;
        let may_be_regional = provider == "anthropic";
        let (list, provider, model) = (list.clone(), provider.into(), model.into());
        Ok(Self {
            source: Source::Listed { list, provider, model, date },
            percent: 100,
            may_be_regional,
        })
    }

    /// Scales every price: 110 for a regional surcharge of a tenth, 200 for a fast tier.
    ///
    /// A value of exactly 110 is treated as the surcharge for [regional usage](Usage::with_regional).
    pub fn with_percent(self, percent: u32) -> Self {
        Self { percent, ..self }
    }

    /// When a listed price was known to be current; `None` for any other.
    pub fn date(&self) -> Option<Timestamp> {
        match self.source {
            Source::Listed { date, .. } => Some(date),
            _ => None,
        }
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
        // Only a request that asks for it gets the long-lived cache.
        let cache = if json.contains(r#""1h""#) { Cache::Long } else { Cache::Short };
        self.dearest(json.len() as u64 + MARGIN_TOKENS, max_output_tokens, cache)
    }

    /// The most that so many tokens can cost.
    pub(crate) fn dearest(&self, input: u64, output: u32, cache: Cache) -> Result<Spend> {
        let plain = Usage::new(input, output.into()).with_regional(self.may_be_regional);
        let written = plain.with_cache_write(input);
        let mut inputs = vec![plain, plain.with_cache_read(input), written];
        inputs.extend((cache == Cache::Long).then(|| written.with_long_cache_write(input)));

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
            Source::Listed { list, provider, model, .. } => {
                list.find(provider, model, usage, at)?.cost()
            }
            Source::Own(rates) => rates.cost(usage),
            Source::Unknown => return Ok(Spend::unpriced(usage.total())),
        };
        let has_surcharge = usage.is_regional() && self.percent != REGIONAL_PERCENT;
        let region = if has_surcharge { REGIONAL_PERCENT } else { 100 };
        let scaled = u128::from(usd.as_nanos()) * u128::from(self.percent) * u128::from(region);
        let nanos = scaled.div_ceil(100 * 100);
        Ok(Spend::new(nanos.try_into().map_or(Usd::MAX, Usd::nanos), usage.total()))
    }
}

impl From<Rates> for Price {
    fn from(rates: Rates) -> Self {
        Self { source: Source::Own(rates), ..Self::UNKNOWN }
    }
}
