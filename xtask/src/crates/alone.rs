//! Building each crate as a user who depends on it alone would, with the oldest Rust that it states.
//!
//! In a build of the whole workspace, another crate may turn on a feature that this one forgot.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Crate, published};
use crate::services::{conda_program, installed, succeed};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Also turn on each feature by itself
    #[arg(long)]
    each_feature: bool,
    /// Only turn default features off, which leaves few dependencies to build
    #[arg(long, conflicts_with = "each_feature")]
    bare: bool,
    /// Leave a crate out
    #[arg(long, value_name = "CRATE")]
    except: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    for it in published()?.into_iter().filter(|it| !options.except.contains(&it.name)) {
        for flags in feature_sets(&it, options) {
            let (version, toolchain) = (&it.rust_version, toolchain(&it.rust_version)?);
            println!("{} on Rust {version} {}", it.name, flags.join(" "));
            let mut cargo = Command::new(toolchain.join("bin/cargo"));
            cargo.env("RUSTC", toolchain.join("bin/rustc")).env("RUSTFLAGS", "-D warnings");
            cargo.env("CARGO_TARGET_DIR", installed(&format!("rust-{version}")));
            succeed(
                cargo.args(["check", "--quiet", "--locked", "--package", &it.name]).args(flags),
            )?;
        }
    }
    Ok(())
}

/// The defaults, none, and each alone. `temporal` needs a newer Rust, and `bundled` changes no code.
fn feature_sets<'a>(it: &'a Crate, options: &Options) -> Vec<Vec<&'a str>> {
    let alone = it.features.keys().filter_map(|feature| match feature.as_str() {
        "temporal" | "bundled" => None,
        "default" => Some(vec!["--no-default-features"]),
        feature => {
            options.each_feature.then(|| vec!["--no-default-features", "--features", feature])
        }
    });
    (!options.bare).then(Vec::new).into_iter().chain(alone).collect()
}

/// Rustup's, if it has that version, or else conda-forge's.
fn toolchain(version: &str) -> Result<PathBuf> {
    let mut rustup = Command::new("rustup");
    rustup.args(["run", version, "rustc", "--print=sysroot"]).env("RUSTUP_AUTO_INSTALL", "0");
    if let Some(found) = rustup.output().ok().filter(|it| it.status.success()) {
        return Ok(String::from_utf8(found.stdout)?.trim_end().into());
    }
    let programs = conda_program("cargo", &format!("rust={version}"));
    Ok(programs.with_context(|| format!("run `rustup toolchain install {version}`"))?.join(".."))
}
