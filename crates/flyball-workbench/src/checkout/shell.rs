//! Running a user's command in a checkout.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::process::Command;

use flyball_meter::Meter;
use flyball_support::disk::{free_bytes, has_room};
use flyball_support::process::{Exit, supervise};

use super::rights::Rights;
use super::tree::Checkout;
use crate::sandbox::{Capture, Counter, PROXIES, REGISTRIES, Suites};
use crate::{Error, Result};

/// How much of the end of an agent's standard output is kept, for its report.
const MAX_REPORT_BYTES: usize = 32 << 20;
/// A command that ran out of room may have removed some files as it failed.
const NEARLY_FULL_BYTES: u64 = 1 << 30;
const FULL_BYTES: u64 = 256 << 10;

/// A command that prompts on the terminal would be stopped for ever. This makes its read fail.
const SHELL: &str = r#"trap '' TTIN TTOU; exec /bin/sh -c -- "$1""#;

pub(crate) struct Ran {
    pub(crate) exit: Exit,
    /// The start and the end of what it printed; of an agent, only to standard error.
    pub(crate) output: String,
    pub(crate) suites: Suites,
    /// The end of an agent's standard output, and whether that is all of it.
    pub(crate) report: (Vec<u8>, bool),
}

impl Ran {
    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.exit, Exit::Status(status) if status.success())
    }

    pub(crate) fn found_port_taken(&self) -> bool {
        self.fails_with(&["address already in use", "address in use", "eaddrinuse"])
    }

    fn fails_with(&self, phrases: &[&str]) -> bool {
        let output = self.output.to_lowercase();
        !self.has_succeeded() && phrases.iter().any(|phrase| output.contains(phrase))
    }

    /// `None` if the command succeeded.
    pub(crate) fn failure(&self, command: &str) -> Option<String> {
        let said = || format!("`{command}` {}\n{}", self.ending(), self.output);
        (!self.has_succeeded()).then(|| said().trim_end().to_owned())
    }

    pub(crate) fn ending(&self) -> String {
        match self.exit {
            Exit::Status(status) => match status.code() {
                Some(code) => format!("exited with {code}"),
                None => format!("was ended by {status}"),
            },
            Exit::TimedOut => "ran past its time limit".to_owned(),
        }
    }

    /// Whether the shell could not find or start it.
    pub(crate) fn could_not_start(&self) -> bool {
        matches!(self.exit, Exit::Status(status) if matches!(status.code(), Some(126 | 127)))
    }

    pub(crate) fn was_killed(&self) -> bool {
        !matches!(self.exit, Exit::Status(status) if status.code().is_some_and(|code| code < 128))
    }

    /// Whether the command could not start or timed out, and so gave no verdict.
    pub(crate) fn could_not_run(&self) -> bool {
        self.could_not_start() || self.exit == Exit::TimedOut
    }
}

impl Checkout<'_> {
    /// Fails, with no verdict on the command, if the machine kept it from succeeding.
    pub(crate) async fn run(&self, script: &str, rights: Rights<'_>) -> Result<Ran> {
        let ran = self.run_with(script, rights, "", &[]).await?;
        match self.fault_of_machine(&ran) {
            Some(fault) => Err(Error::system(format!("`{script}` failed, as {fault}"))),
            None => Ok(ran),
        }
    }

    /// What is wrong with the machine, if a command has failed and that may be why.
    pub(crate) fn fault_of_machine(&self, ran: &Ran) -> Option<String> {
        if ran.has_succeeded() {
            return None;
        }
        let repository = self.pool.repository;
        if !repository.git_dir().exists() {
            let root = repository.root().display();
            return Some(format!(
                "the repository is no longer at {root}; resume from its new place"
            ));
        }
        // The output alone does not prove that the disk is full, since a test may be about a full
        // disk.
        let says_so = ran.fails_with(&["no space left", "enospc", "disk is full"]);
        let least = if says_so { NEARLY_FULL_BYTES } else { FULL_BYTES };
        let temporary = repository.environment.get("TMPDIR").unwrap_or("/tmp");
        let mut disks = [&self.dir, std::path::Path::new(temporary)].into_iter();
        let full = disks.find(|path| free_bytes(path).is_ok_and(|free| free < least));
        let is_over_quota = || ran.fails_with(&["disk quota exceeded"]) && !has_room(&self.dir);
        let full = full.or_else(|| is_over_quota().then_some(&self.dir))?;
        Some(format!("the disk of {} is full; free some space, and resume", full.display()))
    }

    pub(crate) async fn run_with(
        &self,
        script: &str,
        rights: Rights<'_>,
        input: &str,
        variables: &[(&str, OsString)],
    ) -> Result<Ran> {
        let (environment, workdir) = (&self.pool.repository.environment, self.workdir());
        // If a worker has removed it, the checks are to fail and not to be unable to start.
        let _ = std::fs::create_dir_all(&workdir);
        let limits = self.limits(rights)?;
        let allowance = limits.as_ref().map(|(allowance, _)| allowance);
        let mut command = match limits.as_ref().zip(self.pool.bubblewrap) {
            Some(((allowance, view), bubblewrap)) => {
                let mut command = bubblewrap.command(allowance, view, &workdir);
                command.arg("/bin/sh");
                command
            }
            None => Command::new("/bin/sh"),
        };
        command
            .args(["-c", SHELL, "sh", script])
            .current_dir(&workdir)
            .env_clear()
            .envs(environment.minimal());
        // Python trusts a cached file whose source has the same size and the same second.
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("TERM", "dumb").env("NO_COLOR", "1");
        command.envs(self.for_network(rights)).envs(self.passed(rights));
        command.envs(self.search_paths(script, rights)).envs(variables.iter().cloned());
        if let Some(project) = self.cargo_root() {
            // The user's own settings may share one build cache, which would give false passes.
            command.env("CARGO_TARGET_DIR", self.tree().join(project).join("target"));
        }

        if allowance.is_some() {
            command.env("TMPDIR", self.tmp()).env("GOCACHE", self.tmp().join("go-build"));
        }
        if let Some(network) = rights.own_network() {
            network.enter_on_spawn(&mut command);
        }
        let is_cut_off = rights.own_network().is_some()
            && self.pool.confinement.is_some_and(|it| it.reach.is_empty());
        if is_cut_off || allowance.is_some_and(|allowance| !allowance.has_network) {
            // For a dependency that is new, Cargo would not otherwise use what setup has fetched.
            command.env("CARGO_NET_OFFLINE", "true");
        }

        let (mut capture, mut counter) = (self.capture(rights), Counter::default());
        let mut on_line = |line: &[u8]| {
            let line = String::from_utf8_lossy(line);
            counter.read(&line);
            capture.push(&line);
        };
        let (mut report, mut is_whole) = (VecDeque::new(), true);
        let on_report = |line: &[u8]| {
            let surplus = (report.len() + line.len()).saturating_sub(MAX_REPORT_BYTES);
            report.drain(..surplus);
            report.extend(line);
            is_whole &= surplus == 0;
        };
        // Landlock would keep bubblewrap from mounting anything.
        let allowance = allowance.filter(|_| self.pool.bubblewrap.is_none());
        let input = input.as_bytes();
        let (limit, lock) = (self.pool.rules.command_limit, &self.lock);
        let exit = match rights {
            Rights::Agent(..) => {
                supervise(command, allowance, input, limit, lock, on_report, Some(&mut on_line))
                    .await
            }
            _ => supervise(command, allowance, input, limit, lock, on_line, None).await,
        };
        let exit =
            exit.map_err(|error| Error::system(format!("cannot run `{script}`: {error}")))?;
        let report = (report.into(), is_whole);
        Ok(Ran { exit, output: capture.finish(), suites: counter.finish(), report })
    }

    /// As much of some text as is kept of a command's output, with the same secrets masked.
    pub(crate) fn excerpt(&self, text: &str, rights: Rights<'_>) -> String {
        let mut capture = self.capture(rights);
        text.lines().for_each(|line| capture.push(line));
        capture.finish()
    }

    fn capture(&self, rights: Rights<'_>) -> Capture {
        let lossy = |text: &OsString| text.to_string_lossy().into_owned();
        let with_login = self.for_network(rights).filter(|(_, value)| lossy(value).contains('@'));
        // A metered agent is not given its keys, but may come across one in a file that is copied.
        let is_withheld = |(name, _): &(&OsString, &OsString)| {
            rights.behind_meter().is_some() && Meter::key_variables().any(|key| *name == key)
        };
        let withheld = self.pool.repository.environment.all().filter(is_withheld);
        let secrets = self.passed(rights).chain(with_login).chain(withheld);
        Capture::masking(secrets.map(|(name, value)| (lossy(name), lossy(value))))
    }

    fn for_network(&self, rights: Rights<'_>) -> impl Iterator<Item = (&OsString, &OsString)> {
        let names = match rights {
            _ if self.fetches_packages(rights) => [PROXIES, REGISTRIES].concat(),
            Rights::Agent(..) if rights.own_network().is_none() => PROXIES.to_vec(),
            _ => Vec::new(),
        };
        // Setup may run a model's code, so a registry's login is passed only if the task says so.
        self.pool.repository.environment.select(names).filter(|(name, value)| {
            !REGISTRIES.iter().any(|it| name == it) || !value.as_encoded_bytes().contains(&b'@')
        })
    }

    fn passed<'s>(
        &'s self,
        rights: Rights<'s>,
    ) -> impl Iterator<Item = (&'s OsString, &'s OsString)> {
        let mut names: Vec<_> = self.pool.rules.pass_env.iter().map(String::as_str).collect();
        if let Rights::Agent(agent, _) = rights {
            names.extend(agent.variables());
            names.retain(|name| !agent.withholds(name));
        }
        let is_secret = move |name: &OsString, value: &OsString| {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            rights.behind_meter().is_some_and(|it| it.meter.is_secret(&name, &value))
        };
        self.pool
            .repository
            .environment
            .select(names)
            .filter(move |(name, value)| !is_secret(name, value))
    }
}
