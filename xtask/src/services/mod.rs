//! Installing and starting the real servers and clients, and running the tests that need them.

mod agents;
pub(crate) mod browser;
mod gitea;
pub(crate) mod manual;
mod model;
pub(crate) mod postgres;
pub(crate) mod python;
pub(crate) mod temporal;
pub(crate) mod tools;

use std::ffi::OsStr;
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
    /// The official Python clients of MCP, OpenAI, Anthropic and Google
    #[value(alias = "mcp")]
    Python,
    /// Git LFS, git-crypt, pip, npm, Go, and a disk that fills up
    Tools,
    /// Chromium, for the page
    Browser,
    /// The commands in the manual, which need clippy, rustfmt and curl
    Manual,
    /// A Gitea server, for backlogs and pull requests; this is slow
    Gitea,
    /// A Postgres server
    Postgres,
    /// A Temporal server
    Temporal,
    /// Real agent programs, against a scripted model; this is slow
    Agents,
    /// A real model; this is slow
    Model,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let chosen =
        if options.services.is_empty() { Service::value_variants() } else { &options.services };
    chosen.iter().try_for_each(|service| match service {
        Service::Python => python::run(),
        Service::Tools => tools::run(),
        Service::Browser => browser::run(),
        Service::Manual => manual::run(),
        Service::Gitea => gitea::run(),
        Service::Postgres => postgres::run(),
        Service::Temporal => temporal::run(&options.temporal),
        Service::Agents => agents::run(),
        Service::Model => model::run(&options.model),
    })
}

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Where something that is installed or built for development is kept: in Cargo's build folder.
pub(crate) fn installed(name: &str) -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    workspace().join(target).join(name)
}

/// The ignored tests of the program and of the model clients that have this in their name.
fn ignored_tests(filter: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--test=agent", "--test=cli", "--test=models", filter]);
    cargo.args(["--", "--ignored", "--nocapture"]);
    cargo
}

/// The packages with tests behind a feature. `.ci/run` names the same, so that they are built once.
fn featured_tests() -> Command {
    let packages =
        ["flyball-cli", "flyball-postgres", "flyball-temporal", "flyball-tests", "xtask"];
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--all-features", "--no-fail-fast"]);
    cargo.args(packages.map(|name| format!("--package={name}")));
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

pub(crate) fn works(program: impl AsRef<OsStr>) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}

/// Installs packages of Debian.
pub(crate) fn apt(packages: &[&str]) -> Result<()> {
    let apt = |args: &[&str]| succeed(Command::new("apt-get").arg("-qq").args(args));
    apt(&["update"])
        .and_then(|()| apt(&[&["install", "--yes", "--no-install-recommends"], packages].concat()))
        .with_context(|| format!("install {}", packages.join(" and ")))
}

/// The folder that has a program from a package of conda-forge, which is installed if need be.
pub(crate) fn conda_program(program: &str, package: &str) -> Result<PathBuf> {
    let folder = installed("conda").join(package.replace('=', "-"));
    if !folder.join("bin").join(program).exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
        succeed(install.arg(&folder).arg(package))?;
    }
    Ok(folder.join("bin"))
}
