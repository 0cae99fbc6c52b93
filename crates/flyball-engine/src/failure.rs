//! How the work of a call fails.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why the work of a call failed. It displays as its message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallFailure {
    pub(crate) message: String,
    /// Whether [`Context::complete`](crate::Context::complete) tries again, live and in a replay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_pass: bool,
    /// Whether it may pass and cost nothing, so that it counts toward no limit on attempts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_free: bool,
    /// How long the provider asked us to wait. If this is set, the failure was an outage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_after: Option<Duration>,
    /// Whether the work returned [`InDoubt`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_in_doubt: bool,
}

impl CallFailure {
    /// Whether the failure is transient, so that [`Context::complete`](crate::Context::complete) retries
    /// the request.
    pub fn is_transient(&self) -> bool {
        self.may_pass
    }

    pub(crate) fn lasting(message: impl Into<String>) -> Self {
        let (may_pass, is_free, retry_after, is_in_doubt) = Default::default();
        Self { message: message.into(), may_pass, is_free, retry_after, is_in_doubt }
    }

    pub(crate) fn given_up() -> Self {
        Self::lasting("it was cut off, and a person chose not to repeat it")
    }

    pub(crate) fn orphaned() -> Self {
        Self::lasting("its scope has closed; await all that a scope begins before it returns")
    }
}

impl fmt::Display for CallFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The error for work to return when it cannot tell whether its effect happened, as after a request
/// that timed out.
///
/// An [unrepeatable](crate::Call::unrepeatable) call then goes to a person, and waits for their
/// [decision](crate::Decision). Any other fails, and keeps its idempotency key for when it is
/// tried again.
#[derive(Debug)]
pub struct InDoubt(Doubt);

/// A wrapper such as `anyhow` hides the type of the error that it holds, but not that of its source.
#[derive(Debug)]
struct Doubt(Box<dyn std::error::Error + Send + Sync>);

impl InDoubt {
    /// `cause` is shown to whoever decides.
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(Doubt(cause.into()))
    }

    /// Whether `error` is an `InDoubt`, or has one among its causes.
    pub fn is_in(error: &(dyn std::error::Error + 'static)) -> bool {
        std::iter::successors(Some(error), |error| error.source()).any(|cause| cause.is::<Doubt>())
    }
}

impl fmt::Display for InDoubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for InDoubt {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Doubt {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}
