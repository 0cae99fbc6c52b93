use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::command::{Git, Oid};
use super::conversion::Conversion;
use crate::sandbox::Environment;
use crate::{Error, Result};

/// The first version whose `merge-tree` writes trees.
const MIN_GIT: [u32; 2] = [2, 38];
const EMPTY: &str = "/dev/null";

/// The user's repository. Flyball adds objects to it, refs under `refs/flyball/`, and the branches
/// `flyball/<run>`; nothing else in it is changed.
#[derive(Debug, Clone)]
pub struct Repository {
    root: PathBuf,
    git_dir: PathBuf,
    pub(crate) environment: Environment,
    pub(crate) remote: Option<Remote>,
}

/// The remote through which the commits of runs pass.
#[derive(Debug, Clone)]
pub(crate) struct Remote {
    pub(super) address: String,
    /// Held to write a pin, since two nodes may want the same one.
    pub(super) turn: Arc<Mutex<()>>,
}

/// One file that a commit changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// Its path from the top of the repository.
    pub path: String,
    /// The lines that are added. A binary file has none.
    pub added: u64,
    /// The lines that are removed.
    pub removed: u64,
}

pub(crate) enum Merge {
    Clean(Oid),
    /// A tree with conflict markers, and the paths that have them.
    Conflict(Oid, Vec<String>),
}

impl Repository {
    /// Finds the repository that holds `dir`. Fails if there is none, or git is missing or too old.
    pub async fn open(dir: impl AsRef<Path>, environment: Environment) -> Result<Self> {
        let dir = dir.as_ref();
        if !dir.join(".").is_dir() {
            return Err(Error::invalid(format!(
                "there is no folder {}; check the path",
                dir.display()
            )));
        }
        let version = Git::new(&environment, Path::new("/"), &["version"]).text().await?;
        let numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
        if numbers.lt(MIN_GIT) {
            return Err(Error::system(format!("{version} is too old; install git 2.38 or later")));
        }
        let locate = async |what| {
            let mut git =
                Git::new(&environment, dir, &["rev-parse", "--path-format=absolute", what]);
            let output = git.output().await?;
            match output.stdout.strip_suffix(b"\n").filter(|_| output.status.success()) {
                Some(path) => Ok(PathBuf::from(OsStr::from_bytes(path))),
                None => Err(Error::invalid(format!(
                    "{} is not in a git repository with files to work on (git: {}); \
                     go to one, or make one with `git init` and a first commit",
                    std::path::absolute(dir).as_deref().unwrap_or(dir).display(),
                    String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("fatal: "),
                ))),
            }
        };
        let (root, git_dir) = (locate("--show-toplevel").await?, locate("--git-common-dir").await?);
        Ok(Self { root, git_dir, environment, remote: None })
    }

    /// Makes a repository of the files in `dir`, with one commit on `main`.
    #[doc(hidden)]
    pub async fn create(
        dir: impl AsRef<Path>,
        environment: Environment,
        message: &str,
    ) -> Result<Self> {
        let steps: [&[&str]; 3] = [
            &["init", "--quiet", "--initial-branch=main"],
            &["add", "--all"],
            &["commit", "--quiet", "--no-gpg-sign", "--message", message],
        ];
        for step in steps {
            Git::new(&environment, dir.as_ref(), step).bytes().await?;
        }
        Self::open(dir, environment).await
    }

    /// The top folder of the user's files.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The git directory, which linked worktrees share.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The variables that it was opened with.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether any file differs from the current commit. A run does not see such changes.
    pub async fn has_uncommitted_changes(&self) -> Result<bool> {
        Ok(!self.git(&["status", "--porcelain", "--ignore-submodules"]).bytes().await?.is_empty())
    }

    pub(crate) async fn diff(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.git(&[
            "diff-tree",
            "--patch",
            "--binary",
            "--find-renames",
            "--end-of-options",
            from,
            to,
        ])
        .bytes()
        .await
    }

    pub(crate) fn git(&self, args: &[&str]) -> Git {
        Git::new(&self.environment, &self.root, args)
    }

    /// Reads how the user's clone turns objects into files and back.
    pub(crate) async fn conversion(&self) -> Result<Conversion> {
        // In a linked worktree this leads to a git directory with settings of its own.
        let own = Some(self.root.join(".git")).filter(|own| own.exists());
        Conversion::of(&self.environment, &self.root, own.as_ref().unwrap_or(&self.git_dir)).await
    }

    /// Makes a filter's failure the fault of the file, if that filter works on one of the user's own
    /// files, or with none on an empty one.
    pub(crate) async fn blame_file(&self, error: Error) -> Error {
        let said = error.to_string();
        let failure = said.rsplit_once("fatal: ").and_then(|(_, it)| it.strip_suffix("' failed"));
        let Some((path, filter)) = failure.and_then(|it| it.rsplit_once(": clean filter '")) else {
            return error;
        };
        let try_filter = async {
            let filtered = format!(":(attr:filter={filter})");
            let files = self.git(&["ls-files", "-z", "--", &filtered]).paths().await?;
            let own = files.iter().filter(|it| self.root().join(it).is_file());
            let own = own.filter_map(|it| it.to_str()).next();
            let hash = ["hash-object", "--path", own.unwrap_or(path), "--", own.unwrap_or(EMPTY)];
            let index = self.git_dir().join("index");
            self.conversion().await?.git(self.root(), &index, EMPTY.as_ref(), &hash).bytes().await
        };
        // A small file may still fit a disk that a large one has filled.
        let is_full = said.to_lowercase().contains("no space left");
        if !is_full && try_filter.await.is_ok() { Error::invalid(error) } else { error }
    }

    /// The commit that a revision names, if there is one.
    #[doc(hidden)]
    pub async fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let commit = format!("{revision}^{{commit}}");
        let mut git = self.git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]);
        let output = git.output().await?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())),
            Some(1) => Ok(None),
            _ => Err(git.failure(&output)),
        }
    }

    /// The patch for a model to read, with no binary data.
    pub(crate) async fn readable_diff(&self, from: &str, to: &str) -> Result<String> {
        self.git(&["diff-tree", "--patch", "--find-renames", from, to]).text().await
    }

    /// Like `readable_diff`, but for some paths alone.
    pub(crate) async fn readable_diff_of(
        &self,
        from: &str,
        to: &str,
        paths: &[String],
    ) -> Result<String> {
        let mut args = vec!["diff-tree", "--patch", from, to, "--"];
        args.extend(paths.iter().map(String::as_str));
        self.git(&args).env("GIT_LITERAL_PATHSPECS", "1").text().await
    }

    pub(crate) async fn changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let listing = self
            .git(&["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to])
            .text()
            .await?;
        let change = |entry: &str| {
            let (added, rest) = entry.split_once('\t')?;
            let (removed, path) = rest.split_once('\t')?;
            let [added, removed] = [added, removed].map(|count| count.parse().unwrap_or(0));
            Some(FileChange { path: path.to_owned(), added, removed })
        };
        Ok(listing.split('\0').filter_map(change).collect())
    }

    /// The files of `from` that `to` has changed or removed, but for any whose name is not text.
    pub(crate) async fn altered(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let list =
            ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=a", from, to];
        let listing = self.git(&list).bytes().await?;
        let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Ok(names.filter_map(|name| String::from_utf8(name.to_vec()).ok()).collect())
    }

    pub(crate) async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        made: Timestamp,
    ) -> Result<Oid> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.git(&args).envs(dated(made)).text().await
    }

    /// Makes the change from `base` to `commit` again, on the files of `onto`.
    pub(crate) async fn cherry_pick(&self, base: &str, commit: &str, onto: &str) -> Result<Merge> {
        // With `base` as its parent, `onto` merges with only that change. A fixed date gives the
        // same conflict markers every time.
        let tree = format!("{onto}^{{tree}}");
        let ours = self.commit(&tree, &[base], "Tip", Timestamp::from_millis(0)).await?;
        self.merge(&ours, commit).await
    }

    /// Whether `commit` is `tip`, or in its history.
    #[doc(hidden)]
    pub async fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        let mut git = self.git(&["merge-base", "--is-ancestor", "--end-of-options", commit, tip]);
        Ok(git.output().await?.status.success())
    }

    /// The paths in which a merge of two commits would conflict.
    #[doc(hidden)]
    pub async fn conflicts(&self, ours: &str, theirs: &str) -> Result<Vec<String>> {
        Ok(match self.merge(ours, theirs).await? {
            Merge::Clean(_) => Vec::new(),
            Merge::Conflict(_, paths) => paths,
        })
    }

    /// Whether two commits have the same files.
    #[doc(hidden)]
    pub async fn has_same_files(&self, one: &str, other: &str) -> Result<bool> {
        Ok(one == other || self.changes(one, other).await?.is_empty())
    }

    /// Merges two commits into a tree, with no checkout.
    pub(crate) async fn merge(&self, ours: &str, theirs: &str) -> Result<Merge> {
        let mut git = self.git(&[
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            ours,
            theirs,
        ]);
        let output = git.output().await?;
        let listing = String::from_utf8_lossy(&output.stdout);
        let mut fields = listing.split('\0').filter(|field| !field.is_empty()).map(str::to_owned);
        // A bad commit gives exit code 1 too, but no tree.
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok(Merge::Clean(tree)),
            (Some(1), Some(tree)) => Ok(Merge::Conflict(tree, fields.collect())),
            _ => Err(git.failure(&output)),
        }
    }

    /// The text of a file in a commit. A link is followed, as long as it stays among the commit's files.
    pub(crate) async fn text_of(&self, commit: &str, path: &str) -> Result<Option<String>> {
        let read = self.git(&["cat-file", "--batch=%(objecttype)", "--follow-symlinks"]);
        let found = read.reading(format!("{commit}:{path}\n"))?.text().await?;
        Ok(found.strip_prefix("blob\n").filter(|text| !text.contains('\0')).map(str::to_owned))
    }

    pub(crate) async fn tracks(&self, commit: &str, file: &Path) -> Result<bool> {
        self.lists(&["ls-tree", commit], file).await
    }

    pub(crate) async fn has_folder(&self, commit: &str, folder: &Path) -> Result<bool> {
        self.lists(&["ls-tree", "-d", commit], folder).await
    }

    async fn lists(&self, command: &[&str], path: &Path) -> Result<bool> {
        let listing = self.git(&[command, &["--", &path.to_string_lossy()]].concat());
        Ok(!listing.env("GIT_LITERAL_PATHSPECS", "1").bytes().await?.is_empty())
    }

    /// The same place from the top of the repository, if a path leads into the user's files.
    pub(crate) fn inside(&self, path: &Path) -> Option<PathBuf> {
        let resolved = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        Some(resolved.strip_prefix(&self.root).ok()?.to_owned())
    }
}

pub(super) fn dated(made: Timestamp) -> [(&'static str, String); 2] {
    ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"]
        .map(|name| (name, format!("@{} +0000", made.as_millis() / 1000)))
}
