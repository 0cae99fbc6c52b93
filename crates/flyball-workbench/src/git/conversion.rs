//! Moving bytes between git's objects and private files as the user's own clone would.
//!
//! That depends on the clone's settings, attributes, filters and keys, and in a partial clone on its
//! remote. So none of those is copied: git runs in the user's git directory, with files and an index
//! of its own. It must run no command that reads `HEAD` or writes a ref.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::command::Git;
use crate::Result;
use crate::sandbox::Environment;

const CONVERTING: &str = r"^(filter\..*|core\.(autocrlf|eol|symlinks|ignorecase|precomposeunicode|attributesfile|excludesfile))$";

/// The user's settings that are about their own files or index, and do not suit any other.
const OVERRIDDEN: &[&str] = &[
    "add.ignoreErrors",
    "core.ignoreStat",
    "core.sparseCheckout",
    "core.untrackedCache",
    "index.sparse",
];

/// One of the user's clones: the repository, or a submodule that they have checked out.
pub(crate) struct Conversion {
    environment: Environment,
    git_dir: PathBuf,
    /// The settings that decide a file's bytes, in the order in which git reads them.
    settings: Vec<(String, OsString)>,
}

impl Conversion {
    /// `root` holds the user's files.
    pub(crate) async fn of(environment: &Environment, root: &Path, git_dir: &Path) -> Result<Self> {
        let mut git = Git::new(environment, root, &["config", "-z", "--get-regexp", CONVERTING]);
        let output = git.output().await?;
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(git.failure(&output));
        }
        let entries = output.stdout.split(|byte| *byte == 0).filter(|entry| !entry.is_empty());
        let settings = entries.map(|entry| {
            let mut parts = entry.splitn(2, |byte| *byte == b'\n');
            let key = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
            let value = run_from(root, &key, parts.next().unwrap_or(b"true"));
            (key, value)
        });
        let (environment, git_dir) = (environment.clone(), git_dir.to_owned());
        Ok(Self { environment, git_dir, settings: settings.collect() })
    }

    /// A repository with no files of the user's, and so no settings.
    pub(crate) fn bare(environment: &Environment, git_dir: PathBuf) -> Self {
        Self { environment: environment.clone(), git_dir, settings: Vec::new() }
    }

    /// `excludes` lists what to ignore, in place of the user's global list.
    pub(crate) fn git(&self, files: &Path, index: &Path, excludes: &Path, args: &[&str]) -> Git {
        let own = self.settings.iter().map(|(key, value)| (key.as_str(), value.as_os_str()));
        let off = OVERRIDDEN.iter().map(|key| (*key, OsStr::new("false")));
        let settings: Vec<_> =
            own.chain(off).chain([("core.excludesFile", excludes.as_os_str())]).collect();
        let mut git = Git::new(&self.environment, files, args)
            .envs(self.environment.for_filters())
            .online(&self.environment)
            .envs([
                ("GIT_DIR", &*self.git_dir),
                ("GIT_WORK_TREE", files),
                ("GIT_INDEX_FILE", index),
            ])
            .env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (number, (key, value)) in settings.into_iter().enumerate() {
            git = git.env(&format!("GIT_CONFIG_KEY_{number}"), key);
            git = git.env(&format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        git
    }

    /// The user's global list of what to ignore.
    pub(crate) fn excludes_file(&self) -> Option<PathBuf> {
        let expand = |path: &str| self.environment.expand(path);
        match self.settings.iter().rfind(|(key, _)| key == "core.excludesfile") {
            Some((_, path)) => expand(path.to_str()?),
            None => expand("$XDG_CONFIG_HOME/git/ignore").or(expand("~/.config/git/ignore")),
        }
    }

    /// The settings as a config file, for a git directory that commands use.
    pub(crate) fn config(&self) -> Vec<u8> {
        let mut config = Vec::new();
        for (key, value) in &self.settings {
            let (section, rest) = key.split_once('.').unwrap_or_default();
            let (subsection, name) = rest.rsplit_once('.').unwrap_or(("", rest));
            config.extend(format!("[{section}").bytes());
            if !subsection.is_empty() {
                config.extend([&b" "[..], &quoted(subsection.as_bytes())].concat());
            }
            config.extend(format!("]\n{name} = ").bytes().chain(quoted(value.as_bytes())));
            config.push(b'\n');
        }
        config
    }
}

/// Makes a filter's command run in the user's own folder. There it finds keys that are not committed,
/// and a script that it names is not one that a worker has changed. Git LFS is left as it is, since it
/// looks at the very file that it is given.
fn run_from(root: &Path, key: &str, command: &[u8]) -> OsString {
    let kind = key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.'));
    let percent: &[u8] = match kind.filter(|(name, _)| *name != "lfs" && !command.is_empty()) {
        Some((_, "process")) => b"%",
        Some((_, "clean" | "smudge")) => b"%%",
        _ => return OsStr::from_bytes(command).into(),
    };
    let root = root.as_os_str().as_bytes().iter().flat_map(|byte| match byte {
        b'\'' => br"'\''",
        b'%' => percent,
        _ => std::slice::from_ref(byte),
    });
    let rest = b"' || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_CONFIG_COUNT; ";
    OsString::from_vec(b"cd '".iter().chain(root).chain(rest).chain(command).copied().collect())
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let escaped = text.iter().flat_map(|byte| match byte {
        b'"' => br#"\""#,
        b'\\' => br"\\",
        b'\n' => br"\n",
        _ => std::slice::from_ref(byte),
    });
    b"\"".iter().chain(escaped).chain(b"\"").copied().collect()
}
