//! A Temporal server.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flyball_tests::temporal::{ADDRESS, DevServer, PROGRAM};

use super::{conda_program, featured_tests, succeed, works};

#[derive(clap::Args)]
#[group(id = "temporal_server")]
pub(super) struct Options {
    /// The conformance cases of the loop, to run on Temporal too
    #[arg(long, value_name = "FILE.jsonl")]
    loop_cases: Option<PathBuf>,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (program, folder) = (program()?, tempfile::tempdir()?);
    let server = DevServer::start(&program, folder.path());
    let mut tests = featured_tests();
    tests.args(["--lib", "--test=cli", "--test=cluster", "--bin=xtask", "temporal::"]);
    tests.args(["--", "--include-ignored", "--test-threads=3"]);
    match &options.loop_cases {
        Some(cases) => tests.env("FLYBALL_TEST_CASES", std::path::absolute(cases)?),
        None => {
            println!("SKIPPED: the loop's conformance cases on Temporal, for want of --loop-cases");
            tests.args(["--skip", "every_case"])
        }
    };
    // The crate's opening example finds the server as Temporal's own tools do.
    tests.env("TEMPORAL_ADDRESS", server.address());
    succeed(tests.env(PROGRAM, program).env(ADDRESS, server.address()))
}

/// The `temporal` on the PATH, or else conda-forge's, which is installed if need be.
pub(crate) fn program() -> Result<PathBuf> {
    if works("temporal") {
        return Ok("temporal".into());
    }
    let folder = conda_program("temporal", "temporalio-cli=1.7");
    Ok(folder
        .context("put Temporal's `temporal` program, or micromamba, on the PATH")?
        .join("temporal"))
}
