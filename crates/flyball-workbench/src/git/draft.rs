//! The files as the built-in implementer sees and changes them.
//!
//! A draft is a git tree and not a folder. So no path leads out of it, no link is followed, the git
//! directory and ignored files are not in it, and the same edits always give the same files. A file is
//! read and written through a scratch folder, so that the repository's filters apply.

use std::path::PathBuf;

use tempfile::TempDir;

use super::command::{Git, Oid};
use super::conversion::Conversion;
use super::repository::Repository;
use crate::error::At;
use crate::files::write;
use crate::{Error, ErrorKind, Result};

const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_PATH_BYTES: usize = 1000;
const MAX_MATCHES_IN_A_FILE: &str = "20";
const PLAIN_FILE: &str = "100644";
const PROGRAM: &str = "100755";

/// The inner error explains a bad request to the model. The outer one is a failure of git or the
/// disk.
pub(crate) type Answer<T> = Result<Result<T, String>>;

pub(crate) struct Draft<'a> {
    repository: &'a Repository,
    conversion: Conversion,
    pub(crate) tree: Oid,
}

/// An index of the draft, and an empty folder for its files.
struct Scratch<'a> {
    conversion: &'a Conversion,
    folder: TempDir,
}

struct Entry {
    mode: String,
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
        Ok(Self { repository, conversion: repository.conversion().await?, tree })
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
        let (found, prefix) =
            (output.stdout.split(|byte| *byte == b'\n'), format!("{}:", self.tree));
        let found = found.filter(|line| !line.is_empty()).map(decoded);
        Ok(Ok(found.map(|line| line.trim_end().trim_start_matches(&prefix).to_owned()).collect()))
    }

    pub(crate) async fn read(&self, path: &RepoPath) -> Answer<String> {
        Ok(self.bytes(path).await?.and_then(|bytes| match bytes.contains(&0) {
            true if str::from_utf8(&bytes).is_err() => {
                Err(format!("{} is not text", path.as_str()))
            }
            _ => Ok(decoded(&bytes)),
        }))
    }

    async fn bytes(&self, path: &RepoPath) -> Answer<Vec<u8>> {
        let name = path.as_str();
        let too_large = || Ok(Err(format!("{name} is over 2 MiB")));
        match self.entry(path).await? {
            None => return Ok(Err(format!("there is no file {name}"))),
            Some(entry) if !entry.is_file() => return Ok(Err(not_a_file(path))),
            Some(entry) if entry.bytes > MAX_FILE_BYTES => return too_large(),
            Some(_) => {}
        }
        let scratch = Scratch::of(&self.conversion, &self.tree).await?;
        scratch.git(&["checkout-index", "--", name]).bytes().await?;
        let file = scratch.files().join(name);
        if file.metadata().at(&file)?.len() > MAX_FILE_BYTES {
            return too_large();
        }
        std::fs::read(&file).at(&file).map(Ok)
    }

    /// A file keeps its mode, encoding and line endings. A new one is a program if it starts like a script.
    pub(crate) async fn write(&mut self, path: &RepoPath, text: &str) -> Answer<()> {
        let is_program = match self.entry(path).await? {
            Some(entry) if entry.is_file() => entry.mode == PROGRAM,
            Some(_) => return Ok(Err(not_a_file(path))),
            None => text.starts_with("#!"),
        };
        if text.len() as u64 > MAX_FILE_BYTES || path.0.split('/').any(|name| name.len() > 255) {
            return Ok(Err("a file may have up to 2 MiB, and its name up to 255 bytes".to_owned()));
        }
        let old = self.bytes(path).await?.unwrap_or_default();
        let mut ended_lines =
            old.split_inclusive(|it| *it == b'\n').filter(|it| it.ends_with(b"\n"));
        let is_crlf = old.contains(&b'\n') && ended_lines.all(|it| it.ends_with(b"\r\n"));
        let text = if is_crlf && !text.contains('\r') { &text.replace('\n', "\r\n") } else { text };
        let bytes = match str::from_utf8(&old).is_err() && !old.contains(&0) {
            true => text.chars().map(u8::try_from).collect(),
            false => Ok(text.as_bytes().to_vec()),
        };
        let Ok(bytes) = bytes else {
            return Ok(Err(
                "this file is in Latin-1, which lacks one of those characters".to_owned()
            ));
        };
        let scratch = Scratch::of(&self.conversion, &self.tree).await?;
        write(&scratch.files().join(path.as_str()), &bytes)?;
        let mode = if is_program { "--chmod=+x" } else { "--chmod=-x" };
        let tree = scratch
            .change(self.repository, &["update-index", "--add", mode, "--", path.as_str()])
            .await?;
        Ok(tree.map(|tree| self.tree = tree))
    }

    pub(crate) async fn delete(&mut self, path: &RepoPath) -> Answer<()> {
        match self.entry(path).await? {
            Some(entry) if entry.is_file() => {
                let scratch = Scratch::of(&self.conversion, &self.tree).await?;
                let tree = scratch
                    .change(
                        self.repository,
                        &["update-index", "--force-remove", "--", path.as_str()],
                    )
                    .await?;
                Ok(tree.map(|tree| self.tree = tree))
            }
            Some(_) => Ok(Err(not_a_file(path))),
            None => Ok(Err(format!("there is no file {}", path.as_str()))),
        }
    }

    async fn entry(&self, path: &RepoPath) -> Result<Option<Entry>> {
        let listing = self.git(&["ls-tree", "-z", "--long", &self.tree, "--", path.as_str()]);
        let listing = listing.text().await?;
        let fields: Vec<_> = listing.split_whitespace().take(4).collect();
        let [mode, _, _, bytes] = fields[..] else { return Ok(None) };
        let mode = if path.0.is_empty() { "folder" } else { mode };
        Ok(Some(Entry { mode: mode.into(), bytes: bytes.parse().unwrap_or(0) }))
    }

    fn git(&self, args: &[&str]) -> Git {
        self.repository.git(args).env("GIT_LITERAL_PATHSPECS", "1")
    }
}

impl<'a> Scratch<'a> {
    async fn of(conversion: &'a Conversion, tree: &str) -> Result<Self> {
        let scratch = Self { conversion, folder: tempfile::tempdir().map_err(Error::system)? };
        std::fs::create_dir(scratch.files()).at(scratch.folder.path())?;
        scratch.git(&["read-tree", tree]).bytes().await?;
        Ok(scratch)
    }

    fn files(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    fn git(&self, args: &[&str]) -> Git {
        let [index, excludes] = ["index", "excludes"].map(|name| self.folder.path().join(name));
        self.conversion.git(&self.files(), &index, &excludes, args)
    }

    /// The tree after a change to the index. Git itself refuses a path that leads through a file or a link.
    async fn change(self, repository: &Repository, update: &[&str]) -> Answer<Oid> {
        let Err(error) = self.git(update).store().await else {
            return self.git(&["write-tree"]).text().await.map(Ok);
        };
        match repository.blame_file(error).await {
            error if error.kind() == ErrorKind::InvalidInput => {
                Ok(Err(format!("that path or text cannot be used: {error}")))
            }
            error => Err(error),
        }
    }
}

/// Text that is not UTF-8 is read as Latin-1. That has a character for each byte, so whatever the
/// file's encoding really is, the bytes around an edit stay as they were.
fn decoded(bytes: &[u8]) -> String {
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), Into::into)
}

impl Entry {
    fn is_file(&self) -> bool {
        [PLAIN_FILE, PROGRAM].contains(&self.mode.as_str())
    }
}

fn not_a_file(path: &RepoPath) -> String {
    format!("{} is a folder, a link or a submodule, and not a file", path.as_str())
}
