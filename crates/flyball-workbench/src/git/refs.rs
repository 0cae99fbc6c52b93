//! A run's refs: a pin for each commit that it may need again, and its branch.

use super::ref_names::{branch_ref, pin, pins};
use super::remote::DOGGEDLY;
use super::repository::Repository;
use crate::name::Name;
use crate::{Error, Result};

impl Repository {
    /// Whether the branch of this run exists.
    pub async fn has_branch(&self, run: &Name) -> Result<bool> {
        Ok(self.resolve(&branch_ref(run)).await?.is_some())
    }

    /// Whether a run of this name has pinned any commit here.
    #[doc(hidden)]
    pub async fn has_pins(&self, run: &Name) -> Result<bool> {
        Ok(!self.git(&["for-each-ref", "--count=1", &pins(run)]).bytes().await?.is_empty())
    }

    /// Keeps a commit from being collected, durably, here and on any remote.
    pub(crate) async fn pin(&self, run: &Name, commit: &str) -> Result<()> {
        self.set_ref(&pin(run, commit), commit).await?;
        self.share(run, commit, DOGGEDLY).await
    }

    /// Pins for one run all that another has pinned.
    pub(crate) async fn pin_as(&self, run: &Name, other: &Name) -> Result<()> {
        for commit in self
            .git(&["for-each-ref", "--format=%(objectname)", &pins(other)])
            .text()
            .await?
            .lines()
        {
            self.pin(run, commit).await?;
        }
        Ok(())
    }

    pub(crate) async fn unpin_all(&self, run: &Name) -> Result<()> {
        for name in
            self.git(&["for-each-ref", "--format=%(refname)", &pins(run)]).text().await?.lines()
        {
            self.git(&["update-ref", "-d", name]).bytes().await?;
        }
        self.unshare_all(run).await
    }

    /// Whether the run's branch exists, and has this commit in it.
    pub(crate) async fn has_published(&self, run: &Name, commit: &str) -> Result<bool> {
        let mut git = self.git(&["merge-base", "--is-ancestor", commit, &branch_ref(run)]);
        Ok(git.output().await?.status.success())
    }

    pub(crate) async fn publish(&self, run: &Name, commit: &str) -> Result<()> {
        self.set_ref(&branch_ref(run), commit).await
    }

    /// Creates a ref of this run, unless it is there already. It never moves one.
    async fn set_ref(&self, name: &str, commit: &str) -> Result<()> {
        let _turn = self.turn().await;
        let create = || self.git(&["update-ref", name, commit, ""]).bytes();
        if create().await.is_ok() {
            return Ok(());
        }
        match self.resolve(name).await? {
            Some(found) if found == commit => Ok(()),
            Some(_) => Err(Error::system(format!(
                "{name} exists and holds other work; rename or delete it"
            ))),
            None => {
                // Only this run's driver writes this ref, so a lock on it is left from a crash.
                let _ = std::fs::remove_file(self.git_dir().join(format!("{name}.lock")));
                create().await.map(drop)
            }
        }
    }
}
