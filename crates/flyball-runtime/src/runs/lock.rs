//! Locks on a project's state folder.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use super::project::Project;
use crate::{Error, Result};

/// A file that is only ever locked. The system releases it when its process dies.
pub(crate) struct Lock {
    file: File,
    path: PathBuf,
}

impl Project {
    /// The lock of this name, not yet taken.
    pub(crate) fn lock(&self, name: &str) -> Result<Lock> {
        let path = self.state.join(format!("{name}.lock"));
        let file = File::options().append(true).create(true).open(&path);
        Ok(Lock { file: file.map_err(|error| Error::io(&path, error))?, path })
    }
}

impl Lock {
    pub(crate) fn wait(self) -> Result<Self> {
        self.file.lock().map_err(|error| Error::io(&self.path, error))?;
        Ok(self)
    }

    /// `None` if another has it.
    pub(crate) fn take(self) -> Result<Option<Self>> {
        match self.file.try_lock() {
            Ok(()) => Ok(Some(self)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io(&self.path, error)),
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.file.try_lock_shared().is_err()
    }
}
