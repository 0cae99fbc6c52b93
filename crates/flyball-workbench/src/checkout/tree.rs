//! One private checkout.
//!
//! ```text
//! tree/       the files
//! tree/.git/  a git directory for commands to use, made anew for each use
//! git/        the workbench's own index and lists, so that no command can hide a change from it
//! tmp/        the temporary folder of confined commands
//! ready       the commit for which setup last ran; without it, all is made again
//! ```

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::pool::Pool;
use crate::Result;
use crate::error::At;
use crate::files::{remove_folder, write};
use crate::git::{Conversion, Git, Oid};

/// What tools leave behind is never part of a change, even in a repository that does not ignore it.
const NEVER_ADDED: &str = "node_modules/\n__pycache__/\n.pytest_cache/\n.aider.*\n";

pub(crate) struct Checkout<'a> {
    pub(crate) pool: &'a Pool<'a>,
    pub(crate) dir: PathBuf,
    pub(crate) lock: File,
    /// How setup failed, if it did. Whether that is the commit's fault is for the user to say.
    pub(crate) setup_failure: Option<String>,
    pub(crate) conversion: Conversion,
}

impl<'a> Checkout<'a> {
    /// The checkout in `dir`, just as it is.
    pub(crate) async fn open(pool: &'a Pool<'a>, dir: PathBuf, lock: File) -> Result<Self> {
        let conversion = pool.repository.conversion().await?;
        Ok(Self { pool, dir, lock, setup_failure: None, conversion })
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.dir.join("tree")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    /// Where commands start.
    pub(crate) fn workdir(&self) -> PathBuf {
        match &self.pool.rules.workdir {
            Some(folder) => self.tree().join(folder),
            None => self.tree(),
        }
    }

    /// The place in the checkout that matches one among the user's files, if it has one.
    pub(crate) fn twin_of(&self, path: &Path) -> Option<PathBuf> {
        let inside = self.pool.repository.inside(path)?;
        Some(self.tree().join(inside).components().collect::<PathBuf>())
            .filter(|twin| twin.exists())
    }

    /// The list of what is ignored here, beyond what the repository itself ignores.
    pub(crate) fn excludes(&self) -> PathBuf {
        self.dir.join("git/info/exclude")
    }

    /// The folder from the top whose `target` is the build cache, in a Cargo project.
    pub(crate) fn cargo_root(&self) -> Option<&Path> {
        let mut folders = [Path::new("")].into_iter().chain(self.pool.rules.workdir.as_deref());
        folders.find(|folder| self.tree().join(folder).join("Cargo.toml").exists())
    }

    pub(super) async fn create(&self, commit: &str) -> Result<()> {
        let (repository, tree) = (self.pool.repository, self.tree());
        remove_folder(&self.dir).await?;
        fs::create_dir_all(&tree).at(&tree)?;
        let format =
            if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        let init = ["init", "--quiet", "--bare", "--template=", format, "git"];
        let init = Git::new(&repository.environment, &self.dir, &init)
            .env("GIT_DEFAULT_REF_FORMAT", "files");
        init.holding(self.held()?).bytes().await?;

        let global = self.conversion.excludes_file().and_then(|file| fs::read(file).ok());
        write(
            &self.excludes(),
            &[&global.unwrap_or_default(), &b"\n"[..], NEVER_ADDED.as_bytes()].concat(),
        )?;
        append_excluded(&self.excludes(), &self.pool.rules.copy)?;
        if self.pool.rules.case.is_none() {
            self.note_refs().await?;
        }
        self.switch_to(commit).await?;
        append_excluded(&self.excludes(), self.cargo_root().map(|it| it.join("target/")).as_slice())
    }

    /// Makes the files those of `commit`. Ignored files stay, so that builds are incremental.
    pub(crate) async fn switch_to(&self, commit: &str) -> Result<()> {
        remove_git_dir(&self.tree()).await?;
        self.git(&["read-tree", "--reset", "-u", commit])?.bytes().await?;
        self.git(&["clean", "-ffdq"])?.bytes().await?;
        // With `--last-failed` among its settings, pytest would run only what failed in the last use.
        let workdir = self.pool.rules.workdir.as_deref().unwrap_or(Path::new(""));
        let caches = [Path::new(""), workdir].map(|it| it.join(".pytest_cache"));
        if caches.iter().any(|cache| self.tree().join(cache).exists()) {
            self.git(&["clean", "-ffdqx", "--", ":(glob)**/.pytest_cache/**"])?.bytes().await?;
        }
        self.fill_submodules().await?;
        self.copy_ignored_files().await?;
        self.lend_git_dir(commit).await
    }

    /// Makes some of the files those of another commit, until the next switch.
    pub(crate) async fn restore(&self, commit: &str, paths: &[String]) -> Result<()> {
        let list = self.dir.join("git/paths");
        write(&list, paths.join("\0").as_bytes())?;
        let from = format!("--pathspec-from-file={}", list.display());
        let restore =
            ["restore", "--staged", "--worktree", "--source", commit, "--pathspec-file-nul", &from];
        self.git(&restore)?.env("GIT_LITERAL_PATHSPECS", "1").bytes().await.map(drop)
    }

    /// Stores the files as they are now, durably, and returns their tree. It fails as invalid input
    /// if the files are at fault.
    pub(crate) async fn snapshot(&self) -> Result<Oid> {
        // Git would store a repository that a command has made as a link to nowhere, or fail. It
        // lists one as a folder, where it otherwise lists files.
        loop {
            let mut nested =
                self.git(&["ls-files", "-z", "--others", "--exclude-standard"])?.paths().await?;
            nested.retain(|path| path.as_os_str().as_bytes().ends_with(b"/"));
            if nested.is_empty() {
                break;
            }
            for files in nested {
                remove_git_dir(&self.tree().join(files)).await?;
            }
        }
        if let Err(error) = self.git(&["add", "--all"])?.store().await {
            return Err(self.pool.repository.blame_file(error).await);
        }
        self.check_submodules().await?;
        self.git(&["write-tree"])?.text().await
    }

    /// Git on these files. Objects go straight to the user's store.
    pub(crate) fn git(&self, args: &[&str]) -> Result<Git> {
        let git =
            self.conversion.git(&self.tree(), &self.dir.join("git/index"), &self.excludes(), args);
        Ok(git.holding(self.held()?))
    }

    pub(crate) fn held(&self) -> Result<File> {
        self.lock.try_clone().at(&self.dir)
    }
}

/// Adds to a list of what git ignores a pattern for each path, which matches that path alone.
pub(crate) fn append_excluded(list: &Path, paths: &[PathBuf]) -> Result<()> {
    let mut lines = Vec::new();
    for path in paths {
        lines.push(b'/');
        for &byte in path.as_os_str().as_bytes() {
            match byte {
                b'\n' => lines.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => lines.extend([b'\\', byte]),
                _ => lines.push(byte),
            }
        }
        lines.push(b'\n');
    }
    File::options()
        .create(true)
        .append(true)
        .open(list)
        .and_then(|mut file| file.write_all(&lines))
        .at(list)
}

pub(crate) async fn remove_git_dir(files: &Path) -> Result<()> {
    let git_dir = files.join(".git");
    if fs::remove_file(&git_dir).is_err() {
        remove_folder(&git_dir).await?;
    }
    Ok(())
}
