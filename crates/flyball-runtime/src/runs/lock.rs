//! Named locks in a project's state folder.

use std::io;

use flyball_support::lock::FileLock;

use super::project::Project;
use crate::{Error, Result};

impl Project {
    /// Takes the lock of this name, or returns `None` if someone else holds it.
    pub(crate) fn try_lock(&self, name: &str) -> Result<Option<FileLock>> {
        self.with_lock_file(name, FileLock::try_exclusive)
    }

    /// Blocks until it holds the lock of this name.
    pub(crate) fn lock(&self, name: &str) -> Result<FileLock> {
        self.with_lock_file(name, FileLock::exclusive)
    }

    pub(crate) fn is_locked(&self, name: &str) -> Result<bool> {
        Ok(self.with_lock_file(name, FileLock::try_shared)?.is_none())
    }

    fn with_lock_file<T>(&self, name: &str, take: fn(FileLock) -> io::Result<T>) -> Result<T> {
        let path = self.state.join(format!("{name}.lock"));
        FileLock::open(&path).and_then(take).map_err(|error| Error::io(&path, error))
    }
}
