//! Development tasks, run as `cargo xtask`.

#![expect(clippy::print_stdout, reason = "a program")]

mod bench;
mod conform;
mod crates;
mod projects;
mod runners;
mod semver;
mod services;
mod simulate;
mod soak;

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
    /// Check that each crate uses only what its layer may
    Layers,
    /// Build each crate alone, with and without its default features, on its oldest Rust
    Alone(crates::alone::Options),
    /// Check that the public API keeps all that it had at a commit
    Semver(semver::Options),
    /// Install and start real servers and clients, and run the tests that need them
    Services(services::Options),
    /// Run the commands of the manual, write their output into it, and take its picture again
    Manual,
    /// Have the program mend a fault in four open-source projects, soundly and otherwise
    Projects(projects::Options),
    /// Record what real test runners print, for the tests that count tests
    Runners,
    /// Have host processes work through runs in pools while they are killed, suspended and cut off
    Soak(soak::Options),
    /// One of those processes
    #[command(hide = true)]
    SoakHost(soak::host::Options),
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
        Task::Layers => crates::layers::run()?,
        Task::Alone(options) => crates::alone::run(&options).map(|()| true)?,
        Task::Semver(options) => semver::run(&options).map(|()| true)?,
        Task::Services(options) => services::run(&options).map(|()| true)?,
        Task::Manual => services::manual::update().map(|()| true)?,
        Task::Projects(options) => projects::run(&options)?,
        Task::Runners => runners::run().map(|()| true)?,
        Task::Soak(options) if options.lacks_feature() => run_again(&["--features=postgres"])?,
        Task::Soak(options) => soak::run(&options).map(|()| true)?,
        Task::SoakHost(options) => soak::host::run(&options).map(|()| true)?,
        Task::Simulate { .. } if !is_optimized() => run_again(&["--profile=dist"])?,
        Task::Bench(options) => match options.rebuild_with() {
            Some(flags) => run_again(flags)?,
            None => bench::run(&options).map(|()| true)?,
        },
        Task::Simulate { seeds, from } => simulate::run(from..from.saturating_add(seeds)),
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether this is a build of the profile `dist`.
fn is_optimized() -> bool {
    std::env::current_exe().is_ok_and(|program| program.ends_with("dist/xtask"))
}

/// Runs this same task again, in a build with these flags.
fn run_again(flags: &[&str]) -> anyhow::Result<bool> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["run", "--quiet", "--manifest-path", env!("CARGO_MANIFEST_PATH")])
        .args(flags)
        .arg("--");
    Ok(cargo.args(std::env::args_os().skip(1)).status()?.success())
}
