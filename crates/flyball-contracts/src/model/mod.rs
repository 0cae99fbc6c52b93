//! The [`Model`] trait, and what goes in and out of it.

mod error;
mod reply;
mod request;

use async_trait::async_trait;
pub use error::ModelError;
pub use reply::{Finish, Reply, ToolCall};
pub use request::{Message, Request};

use crate::Spend;

/// A language model whose cost can be bounded before it is called.
///
/// An implementation never retries: every attempt needs a reservation of its own, so retries
/// belong to the caller.
#[async_trait]
pub trait Model: Send + Sync {
    /// The most that one attempt at this request can cost. Fails if that is not known.
    fn bound(&self, request: &Request) -> Result<Spend, ModelError>;

    /// Makes exactly one attempt.
    async fn complete(&self, request: &Request) -> Result<Reply, ModelError>;
}
