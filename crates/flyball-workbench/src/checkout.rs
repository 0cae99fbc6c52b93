//! One private checkout.
//!
//! ```text
//! tree/       the files
//! tree/.git/  a git directory for commands to use, made anew for each use
//! git/        the workbench's own, so that no command can hide a change from it
//! tmp/        the temporary folder of confined commands
//! output      what an agent prints
//! ready       the commit for which setup last ran; without it, all is made again
//! ```

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::At;
use crate::git::{Git, Oid};
use crate::pool::{Pool, remove_folder};
use crate::shell::Rights;
use crate::{Error, Result};

/// What tools leave behind is never part of a change, even in a repository that does not ignore it.
const NEVER_ADDED: &str = "node_modules/\n__pycache__/\n.pytest_cache/\n.aider.*\n";

/// A change to one of these may change what setup installs.
const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "package.json",
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "pyproject.toml",
    "requirements.txt",
    "requirements-dev.txt",
    "setup.py",
    "uv.lock",
    "poetry.lock",
    "go.mod",
];

pub(crate) struct Checkout<'a> {
    pub(crate) pool: &'a Pool<'a>,
    pub(crate) dir: PathBuf,
    pub(crate) lock: File,
    /// How setup failed, if it did. Whether that is the commit's fault is for the user to say.
    pub(crate) setup_failure: Option<String>,
}

impl<'a> Checkout<'a> {
    pub(crate) async fn prepare(
        pool: &'a Pool<'a>,
        dir: PathBuf,
        lock: File,
        commit: &str,
    ) -> Result<Self> {
        let mut checkout = Self { pool, dir, lock, setup_failure: None };
        match checkout.reuse(commit).await {
            Ok(true) => return Ok(checkout),
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "a checkout cannot be reused, and is made again"),
        }
        checkout.create(commit).await?;
        checkout.set_up(commit).await?;
        Ok(checkout)
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.dir.join("tree")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    pub(crate) fn agent_output(&self) -> PathBuf {
        self.dir.join("output")
    }

    /// Sets this checkout up again, as one of another pool.
    pub(crate) async fn set_up_in<'p>(
        self,
        pool: &'p Pool<'p>,
        commit: &str,
    ) -> Result<Checkout<'p>> {
        let mut checkout = Checkout { pool, dir: self.dir, lock: self.lock, setup_failure: None };
        checkout.switch_to(commit).await?;
        checkout.set_up(commit).await?;
        Ok(checkout)
    }

    async fn reuse(&mut self, commit: &str) -> Result<bool> {
        let Ok(set_up_for) = fs::read_to_string(self.dir.join("ready")) else { return Ok(false) };
        self.switch_to(commit).await?;
        if !self.pool.rules.setup.is_empty() && set_up_for != commit {
            let changes = self.pool.repository.changes(&set_up_for, commit).await?;
            let mut names = changes.iter().filter_map(|change| change.path.rsplit('/').next());
            if names.any(|name| MANIFESTS.contains(&name)) {
                self.set_up(commit).await?;
            }
        }
        Ok(true)
    }

    async fn create(&self, commit: &str) -> Result<()> {
        let (repository, tree) = (self.pool.repository, self.tree());
        remove_folder(&self.dir).await?;
        fs::create_dir_all(&tree).at(&tree)?;
        let format =
            if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        let init = ["init", "--quiet", "--bare", "--template=", format, "git"];
        let init = Git::new(&repository.environment, &self.dir, &init)
            .env("GIT_DEFAULT_REF_FORMAT", "files");
        init.holding(self.held()?).bytes().await?;

        let mut excluded = fs::read(repository.git_dir().join("info/exclude")).unwrap_or_default();
        excluded.extend(format!("\n{NEVER_ADDED}").bytes());
        write(&self.dir.join("git/info/exclude"), &excluded)?;
        self.exclude(self.pool.rules.copy.iter().map(|file| file.as_os_str().as_bytes()))?;
        self.switch_to(commit).await?;
        self.exclude(tree.join("Cargo.toml").exists().then_some(&b"target/"[..]))
    }

    /// Makes the files those of `commit`. Ignored files stay, so that builds are incremental.
    pub(crate) async fn switch_to(&self, commit: &str) -> Result<()> {
        remove_git_dir(&self.tree()).await?;
        self.git(&["read-tree", "--reset", "-u", commit])?.bytes().await?;
        self.git(&["clean", "-ffdq"])?.bytes().await?;
        self.fill_submodules().await?;
        for file in &self.pool.rules.copy {
            let (from, to) = (self.pool.repository.root().join(file), self.tree().join(file));
            // A command may have put a link there, which a copy would write through.
            let mut folders = to.ancestors().skip(1).take(file.components().count() - 1);
            if let Some(link) = folders.find(|folder| folder.is_symlink()) {
                let (file, link) = (file.display(), link.display());
                return Err(Error::system(format!("cannot copy {file}, as {link} is a link")));
            }
            let _ = fs::remove_file(&to);
            write(&to, b"")?;
            fs::copy(&from, &to).at(&from)?;
        }
        self.lend_git_dir(commit)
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

    /// Gives commands a repository of their own, at `commit`, that borrows the user's objects.
    fn lend_git_dir(&self, commit: &str) -> Result<()> {
        let (own, lent, users) =
            (self.dir.join("git"), self.tree().join(".git"), self.pool.repository.git_dir());
        let read = |path: PathBuf| fs::read(&path).at(&path);
        let identity = "[core]\nbare = false\n[user]\nname = Flyball\nemail = flyball@localhost\n";
        write(&lent.join("config"), &[read(own.join("config"))?, identity.into()].concat())?;
        write(&lent.join("HEAD"), commit.as_bytes())?;
        write(&lent.join("index"), &read(own.join("index"))?)?;
        write(&lent.join("info/exclude"), &read(own.join("info/exclude"))?)?;
        write(&lent.join("objects/info/alternates"), users.join("objects").as_os_str().as_bytes())?;
        if let Ok(shallow) = fs::read(users.join("shallow")) {
            write(&lent.join("shallow"), &shallow)?;
        }
        fs::create_dir_all(lent.join("refs")).at(&lent)
    }

    async fn set_up(&mut self, commit: &str) -> Result<()> {
        let ready = self.dir.join("ready");
        let _ = fs::remove_file(&ready);
        self.prepare_submodules_for_setup().await?;
        for command in &self.pool.rules.setup {
            self.setup_failure = self.run(command, Rights::Setup).await?.failure(command);
            if self.setup_failure.is_some() {
                return Ok(());
            }
        }
        if !self.pool.rules.setup.is_empty() {
            // What setup makes belongs to the checkout: it is neither cleaned away nor committed.
            let made = self
                .git(&["ls-files", "-z", "--others", "--exclude-standard", "--directory"])?
                .bytes()
                .await?;
            self.exclude(made.split(|byte| *byte == 0))?;
            self.keep_new_files_in_submodules().await?;
            self.switch_to(commit).await?;
        }
        write(&ready, commit.as_bytes())
    }

    fn exclude<'p>(&self, paths: impl IntoIterator<Item = &'p [u8]>) -> Result<()> {
        append_excluded(&self.dir.join("git/info/exclude"), paths)
    }

    /// Stores the files as they are now, durably, and returns their tree.
    pub(crate) async fn snapshot(&self) -> Result<Oid> {
        // Git would store a repository that a command has made as a link to nowhere, or fail. It
        // lists one as a folder, where it otherwise lists files.
        loop {
            let new =
                self.git(&["ls-files", "-z", "--others", "--exclude-standard"])?.bytes().await?;
            let folders = new.split(|byte| *byte == 0).filter(|path| path.ends_with(b"/"));
            let nested: Vec<_> =
                folders.map(|path| self.tree().join(OsStr::from_bytes(path))).collect();
            if nested.is_empty() {
                break;
            }
            for files in nested {
                remove_git_dir(&files).await?;
            }
        }
        self.git(&["add", "--all"])?.bytes().await?;
        self.check_submodules().await?;
        self.git(&["write-tree"])?.text().await
    }

    /// Objects go straight to the user's store. So this must run nothing that collects garbage: it
    /// does not know the user's refs.
    pub(crate) fn git(&self, args: &[&str]) -> Result<Git> {
        self.git_over(&self.tree(), &self.pool.repository.git_dir().join("objects"), args)
    }

    pub(crate) fn git_over(&self, files: &Path, objects: &Path, args: &[&str]) -> Result<Git> {
        Ok(Git::new(&self.pool.repository.environment, files, args)
            .env("GIT_DIR", self.dir.join("git"))
            .env("GIT_WORK_TREE", files)
            .env("GIT_OBJECT_DIRECTORY", objects)
            .holding(self.held()?))
    }

    fn held(&self) -> Result<File> {
        self.lock.try_clone().at(&self.dir)
    }
}

/// Adds to a list of what git ignores a pattern for each path, which matches that path alone.
pub(crate) fn append_excluded<'p>(
    list: &Path,
    paths: impl IntoIterator<Item = &'p [u8]>,
) -> Result<()> {
    let mut lines = Vec::new();
    for path in paths.into_iter().filter(|path| !path.is_empty()) {
        lines.push(b'/');
        for &byte in path {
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

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .at(path)
}
