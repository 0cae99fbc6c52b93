//! Reading past commits, and making commits of their files that have no history.

use std::path::{Path, PathBuf};

use flyball_contracts::Timestamp;

use super::command::Oid;
use super::repository::Repository;
use crate::Result;
use crate::error::At;

/// A commit in the repository's history.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PastCommit {
    /// Its full id.
    pub id: String,
    /// Its message.
    pub message: String,
    pub(crate) parents: Vec<Oid>,
}

impl Repository {
    /// Up to `count` commits of the current branch, newest first.
    #[doc(hidden)]
    pub async fn history(&self, count: usize) -> Result<Vec<PastCommit>> {
        let ((head, _), count) = (self.base("HEAD").await?, format!("--max-count={count}"));
        let format = ["--no-commit-header", "--encoding=UTF-8", "--format=%H %P%n%B%x00"];
        let list = [&["rev-list", "--date-order", &count], &format[..], &[&head, "--"]].concat();
        let commit = |entry: &str| {
            let (ids, message) = entry.trim_start().split_once('\n')?;
            let mut ids = ids.split_whitespace().map(str::to_owned);
            let message = message.trim().to_owned();
            Some(PastCommit { id: ids.next()?, message, parents: ids.collect() })
        };
        Ok(self.git(&list).text().await?.split('\0').filter_map(commit).collect())
    }

    /// Whether the clone lacks the older part of its history.
    #[doc(hidden)]
    pub fn is_shallow(&self) -> bool {
        self.git_dir().join("shallow").exists()
    }

    /// Whether a commit adds, moves or removes a submodule.
    pub(crate) async fn changes_submodule(&self, from: &str, to: &str) -> Result<bool> {
        let listing = self.git(&["diff-tree", "-r", "--no-renames", from, to]).text().await?;
        Ok(listing.lines().any(|line| line.split([':', ' ']).take(3).any(|mode| mode == "160000")))
    }

    /// A commit with no parent. It has the files of `from`, but for the chosen ones, which are as in `to`.
    /// The same arguments always give the same commit, so it needs no ref.
    pub(crate) async fn partly_applied(
        &self,
        from: &str,
        to: &str,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Result<Oid> {
        self.base(to).await?;
        let listing =
            self.git(&["diff-tree", "-r", "-z", "--no-renames", from, to]).bytes().await?;
        let (fields, mut entries) = (Vec::from_iter(listing.split(|byte| *byte == 0)), Vec::new());
        for change in fields.chunks_exact(2) {
            let (about, path) = (Vec::from_iter(change[0].split(|byte| *byte == b' ')), change[1]);
            if let [_, mode, _, object, _] = about[..]
                && is_chosen(&String::from_utf8_lossy(path))
            {
                entries.extend([mode, b" ", object, b"\t", path, b"\0"].concat());
            }
        }
        let folder = tempfile::tempdir().at(&std::env::temp_dir())?;
        let git = |args: &[&str]| {
            let whole = ["-c", "core.sparseCheckout=false", "-c", "index.sparse=false"];
            self.git(&[&whole, args].concat()).env("GIT_INDEX_FILE", folder.path().join("index"))
        };
        git(&["read-tree", from]).bytes().await?;
        git(&["update-index", "-z", "--index-info"]).reading(entries)?.bytes().await?;
        let tree = git(&["write-tree", "--missing-ok"]).text().await?;
        self.commit(&tree, &[], "Start", Timestamp::from_millis(0)).await
    }

    /// The folders of this machine that git knows to hold the repository's files or its history.
    pub(crate) async fn copies(&self) -> Result<Vec<PathBuf>> {
        let worktrees = self.git(&["worktree", "list", "--porcelain", "-z"]).paths().await?;
        let worktrees = worktrees.iter().filter_map(|it| it.to_str()?.strip_prefix("worktree "));
        let remotes =
            self.git(&["config", "--get-regexp", r"^remote\..*\.(push)?url$"]).output().await?;
        let remotes = String::from_utf8_lossy(&remotes.stdout);
        let remotes = remotes.lines().filter_map(|line| line.split_once(' '));
        let remotes = remotes.map(|(_, address)| address.trim_start_matches("file://"));
        let objects = self.git_dir().join("objects");
        let borrowed = std::fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
        let named = worktrees.chain(remotes).map(|path| self.root().join(path));
        let all = named.chain(borrowed.lines().map(|path| objects.join(path)));
        let all = all.chain([self.root(), self.git_dir()].map(Path::to_owned));
        Ok(all.filter(|path| path.is_dir()).collect())
    }
}
