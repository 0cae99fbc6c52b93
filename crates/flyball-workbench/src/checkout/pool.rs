//! A run's checkouts, and who may use which.
//!
//! The only bookkeeping is a lock file for each. Whatever runs in a checkout keeps that lock open,
//! so a checkout is free exactly when its earlier processes are gone, across crashes too.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use flyball_support::bubblewrap::Bubblewrap;
use flyball_support::lock::FileLock;

use crate::Result;
use crate::error::At;
use crate::git::Repository;
use crate::sandbox::{Confined, Confinement, Overlaps};
use crate::spec::Rules;

pub(crate) struct Pool<'a> {
    pub(crate) repository: &'a Repository,
    /// The commit that the run started from.
    pub(crate) base: &'a str,
    pub(crate) rules: &'a Rules,
    pub(crate) confinement: Option<&'a Confinement>,
    /// What confines its commands, if that is not Landlock.
    pub(crate) bubblewrap: Option<&'a Bubblewrap>,
    /// The folders that no command may see, not even the user's own. Only a case has any.
    pub(crate) hidden: &'a [PathBuf],
    pub(crate) overlaps: &'a Overlaps,
    pub(crate) dir: PathBuf,
}

/// The start of the name of a checkout that holds work which could not be committed.
pub(crate) const UNSAVED: &str = "unsaved-";

impl Pool<'_> {
    pub(crate) fn confined(&self) -> Confined {
        Confined::by(self.bubblewrap, self.confinement)
    }

    /// Locks the first checkout of this kind that is free, and returns its folder.
    pub(super) async fn lease(&self, kind: &str) -> Result<(PathBuf, File)> {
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
            match FileLock::open(&path).and_then(FileLock::try_exclusive).at(&path)? {
                Some(lock) => return Ok((dir, lock.into_inheritable().at(&path)?)),
                None => number += 1,
            }
        }
    }
}
