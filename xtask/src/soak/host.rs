//! A host process, from the inside and from the outside.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use flyball_engine::{Host, Nodes};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use super::{stores, work};

#[derive(clap::Args)]
pub(crate) struct Options {
    place: String,
    server: String,
    fatal: Option<u64>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut term = signal(SignalKind::terminate())?;
        // The database may be away just now.
        let engine = loop {
            match stores::open(&options.place, options.fatal).await {
                Ok((engine, _)) => break engine,
                Err(_) => tokio::time::sleep(stores::LEASE / 20).await,
            }
        };
        let nodes = Nodes::function_with(|cx, run| work::run(cx, run, &options.server));
        Host::new(&engine, &nodes).concurrency(8).serve(async { _ = term.recv().await }).await;
        Ok(())
    })
}

/// It is killed when this is dropped.
pub(super) struct Process(Child);

impl Process {
    pub(super) fn start(place: &str, server: &str, fatal: Option<u64>) -> Result<Self> {
        let mut host = Command::new(std::env::current_exe()?);
        host.args(["soak-host", place, server]).args(fatal.map(|it| it.to_string()));
        Ok(Self(host.stdin(Stdio::null()).spawn()?))
    }

    pub(super) fn send(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Fails if it ended for a reason of its own.
    pub(super) fn has_ended(&mut self) -> Result<bool> {
        let Some(status) = self.0.try_wait()? else { return Ok(false) };
        let was_told =
            [Signal::KILL, Signal::TERM].iter().any(|it| status.signal() == Some(it.as_raw()));
        ensure!(status.success() || was_told, "a host ended with {status}");
        Ok(true)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
