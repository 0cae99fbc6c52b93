use std::fmt;
use std::path::Path;

/// Something that the workbench could not do. The message holds the cause and, if known, the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// Whose fault an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// What was asked for is wrong, or does not suit the repository.
    InvalidInput,
    /// Git, the disk or a command failed.
    System,
}

impl Error {
    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::InvalidInput, message: message.to_string() }
    }

    pub(crate) fn system(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::System, message: message.to_string() }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<flyball_contracts::Error> for Error {
    fn from(error: flyball_contracts::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<flyball_engine::Error> for Error {
    fn from(error: flyball_engine::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<flyball_meter::Error> for Error {
    fn from(error: flyball_meter::Error) -> Self {
        Self::invalid(error)
    }
}

/// Adds the path to an I/O error, which does not have it.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for std::io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| Error::system(format!("{}: {error}", path.display())))
    }
}
