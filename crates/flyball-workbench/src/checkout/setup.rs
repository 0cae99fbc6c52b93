//! Handing out a pool's checkouts, each at the wanted commit and with the setup commands run.

use std::fs::{self, File};
use std::path::PathBuf;

use super::pool::{Pool, UNSAVED};
use super::rights::Rights;
use super::tree::{Checkout, append_excluded, remove_git_dir};
use crate::Result;
use crate::error::At;
use crate::files::{remove_folder, write};

/// A change to one of these, or to a lock file, may change what setup installs.
const MANIFESTS: &[&str] = &["Cargo.toml", "Gemfile", "package.json", "pyproject.toml", "setup.py"];
/// Tools rewrite these by themselves, to match a manifest or the code.
const LOCK_FILES: &[&str] = &[
    "Cargo.lock",
    "Gemfile.lock",
    "bun.lock",
    "composer.lock",
    "go.mod",
    "go.sum",
    "package-lock.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "uv.lock",
    "yarn.lock",
];

pub(crate) fn is_lock_file(path: &str) -> bool {
    is_one_of(LOCK_FILES, path)
}

fn affects_setup(path: &str) -> bool {
    let is_for_pip = path.contains("requirements") && path.ends_with(".txt");
    is_for_pip || is_one_of(MANIFESTS, path) || is_lock_file(path)
}

fn is_one_of(names: &[&str], path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| names.contains(&name))
}

impl Pool<'_> {
    /// A checkout of `commit` that may have been used before, and keeps its ignored files.
    pub(crate) async fn reused(&self, commit: &str) -> Result<Checkout<'_>> {
        let (dir, lock) = self.lease("work").await?;
        Checkout::prepare(self, dir, lock, commit).await
    }

    /// A checkout of `commit` that holds nothing from earlier work.
    pub(crate) async fn fresh(&self, commit: &str) -> Result<Checkout<'_>> {
        let (dir, lock) = self.lease("fresh").await?;
        remove_folder(&dir).await?;
        Checkout::prepare(self, dir, lock, commit).await
    }

    /// Takes a checkout out of use, with its files as they are. This needs no room on the disk.
    pub(crate) async fn set_aside(&self, checkout: &Checkout<'_>, name: &str) -> Result<PathBuf> {
        let dir = self.dir.join(format!("{UNSAVED}{name}"));
        // A checkout that was set aside under this name before is no longer needed: this one began
        // from it.
        remove_folder(&dir).await?;
        fs::rename(&checkout.dir, &dir).at(&dir)?;
        Ok(dir.join("tree"))
    }

    /// The checkout that was set aside under this name, if there is one.
    pub(crate) async fn unsaved(&self, name: &str) -> Result<Option<Checkout<'_>>> {
        let dir = self.dir.join(format!("{UNSAVED}{name}"));
        if !dir.join("tree").exists() {
            return Ok(None);
        }
        let lock = File::open(&dir).at(&dir)?;
        Checkout::open(self, dir, lock).await.map(Some)
    }
}

impl<'a> Checkout<'a> {
    async fn prepare(pool: &'a Pool<'a>, dir: PathBuf, lock: File, commit: &str) -> Result<Self> {
        let mut checkout = Self::open(pool, dir, lock).await?;
        match checkout.reuse(commit).await {
            Ok(true) => return Ok(checkout),
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "a checkout cannot be reused, and is made again"),
        }
        checkout.create(commit).await?;
        checkout.set_up(commit).await?;
        Ok(checkout)
    }

    /// Sets this checkout up again, as one of another pool.
    pub(crate) async fn set_up_in<'p>(
        self,
        pool: &'p Pool<'p>,
        commit: &str,
    ) -> Result<Checkout<'p>> {
        let mut checkout = Checkout::open(pool, self.dir, self.lock).await?;
        checkout.switch_to(commit).await?;
        checkout.set_up(commit).await?;
        Ok(checkout)
    }

    /// Makes the files those of a worker's next draft. If that calls for setup, what setup changes stays.
    pub(crate) async fn go_on_to(&mut self, commit: &str) -> Result<()> {
        self.git(&["read-tree", "--reset", "-u", commit])?.bytes().await?;
        if !self.is_set_up_for(commit).await? {
            // Setup is prepared in that directory from outside the confinement, so no link may be left there.
            remove_git_dir(&self.tree()).await?;
            self.lend_git_dir(commit).await?;
            self.run_setup(commit).await?;
        }
        Ok(())
    }

    async fn reuse(&mut self, commit: &str) -> Result<bool> {
        if !self.dir.join("ready").exists() {
            return Ok(false);
        }
        self.switch_to(commit).await?;
        if !self.is_set_up_for(commit).await? {
            self.set_up(commit).await?;
        }
        Ok(true)
    }

    async fn is_set_up_for(&self, commit: &str) -> Result<bool> {
        let Ok(set_up_for) = fs::read_to_string(self.dir.join("ready")) else { return Ok(false) };
        if self.pool.rules.setup.is_empty() || set_up_for == commit {
            return Ok(true);
        }
        let changes = self.pool.repository.changes(&set_up_for, commit).await?;
        Ok(!changes.iter().any(|change| affects_setup(&change.path)))
    }

    async fn set_up(&mut self, commit: &str) -> Result<()> {
        self.run_setup(commit).await?;
        if self.setup_failure.is_none() && !self.pool.rules.setup.is_empty() {
            self.switch_to(commit).await?;
        }
        Ok(())
    }

    async fn run_setup(&mut self, commit: &str) -> Result<()> {
        let ready = self.dir.join("ready");
        let _ = fs::remove_file(&ready);
        self.prepare_submodules_for_setup().await?;
        for command in &self.pool.rules.setup {
            self.spare_users_install(command)?;
            self.setup_failure = self.run(command, Rights::Setup).await?.failure(command);
            if self.setup_failure.is_some() {
                return Ok(());
            }
        }
        if !self.pool.rules.setup.is_empty() {
            // What setup makes belongs to the checkout: it is neither cleaned away nor committed.
            // An empty folder may be one that a worker is about to fill.
            let folders = ["--directory", "--no-empty-directory"];
            let made = self.git(
                &[&["ls-files", "-z", "--others", "--exclude-standard"], &folders[..]].concat(),
            )?;
            append_excluded(&self.excludes(), &made.paths().await?)?;
            self.keep_new_files_in_submodules().await?;
        }
        write(&ready, commit.as_bytes())
    }
}
