use std::fmt;

use serde::Serialize;

/// A refusal. Its message is written so that a model can act on it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// Why something was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No step has this name.
    NotFound,
    /// It is not this step's turn.
    NotAvailable,
    /// The step cannot be skipped.
    Required,
    /// The output is not an object, or breaks the step's schema.
    InvalidOutput,
    /// A step's name or schema is malformed.
    InvalidStep,
    /// Two steps have one name.
    DuplicateName,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// Why it was refused.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
