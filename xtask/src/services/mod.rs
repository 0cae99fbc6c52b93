//! Installing and starting the real servers and clients, and running the tests that need them.

pub(crate) mod browser;
mod mcp;
mod model;
pub(crate) mod temporal;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Which tests to run [default: all]
    services: Vec<Service>,
    #[command(flatten)]
    model: model::Options,
    #[command(flatten)]
    temporal: temporal::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Service {
    /// The official Python client for MCP
    Mcp,
    /// Chromium, for the page
    Browser,
    /// A Temporal server
    Temporal,
    /// A real model; this is slow
    Model,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let chosen =
        if options.services.is_empty() { Service::value_variants() } else { &options.services };
    chosen.iter().try_for_each(|service| match service {
        Service::Mcp => mcp::run(),
        Service::Browser => browser::run(),
        Service::Temporal => temporal::run(&options.temporal),
        Service::Model => model::run(&options.model),
    })
}

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The program's ignored tests that have this in their name.
fn ignored_tests(filter: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--test", "cli", filter]);
    cargo.args(["--", "--ignored", "--nocapture", "--test-threads=1"]);
    cargo
}

pub(crate) fn succeed(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command
        .current_dir(workspace())
        .status()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// Installs a package of conda-forge in a folder of its own.
pub(crate) fn conda(package: &str, folder: &Path) -> Result<()> {
    let mut install = Command::new("micromamba");
    install.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
    succeed(install.arg(folder).arg(package))
}
