//! Running the user's command on the user's own terminal.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use flyball::meter::{Gateway, Meter};
use flyball::runtime::{Error, ErrorKind};
use flyball::workbench::{Agent, Environment};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

/// Returns the code that a shell would give.
pub(super) async fn run(
    words: &[OsString],
    folder: &Path,
    agent: &Agent,
    (meter, gateway): (&Meter, &Gateway),
    environment: &Environment,
) -> Result<u8, Error> {
    let program = &words[0];
    let failed = |error: io::Error| {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied => ErrorKind::InvalidInput,
            _ => ErrorKind::System,
        };
        Error::new(kind, format!("cannot run `{}`: {error}", program.display()))
    };
    let home = tempfile::tempdir().map_err(failed)?;
    let launch = agent.launch(gateway, home.path(), environment)?;
    let kept = environment
        .all()
        .filter(|(name, it)| !meter.is_secret(&name.to_string_lossy(), &it.to_string_lossy()));
    let mut command = Command::new(program);
    command
        .args(launch.args)
        .args(&words[1..])
        .current_dir(folder)
        .env_clear()
        .envs(kept)
        .envs(launch.variables);
    let status = wait(command.kill_on_drop(true)).await.map_err(failed)?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).map_or(1, |code| code as u8))
}

/// Signals are the command's to act on, so this process outlives them and passes them on.
async fn wait(command: &mut Command) -> io::Result<ExitStatus> {
    let listen = |it: Signal| signal(SignalKind::from_raw(it.as_raw()));
    let (mut interrupt, mut quit) = (listen(Signal::INT)?, listen(Signal::QUIT)?);
    let (mut terminate, mut hang_up) = (listen(Signal::TERM)?, listen(Signal::HUP)?);
    let mut child = command.spawn()?;
    // A terminal sends its keys' signals to the command itself, and a second Ctrl-C means more than one.
    let has_keys = io::stdin().is_terminal();
    loop {
        let signal = tokio::select! {
            status = child.wait() => return status,
            _ = interrupt.recv(), if !has_keys => Signal::INT,
            _ = quit.recv(), if !has_keys => Signal::QUIT,
            _ = terminate.recv() => Signal::TERM,
            _ = hang_up.recv() => Signal::HUP,
        };
        if let Some(child) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // It may have ended just now.
            let _ = kill_process(child, signal);
        }
    }
}
