use std::fmt;

/// Something that the store refused or could not do. Nothing was changed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    id: Option<i64>,
}

/// What an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No proposal has this id.
    UnknownId,
    /// The life cycle does not allow this change of status.
    IllegalChange,
    /// Another change has been begun, and is not settled.
    Unsettled,
    /// One row cannot be read. The others can.
    BadRow,
    /// The file is missing, damaged, or a database of something else.
    NotAStore,
    /// A later release wrote the file.
    NewerFormat,
    /// SQLite or the disk failed.
    Storage,
    /// A setting is out of its range.
    InvalidInput,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, id: Option<i64>, message: impl fmt::Display) -> Self {
        Self { kind, id, message: message.to_string() }
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The proposal that it is about, if it is about one.
    pub fn id(&self) -> Option<i64> {
        self.id
    }
}
