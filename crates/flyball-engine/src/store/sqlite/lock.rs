//! One lock file for each run, which says whether its driver is alive.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use flyball_support::lock::FileLock;

use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Locks {
    folder: PathBuf,
}

impl Locks {
    /// Links are resolved, so that every path to one database leads to the same locks.
    pub(super) fn beside(database: &Path) -> Result<Self> {
        let mut folder = database.canonicalize().map_err(|e| failed(database, e))?.into_os_string();
        folder.push("-locks");
        let folder = PathBuf::from(folder);
        fs::create_dir_all(&folder).map_err(|error| failed(&folder, error))?;
        Ok(Self { folder })
    }

    /// `None` if a driver has the lock.
    pub(super) fn take(&self, run: i64) -> Result<Option<FileLock>> {
        // A reader that only looks holds the lock for an instant, and must not turn a driver away.
        for _ in 0..1000 {
            match self.try_lock(run, FileLock::try_exclusive)? {
                None if !self.is_held(run)? => std::thread::sleep(Duration::from_millis(1)),
                lock => return Ok(lock),
            }
        }
        Ok(None)
    }

    pub(super) fn is_held(&self, run: i64) -> Result<bool> {
        Ok(self.try_lock(run, FileLock::try_shared)?.is_none())
    }

    pub(super) fn remove(&self, run: i64) -> Result<()> {
        let path = self.folder.join(run.to_string());
        fs::remove_file(&path).map_err(|error| failed(&path, error))
    }

    fn try_lock(
        &self,
        run: i64,
        lock: fn(FileLock) -> io::Result<Option<FileLock>>,
    ) -> Result<Option<FileLock>> {
        let path = self.folder.join(run.to_string());
        FileLock::open(&path).and_then(lock).map_err(|error| failed(&path, error))
    }
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("{}: {error}", path.display()))
}
