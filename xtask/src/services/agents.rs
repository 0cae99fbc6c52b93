//! The agent programs that have presets, from their makers' own packages.

use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::Result;

use super::{ignored_tests, installed, python, succeed};

/// `docs/guides/agents.md` names these versions.
const FROM_NPM: [&str; 4] = [
    "@anthropic-ai/claude-code@2.1.358",
    "@google/gemini-cli@0.72.0",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
];
/// Each program has an environment of its own, since their dependencies clash.
const FROM_PYPI: [(&str, &str); 2] =
    [("aider", "aider-chat==0.86.2"), ("mini", "mini-swe-agent==2.4.6")];

pub(super) fn run() -> Result<()> {
    let folder = installed("agents");
    let mut npm = Command::new("npm");
    succeed(
        npm.args(["install", "--silent", "--no-audit", "--no-fund", "--prefix"])
            .arg(&folder)
            .args(FROM_NPM),
    )?;
    let programs = folder.join("node_modules/.bin");
    for (program, package) in FROM_PYPI {
        let own = python::environment(program, &[package])?.join(program);
        if !programs.join(program).exists() {
            symlink(own, programs.join(program))?;
        }
    }
    succeed(
        ignored_tests("real_agents::").arg("--test-threads=2").env("FLYBALL_TEST_AGENTS", programs),
    )
}
