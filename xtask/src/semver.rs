//! Comparing the public API with that of an earlier commit, by cargo-semver-checks.
//!
//! Left to itself, that tool compiles the dependencies anew for each crate on each side. So rustdoc describes each
//! side once, in the usual build folder, and the tool is given those descriptions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::services::{installed, succeed, works, workspace};

const TOOL: &str = "cargo-semver-checks";
const RUSTDOC_FLAGS: &str = "-Zunstable-options --output-format=json --document-private-items \
    --document-hidden-items --cap-lints=allow";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The commit of a release
    commit: String,
    /// Only these crates [default: all that have a stable API]
    crates: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (folder, mut program) = (installed("semver"), PathBuf::from(TOOL));
    if !works(TOOL) {
        let install = ["install", "--locked", "--debug", TOOL, "--version", "^0.51", "--root"];
        succeed(Command::new(env!("CARGO")).args(install).arg(&folder))?;
        program = folder.join("bin").join(TOOL);
    }
    let release = tempfile::tempdir()?;
    let unpack = r#"git archive "$0" | tar -x -C "$1""#;
    succeed(Command::new("sh").args(["-c", unpack, &options.commit]).arg(release.path()))?;
    let names = fs::read_dir(release.path().join("crates"))?.flatten();
    let mut crates: Vec<_> = names.map(|it| it.file_name().display().to_string()).collect();
    crates.retain(|name| !["flyball-cli", "flyball-support"].contains(&name.as_str()));
    crates.retain(|name| options.crates.is_empty() || options.crates.contains(name));

    let mut broken = Vec::new();
    // With all features on, an item that has moved behind one would go unnoticed.
    for features in [None, Some("--all-features")] {
        let old = describe(release.path(), &crates, features, &folder.join("old"))?;
        let new = describe(&workspace(), &crates, features, &folder.join("new"))?;
        for ((name, old), new) in crates.iter().zip(old).zip(new) {
            let mut tool = Command::new(&program);
            // No release may break, whatever its number says.
            tool.args(["semver-checks", "--release-type=minor", "--baseline-rustdoc"]).arg(old);
            broken.extend(succeed(tool.arg("--current-rustdoc").arg(new)).err().map(|_| name));
        }
    }
    ensure!(broken.is_empty(), "these crates break the API of {}: {broken:?}", options.commit);
    Ok(())
}

/// Has rustdoc describe each crate of a workspace as JSON, and returns the files.
fn describe(
    root: &Path,
    crates: &[String],
    features: Option<&str>,
    to: &Path,
) -> Result<Vec<PathBuf>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["doc", "--quiet", "--locked", "--lib", "--no-deps"]).args(features);
    cargo.args(crates.iter().map(|name| format!("--package={name}")));
    cargo
        .arg("--manifest-path")
        .arg(root.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", installed(""));
    // Only rustdoc is let off the stable channel, so that nothing has to be compiled again.
    let rustdoc = to.with_file_name("rustdoc");
    fs::create_dir_all(to)?;
    fs::write(&rustdoc, "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n")?;
    fs::set_permissions(&rustdoc, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    succeed(cargo.env("RUSTDOC", rustdoc).env("RUSTDOCFLAGS", RUSTDOC_FLAGS))?;
    let keep = |name: &String| {
        let file = format!("{}.json", name.replace('-', "_"));
        fs::rename(installed("doc").join(&file), to.join(&file))?;
        Ok(to.join(file))
    };
    crates.iter().map(keep).collect()
}
