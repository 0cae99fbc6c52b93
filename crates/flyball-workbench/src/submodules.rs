//! The files of submodules, which a checkout borrows from those that the user has checked out.
//!
//! They are there to be read. A commit holds only a submodule's id, so it cannot hold a change in one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flyball_contracts::Fingerprint;

use crate::checkout::Checkout;
use crate::error::At;
use crate::git::{Git, Oid};
use crate::pool::remove_folder;
use crate::{Error, Result};

struct Submodule {
    /// From the top of the checkout.
    path: PathBuf,
    commit: Oid,
    objects: PathBuf,
}

impl Checkout<'_> {
    /// Gives each submodule the files of the commit that it is pinned to. One that the user has not
    /// fetched stays empty.
    pub(crate) async fn fill_submodules(&self) -> Result<()> {
        let mut left = self.submodules(None).await?;
        while let Some(it) = left.pop() {
            if !self.git_in(&it, &["cat-file", "-e", &it.commit])?.output().await?.status.success()
            {
                let folder = self.tree().join(&it.path);
                remove_folder(&folder).await?;
                std::fs::create_dir(&folder).at(&folder)?;
                continue;
            }
            self.git_in(&it, &["read-tree", "--reset", "-u", &it.commit])?.bytes().await?;
            self.git_in(&it, &["clean", "-ffdq"])?.bytes().await?;
            left.extend(self.submodules(Some(&it)).await?);
        }
        Ok(())
    }

    /// Fails if a file of a submodule was changed, as that work would be lost without a word.
    pub(crate) async fn check_submodules(&self) -> Result<()> {
        let mut left = self.submodules(None).await?;
        while let Some(it) = left.pop() {
            if let Some(file) =
                self.git_in(&it, &["ls-files", "--modified"])?.text().await?.lines().next()
            {
                let file = it.path.join(file);
                return Err(Error::invalid(format!(
                    "{} is in a submodule, and must not change",
                    file.display()
                )));
            }
            left.extend(self.submodules(Some(&it)).await?);
        }
        Ok(())
    }

    /// Those right under a submodule, or under the top, that the user has checked out.
    async fn submodules(&self, parent: Option<&Submodule>) -> Result<Vec<Submodule>> {
        let (repository, within) =
            (self.pool.repository, parent.map_or(Path::new(""), |it| &it.path));
        if !self.tree().join(within).join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let list = ["ls-files", "-z", "--stage"];
        let listing =
            parent.map_or_else(|| self.git(&list), |it| self.git_in(it, &list))?.bytes().await?;
        let mut found = Vec::new();
        for (commit, path) in listing.split(|byte| *byte == 0).filter_map(link_in) {
            let path = within.join(path);
            let users = repository.root().join(&path);
            if users.join(".git").exists() {
                let locate = ["rev-parse", "--path-format=absolute", "--git-path", "objects"];
                let objects = Git::new(&repository.environment, &users, &locate).bytes().await?;
                let objects = OsStr::from_bytes(objects.trim_ascii_end()).into();
                found.push(Submodule { path, commit, objects });
            }
        }
        Ok(found)
    }

    fn git_in(&self, submodule: &Submodule, args: &[&str]) -> Result<Git> {
        let index = format!("git/index-{}", Fingerprint::of(submodule.path.as_os_str().as_bytes()));
        let git = self.git_over(&self.tree().join(&submodule.path), &submodule.objects, args)?;
        Ok(git.env("GIT_INDEX_FILE", self.dir.join(index)))
    }
}

/// The commit and the path in an entry of the index, if it is a submodule's.
fn link_in(entry: &[u8]) -> Option<(Oid, &OsStr)> {
    let mut parts = entry.strip_prefix(b"160000 ")?.splitn(2, |byte| *byte == b'\t');
    let (commit, _stage) = str::from_utf8(parts.next()?).ok()?.split_once(' ')?;
    Some((commit.to_owned(), OsStr::from_bytes(parts.next()?)))
}
