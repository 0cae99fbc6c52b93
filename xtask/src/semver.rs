//! Comparing the public API with that of an earlier commit, by cargo-semver-checks.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::services::{succeed, workspace};

const TOOL: &str = "cargo-semver-checks";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The commit of a release
    commit: String,
    /// Only these crates [default: all that have a stable API]
    crates: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let folder = workspace().join("target/semver");
    let mut program = PathBuf::from(TOOL);
    if Command::new(TOOL).arg("--version").output().is_err() {
        let install = ["install", "--locked", "--debug", TOOL, "--version", "^0.51", "--root"];
        succeed(Command::new(env!("CARGO")).args(install).arg(&folder))?;
        program = folder.join("bin").join(TOOL);
    }
    // With all features on, an item that has moved behind one would go unnoticed.
    for features in ["--default-features", "--all-features"] {
        let mut tool = Command::new(&program);
        // No release may break, whatever its number says.
        tool.args(["semver-checks", "--release-type=minor", features]);
        tool.arg(format!("--baseline-rev={}", options.commit));
        match &options.crates[..] {
            [] => tool.args(["--workspace", "--exclude=flyball-support"]),
            crates => tool.args(crates.iter().map(|name| format!("--package={name}"))),
        };
        succeed(tool.env("CARGO_TARGET_DIR", &folder))?;
    }
    Ok(())
}
