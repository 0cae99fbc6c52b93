//! Development tasks, run as `cargo xtask`.

#![expect(clippy::print_stdout, reason = "a program")]

mod bench;
mod conform;
mod services;
mod simulate;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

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
    /// Measure the engine on SQLite, and print one line of JSON
    Bench(bench::Options),
    /// Install and start real servers and clients, and run the tests that need them
    Services(services::Options),
    /// Run the engine against seeded faults, and print the seed of any that breaks a promise
    Simulate {
        /// How many seeds to try
        #[arg(long)]
        seeds: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
}

fn main() -> anyhow::Result<ExitCode> {
    let passed = match Task::parse() {
        Task::Conform { kind, file } => conform::run(kind, &file)?,
        Task::Services(options) => services::run(&options).map(|()| true)?,
        Task::Bench(options) if options.missing_feature().is_some() => {
            run_optimized(options.missing_feature().unwrap_or_default())?
        }
        Task::Bench(_) | Task::Simulate { .. } if cfg!(debug_assertions) => run_optimized("")?,
        Task::Bench(options) => bench::run(&options).map(|()| true)?,
        Task::Simulate { seeds, from } => simulate::run(from..from.saturating_add(seeds)),
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs this same task again, in a release build.
fn run_optimized(features: &str) -> anyhow::Result<bool> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "run",
        "--quiet",
        "--release",
        "--features",
        features,
        "--manifest-path",
        env!("CARGO_MANIFEST_PATH"),
        "--",
    ]);
    Ok(cargo.args(std::env::args_os().skip(1)).status()?.success())
}
