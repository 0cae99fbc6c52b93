//! The official MCP client, which needs Python 3.11.

use std::process::Command;

use anyhow::Result;

use super::{ignored_tests, succeed, workspace};

const SCRIPT: &str = "crates/flyball-cli/tests/mcp_client.py";

pub(super) fn run() -> Result<()> {
    let folder = workspace().join("target/python");
    let python = folder.join("bin/python");
    let module = |args: &[&str]| succeed(Command::new(&python).arg("-m").args(args));
    succeed(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
    module(&[
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "mcp==2.4.1",
        "mypy==2.5.0",
        "ruff==0.17.8",
    ])?;
    module(&["ruff", "check", "--no-cache", "--target-version=py311", SCRIPT])?;
    module(&["ruff", "format", "--no-cache", "--check", "--line-length=100", SCRIPT])?;
    module(&["mypy", "--strict", "--cache-dir=target/mypy", SCRIPT])?;
    succeed(ignored_tests("the_official_client").env("FLYBALL_TEST_PYTHON", &python))
}
