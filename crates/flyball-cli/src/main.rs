//! The `flyball` program.

mod args;
mod cluster;
mod commands;
mod coworker;
mod live;
mod log;
mod mcp;
mod next;
mod preview;
mod proposals;
mod report;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use flyball::runtime::ErrorKind;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args::Args { options, command } = args::Args::parse();
    match commands::execute(options, command).await {
        Ok(code) => code,
        Err(error) => {
            terminal::error(&error);
            ExitCode::from(if error.kind() == ErrorKind::Input { 2 } else { 1 })
        }
    }
}
