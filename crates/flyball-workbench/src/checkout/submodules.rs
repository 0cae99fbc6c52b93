//! The files of submodules, which a checkout borrows from those that the user has checked out.
//!
//! They are there to be read. A commit holds only a submodule's id, so it cannot hold a change in one.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flyball_contracts::Fingerprint;

use super::tree::{Checkout, append_excluded, remove_git_dir};
use crate::error::At;
use crate::files::remove_folder;
use crate::git::{Conversion, Git, Oid};
use crate::{Error, Result};

struct Submodule {
    /// From the top of the checkout.
    path: PathBuf,
    commit: Oid,
    /// The user's clone of it, if that has the commit.
    clone: Option<Conversion>,
}

impl Checkout<'_> {
    /// Gives each submodule the files of the commit that it is pinned to. One that the user has not
    /// fetched has only what setup put there.
    pub(crate) async fn fill_submodules(&self) -> Result<()> {
        let mut left = self.submodules(None).await?;
        while let Some(it) = left.pop() {
            remove_git_dir(&self.tree().join(&it.path)).await?;
            let excludes = self.own_file("exclude", &it);
            if !excludes.exists() {
                fs::copy(self.excludes(), &excludes).at(&excludes)?;
            }
            match it.clone {
                Some(_) => {
                    self.git_in(&it, &["read-tree", "--reset", "-u", &it.commit])?.bytes().await?
                }
                None => self.git_in(&it, &["read-tree", "--empty"])?.bytes().await?,
            };
            self.git_in(&it, &["clean", "-ffdq"])?.bytes().await?;
            left.extend(self.submodules(Some(&it)).await?);
        }
        Ok(())
    }

    /// Lets `git submodule update --init` work in setup. Git will not clone into a folder that has
    /// files, so it is told to skip those that are filled, and the others are emptied.
    pub(crate) async fn prepare_submodules_for_setup(&self) -> Result<()> {
        for it in self.submodules(None).await? {
            if it.clone.is_none() {
                let folder = self.tree().join(&it.path);
                remove_folder(&folder).await?;
                fs::create_dir(&folder).at(&folder)?;
                continue;
            }
            let path = it.path.to_string_lossy();
            let find = ["config", "--file=.gitmodules", "--name-only", "--fixed-value"];
            let mut find = self.git(&[&find[..], &["--get-regexp", r"\.path$", &path]].concat())?;
            for key in String::from_utf8_lossy(&find.output().await?.stdout).lines() {
                let key = format!("{}update", key.trim_end_matches("path"));
                self.git(&["config", "--file=.git/config", &key, "none"])?.bytes().await?;
            }
        }
        Ok(())
    }

    /// Has what setup made in submodules stay, as it does elsewhere.
    pub(crate) async fn keep_new_files_in_submodules(&self) -> Result<()> {
        for it in self.all_submodules().await? {
            let list = ["ls-files", "-z", "--others", "--exclude-standard", "--directory"];
            let made = self.git_in(&it, &list)?.paths().await?;
            append_excluded(&self.own_file("exclude", &it), &made)?;
        }
        Ok(())
    }

    /// Fails if a file of a submodule was changed or added, as that work would be lost without a word.
    pub(crate) async fn check_submodules(&self) -> Result<()> {
        for it in self.all_submodules().await? {
            let list = ["ls-files", "--modified", "--others", "--exclude-standard"];
            if let Some(file) = self.git_in(&it, &list)?.text().await?.lines().next() {
                return Err(Error::invalid(format!(
                    "{} is in a submodule, where nothing may be changed or added",
                    it.path.join(file).display()
                )));
            }
        }
        Ok(())
    }

    async fn all_submodules(&self) -> Result<Vec<Submodule>> {
        let (mut left, mut all) = (self.submodules(None).await?, Vec::new());
        while let Some(it) = left.pop() {
            left.extend(self.submodules(Some(&it)).await?);
            all.push(it);
        }
        Ok(all)
    }

    /// Those right under a submodule, or under the top.
    async fn submodules(&self, parent: Option<&Submodule>) -> Result<Vec<Submodule>> {
        let within = parent.map_or(Path::new(""), |it| &it.path);
        if !self.tree().join(within).join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let list = ["ls-files", "-z", "--stage"];
        let listing =
            parent.map_or_else(|| self.git(&list), |it| self.git_in(it, &list))?.bytes().await?;
        let mut found = Vec::new();
        for (commit, path) in listing.split(|byte| *byte == 0).filter_map(link_in) {
            let path = within.join(path);
            found.push(Submodule { clone: self.users_clone(&path, &commit).await?, path, commit });
        }
        Ok(found)
    }

    async fn users_clone(&self, submodule: &Path, commit: &str) -> Result<Option<Conversion>> {
        let repository = self.pool.repository;
        let users = repository.root().join(submodule);
        let mut find = Git::new(&repository.environment, &users, &["cat-file", "-e", commit]);
        if !users.join(".git").exists() || !find.output().await?.status.success() {
            return Ok(None);
        }
        Conversion::of(&repository.environment, &users, &users.join(".git")).await.map(Some)
    }

    fn git_in(&self, submodule: &Submodule, args: &[&str]) -> Result<Git> {
        let empty = Conversion::bare(&self.pool.repository.environment, self.dir.join("git"));
        let [index, excludes] = ["index", "exclude"].map(|kind| self.own_file(kind, submodule));
        let files = self.tree().join(&submodule.path);
        let git = submodule.clone.as_ref().unwrap_or(&empty).git(&files, &index, &excludes, args);
        Ok(git.holding(self.held()?))
    }

    fn own_file(&self, kind: &str, submodule: &Submodule) -> PathBuf {
        let which = Fingerprint::of(submodule.path.as_os_str().as_bytes());
        self.dir.join(format!("git/{kind}-{which}"))
    }
}

/// The commit and the path in an entry of the index, if it is a submodule's.
fn link_in(entry: &[u8]) -> Option<(Oid, &OsStr)> {
    let mut parts = entry.strip_prefix(b"160000 ")?.splitn(2, |byte| *byte == b'\t');
    let (commit, _stage) = str::from_utf8(parts.next()?).ok()?.split_once(' ')?;
    Some((commit.to_owned(), OsStr::from_bytes(parts.next()?)))
}
