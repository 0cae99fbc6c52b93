//! A real Gitea, and the checks of the recipes that run against it.

use std::process::Command;

use anyhow::Result;
use flyball_tests::gitea::PROGRAM;

use super::{apt, conda_program, ignored_tests, succeed, tools, works};

pub(super) fn run() -> Result<()> {
    for (program, package) in [("curl", "curl"), ("systemd-analyze", "systemd")] {
        if !works(program) {
            apt(&[package])?;
        }
    }
    let path = tools::path_with([conda_program("actionlint", "actionlint")?])?;
    succeed(
        Command::new("actionlint")
            .args(["recipes/night.yml", ".github/workflows/release.yml"])
            .env("PATH", path),
    )?;
    let gitea = conda_program("gitea", "gitea=1.25")?.join("gitea");
    succeed(ignored_tests("gitea::").env(PROGRAM, gitea))
}
