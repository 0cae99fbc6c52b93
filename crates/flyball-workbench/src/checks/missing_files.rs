//! What the user's clone has and a checkout lacks. A check that fails for want of it would fail in
//! every attempt, whatever a worker did.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::run::CheckResult;
use crate::checkout::{Checkout, Pool, python};
use crate::files::{remove_folder, write};
use crate::git::is_lfs_pointer;
use crate::spec::Rules;
use crate::{Error, Result};

const MAX_SUSPECTS: usize = 10;
const MAX_SUSPECT_BYTES: u64 = 1 << 30;
/// An old build would make a check pass whatever the code is like.
const BUILD_FOLDERS: &[&str] = &["bin", "build", "dist", "out", "target"];
const MISSING: &[&str] = &[
    "cannot",
    "can't",
    "could not",
    "couldn't",
    "missing",
    "no module",
    "no such",
    "not exist",
    "not found",
];

impl Checkout<'_> {
    /// Fails, naming the settings to add, if a check does better with some of the user's ignored files.
    /// It fails only once, since the work may be to make those files.
    pub(crate) async fn require_ignored_files(
        &self,
        commit: &str,
        baseline: &[CheckResult],
    ) -> Result<()> {
        let failed: Vec<_> = baseline.iter().filter(|check| !check.passed()).collect();
        let suspects = self.suspects(&failed).await?;
        let root = self.pool.repository.root();
        let (environments, suspects): (Vec<_>, Vec<_>) =
            suspects.into_iter().partition(|path| python::is_environment(&root.join(path)));
        if let Some(folder) = environments.first()
            && failed.iter().any(|check| check.could_not_start && is_missed(folder, check))
        {
            return Err(Error::system(format!(
                "a checkout does not have your {}, so no work was started; {}, and start a new run",
                folder.display(),
                python::CURE
            )));
        }
        let was_told = self.pool.dir.join("told-of-ignored-files");
        if suspects.is_empty() || was_told.exists() {
            return Ok(());
        }
        let copy = [&self.pool.rules.copy[..], &suspects].concat();
        let rules = Rules { copy, ..self.pool.rules.clone() };
        let pool = Pool { rules: &rules, dir: self.pool.dir.clone(), ..*self.pool };
        let fuller = pool.fresh(commit).await?;
        let commands: Vec<_> = failed.iter().map(|check| check.command()).collect();
        let results = fuller.check(&commands, |_| false).await;
        // The user has not asked for these files to be anywhere else.
        remove_folder(&fuller.dir).await?;

        let helped = failed.iter().zip(results?).find(|(before, after)| {
            let can_start = before.could_not_start && !after.could_not_run;
            after.passed()
                || can_start
                || before.passes_fewer_than(after)
                || suspects.iter().any(|it| is_missed(it, before) && !is_missed(it, after))
        });
        let Some((check, _)) = helped else { return Ok(()) };
        let setup = match suspects.iter().any(|path| path.ends_with("node_modules")) {
            true => ", or install the packages with `setup = [\"npm ci\"]`",
            false => "",
        };
        write(&was_told, b"")?;
        Err(Error::system(format!(
            "`{}` needs ignored files that a checkout does not have, so no work was started; add \
             `copy = {suspects:?}` to the task or pass `--copy`{setup}, and start a new run; or if the work or \
             the checks should make those files, resume",
            check.command()
        )))
    }

    /// The user's ignored files and folders that a failure names, or that checks often need.
    async fn suspects(&self, failed: &[&CheckResult]) -> Result<Vec<PathBuf>> {
        if failed.is_empty() {
            return Ok(Vec::new());
        }
        let repository = self.pool.repository;
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = repository.git(&list).paths().await?;
        let suspects =
            ignored.iter().map(|path| path.components().collect::<PathBuf>()).filter(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_usual =
                    name == "node_modules" || name == ".env" || name.starts_with(".env.");
                (is_usual || failed.iter().any(|check| is_missed(path, check)))
                    && !self.tree().join(path).exists()
                    && !self.pool.dir.starts_with(repository.root().join(path))
                    && !BUILD_FOLDERS.contains(&&*name)
                    && repository.root().join(path).metadata().is_ok_and(|it| !is_program(&it))
                    && fits(&repository.root().join(path), &mut { MAX_SUSPECT_BYTES })
            });
        Ok(suspects.take(MAX_SUSPECTS).collect())
    }

    /// Fails if the user has the content of a file under Git LFS, and the checkout has its pointer.
    pub(crate) async fn require_large_files(&self) -> Result<()> {
        let root = self.pool.repository.root();
        for path in self.git(&["ls-files", "-z", "--", ":(attr:filter=lfs)"])?.paths().await? {
            let users = root.join(&path);
            if is_lfs_pointer(&self.tree().join(&path))
                && users.is_file()
                && !is_lfs_pointer(&users)
            {
                return Err(Error::system(format!(
                    "a checkout would have only the Git LFS pointer of {}, so no work was started; \
                     run `git lfs install --local --force`, unset GIT_LFS_SKIP_SMUDGE, and resume",
                    path.display()
                )));
            }
        }
        Ok(())
    }
}

fn is_program(about: &Metadata) -> bool {
    about.is_file() && about.mode() & 0o111 != 0
}

/// Whether a check's failure says that a path is missing, or the module that it is.
fn is_missed(path: &Path, check: &CheckResult) -> bool {
    let mut lines = check.failure().unwrap_or_default().lines().skip(1);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name == "node_modules" {
        let marks = ["Cannot find module", "Cannot find package"];
        return lines.any(|line| marks.iter().any(|it| line.contains(it)));
    }
    let lines = lines.filter(|line| MISSING.iter().any(|it| line.to_lowercase().contains(it)));
    let mut words =
        lines.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)));
    let module = name.strip_suffix(".py");
    words.any(|word| word.trim_end_matches('.') == name || word.rsplit('.').next() == module)
}

/// Whether all that is at a path has at most `room` bytes. It stops as soon as it knows.
fn fits(path: &Path, room: &mut u64) -> bool {
    let Ok(about) = path.symlink_metadata() else { return false };
    let Some(left) = room.checked_sub(about.len().max(4096)) else { return false };
    *room = left;
    !about.is_dir()
        || path
            .read_dir()
            .is_ok_and(|mut it| it.all(|it| it.is_ok_and(|it| fits(&it.path(), room))))
}
