//! A run's checkouts, and who may use which.
//!
//! The only bookkeeping is a lock file for each. Whatever runs in a checkout keeps that lock open,
//! so a checkout is free exactly when its earlier processes are gone, across crashes too.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::checkout::Checkout;
use crate::error::At;
use crate::order::Rules;
use crate::overlap::Overlaps;
use crate::{Confinement, Error, Repository, Result};

pub(crate) struct Pool<'a> {
    pub(crate) repository: &'a Repository,
    pub(crate) rules: &'a Rules,
    pub(crate) confinement: Option<&'a Confinement>,
    pub(crate) overlaps: &'a Overlaps,
    pub(crate) dir: PathBuf,
}

/// The start of the name of a checkout that holds work which could not be committed.
pub(crate) const UNSAVED: &str = "unsaved-";

impl Pool<'_> {
    /// A checkout of `commit` that may have been used before, and keeps its ignored files.
    pub(crate) async fn reused(&self, commit: &str) -> Result<Checkout<'_>> {
        let (dir, lock) = self.lease("work").await?;
        Checkout::prepare(self, dir, lock, commit).await
    }

    /// A checkout of `commit` that holds nothing from earlier work.
    pub(crate) async fn fresh(&self, commit: &str) -> Result<Checkout<'_>> {
        let (dir, lock) = self.lease("fresh").await?;
        remove_folder(&dir).await?;
        Checkout::prepare(self, dir, lock, commit).await
    }

    /// Takes a checkout out of use, with its files as they are. This needs no room on the disk.
    pub(crate) async fn set_aside(&self, checkout: &Checkout<'_>, name: &str) -> Result<PathBuf> {
        let dir = self.dir.join(format!("{UNSAVED}{name}"));
        // An earlier one of this name is what this one started from.
        remove_folder(&dir).await?;
        fs::rename(&checkout.dir, &dir).at(&dir)?;
        Ok(dir.join("tree"))
    }

    /// The checkout that was set aside under this name, if there is one.
    pub(crate) async fn unsaved(&self, name: &str) -> Result<Option<Checkout<'_>>> {
        let dir = self.dir.join(format!("{UNSAVED}{name}"));
        if !dir.join("tree").exists() {
            return Ok(None);
        }
        let lock = File::open(&dir).at(&dir)?;
        Checkout::open(self, dir, lock).await.map(Some)
    }

    async fn lease(&self, kind: &str) -> Result<(PathBuf, File)> {
        // Private, because it holds the user's code and copied secrets.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir).at(&self.dir)?;
        let (mut number, mut has_waited) = (1, false);
        loop {
            let dir = self.dir.join(format!("{kind}-{number}"));
            let path = dir.with_extension("lock");
            // A new checkout costs a setup, and an old one may be about to come free.
            if number > 1 && !has_waited && !path.exists() {
                tokio::time::sleep(Duration::from_millis(50)).await;
                (number, has_waited) = (1, true);
                continue;
            }
            let lock =
                File::options().read(true).append(true).create(true).open(&path).at(&path)?;
            match lock.try_lock() {
                Ok(()) => return Ok((dir, lock)),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error).at(&path),
            }
        }
    }
}

/// Removes a folder if it is there, read-only parts included. Links in it are not followed.
pub(crate) async fn remove_folder(dir: &Path) -> Result<()> {
    let owned = dir.to_owned();
    let remove = move || match fs::remove_dir_all(&owned) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(_) => make_writable(&owned).and_then(|()| fs::remove_dir_all(&owned)),
        Ok(()) => Ok(()),
    };
    tokio::task::spawn_blocking(remove).await.map_err(Error::system)?.at(dir)
}

fn make_writable(dir: &Path) -> std::io::Result<()> {
    if dir.symlink_metadata()?.is_dir() {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
        fs::read_dir(dir)?.try_for_each(|entry| make_writable(&entry?.path()))?;
    }
    Ok(())
}
