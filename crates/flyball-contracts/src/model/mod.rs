//! The [`Model`] trait, and what goes in and out of it.

mod delta;
mod error;
mod profile;
mod reply;
mod request;
mod trace;
mod usage;

use async_trait::async_trait;
pub use delta::{Delta, OnDelta};
pub use error::ModelError;
pub use profile::Profile;
pub use reply::{Finish, Reply, ToolCall};
pub use request::{Message, Request};
pub use trace::Trace;
pub use usage::Usage;

use crate::Spend;

/// A language model whose cost can be bounded before it is called.
///
/// An implementation never retries: every attempt needs a reservation of its own, so retries
/// belong to the caller.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its name and its limits.
    fn profile(&self) -> Profile {
        Profile::default()
    }

    /// The most that one attempt at this request can cost. Fails if that is not known.
    fn bound(&self, request: &Request) -> Result<Spend, ModelError>;

    /// Makes exactly one attempt.
    async fn complete(&self, request: &Request) -> Result<Reply, ModelError>;

    /// Makes exactly one attempt, and passes on the reply's pieces as they arrive. The reply and its
    /// bound are those of [`Model::complete`].
    ///
    /// By default the whole text is one piece, which comes when the reply is complete.
    async fn stream(&self, request: &Request, on_delta: OnDelta<'_>) -> Result<Reply, ModelError> {
        let reply = self.complete(request).await?;
        if !reply.text().is_empty() {
            on_delta(Delta::Text(reply.text()));
        }
        Ok(reply)
    }
}
