//! A real Temporal server on loopback, which keeps its state in a file.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::free_port;

/// The variable that holds the path of the `temporal` program.
pub const PROGRAM: &str = "FLYBALL_TEST_TEMPORAL";
/// The variable that holds the address of the server that tests share.
pub const ADDRESS: &str = "FLYBALL_TEST_TEMPORAL_ADDRESS";

/// The value of [`PROGRAM`] or [`ADDRESS`]. A test without its service fails here.
pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is unset; use `cargo xtask services`"))
}

/// It is killed when this is dropped.
#[derive(Debug)]
pub struct DevServer {
    program: PathBuf,
    folder: PathBuf,
    port: u16,
    process: Option<Child>,
}

impl DevServer {
    /// Returns once it serves. Its state and its log are in `folder`.
    pub fn start(program: impl Into<PathBuf>, folder: &Path) -> Self {
        let (program, folder) = (program.into(), folder.to_owned());
        let mut server = Self { program, folder, port: free_port(), process: None };
        server.restart();
        server
    }

    /// Its `host:port`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Ends it as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills it, and starts it again with the same state and address.
    pub fn restart(&mut self) {
        self.kill();
        let log = self.folder.join("temporal.log");
        let mut server = Command::new(&self.program);
        server.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"]);
        server.args(["--port", &self.port.to_string(), "--db-filename"]);
        server.arg(self.folder.join("temporal.db")).stdout(Stdio::null());
        server.stderr(std::fs::File::create(&log).expect("a writable folder"));
        self.process = Some(server.spawn().expect("the `temporal` program"));

        let began = Instant::now();
        let mut ask = Command::new(&self.program);
        ask.args(["task-queue", "describe", "--task-queue", "any", "--address", &self.address()]);
        while !ask.output().is_ok_and(|output| output.status.success()) {
            let said = || std::fs::read_to_string(&log).unwrap_or_default();
            assert!(began.elapsed() < Duration::from_secs(120), "no server: {}", said());
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for DevServer {
    fn drop(&mut self) {
        self.kill();
    }
}
