//! A lock for each run's id, shared by all the state folders of a repository.
//!
//! The engine's lease keeps a second driver out. This keeps `clean` away from the checkouts of a run
//! that is being taken up, keeps two new runs from choosing one id, and says which processes to wake.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use flyball_support::lock::FileLock;
use flyball_workbench::{Name, Repository};

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct RunLock {
    lock: FileLock,
    path: PathBuf,
}

impl RunLock {
    /// Takes the lock beside any other drivers of the run. It waits for a `clean` to finish.
    pub(crate) async fn shared(repository: &Repository, run: &Name) -> Result<Self> {
        // The ids of earlier drivers are cleared, since other processes may have them by now.
        if let Some(alone) = Self::exclusive(repository, run)? {
            alone.lock.file().set_len(0).map_err(|error| Error::io(&alone.path, error))?;
        }
        let held = loop {
            match Self::try_with(repository, run, FileLock::try_shared)? {
                Some(held) => break held,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        };
        // If this write fails, `cancel` cannot wake this driver, which is no reason not to start.
        let _ = held.lock.file().write_all(format!("{}\n", std::process::id()).as_bytes());
        Ok(held)
    }

    /// `None` if anyone else holds it.
    pub(crate) fn exclusive(repository: &Repository, run: &Name) -> Result<Option<Self>> {
        Self::try_with(repository, run, FileLock::try_exclusive)
    }

    /// Turns an exclusive lock into a shared one, so that drivers can take it too.
    pub(crate) fn share(self) -> Result<Self> {
        let lock = self.lock.shared().map_err(|error| Error::io(&self.path, error))?;
        Ok(Self { lock, path: self.path })
    }

    /// Continues a driver that was suspended, so that it can obey a cancellation.
    pub(crate) fn wake_holders(repository: &Repository, run: &Name) {
        let holders = std::fs::read_to_string(path(repository, run)).unwrap_or_default();
        holders.lines().filter_map(|id| id.parse().ok()).for_each(flyball_support::process::wake);
    }

    /// Removes the lock file of a run that has been deleted.
    pub(crate) fn remove(repository: &Repository, run: &Name) {
        let _ = std::fs::remove_file(path(repository, run));
    }

    fn try_with(
        repository: &Repository,
        run: &Name,
        take: fn(FileLock) -> io::Result<Option<FileLock>>,
    ) -> Result<Option<Self>> {
        let path = path(repository, run);
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let taken = made.and_then(|()| FileLock::open(&path)).and_then(take);
        Ok(taken.map_err(|error| Error::io(&path, error))?.map(|lock| Self { lock, path }))
    }
}

fn path(repository: &Repository, run: &Name) -> PathBuf {
    repository.git_dir().join("flyball/ids").join(run.as_str())
}
