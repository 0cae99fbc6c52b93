use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ErrorKind::{Busy, Corrupt, InvalidInput, NewerFormat, NotFound, System};

const MAKE_POOL: &str = "check the name, or make the pool with `flyball pool set NAME --usd USD`";

/// Something that could not be done: its cause, its place if it is in a file, and the fix.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    place: Option<Place>,
}

/// What sort of [`Error`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// What was asked for or given is wrong.
    InvalidInput,
    /// No run, child, pool, proposal, message or note has that id.
    NotFound,
    /// The run or the trial has another driver.
    Busy,
    /// What is stored is damaged, or is another program's.
    Corrupt,
    /// A newer Flyball wrote what is stored.
    NewerFormat,
    /// The disk, git or the system failed.
    System,
}

/// The part of a file that an [`Error`] is about.
#[derive(Debug, Clone)]
pub struct Place {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

impl Place {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// All of its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The bytes of the text that are wrong.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The line on which they start, from 1.
    pub fn line(&self) -> usize {
        self.text.bytes().take(self.span.start).filter(|byte| *byte == b'\n').count() + 1
    }
}

impl Error {
    /// An error with no hint or place yet.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Inner { kind, message, hint: None, place: None }))
    }

    pub(crate) fn input(message: impl fmt::Display) -> Self {
        Self::new(InvalidInput, message)
    }

    pub(crate) fn io(path: &Path, error: std::io::Error) -> Self {
        Self::new(System, format!("{}: {error}", path.display()))
    }

    /// Says what to do about it.
    pub fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Names the file or address that the error is about, where there is no line to point to.
    pub(crate) fn within(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        self.0.place = Some(place);
        self
    }

    /// The hints for the embedded engine do not all fit a cluster.
    #[cfg(feature = "temporal")]
    pub(crate) fn on_cluster(error: flyball_engine::Error) -> Self {
        use flyball_engine::ErrorKind::{UnknownRun, UnwiredNode};
        if error.kind() == flyball_engine::ErrorKind::UnknownPool {
            return Self::new(NotFound, error).with_hint(
                "start every worker with the same FLYBALL_POOLS, and make the pool there with `flyball pool set`",
            );
        }
        let is_local = matches!(error.kind(), UnknownRun | UnwiredNode);
        let mut error = Self::from(error);
        error.0.hint.take_if(|_| is_local);
        error
    }

    /// What sort of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the place or the hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it, unless the message says so.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Where in a file it is.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            write!(f, "{}:{}: ", place.path.display(), place.line())?;
        }
        f.write_str(self.message())?;
        self.hint().map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<flyball_engine::Error> for Error {
    fn from(error: flyball_engine::Error) -> Self {
        use flyball_engine::ErrorKind as Engine;
        let (kind, hint) = match error.kind() {
            Engine::UnknownRun => (NotFound, "`flyball runs` lists the runs of this repository"),
            Engine::UnknownPool => (NotFound, MAKE_POOL),
            Engine::RunExists => {
                (InvalidInput, "go on with `flyball resume`, or choose another id")
            }
            Engine::Busy => {
                (Busy, "wait for it, watch it with `flyball show`, or end it with `flyball cancel`")
            }
            Engine::Corrupt => (
                Corrupt,
                "nothing was changed; restore the file from a backup, or use another --state folder",
            ),
            Engine::NewerFormat => {
                (NewerFormat, "nothing was changed; use the newer Flyball that wrote it")
            }
            Engine::UnwiredNode => (
                InvalidInput,
                "the only gates that can be swapped in are `quality`, `review` and `parsimony`",
            ),
            Engine::Storage if error.subject() == Some("pools") => {
                (System, "once the pools can be reached, try again, or `flyball resume` the run")
            }
            Engine::Storage => (
                System,
                "free some space or mend the disk, then try again; what was stored is kept",
            ),
            Engine::Unreachable => return Self::new(System, error),
            _ => return Self::input(error),
        };
        Self::new(kind, error).with_hint(hint)
    }
}

impl From<flyball_engine::pools::Error> for Error {
    fn from(error: flyball_engine::pools::Error) -> Self {
        use flyball_engine::pools::ErrorKind as Pools;
        match error.kind() {
            Pools::UnknownPool => Self::new(NotFound, error).with_hint(MAKE_POOL),
            Pools::Corrupt => Self::new(Corrupt, error),
            Pools::Storage => Self::new(System, error),
            _ => Self::input(error),
        }
    }
}

impl From<flyball_models::Error> for Error {
    fn from(error: flyball_models::Error) -> Self {
        Self::input(error)
    }
}

impl From<flyball_proposals::Error> for Error {
    fn from(error: flyball_proposals::Error) -> Self {
        use flyball_proposals::ErrorKind as Store;
        match error.kind() {
            Store::Storage => Self::new(System, error),
            Store::BadRow | Store::NotAStore => Self::new(Corrupt, error),
            Store::NewerFormat => Self::new(NewerFormat, error),
            Store::UnknownId => {
                Self::new(NotFound, error).with_hint("`flyball proposals list --all` lists them")
            }
            _ => Self::input(error),
        }
    }
}

impl From<flyball_coworker::Error> for Error {
    fn from(error: flyball_coworker::Error) -> Self {
        match error.code() {
            flyball_coworker::Code::Storage => Self::new(System, error),
            flyball_coworker::Code::UnknownId => Self::new(NotFound, error).with_hint(
                "give the whole id, as `flyball coworker inbox --all` or `note` lists it",
            ),
            _ => Self::input(error),
        }
    }
}

impl From<flyball_workbench::Error> for Error {
    fn from(error: flyball_workbench::Error) -> Self {
        match error.kind() {
            flyball_workbench::ErrorKind::InvalidInput => Self::input(error),
            _ => Self::new(System, error),
        }
    }
}
