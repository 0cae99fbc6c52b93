use std::fmt;

/// A result whose error is this crate's by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something that could not be done with a pool. The message holds the whole cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`] that a caller may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, a zone or a period is wrong.
    InvalidInput,
    /// No pool has that name.
    UnknownPool,
    /// A later driver of the run has taken over.
    Superseded,
    /// What is stored cannot be read.
    Corrupt,
    /// The store could not be reached, read or written.
    Storage,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unknown(pool: &str) -> Self {
        Self::new(ErrorKind::UnknownPool, format!("there is no pool `{}`", pool.escape_debug()))
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
