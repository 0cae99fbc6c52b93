//! Running a command so that nothing it starts outlives it, or outlives this process.
//!
//! A small shell, the watchdog, leads the command's process group and waits on a pipe. The pipe
//! closes when the command ends, when its future is dropped, and when this process dies, by
//! `kill -9` too. The watchdog then kills the group. On Linux it first kills every process that
//! has the command's mark in its environment, which catches those that left the group.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;

use crate::confine::{Allowance, confined};
use crate::stopwatch::Stopwatch;

const MARK: &str = "FLYBALL_PROCESS_TREE";
const WATCHDOG: &str = r#"
trap '' HUP INT TERM
read -r _
for round in 1 2 3 4 5 6 7 8; do
  marked=$(grep -lszxF "$1" /proc/[0-9]*/environ)
  [ -n "$marked" ] || break
  for file in $marked; do
    file=${file#/proc/}
    kill -s KILL "${file%/environ}"
  done
done
kill -s KILL 0
"#;

/// A longer line reaches the caller in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// How long to wait for the watchdog, and for output that an escaped process holds open.
const GRACE: Duration = Duration::from_secs(2);

/// The process groups of the commands that are running, each by the id of its watchdog.
static GROUPS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// What takes a command's output, a line at a time.
pub type OnLine<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "internal")]
pub enum Exit {
    /// The command exited, or was ended by someone else's signal.
    Status(ExitStatus),
    /// It was killed at its time limit.
    TimedOut,
}

/// Runs `command` with `input` on its standard input, and passes each line of its standard output
/// and error to `on_line`, or those of its standard error to `on_error` if that is given. The time for
/// which this process is suspended does not count against `limit`.
///
/// `lock` stays open until the command's processes are gone, even if this process is killed. With an
/// `allowance` the command is confined to it; the watchdog never is.
pub async fn supervise(
    mut command: Command,
    allowance: Option<&Allowance>,
    input: &[u8],
    limit: Duration,
    lock: &File,
    on_line: impl FnMut(&[u8]),
    on_error: Option<OnLine<'_>>,
) -> io::Result<Exit> {
    let watchdog = Watchdog::start(lock)?;
    let (output, writer) = io::pipe()?;
    let (errors, error_writer) = match on_error {
        Some(on_error) => io::pipe().map(|(errors, writer)| (Some((errors, on_error)), writer))?,
        None => (None, writer.try_clone()?),
    };
    command.env(MARK, &watchdog.mark).process_group(watchdog.shell.id().cast_signed());
    command.stdin(Stdio::piped()).stdout(writer).stderr(error_writer);
    let runtime = tokio::runtime::Handle::current();
    // The temporary drops our copies of the writing end, so that the output can end.
    let spawn = move || {
        let _context = runtime.enter();
        tokio::process::Command::from(command).spawn()
    };
    let mut child = match allowance {
        Some(allowance) => confined(allowance, spawn)?,
        None => spawn()?,
    };

    let read_errors = async {
        match errors {
            Some((errors, on_error)) => read_lines(errors, on_error).await,
            None => Ok(()),
        }
    };
    let read = async { tokio::try_join!(read_lines(output, on_line), read_errors).map(drop) };
    let stdin = child.stdin.take();
    let feed = async {
        // A command is free not to read its input.
        let _ = stdin?.write_all(input).await;
        std::future::pending::<Option<()>>().await
    };
    tokio::pin!(read, feed);
    let run = async {
        // It is dropped before the pipes close, or a script would see them end and take its next step.
        let mut watchdog = watchdog;
        let stopwatch = Stopwatch::start();
        let exit = tokio::select! {
            biased;
            status = child.wait() => Exit::Status(status?),
            () = stopwatch.sleep_until(limit) => Exit::TimedOut,
            Some(()) = feed => unreachable!("feeding never returns a value"),
        };
        watchdog.finish().await;
        io::Result::Ok(exit)
    };
    tokio::pin!(run);
    tokio::select! {
        exit = &mut run => {
            tokio::time::timeout(GRACE, read).await.unwrap_or(Ok(()))?;
            exit
        }
        result = &mut read => result.and(run.await),
    }
}

async fn read_lines(pipe: io::PipeReader, mut on_line: impl FnMut(&[u8])) -> io::Result<()> {
    let (mut pipe, mut line) =
        (BufReader::new(pipe::Receiver::from_owned_fd(pipe.into())?), Vec::new());
    while (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? > 0 {
        on_line(&line);
        line.clear();
        tokio::task::consume_budget().await;
    }
    Ok(())
}

/// Suspends this process and the commands that it supervises, and returns when it is continued.
///
/// The commands are in process groups of their own, so Ctrl-Z alone would leave them running with
/// nobody to end them. Their watchdogs stay awake, in case this process is killed meanwhile.
pub fn suspend() {
    let groups = groups();
    let leaders = || groups.iter().filter_map(|id| Pid::from_raw(id.cast_signed()));
    // A group may have ended since it was listed, which is no fault.
    for leader in leaders() {
        let _ = kill_process_group(leader, Signal::STOP);
        let _ = kill_process(leader, Signal::CONT);
    }
    let _ = kill_process(getpid(), Signal::STOP);
    for leader in leaders() {
        let _ = kill_process_group(leader, Signal::CONT);
    }
}

/// Continues another process, if it is suspended and this user may.
pub fn wake(process: u32) {
    if let Some(process) = i32::try_from(process).ok().and_then(Pid::from_raw) {
        let _ = kill_process(process, Signal::CONT);
    }
}

fn groups() -> MutexGuard<'static, BTreeSet<u32>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Watchdog {
    shell: Child,
    mark: String,
}

impl Watchdog {
    fn start(lock: &File) -> io::Result<Self> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let count = STARTED.fetch_add(1, Ordering::Relaxed);
        let mark = format!("{}-{time}-{count}", std::process::id());
        let shell = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "watchdog", &format!("{MARK}={mark}")])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        groups().insert(shell.id());
        Ok(Self { shell, mark })
    }

    /// Tells the watchdog to act, and says whether it has. One that takes too long is replaced by
    /// a kill of the group from here.
    fn has_acted(&mut self, began: Instant) -> bool {
        if self.shell.stdin.take().is_some() {
            groups().remove(&self.shell.id());
        }
        if began.elapsed() > GRACE {
            let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
        }
        !matches!(self.shell.try_wait(), Ok(None))
    }

    async fn finish(&mut self) {
        let began = Instant::now();
        while !self.has_acted(began) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// Blocks for the few milliseconds that the kill takes, so that a cancelled command is gone when
/// its future is.
impl Drop for Watchdog {
    fn drop(&mut self) {
        let began = Instant::now();
        while !self.has_acted(began) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn sh(script: &str, input: &[u8], limit: Duration) -> (Exit, String) {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let (mut output, lock) = (Vec::new(), tempfile::tempfile().unwrap());
        let exit =
            supervise(command, None, input, limit, &lock, |line| output.extend(line), None).await;
        (exit.unwrap(), String::from_utf8(output).unwrap())
    }

    fn assert_dies(pid: &str) {
        let is_gone = |_| {
            std::thread::sleep(Duration::from_millis(5));
            !flyball_tests::is_alive(pid)
        };
        assert!((0..1000).any(is_gone), "process {pid} is alive");
    }

    const LONG: Duration = Duration::from_secs(600);

    #[tokio::test]
    async fn input_goes_in_and_both_streams_come_out() {
        let (exit, output) = sh("cat; echo oops >&2; exit 3", b"hello\n", LONG).await;
        assert!(matches!(exit, Exit::Status(status) if status.code() == Some(3)));
        assert_eq!(output, "hello\noops\n");
    }

    #[tokio::test]
    async fn unread_input_blocks_nothing() {
        let (_, output) = sh("echo fine", &vec![b'x'; 1 << 20], LONG).await;
        assert_eq!(output, "fine\n");
    }

    #[tokio::test]
    async fn a_time_out_keeps_the_output_and_ends_the_tree() {
        let script = "echo $$; sh -c 'sleep 600 & echo $$ $!; wait' & wait";
        let (exit, pids) = sh(script, b"", Duration::from_secs(1)).await;
        assert_eq!((exit, pids.split_whitespace().count()), (Exit::TimedOut, 3));
        pids.split_whitespace().for_each(assert_dies);
    }

    #[tokio::test]
    async fn endless_output_still_times_out() {
        assert_eq!(sh("yes", b"", Duration::from_millis(100)).await.0, Exit::TimedOut);
    }

    #[tokio::test]
    async fn a_command_that_is_dropped_takes_no_further_step() {
        let folder = tempfile::tempdir().unwrap();
        let next = folder.path().join("next");
        let script = format!("yes; : > '{}'", next.display());
        let dropped = tokio::time::timeout(Duration::from_millis(100), sh(&script, b"", LONG));
        assert!(dropped.await.is_err() && !next.exists());
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_process_that_left_the_group_ends_too() {
        let (_, pid) = sh("setsid sleep 600 & echo $!; sleep 0.1", b"", LONG).await;
        assert_dies(pid.trim());
    }
}
