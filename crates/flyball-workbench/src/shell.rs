//! Running a user's command in a checkout.

use std::ffi::OsString;
use std::process::Command;

use flyball_support::confine::Allowance;
use flyball_support::process::{Exit, supervise};

use crate::capture::Capture;
use crate::checkout::Checkout;
use crate::confinement::package_caches;
use crate::counts::Suites;
use crate::error::At;
use crate::{Agent, Error, Result};

/// Linux refuses an argument of 128 KiB.
const MAX_COMMAND_BYTES: usize = 100_000;

/// A command that prompts on the terminal would be stopped for ever. This makes its read fail.
const SHELL: &str = r#"trap '' TTIN TTOU; exec /bin/sh -c -- "$1""#;

/// What a command is, which decides what it may do in a run that is confined.
#[derive(Clone, Copy)]
pub(crate) enum Rights<'a> {
    /// The user's own worker, which is never confined.
    User,
    Check,
    Setup,
    Agent(&'a Agent),
}

pub(crate) struct Ran {
    pub(crate) exit: Exit,
    pub(crate) output: String,
    pub(crate) suites: Suites,
}

impl Ran {
    /// `None` if the command succeeded.
    pub(crate) fn failure(&self, command: &str) -> Option<String> {
        let ending = match self.exit {
            Exit::Status(status) if status.success() => return None,
            Exit::Status(status) => match status.code() {
                Some(code) => format!("exited with {code}"),
                None => format!("was ended by {status}"),
            },
            Exit::TimedOut => "ran past its time limit".to_owned(),
        };
        Some(format!("`{command}` {ending}\n{}", self.output).trim_end().to_owned())
    }

    /// Whether the shell could not find or start it.
    pub(crate) fn could_not_start(&self) -> bool {
        matches!(self.exit, Exit::Status(status) if matches!(status.code(), Some(126 | 127)))
    }

    pub(crate) fn was_killed(&self) -> bool {
        !matches!(self.exit, Exit::Status(status) if status.code().is_some_and(|code| code < 128))
    }

    /// Whether it gave no answer.
    pub(crate) fn could_not_run(&self) -> bool {
        self.could_not_start() || self.exit == Exit::TimedOut
    }
}

pub(crate) fn check_command(command: String) -> Result<String> {
    if command.trim().is_empty() {
        return Err(Error::invalid("a command is blank; fill it in"));
    }
    if command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
        return Err(Error::invalid(
            "a command holds a NUL or is over 100,000 bytes; put it in a script",
        ));
    }
    Ok(command)
}

impl Checkout<'_> {
    pub(crate) async fn run(&self, script: &str, rights: Rights<'_>) -> Result<Ran> {
        self.run_with(script, rights, "", &[]).await
    }

    pub(crate) async fn run_with(
        &self,
        script: &str,
        rights: Rights<'_>,
        input: &str,
        variables: &[(&str, OsString)],
    ) -> Result<Ran> {
        let (environment, rules, tree) =
            (&self.pool.repository.environment, self.pool.rules, self.tree());
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SHELL, "sh", script])
            .current_dir(&tree)
            .env_clear()
            .envs(environment.minimal());
        // Python trusts a cached file whose source has the same size and the same second.
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("TERM", "dumb").env("NO_COLOR", "1");
        command.envs(self.passed(rights)).envs(variables.iter().cloned());
        if tree.join("Cargo.toml").exists() {
            // The user's own settings may share one build cache, which would give false passes.
            command.env("CARGO_TARGET_DIR", tree.join("target"));
        }

        let allowance = self.allowance(rights)?;
        if allowance.is_some() {
            command.env("TMPDIR", self.tmp()).env("GOCACHE", self.tmp().join("go-build"));
        }
        if allowance.as_ref().is_some_and(|allowance| !allowance.has_network) {
            // For a dependency that is new, Cargo would not otherwise use what setup has fetched.
            command.env("CARGO_NET_OFFLINE", "true");
        }

        let mut capture = self.capture(rights);
        let mut suites = Suites::default();
        let on_line = |line: &[u8]| {
            let line = String::from_utf8_lossy(line);
            suites.read(&line);
            capture.push(&line);
        };
        let exit = supervise(
            command,
            allowance.as_ref(),
            input.as_bytes(),
            rules.command_limit,
            &self.lock,
            on_line,
        )
        .await;
        let exit =
            exit.map_err(|error| Error::system(format!("cannot run `{script}`: {error}")))?;
        Ok(Ran { exit, output: capture.finish(), suites })
    }

    /// As much of some text as is kept of a command's output, with the same secrets masked.
    pub(crate) fn excerpt(&self, text: &str, rights: Rights<'_>) -> String {
        let mut capture = self.capture(rights);
        text.lines().for_each(|line| capture.push(line));
        capture.finish()
    }

    fn capture(&self, rights: Rights<'_>) -> Capture {
        let lossy = |text: &OsString| text.to_string_lossy().into_owned();
        Capture::masking(self.passed(rights).map(|(name, value)| (lossy(name), lossy(value))))
    }

    fn passed<'s>(
        &'s self,
        rights: Rights<'s>,
    ) -> impl Iterator<Item = (&'s OsString, &'s OsString)> {
        let mut names: Vec<_> = self.pool.rules.pass_env.iter().map(String::as_str).collect();
        if let Rights::Agent(agent) = rights {
            names.extend(agent.variables());
            names.retain(|name| !agent.withholds(name));
        }
        self.pool.repository.environment.select(names)
    }

    fn allowance(&self, rights: Rights<'_>) -> Result<Option<Allowance>> {
        let Some(confinement) = self.pool.confinement else { return Ok(None) };
        let environment = &self.pool.repository.environment;
        let mut writable = vec![self.tree(), self.tmp()];
        writable.extend(confinement.writable.iter().filter_map(|path| environment.expand(path)));
        match rights {
            Rights::User => return Ok(None),
            Rights::Check => {}
            Rights::Setup => writable.extend(package_caches(environment)),
            Rights::Agent(agent) => {
                writable.push(self.agent_output());
                for folder in agent.folders() {
                    let Some(path) = environment.expand(folder) else { continue };
                    if folder.ends_with('/') {
                        // Once confined, it could not make the folder itself. It may do without.
                        let _ = std::fs::create_dir_all(&path);
                    }
                    writable.push(path);
                }
            }
        }
        std::fs::create_dir_all(self.tmp()).at(&self.dir)?;
        let has_network = confinement.has_network || !matches!(rights, Rights::Check);
        Ok(Some(Allowance { writable, has_network }))
    }
}
