use std::fmt;
use std::sync::{Arc, Weak};

use crate::CallFailure;

/// Any error, as a node or the work of a call may return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is the engine's by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something that the engine could not do. The message holds the whole cause.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    subject: Option<String>,
    cause: Option<BoxError>,
    failure: Option<CallFailure>,
    life: Option<Arc<()>>,
}

/// The kinds of [`Error`] that a caller may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A graph or a setting is wrong. For a setting, [`Error::subject`] is its dotted key.
    InvalidConfig,
    /// An id, an input, an answer or some other value is wrong.
    InvalidInput,
    /// A step has no executor. [`Error::subject`] is the step.
    UnwiredNode,
    /// No run has that id.
    UnknownRun,
    /// A run with that id exists already.
    RunExists,
    /// Another driver has the run, or has taken it over.
    Busy,
    /// Another writer got there first; read again and retry.
    Conflict,
    /// What is stored cannot be read.
    Corrupt,
    /// What is stored was written by a later release.
    NewerFormat,
    /// The store could not read or write.
    Storage,
    /// The server or the workers that the run is on do not answer.
    Unreachable,
    /// The work of a call failed. [`Error::subject`] is the call.
    CallFailed,
    /// A node could not go on.
    Node,
    /// A call did not fit the budget of a [scope](crate::Context::scope), and was not made.
    /// [`Error::subject`] is the call.
    OverBudget,
    /// An answer came too late: its question was answered, has expired or was withdrawn.
    QuestionClosed,
    /// A run names a [pool](crate::Run::pool) that does not exist. The message lists those that do.
    UnknownPool,
}

impl Error {
    /// An error of your own making, for a [`Store`](crate::store::Store) or a node to return.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Inner {
            kind,
            message,
            subject: None,
            cause: None,
            failure: None,
            life: None,
        }))
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidConfig, message)
    }

    pub(crate) fn corrupt(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// Names the key, step or call that it is about.
    pub fn about(mut self, subject: &str) -> Self {
        self.0.subject = Some(subject.to_owned());
        self
    }

    pub(crate) fn call_failed(name: &str, failure: &CallFailure, cause: Option<BoxError>) -> Self {
        let mut error =
            Self::new(ErrorKind::CallFailed, format!("call `{name}` failed: {failure}"));
        (error.0.cause, error.0.failure) = (cause, Some(failure.clone()));
        error.about(name)
    }

    /// The error of a scope's body. One of the engine's own keeps its kind.
    pub(crate) fn of_body(error: BoxError) -> Self {
        error.downcast().map_or_else(
            |other| {
                let mut error = Self::new(ErrorKind::Node, describe(&*other));
                error.0.cause = Some(other);
                error
            },
            |own: Box<Self>| *own,
        )
    }

    /// The record of the call's failure, if this is one. It is the same live and in a replay.
    pub fn failure(&self) -> Option<&CallFailure> {
        self.0.failure.as_ref()
    }

    /// Returns what can tell whether this error still exists, however it has been wrapped.
    pub(crate) fn watch(&mut self) -> Weak<()> {
        Arc::downgrade(self.0.life.get_or_insert_default())
    }

    /// Makes this stand for the error that `watched` watches, if that still exists.
    pub(crate) fn in_place_of(mut self, watched: Option<&Weak<()>>) -> Self {
        self.0.life = watched.and_then(Weak::upgrade);
        self
    }

    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The key, step or call that the error is about, where its [kind](ErrorKind) has one.
    pub fn subject(&self) -> Option<&str> {
        self.0.subject.as_deref()
    }

    /// The error that the work of a call or the body of a scope returned, if it is an `E`. A failure that is replayed from
    /// the journal has only its message.
    pub fn work_error<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.as_ref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

impl From<flyball_contracts::Error> for Error {
    fn from(error: flyball_contracts::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<flyball_pools::Error> for Error {
    fn from(error: flyball_pools::Error) -> Self {
        use flyball_pools::ErrorKind as Pool;
        let kind = match error.kind() {
            Pool::InvalidInput => ErrorKind::InvalidInput,
            Pool::UnknownPool => ErrorKind::UnknownPool,
            Pool::Superseded => ErrorKind::Busy,
            Pool::Corrupt => ErrorKind::Corrupt,
            _ => ErrorKind::Storage,
        };
        Self::new(kind, error).about("pools")
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(error)
    }
}

/// An error and its causes on one line, cut to a length that is fit to store.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    const MAX_CHARS: usize = 64 << 10;
    let causes = std::iter::successors(Some(error), |error| error.source());
    // Many errors quote their cause already.
    let join = |text: String, cause: String| {
        if text.ends_with(&cause) { text } else { format!("{text}: {cause}") }
    };
    let text = causes.map(ToString::to_string).reduce(join).unwrap_or_default();
    text.chars().take(MAX_CHARS).collect()
}
