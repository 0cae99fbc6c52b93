//! The refusals that every store makes, in the same words.

use crate::{Error, ErrorKind};

pub fn unknown(run: &str) -> Error {
    Error::new(ErrorKind::UnknownRun, format!("there is no run `{run}`"))
}

pub fn exists(run: &str) -> Error {
    Error::new(ErrorKind::RunExists, format!("there is a run `{run}` already"))
}

pub fn busy(run: &str) -> Error {
    Error::new(ErrorKind::Busy, format!("run `{run}` has another driver"))
}

pub fn conflict(run: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("run `{run}` got another signal meanwhile"))
}
