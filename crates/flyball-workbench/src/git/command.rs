//! Running git so that the user's hooks, signing and housekeeping stay out of it.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use tokio::process::Command;

use crate::error::At;
use crate::sandbox::Environment;
use crate::{Error, Result};

/// The full hexadecimal id of a commit or a tree.
pub(crate) type Oid = String;

const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.splitIndex=false",
    "core.fsync=committed,reference",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// How git says that a file itself cannot be stored.
const OBJECTIONS: &[&str] = &[
    "\"): Permission denied",
    "BOM is ",
    "File name too long",
    "Invalid path",
    "appears as both a file and as a directory",
    "can only add regular files",
    "does not have a commit checked out",
    "failed to encode",
    "invalid path",
    "unsupported file type",
    "would be replaced by",
];

pub(crate) struct Git {
    command: Command,
    name: String,
}

impl Git {
    pub(crate) fn new(environment: &Environment, dir: &Path, args: &[&str]) -> Self {
        let mut command = Command::new("git");
        command.env_clear().envs(environment.for_git()).envs([
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_AUTHOR_NAME", "Flyball"),
            ("GIT_AUTHOR_EMAIL", "flyball@localhost"),
            ("GIT_COMMITTER_NAME", "Flyball"),
            ("GIT_COMMITTER_EMAIL", "flyball@localhost"),
        ]);
        command.arg("-C").arg(dir).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        // In a group of its own, Ctrl-C cannot stop git halfway and leave its lock files behind.
        command.args(args).stdin(Stdio::null()).process_group(0);
        Self { command, name: args.first().copied().unwrap_or_default().to_owned() }
    }

    /// Git as the user would run it, with their identity, hooks, keys and logins. It ends with its future.
    pub(crate) fn as_user(environment: &Environment, dir: &Path, args: &[&str]) -> Self {
        let mut command = Command::new("git");
        command
            .env_clear()
            .envs(environment.all())
            .envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0")]);
        for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            command.env_remove(name);
        }
        command.arg("-C").arg(dir).args(args).stdin(Stdio::null()).kill_on_drop(true);
        let name = args.chunks(2).map(|pair| pair[0]).find(|word| *word != "-c");
        Self { command, name: name.unwrap_or_default().to_owned() }
    }

    /// Gives it text on its standard input.
    pub(crate) fn reading(self, text: impl AsRef<[u8]>) -> Result<Self> {
        let file = tempfile::tempfile().and_then(|mut file| {
            file.write_all(text.as_ref()).and_then(|()| file.rewind()).map(|()| file)
        });
        Ok(self.holding(file.at(&std::env::temp_dir())?))
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    /// For a git that talks to a remote: it gets what it needs to log in, and ends with its future.
    pub(crate) fn online(mut self, environment: &Environment) -> Self {
        // A question from ssh would wait for ever, as git is not in the terminal's group.
        self.command.envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")]);
        self.command.envs(environment.for_remote()).kill_on_drop(true);
        self
    }

    /// Keeps a lock held for as long as git runs, even if this process dies first.
    pub(crate) fn holding(mut self, lock: std::fs::File) -> Self {
        self.command.stdin(lock);
        self
    }

    /// Runs git and returns its output, whatever its exit code. Fails only if git cannot be
    /// started.
    pub(crate) async fn output(&mut self) -> Result<Output> {
        let missing = |error| Error::system(format!("cannot run git: {error}; is it installed?"));
        let child = self.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        child.map_err(missing)?.wait_with_output().await.map_err(missing)
    }

    pub(crate) fn failure(&self, output: &Output) -> Error {
        let said = String::from_utf8_lossy(&output.stderr);
        let fix = if said.contains("not a git repository") {
            "; if the repository has moved, resume from its new place"
        } else if said.contains("git-lfs") && said.contains("not found") {
            "; install Git LFS, and resume"
        } else {
            ""
        };
        Error::system(format!("git {} failed ({}): {}{fix}", self.name, output.status, said.trim()))
    }

    pub(crate) async fn bytes(mut self) -> Result<Vec<u8>> {
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    /// The paths in the output of a command that was given `-z`.
    pub(crate) async fn paths(self) -> Result<Vec<PathBuf>> {
        let listing = self.bytes().await?;
        let paths = listing.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// Runs a command that stores files. It fails as invalid input if git objects to a file, and as
    /// a fault of the system for any other cause, such as a full disk or a filter that fails.
    pub(crate) async fn store(mut self) -> Result<()> {
        let output = self.output().await?;
        let said = String::from_utf8_lossy(&output.stderr);
        let mut errors = said.lines().filter(|line| !line.starts_with("warning:"));
        match output.status.success() {
            true => Ok(()),
            false if errors.any(|line| OBJECTIONS.iter().any(|it| line.contains(it))) => {
                Err(Error::invalid(self.failure(&output)))
            }
            false => Err(self.failure(&output)),
        }
    }

    /// Git's output, less the line break at its end.
    pub(crate) async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end_matches('\n').to_owned())
    }
}
