//! The files as the built-in implementer sees and changes them.
//!
//! A draft is a git tree and not a folder. So no path leads out of it, no link is followed, the git
//! directory and ignored files are not in it, and the same edits always give the same tree.

use crate::error::At;
use crate::git::{Git, Oid};
use crate::{Error, Repository, Result};

const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_PATH_BYTES: usize = 1000;
const MAX_MATCHES_IN_A_FILE: &str = "20";
const PLAIN_FILE: &str = "100644";
const PROGRAM: &str = "100755";

/// The inner error is the asker's fault, in words for a model. The outer one is git's or the disk's.
pub(crate) type Answer<T> = Result<Result<T, String>>;

pub(crate) struct Draft<'a> {
    repository: &'a Repository,
    pub(crate) tree: Oid,
}

struct Entry {
    mode: String,
    id: Oid,
    bytes: u64,
}

/// A path from the top of the repository, with no `..` in it. The top itself is empty.
#[derive(Debug, PartialEq)]
pub(crate) struct RepoPath(String);

impl RepoPath {
    pub(crate) fn new(path: &str) -> Result<Self, String> {
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let is_barred = |part: &&str| *part == ".." || part.eq_ignore_ascii_case(".git");
        let is_outside =
            (path.starts_with('/') && !parts.is_empty()) || parts.iter().any(is_barred);
        if is_outside || path.len() > MAX_PATH_BYTES || path.contains(char::is_control) {
            return Err("give a path from the top of the repository, such as `src/lib.rs`, \
                        with no `..` or `.git` in it"
                .to_owned());
        }
        Ok(Self(parts.join("/")))
    }

    pub(crate) fn as_str(&self) -> &str {
        if self.0.is_empty() { "." } else { &self.0 }
    }
}

impl<'a> Draft<'a> {
    pub(crate) async fn of(repository: &'a Repository, commit: &str) -> Result<Self> {
        let tree = repository.git(&["rev-parse", &format!("{commit}^{{tree}}")]).text().await?;
        Ok(Self { repository, tree })
    }

    /// Every file at or under a path.
    pub(crate) async fn list(&self, path: &str) -> Result<Vec<String>> {
        let listing = self.git(&["ls-tree", "-r", "-z", "--name-only", &self.tree, "--", path]);
        Ok(listing.text().await?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// The lines that hold this exact text, as `path:number:line`.
    pub(crate) async fn search(&self, text: &str, path: &RepoPath) -> Answer<Vec<String>> {
        if text.trim().is_empty() || text.len() > MAX_PATH_BYTES || text.contains(['\0', '\n']) {
            return Ok(Err("give a short text of one line".to_owned()));
        }
        let flags = ["grep", "-nIF", "--no-color", "--no-column", "-m", MAX_MATCHES_IN_A_FILE];
        let mut git =
            self.git(&[&flags[..], &["-e", text, &self.tree, "--", path.as_str()]].concat());
        let output = git.output().await?;
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(git.failure(&output));
        }
        let (found, prefix) = (String::from_utf8_lossy(&output.stdout), format!("{}:", self.tree));
        Ok(Ok(found.lines().map(|line| line.trim_start_matches(&prefix).to_owned()).collect()))
    }

    pub(crate) async fn read(&self, path: &RepoPath) -> Answer<String> {
        let name = path.as_str();
        Ok(match self.entry(path).await? {
            None => Err(format!("there is no file {name}")),
            Some(entry) if !entry.is_file() => Err(not_a_file(path)),
            Some(entry) if entry.bytes > MAX_FILE_BYTES => Err(format!("{name} is over 2 MiB")),
            Some(entry) => {
                String::from_utf8(self.git(&["cat-file", "blob", &entry.id]).bytes().await?)
                    .map_err(|_| format!("{name} is not UTF-8 text"))
            }
        })
    }

    /// A file keeps its mode. A new one is a program if it starts like a script.
    pub(crate) async fn write(&mut self, path: &RepoPath, text: &str) -> Answer<()> {
        let mode = match self.entry(path).await? {
            Some(entry) if entry.is_file() => entry.mode,
            Some(_) => return Ok(Err(not_a_file(path))),
            None if text.starts_with("#!") => PROGRAM.to_owned(),
            None => PLAIN_FILE.to_owned(),
        };
        if text.len() as u64 > MAX_FILE_BYTES || path.0.split('/').any(|name| name.len() > 255) {
            return Ok(Err("a file may have up to 2 MiB, and its name up to 255 bytes".to_owned()));
        }
        let file = tempfile::NamedTempFile::new().map_err(Error::system)?;
        std::fs::write(&file, text).at(file.path())?;
        let store = ["hash-object", "-w", "--no-filters", &file.path().to_string_lossy()];
        let id = self.git(&store).text().await?;
        self.change(&["update-index", "--add", "--cacheinfo", &mode, &id, path.as_str()]).await
    }

    pub(crate) async fn delete(&mut self, path: &RepoPath) -> Answer<()> {
        match self.entry(path).await? {
            Some(entry) if entry.is_file() => {
                self.change(&["update-index", "--force-remove", "--", path.as_str()]).await
            }
            Some(_) => Ok(Err(not_a_file(path))),
            None => Ok(Err(format!("there is no file {}", path.as_str()))),
        }
    }

    async fn entry(&self, path: &RepoPath) -> Result<Option<Entry>> {
        let listing = self.git(&["ls-tree", "-z", "--long", &self.tree, "--", path.as_str()]);
        let listing = listing.text().await?;
        let fields: Vec<_> = listing.split_whitespace().take(4).collect();
        let [mode, _, id, bytes] = fields[..] else { return Ok(None) };
        let mode = if path.0.is_empty() { "folder" } else { mode };
        Ok(Some(Entry { mode: mode.into(), id: id.into(), bytes: bytes.parse().unwrap_or(0) }))
    }

    /// Git itself refuses a path that leads through a file or a link.
    async fn change(&mut self, update: &[&str]) -> Answer<()> {
        let scratch = tempfile::tempdir().map_err(Error::system)?;
        let git =
            |args: &[&str]| self.git(args).env("GIT_INDEX_FILE", scratch.path().join("index"));
        git(&["read-tree", &self.tree]).bytes().await?;
        if !git(update).output().await?.status.success() {
            return Ok(
                Err("that path cannot be used: a part of it may be a file or a link".into()),
            );
        }
        self.tree = git(&["write-tree"]).text().await?;
        Ok(Ok(()))
    }

    fn git(&self, args: &[&str]) -> Git {
        self.repository.git(args).env("GIT_LITERAL_PATHSPECS", "1")
    }
}

impl Entry {
    fn is_file(&self) -> bool {
        [PLAIN_FILE, PROGRAM].contains(&self.mode.as_str())
    }
}

fn not_a_file(path: &RepoPath) -> String {
    format!("{} is a folder, a link or a submodule, and not a file", path.as_str())
}
