//! The `flyball` program.

mod args;
mod cases;
mod cluster;
mod commands;
mod compare;
mod coworker;
mod drive;
mod folders;
mod help;
mod host;
mod live;
mod log;
mod markdown;
mod mcp;
mod meter;
mod next;
mod options;
mod pool_store;
mod pools;
mod preview;
mod prices;
mod proposals;
mod publish;
mod report;
mod serve;
mod show;
mod signals;
mod spending;
mod summary;
mod terminal;

use std::process::ExitCode;

use flyball::runtime::ErrorKind;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // The programs that this one starts could otherwise read the keys in its environment.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let args::Args { options, command } = help::parse();
    match commands::execute(options, command).await {
        Ok(code) => code,
        Err(error) => {
            terminal::error(&error);
            ExitCode::from(if error.kind() == ErrorKind::System { 1 } else { 2 })
        }
    }
}
