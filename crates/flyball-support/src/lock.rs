//! Locks between processes, which the system releases when their holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// An open lock file. Dropping it releases any lock that was taken through it.
#[derive(Debug)]
pub struct FileLock {
    file: File,
    unlocks_on_drop: bool,
}

impl FileLock {
    /// Opens the file, or creates it, and takes no lock yet.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        Ok(Self { file, unlocks_on_drop: true })
    }

    /// Takes the lock alone, or returns `None` if anyone else holds it.
    pub fn try_exclusive(self) -> io::Result<Option<Self>> {
        self.try_with(File::try_lock)
    }

    /// Takes the lock beside other sharers, or returns `None` if someone holds it alone.
    pub fn try_shared(self) -> io::Result<Option<Self>> {
        self.try_with(File::try_lock_shared)
    }

    /// Blocks until it holds the lock alone.
    pub fn exclusive(self) -> io::Result<Self> {
        self.file.lock().map(|()| self)
    }

    /// Blocks until it holds the lock beside other sharers. An exclusive lock becomes a shared one.
    pub fn shared(self) -> io::Result<Self> {
        self.file.lock_shared().map(|()| self)
    }

    /// The file, in which holders may leave notes. Writes go to its end.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Turns the lock into a file to hand to child processes. The lock then lasts until every copy
    /// of that file is closed.
    pub fn into_inheritable(mut self) -> io::Result<File> {
        self.unlocks_on_drop = false;
        self.file.try_clone()
    }

    fn try_with(self, lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<Option<Self>> {
        match lock(&self.file) {
            Ok(()) => Ok(Some(self)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Closing is not enough: a process that is being spawned shares the file until it has started.
impl Drop for FileLock {
    fn drop(&mut self) {
        if self.unlocks_on_drop {
            let _ = self.file.unlock();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FileLock;

    #[test]
    fn a_lock_ends_with_its_value_unless_it_was_made_inheritable() {
        let folder = tempfile::tempdir().unwrap();
        let open = || FileLock::open(&folder.path().join("lock")).unwrap();
        // Whether another could take it alone, and whether another could share it.
        let is_free = || {
            let alone = open().try_exclusive().unwrap().is_some();
            (alone, open().try_shared().unwrap().is_some())
        };

        let lock = open().exclusive().unwrap();
        assert_eq!(is_free(), (false, false));
        let lock = lock.shared().unwrap();
        assert_eq!(is_free(), (false, true));
        let _copy = lock.file().try_clone().unwrap();
        drop(lock);
        assert_eq!(is_free(), (true, true));

        let _inherited = open().exclusive().unwrap().into_inheritable().unwrap();
        assert_eq!(is_free(), (false, false));
    }
}
