use std::fmt;

use flyball_contracts::Spend;
use flyball_contracts::model::ModelError;

/// Why a model cannot be priced or set up. The message holds the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The price list does not have the model.
    UnknownPrice,
    /// The variable that should hold the key does not.
    Key,
    /// A setting or a request is wrong.
    InvalidInput,
    /// A price list could not be fetched.
    Download,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// A failure before anything was sent.
impl From<Error> for ModelError {
    fn from(error: Error) -> Self {
        Self::new(error.message).with_cost(Spend::ZERO)
    }
}
