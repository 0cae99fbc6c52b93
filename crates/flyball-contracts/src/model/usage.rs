use serde::{Deserialize, Serialize};

use crate::is_default;

/// The tokens of one reply, counted the same way whichever provider reported them.
///
/// Cached tokens are a part of the input, and reasoning is a part of the output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Usage {
    input: u64,
    output: u64,
    #[serde(skip_serializing_if = "is_default")]
    cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    cache_write: u64,
    #[serde(skip_serializing_if = "is_default")]
    long_cache_write: u64,
    #[serde(skip_serializing_if = "is_default")]
    reasoning: u64,
    #[serde(skip_serializing_if = "is_default")]
    is_regional: bool,
}

impl Usage {
    /// All of the input, cached or not, and all of the output.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Says how much of the input was read from a cache.
    pub fn with_cache_read(self, cache_read: u64) -> Self {
        Self { cache_read, ..self }
    }

    /// Says how much of the input was written to a cache.
    pub fn with_cache_write(self, cache_write: u64) -> Self {
        Self { cache_write, ..self }
    }

    /// Says how much of what was written is kept for an hour, at a higher price.
    pub fn with_long_cache_write(self, long_cache_write: u64) -> Self {
        Self { long_cache_write, ..self }
    }

    /// Says how much of the output was reasoning.
    pub fn with_reasoning(self, reasoning: u64) -> Self {
        Self { reasoning, ..self }
    }

    /// Says whether the model ran in a chosen region, for which its provider adds a tenth.
    pub fn with_regional(self, is_regional: bool) -> Self {
        Self { is_regional, ..self }
    }

    /// Whether the model ran in a chosen region.
    pub fn is_regional(self) -> bool {
        self.is_regional
    }

    /// All of the input.
    pub fn input(self) -> u64 {
        self.input
    }

    /// All of the output.
    pub fn output(self) -> u64 {
        self.output
    }

    /// The input and the output together.
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The part of the input that was written to a cache. No part is larger than its whole.
    pub fn cache_write(self) -> u64 {
        self.cache_write.min(self.input)
    }

    /// The part of that which is kept for an hour.
    pub fn long_cache_write(self) -> u64 {
        self.long_cache_write.min(self.cache_write())
    }

    /// The part of the input that was read from a cache.
    pub fn cache_read(self) -> u64 {
        self.cache_read.min(self.input - self.cache_write())
    }

    /// The part of the output that was reasoning.
    pub fn reasoning(self) -> u64 {
        self.reasoning.min(self.output)
    }
}
