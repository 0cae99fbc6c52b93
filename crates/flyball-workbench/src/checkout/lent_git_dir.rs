//! The git directory that commands find in a checkout. It borrows the user's objects and has copies of
//! their refs and settings, so that git works there as in their clone and can change nothing of it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::tree::Checkout;
use crate::Result;
use crate::error::At;
use crate::files::write;

const IDENTITY: &str = "[core]\nbare = false\n[user]\nname = Flyball\nemail = flyball@localhost\n";

impl Checkout<'_> {
    /// Keeps the user's branches and tags as they are now. Builds often take a version from a tag.
    pub(crate) async fn note_refs(&self) -> Result<()> {
        let format = "--format=%(objectname) %(refname)";
        let list = ["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"];
        write(&self.dir.join("git/users-refs"), &self.pool.repository.git(&list).bytes().await?)
    }

    /// Makes it anew, at `commit`.
    pub(crate) fn lend_git_dir(&self, commit: &str) -> Result<()> {
        let (own, lent, users) =
            (self.dir.join("git"), self.tree().join(".git"), self.pool.repository.git_dir());
        let read = |path: PathBuf| fs::read(&path).at(&path);
        let config = [read(own.join("config"))?, IDENTITY.into(), self.conversion.config()];
        write(&lent.join("config"), &config.concat())?;
        write(&lent.join("HEAD"), commit.as_bytes())?;
        write(&lent.join("index"), &read(own.join("index"))?)?;
        write(&lent.join("objects/info/alternates"), users.join("objects").as_os_str().as_bytes())?;
        let users_excludes = fs::read(users.join("info/exclude")).unwrap_or_default();
        write(&lent.join("info/exclude"), &[read(self.excludes())?, users_excludes].concat())?;
        for (from, to) in [
            (users.join("shallow"), "shallow"),
            (users.join("info/attributes"), "info/attributes"),
            (own.join("users-refs"), "packed-refs"),
        ] {
            if let Ok(content) = fs::read(from) {
                write(&lent.join(to), &content)?;
            }
        }
        fs::create_dir_all(lent.join("refs")).at(&lent)
    }
}
