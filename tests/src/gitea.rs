//! A real Gitea on loopback.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::free_port;

/// The variable that holds the path of Gitea's program.
pub const PROGRAM: &str = "FLYBALL_TEST_GITEA";
/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

/// It is stopped and deleted when this is dropped. Its methods panic where the server fails.
#[derive(Debug)]
pub struct Gitea {
    folder: TempDir,
    is_root: bool,
    port: u16,
    process: Option<Child>,
}

impl Gitea {
    /// Starts the program that [`PROGRAM`] names, and returns once it serves.
    pub fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().expect("a temporary folder"), free_port());
        let is_root = folder.path().metadata().is_ok_and(|it| it.uid() == 0);
        // Another user may not be able to read it where it is.
        let mut copy = Command::new("cp");
        copy.arg(crate::temporal::setting(PROGRAM)).arg(folder.path().join("gitea"));
        assert!(copy.status().is_ok_and(|it| it.success()), "{PROGRAM} names no program");
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n\
             SQLITE_TIMEOUT = 20000\n[security]\nINSTALL_LOCK = true\n[api]\nMAX_RESPONSE_ITEMS = 3\n\
             [cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error\n"
        );
        std::fs::write(folder.path().join("app.ini"), settings).expect("a writable folder");
        for path in [folder.path(), &folder.path().join("app.ini")].into_iter().filter(|_| is_root)
        {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("the folder is given away");
        }
        let mut gitea = Self { folder, is_root, port, process: None };
        gitea.admin("migrate");
        gitea.process =
            Some(gitea.command("web").stdout(Stdio::null()).spawn().expect("it starts"));
        let began = Instant::now();
        while std::net::TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(began.elapsed() < Duration::from_secs(60), "Gitea did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        gitea
    }

    /// Its port on 127.0.0.1. It gives three items on a page, so that a short list has several.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Makes a user, and returns a token that may do all that they may.
    pub fn user(&self, name: &str) -> String {
        self.admin(&format!(
            "admin user create --username {name} --random-password --email {name}@example.test --must-change-password=false"
        ));
        self.admin(&format!(
            "admin user generate-access-token --username {name} --scopes all --raw"
        ))
    }

    /// Calls the API with `curl`. The request is such as `GET /version`.
    #[track_caller]
    pub fn api(&self, token: &str, request: &str, body: &Value) -> Value {
        let (method, route) = request.split_once(' ').expect("a method and a route");
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail-with-body", "--noproxy", "*", "--request", method]);
        curl.args(["--header", &format!("Authorization: token {token}")]);
        curl.args(["--json", &body.to_string()].iter().filter(|_| !body.is_null()));
        let output = curl.arg(format!("http://127.0.0.1:{}/api/v1{route}", self.port)).output();
        let output = output.expect("the `curl` program");
        assert!(output.status.success(), "{request}: {}", String::from_utf8_lossy(&output.stdout));
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    fn admin(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().expect("it starts");
        assert!(output.status.success(), "gitea {arguments}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn command(&self, arguments: &str) -> Command {
        let home = self.folder.path();
        let mut command = Command::new(home.join("gitea"));
        command
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", home)
            .env("USER", "gitea");
        command.arg("--work-path").arg(home).arg("--config").arg(home.join("app.ini"));
        command.args(arguments.split(' ')).current_dir(home);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
