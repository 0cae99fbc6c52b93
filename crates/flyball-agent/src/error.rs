use std::fmt;

/// Why an agent gave no answer. With `?` it becomes an error of the engine.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: flyball_engine::Error,
}

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A tool has a bad name or schema, or two have one name. Nothing was spent.
    InvalidTool,
    /// The model was asked as often as it [may be](crate::Agent::max_turns).
    TooManyTurns,
    /// The model made the same calls, with the same results, again and again.
    Repeating,
    /// Too many turns in a row had only failures: bad calls, failed tools, or replies that were cut off.
    Failing,
    /// The model declined.
    Refused,
    /// The prompt alone does not fit the model's context.
    ContextFull,
    /// The next turn does not fit the budget of a scope around the agent.
    OverBudget,
    /// The model or an MCP server could not be reached, or the engine could not go on. Unlike the
    /// others, this may be gone when the run is resumed.
    Unavailable,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, cause: flyball_engine::Error::new(flyball_engine::ErrorKind::Node, message) }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<flyball_engine::Error> for Error {
    fn from(cause: flyball_engine::Error) -> Self {
        let kind = match cause.kind() {
            flyball_engine::ErrorKind::OverBudget => ErrorKind::OverBudget,
            _ => ErrorKind::Unavailable,
        };
        Self { kind, cause }
    }
}

impl From<Error> for flyball_engine::Error {
    fn from(error: Error) -> Self {
        error.cause
    }
}
