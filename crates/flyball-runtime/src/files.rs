//! Replacing and locking files.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{Error, Project, Result};

/// Replaces the file, or with `None` removes it, all at once and durably.
pub(crate) fn replace(path: &Path, text: Option<&str>) -> std::io::Result<()> {
    // A link is kept, and what it leads to is changed.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    match text {
        None => std::fs::remove_file(&path)?,
        Some(text) => {
            let mode =
                path.metadata().map_or(PermissionsExt::from_mode(0o644), |it| it.permissions());
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
        }
    }
    File::open(folder)?.sync_all()
}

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
