//! The git directory that commands find in a checkout. It borrows the user's objects and has copies of
//! their refs and settings, so that git works there as in their clone and can change nothing of it.
//!
//! In a case those would hold the answer, so there it has only the objects of its own commit.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::tree::Checkout;
use crate::Result;
use crate::error::At;
use crate::files::write;
use crate::git::Git;

const IDENTITY: &str = "[core]\nbare = false\n[user]\nname = Flyball\nemail = flyball@localhost\n";

impl Checkout<'_> {
    /// Keeps the user's branches and tags as they are now. Builds often take a version from a tag.
    pub(crate) async fn note_refs(&self) -> Result<()> {
        let format = "--format=%(objectname) %(refname)";
        let list = ["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"];
        write(&self.dir.join("git/users-refs"), &self.pool.repository.git(&list).bytes().await?)
    }

    /// Makes it anew, at `commit`.
    pub(crate) async fn lend_git_dir(&self, commit: &str) -> Result<()> {
        let (own, lent, users) =
            (self.dir.join("git"), self.tree().join(".git"), self.pool.repository.git_dir());
        let read = |path: PathBuf| fs::read(&path).at(&path);
        let config = [read(own.join("config"))?, IDENTITY.into(), self.conversion.config()];
        write(&lent.join("config"), &config.concat())?;
        write(&lent.join("HEAD"), commit.as_bytes())?;
        write(&lent.join("index"), &read(own.join("index"))?)?;
        let alternates = lent.join("objects/info/alternates");
        write(&alternates, users.join("objects").as_os_str().as_bytes())?;
        let users_excludes = fs::read(users.join("info/exclude")).unwrap_or_default();
        write(&lent.join("info/exclude"), &[read(self.excludes())?, users_excludes].concat())?;
        fs::create_dir_all(lent.join("refs")).at(&lent)?;
        let mut copies = vec![(users.join("info/attributes"), "info/attributes")];
        if self.pool.rules.case.is_some() {
            let pack = ["pack-objects", "--quiet", "--revs", "--window=0", "objects/pack/pack"];
            let pack =
                Git::new(&self.pool.repository.environment, &lent, &pack).env("GIT_DIR", ".");
            pack.reading(format!("{commit}\n"))?.bytes().await?;
            fs::remove_file(&alternates).at(&alternates)?;
        } else {
            copies.extend([
                (users.join("shallow"), "shallow"),
                (own.join("users-refs"), "packed-refs"),
            ]);
        }
        for (from, to) in copies {
            if let Ok(content) = fs::read(from) {
                write(&lent.join(to), &content)?;
            }
        }
        Ok(())
    }
}
