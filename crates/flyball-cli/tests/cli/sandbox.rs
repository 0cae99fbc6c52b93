//! A repository in a temporary folder, and the program pointed at it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub(crate) use flyball_tests::is_alive;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Sandbox {
    dir: TempDir,
}

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Sandbox {
    /// A repository with one commit of these files, and no git identity.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let sandbox = Self { dir: TempDir::new().unwrap() };
        fs::create_dir(sandbox.repo()).unwrap();
        sandbox.git("init --quiet --initial-branch=main");
        for (path, text) in files.iter().chain(&[("README", "a repository\n")]) {
            sandbox.write(path, text);
        }
        sandbox.commit();
        sandbox
    }

    pub(crate) fn with_task(task: &str) -> Self {
        Self::new(&[]).task(task)
    }

    /// Writes the task file, outside the repository. `$OUT` in it is a folder for workers to write in.
    pub(crate) fn task(self, task: &str) -> Self {
        fs::write(self.path("t.toml"), task.replace("$OUT", self.dir.path().to_str().unwrap()))
            .unwrap();
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn repo(&self) -> PathBuf {
        self.path("my répo")
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.repo().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// The lines of a file in `$OUT`.
    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub(crate) fn commit(&self) {
        self.git("add --all");
        self.git("-c user.name=Test -c user.email=test@localhost commit --quiet -m Commit");
    }

    pub(crate) fn git(&self, args: &str) -> String {
        let output = self.isolated("git").args(args.split(' ')).output().unwrap();
        Ran::from(output).exits(0).stdout.trim_end().to_owned()
    }

    pub(crate) fn isolated(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.repo()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("TZ", "UTC");
        command
            .env("FLYBALL_CHECKOUTS", self.path("checkouts"))
            .env("XDG_DATA_HOME", self.path("data"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env_remove("GH_TOKEN")
            .env_remove("GITHUB_TOKEN")
            .env_remove("FLYBALL_POOLS")
            .env_remove("FLYBALL_STATE")
            .env_remove("CLICOLOR_FORCE");
        command
    }

    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = self.isolated(env!("CARGO_BIN_EXE_flyball"));
        command.args(args.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn flyball(&self, args: &str) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// The same, for arguments that have spaces in them.
    pub(crate) fn flyball_with(&self, args: &str, more: &[&str]) -> Ran {
        self.command(args).args(more).output().unwrap().into()
    }

    /// Runs the task, as run `t`.
    pub(crate) fn run(&self) -> Ran {
        self.flyball("run ../t.toml --json")
    }

    /// The same with `folder` first on the PATH.
    pub(crate) fn run_with_programs(&self, folder: &Path) -> Ran {
        let mut command = self.command("run ../t.toml --json");
        command.env("PATH", first_on_path(folder)).output().unwrap().into()
    }

    /// A folder with a `bwrap` that fails, as it does on a system that gives users no namespaces.
    pub(crate) fn broken_bubblewrap(&self) -> PathBuf {
        self.shell("mkdir -p $OUT/broken; cd $OUT/broken; echo 'exit 1' > bwrap; chmod +x bwrap");
        self.path("broken")
    }

    /// Runs a script in the repository, as its user would.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let mut shell = self.isolated("sh");
        let output = shell.args(["-ec", script]).env("OUT", self.dir.path()).output().unwrap();
        Ran::from(output).exits(0).stdout.trim_end().to_owned()
    }

    pub(crate) fn spawn(&self, args: &str) -> Child {
        self.command(args).spawn().unwrap()
    }

    /// The files on the run's branch.
    pub(crate) fn branch_files(&self) -> String {
        self.git("ls-tree -r --name-only flyball/t").replace('\n', " ")
    }
}

/// A task with this top part, and a child for each id and rest of its table.
pub(crate) fn task(top: &str, children: &[(&str, &str)]) -> String {
    let children = children
        .iter()
        .map(|(id, rest)| format!("[[child]]\nid = '{id}'\ngoal = 'Do {id}'\n{rest}\n"));
    format!("goal = 'A goal'\n{top}\n{}", children.collect::<String>())
}

/// A child that costs a quarter, notes that in `$OUT/paid`, and runs a script.
pub(crate) fn paid(script: &str) -> String {
    format!("max_usd = 0.25\nrun = '''echo $FLYBALL_CHILD >> $OUT/paid; {script}'''")
}

pub(crate) fn first_on_path(folder: &Path) -> String {
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

/// One field of each child.
pub(crate) fn each(run: &Value, field: &str) -> Vec<Value> {
    run["children"].as_array().unwrap().iter().map(|child| child[field].clone()).collect()
}

#[track_caller]
pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Sends a signal, such as `-TERM`, with the shell's own `kill`.
pub(crate) fn signal(signal: &str, process: &Child) {
    let kill = format!("kill {signal} {}", process.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
