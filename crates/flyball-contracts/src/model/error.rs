use std::time::Duration;

use crate::Spend;

/// A failed attempt: what it cost, and whether another could succeed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    message: String,
    cost: Option<Spend>,
    retry_after: Option<Duration>,
}

impl ModelError {
    /// A failure of unknown cost that is not worth another attempt.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), cost: None, retry_after: None }
    }

    /// Says what the attempt cost: [`Spend::ZERO`] for a refusal before any generation.
    pub fn with_cost(self, cost: impl Into<Spend>) -> Self {
        Self { cost: Some(cost.into()), ..self }
    }

    /// Says that another attempt may succeed after at least this long.
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// What the attempt cost. `None` is unknown, not free.
    pub fn cost(&self) -> Option<Spend> {
        self.cost
    }

    /// The least wait before another attempt, or `None` if none can succeed.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
