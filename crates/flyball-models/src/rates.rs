use flyball_contracts::Usd;
use flyball_contracts::model::Usage;
use serde::{Deserialize, Serialize};

/// Prices of your own, in dollars for a million tokens.
///
/// Unless you say otherwise, a cache read costs as much as other input, and a cache write a quarter
/// more. A write that is kept for an hour costs at least twice the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { input = 3, output = 15 }")]
pub struct Rates {
    input: Usd,
    output: Usd,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<Usd>,
}

impl Rates {
    /// A model that costs nothing, such as one on your own machine.
    pub const FREE: Self = Self::new(Usd::ZERO, Usd::ZERO);

    /// The prices of input and of output, reasoning included.
    pub const fn new(input: Usd, output: Usd) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }

    /// Sets the price of input that is read from a cache.
    pub fn with_cache_read(self, price: Usd) -> Self {
        Self { cache_read: Some(price), ..self }
    }

    /// Sets the price of input that is written to a cache.
    pub fn with_cache_write(self, price: Usd) -> Self {
        Self { cache_write: Some(price), ..self }
    }

    pub(crate) fn cost(self, usage: Usage) -> Usd {
        let nanos = |price: Usd| u128::from(price.as_nanos());
        let input = nanos(self.input);
        let write = self.cache_write.map_or((input * 5).div_ceil(4), nanos);
        let parts = [
            (usage.input() - usage.cache_read() - usage.cache_write(), input),
            (usage.cache_read(), self.cache_read.map_or(input, nanos)),
            (usage.cache_write() - usage.long_cache_write(), write),
            (usage.long_cache_write(), write.max(input * 2)),
            (usage.output(), nanos(self.output)),
        ];
        let total: u128 = parts.iter().map(|(tokens, rate)| u128::from(*tokens) * rate).sum();
        total.div_ceil(1_000_000).try_into().map_or(Usd::MAX, Usd::nanos)
    }
}
