use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::Text;
use crate::{Result, Spend, Usd, is_default};

/// What a verdict or an outcome cost. The engine fills in the spend from its ledger.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Cost {
    usd: Usd,
    tokens: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    unpriced_calls: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wall_clock_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    by_adapter: BTreeMap<Text, Spend>,
}

impl Cost {
    /// Replaces the total.
    pub fn with_spend(self, spend: Spend) -> Self {
        let Spend { usd, tokens, unpriced_calls } = spend;
        Self { usd, tokens, unpriced_calls, ..self }
    }

    /// Notes how long the work took.
    pub fn with_wall_clock(self, time: Duration) -> Self {
        Self { wall_clock_ms: Some(crate::time::millis(time)), ..self }
    }

    /// Notes the share of the total that went through one adapter, whose name must not be empty.
    pub fn with_adapter(mut self, name: impl Into<String>, spend: Spend) -> Result<Self> {
        self.by_adapter.insert(Text::new("an adapter's name", name)?, spend);
        Ok(self)
    }

    /// The total.
    pub fn spend(&self) -> Spend {
        Spend { usd: self.usd, tokens: self.tokens, unpriced_calls: self.unpriced_calls }
    }

    /// How long the work took, if that was noted.
    pub fn wall_clock(&self) -> Option<Duration> {
        self.wall_clock_ms.map(Duration::from_millis)
    }

    /// The share of each adapter, by name.
    pub fn by_adapter(&self) -> impl Iterator<Item = (&str, Spend)> {
        self.by_adapter.iter().map(|(name, spend)| (&**name, *spend))
    }
}
