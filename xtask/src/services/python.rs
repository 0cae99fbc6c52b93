//! The official clients of MCP, OpenAI, Anthropic and Google, which need Python 3.11.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{ignored_tests, installed, succeed};

/// The benchmark's peer on Postgres. Its script is checked here with the others.
pub(crate) const DBOS: &str = "dbos==3.9.0";
const SCRIPTS: [&str; 5] = [
    "crates/flyball-cli/tests/metered_clients.py",
    "crates/flyball-cli/tests/mcp_client.py",
    "tests/mcp_server.py",
    "tests/official_clients.py",
    "xtask/src/bench/dbos_peer.py",
];
const PACKAGES: [&str; 7] = [
    "anthropic==2.25.0",
    DBOS,
    "google-genai==3.12.0",
    "mcp==2.4.1",
    "mypy==2.5.0",
    "openai==3.76.1",
    "ruff==0.17.8",
];

pub(super) fn run() -> Result<()> {
    let python = with_official_packages()?;
    let module = |args: &[&str]| succeed(Command::new(&python).arg("-m").args(args).args(SCRIPTS));
    module(&["ruff", "check", "--no-cache", "--target-version=py311"])?;
    module(&["ruff", "format", "--no-cache", "--check", "--line-length=100"])?;
    module(&["mypy", "--strict", &format!("--cache-dir={}", installed("mypy").display())])?;
    succeed(ignored_tests("the_official_").env("FLYBALL_TEST_PYTHON", &python))
}

pub(super) fn with_official_packages() -> Result<PathBuf> {
    Ok(environment("python", &PACKAGES)?.join("python"))
}

/// The folder of programs of an environment that has these packages.
pub(crate) fn environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let programs = installed(name).join("bin");
    if !programs.join("pip").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(installed(name)))?;
    }
    let mut pip = Command::new(programs.join("python"));
    succeed(
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]).args(packages),
    )?;
    Ok(programs)
}
