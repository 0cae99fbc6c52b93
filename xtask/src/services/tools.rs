//! Programs that people's repositories rest on.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{apt, conda_program, ignored_tests, succeed, works};

pub(super) fn run() -> Result<()> {
    if !works("git-crypt") {
        apt(&["git-crypt"])?;
    }
    let path = path_with([conda_program("git-lfs", "git-lfs=3")?, go()?])?;
    if !works("bwrap") {
        apt(&["bubblewrap"])?;
    }
    if !works("shellcheck") {
        apt(&["shellcheck"])?;
    }
    // The script of CI has others in single quotes, on purpose.
    succeed(Command::new("shellcheck").args(["--exclude=SC2016", "recipes/night.sh", ".ci/run"]))?;
    succeed(ignored_tests("real_tools::").arg("shell::isolated").env("PATH", path))
}

/// The folder that has `go`.
pub(crate) fn go() -> Result<PathBuf> {
    conda_program("go", "go-nocgo")
}

pub(crate) fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path)))?)
}
