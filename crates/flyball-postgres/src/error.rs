//! Why a query failed, and whether to try it again.

use std::sync::Arc;

use flyball_engine::{Error, ErrorKind};

#[derive(Debug, Clone)]
pub(crate) enum Failure {
    Driver(Arc<tokio_postgres::Error>),
    TimedOut,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(Arc::new(error))
    }
}

impl Failure {
    /// A broken connection, a server that is restarting, and a collision with another host all pass.
    pub(crate) fn is_transient(&self) -> bool {
        let Self::Driver(error) = self else { return true };
        error.code().map(|state| state.code()).is_none_or(|code| {
            ["08", "40", "57", "23505", "25006", "25P03", "53300"]
                .iter()
                .any(|it| code.starts_with(it))
        })
    }

    pub(crate) fn at(&self, place: &str) -> Error {
        match self {
            Self::TimedOut => Error::new(ErrorKind::Storage, format!("{place} does not answer")),
            Self::Driver(error) => {
                Error::new(ErrorKind::Storage, format!("{place}: {}", describe(&**error)))
            }
        }
    }
}

/// The driver's errors keep all their detail in their causes.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
