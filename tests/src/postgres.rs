//! A real Postgres server on loopback.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::free_port;

/// The variable that holds the folder of Postgres's programs.
pub const PROGRAMS: &str = "FLYBALL_TEST_POSTGRES";
/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

/// It has Postgres's default durability, and is stopped and deleted when this is dropped.
#[derive(Debug)]
pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    is_root: bool,
    port: u16,
    process: Option<Child>,
}

impl Postgres {
    /// A server from the folder that [`PROGRAMS`] names. A test without its service fails here.
    pub fn for_test() -> Self {
        Self::start(crate::temporal::setting(PROGRAMS))
    }

    /// Returns once it serves.
    pub fn start(programs: impl Into<PathBuf>) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let is_root = folder.path().metadata().is_ok_and(|it| it.uid() == 0);
        let mut server =
            Self { programs: programs.into(), folder, is_root, port: free_port(), process: None };
        server.give(server.folder.path());
        let options = [
            "--pgdata=data",
            "--username=flyball",
            "--auth=trust",
            "--no-sync",
            "--no-locale",
            "--encoding=UTF8",
        ];
        let made = server.command("initdb").args(options).output().expect("the `initdb` program");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        server.restart();
        server
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The URL of its database.
    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The same, through a proxy at this port.
    pub fn url_at(port: u16) -> String {
        format!("postgres://flyball@127.0.0.1:{port}/postgres")
    }

    /// Runs SQL with Postgres's own client, and returns what that prints.
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = self.command("psql");
        let psql = psql.args([
            &self.url(),
            "--no-psqlrc",
            "--no-align",
            "--tuples-only",
            "--command",
            sql,
        ]);
        let output = psql.output().expect("the `psql` program");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// SQL that makes a schema again, with all its rows.
    pub fn dump(&self, schema: &str) -> String {
        let mut dump = self.command("pg_dump");
        let dump = dump.args([&self.url(), "--inserts", "--no-owner", "--schema", schema]).output();
        let sql = String::from_utf8(dump.expect("the `pg_dump` program").stdout).expect("UTF-8");
        // These lines are remarks, or are for one version of Postgres.
        let is_kept = |line: &&str| {
            !line.is_empty() && !["--", "\\", "SET "].iter().any(|it| line.starts_with(it))
        };
        sql.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect()
    }

    /// Turns TLS on, with a certificate for `localhost`. Returns the file of its root.
    pub fn use_tls(&mut self) -> PathBuf {
        let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let root = format!("{key} -subj /CN=root -keyout root.key -out root.crt");
        let leaf = format!(
            "{key} -subj /CN=localhost -CA root.crt -CAkey root.key -keyout data/server.key -out data/server.crt \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
        );
        for arguments in [root, leaf] {
            let mut openssl = Command::new("openssl");
            let made = openssl.args(arguments.split(' ')).current_dir(&self.folder).output();
            assert!(made.as_ref().is_ok_and(|it| it.status.success()), "openssl: {made:?}");
        }
        self.give(&self.folder.path().join("data/server.key"));
        self.sql("ALTER SYSTEM SET ssl = on");
        self.restart();
        self.folder.path().join("root.crt")
    }

    /// Ends it as a crash would, with no checkpoint.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ =
                self.command("pg_ctl").args(["kill", "QUIT", &process.id().to_string()]).status();
            let _ = process.wait();
        }
    }

    /// Kills it, and starts it again with the same data and address.
    pub fn restart(&mut self) {
        self.kill();
        let (log, port) = (self.folder.path().join("log"), self.port.to_string());
        let mut server = self.command("postgres");
        server.args(["-D", "data", "-h", "127.0.0.1", "-p", &port, "-k", ""]).stdout(Stdio::null());
        server.stderr(std::fs::File::create(&log).expect("a writable folder"));
        self.process = Some(server.spawn().expect("the `postgres` program"));

        let (began, mut ask) = (Instant::now(), self.command("pg_isready"));
        ask.args(["--quiet", "--dbname", &self.url()]);
        while !ask.status().is_ok_and(|status| status.success()) {
            let said = || std::fs::read_to_string(&log).unwrap_or_default();
            assert!(began.elapsed() < Duration::from_secs(60), "no server: {}", said());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn give(&self, path: &Path) {
        if self.is_root {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("a change of owner");
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}
