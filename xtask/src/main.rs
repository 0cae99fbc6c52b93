//! Development tasks, run as `cargo xtask`.

#![expect(clippy::print_stdout, reason = "a program")]

mod conform;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Development tasks for Flyball.
#[derive(Parser)]
enum Task {
    /// Run conformance cases through the public API, and compare every expected field
    Conform {
        kind: conform::Kind,
        /// One case on each line: {"name", "input", "expect"}
        file: PathBuf,
    },
}

fn main() -> anyhow::Result<ExitCode> {
    let passed = match Task::parse() {
        Task::Conform { kind, file } => conform::run(kind, &file)?,
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
