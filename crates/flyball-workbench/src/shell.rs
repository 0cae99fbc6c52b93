//! Running a user's command in a checkout.

use std::ffi::OsString;
use std::process::Command;

use flyball_support::process::{Exit, supervise};

use crate::capture::Capture;
use crate::checkout::Checkout;
use crate::counts::Suites;
use crate::{Error, Result};

/// Linux refuses an argument of 128 KiB.
const MAX_COMMAND_BYTES: usize = 100_000;

/// A command that prompts on the terminal would be stopped for ever. This makes its read fail.
const SHELL: &str = r#"trap '' TTIN TTOU; exec /bin/sh -c -- "$1""#;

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

    /// Whether it gave no answer: the shell could not find or start it, or it timed out.
    pub(crate) fn could_not_run(&self) -> bool {
        match self.exit {
            Exit::Status(status) => matches!(status.code(), Some(126 | 127)),
            Exit::TimedOut => true,
        }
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
    pub(crate) async fn run(&self, script: &str) -> Result<Ran> {
        self.run_with(script, "", &[]).await
    }

    pub(crate) async fn run_with(
        &self,
        script: &str,
        input: &str,
        variables: &[(&str, OsString)],
    ) -> Result<Ran> {
        let (environment, rules, tree) =
            (&self.pool.repository.environment, self.pool.rules, self.tree());
        let passed = || environment.select(rules.pass_env.iter().map(String::as_str));
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SHELL, "sh", script])
            .current_dir(&tree)
            .env_clear()
            .envs(environment.minimal());
        // Python trusts a cached file whose source has the same size and the same second.
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("TERM", "dumb").env("NO_COLOR", "1");
        command.envs(passed()).envs(variables.iter().cloned());
        if tree.join("Cargo.toml").exists() {
            // The user's own settings may share one build cache, which would give false passes.
            command.env("CARGO_TARGET_DIR", tree.join("target"));
        }

        let lossy = |text: &OsString| text.to_string_lossy().into_owned();
        let mut capture =
            Capture::masking(passed().map(|(name, value)| (lossy(name), lossy(value))));
        let mut suites = Suites::default();
        let on_line = |line: &[u8]| {
            let line = String::from_utf8_lossy(line);
            suites.read(&line);
            capture.push(&line);
        };
        let exit =
            supervise(command, input.as_bytes(), rules.command_limit, &self.lock, on_line).await;
        let exit =
            exit.map_err(|error| Error::system(format!("cannot run `{script}`: {error}")))?;
        Ok(Ran { exit, output: capture.finish(), suites })
    }
}
