//! A run's refs: a pin for each commit that it may need again, what is recorded of them, and its branch.

use super::ref_names::{branch_ref, pin, pins, records};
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
        let list = ["for-each-ref", "--format=%(refname)", &records(run), &pins(run)];
        for name in self.git(&list).text().await?.lines() {
            self.git(&["update-ref", "-d", name]).bytes().await?;
        }
        self.unshare_all(run).await
    }

    /// Whether the run's branch exists, and has this commit in it.
    pub(crate) async fn has_published(&self, run: &Name, commit: &str) -> Result<bool> {
        self.contains(&branch_ref(run), commit).await
    }

    /// Makes the run's branch, or moves it from an earlier result of the run. It never moves one that
    /// holds other work, or that someone has checked out.
    pub(crate) async fn publish(&self, run: &Name, commit: &str) -> Result<()> {
        let name = &branch_ref(run);
        let Some(earlier) = self.resolve(name).await?.filter(|found| found != commit) else {
            return self.set_ref(name, commit).await;
        };
        if self.resolve(&pin(run, &earlier)).await?.is_none() {
            return Err(holds_other_work(name));
        }
        let worktree = self.git(&["for-each-ref", "--format=%(worktreepath)", name]).text().await?;
        if !worktree.is_empty() {
            return Err(Error::system(format!(
                "{name} is checked out in {worktree}, so it cannot move; switch to another branch there"
            )));
        }
        self.git(&["update-ref", name, commit, &earlier]).bytes().await.map(drop)
    }

    /// Keeps some text about a run, as the message of a commit, in place of any under this key.
    #[doc(hidden)]
    pub async fn record(&self, run: &Name, key: &str, about: &str, text: &str) -> Result<()> {
        let commit = self.git(&["commit-tree", "--no-gpg-sign", &format!("{about}^{{tree}}")]);
        let commit = commit.reading(text)?.text().await?;
        self.git(&["update-ref", &format!("{}/{key}", records(run)), &commit])
            .bytes()
            .await
            .map(drop)
    }

    /// The text that is recorded under this key.
    #[doc(hidden)]
    pub async fn recorded(&self, run: &Name, key: &str) -> Result<Option<String>> {
        let name = format!("{}/{key}", records(run));
        let text = self.git(&["for-each-ref", "--format=%(contents)", &name]).text().await?;
        Ok(Some(text).filter(|text| !text.is_empty()))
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
            Some(_) => Err(holds_other_work(name)),
            None => {
                // Only this run's driver writes this ref, so a lock on it is left from a crash.
                let _ = std::fs::remove_file(self.git_dir().join(format!("{name}.lock")));
                create().await.map(drop)
            }
        }
    }
}

fn holds_other_work(name: &str) -> Error {
    Error::system(format!("{name} exists and holds other work; rename or delete it"))
}
