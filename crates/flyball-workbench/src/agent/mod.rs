//! Headless coding agents, described as data: how to start each, and how to read its report.
//!
//! This folder starts no process, and must not know git, checkouts or runs.

mod metering;
mod report;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use flyball_contracts::Usd;
use flyball_meter::{Gateway, Meter};
pub use metering::Launch;
use metering::Metering;
use report::Layout;
pub(crate) use report::{Obstacle, Report};
use serde::{Deserialize, Serialize};

use crate::sandbox::{Confined, Environment, check_path};
use crate::{Error, Result};

static PRESETS: LazyLock<BTreeMap<String, AgentSpec>> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("the presets are valid"));

/// An argument that stands for the task, which is otherwise on the standard input.
const TASK: &str = "{task}";

/// How to run an agent and read its report. It deserializes from the keys of an `[agents.NAME]`
/// table, all of which are optional where a preset has the name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentSpec {
    command: Vec<String>,
    args: Vec<String>,
    cap: Vec<String>,
    confined: Vec<String>,
    unconfined: Vec<String>,
    keys: Vec<String>,
    env: Vec<String>,
    set: BTreeMap<String, String>,
    folders: Vec<String>,
    subscription: bool,
    report: Option<Layout>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unmetered: Vec<String>,
    #[serde(skip_serializing_if = "Metering::is_unset")]
    meter: Metering,
}

/// A program that takes a task on its standard input and changes the files in its folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    name: String,
    spec: Box<AgentSpec>,
}

impl Agent {
    /// The names that have a preset.
    pub fn presets() -> impl Iterator<Item = &'static str> {
        PRESETS.keys().map(String::as_str)
    }

    /// The preset of this name, if there is one, with `spec` on top: its lists of variables and
    /// folders are added, and its other keys replace the preset's.
    ///
    /// Fails if that leaves no command, or a folder, path or pattern is malformed.
    pub fn new(name: &str, spec: AgentSpec) -> Result<Self> {
        let mut preset = PRESETS.get(name).cloned().unwrap_or_default();
        // These go with the preset's own command, and may clash with another.
        if !spec.command.is_empty() {
            (preset.unmetered, preset.meter.resume) = Default::default();
        }
        let spec = AgentSpec {
            command: or(spec.command, preset.command),
            cap: or(spec.cap, preset.cap),
            confined: or(spec.confined, preset.confined),
            unconfined: or(spec.unconfined, preset.unconfined),
            keys: [preset.keys, spec.keys].concat(),
            env: [preset.env, spec.env].concat(),
            set: preset.set.into_iter().chain(spec.set).collect(),
            folders: [preset.folders, spec.folders].concat(),
            report: spec.report.or(preset.report),
            unmetered: or(spec.unmetered, preset.unmetered),
            meter: spec.meter.over(preset.meter)?,
            ..spec
        };
        if spec.command.is_empty() {
            return Err(Error::invalid(format!(
                "there is no agent `{name}`; use one of {}, or give it a `command`",
                Self::presets().collect::<Vec<_>>().join(", ")
            )));
        }
        let mut fixed_folders = spec.folders.iter().filter(|folder| !folder.starts_with('$'));
        fixed_folders.try_for_each(|folder| check_path(folder.clone()).map(drop))?;
        let agent = Self { name: name.into(), spec: Box::new(spec) };
        agent.command_line(Some(Usd::ZERO), Confined::Off)?;
        agent.read("", "", true).map(|_| agent)
    }

    /// Says whether a subscription pays. Then nothing is reserved, the dollars are unknown, and the
    /// agent is not given its keys, so that it cannot bill one.
    pub fn with_subscription(mut self, is_on_subscription: bool) -> Self {
        self.spec.subscription = is_on_subscription;
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a subscription pays.
    pub fn is_on_subscription(&self) -> bool {
        self.spec.subscription
    }

    /// Whether one of its keys is set.
    #[doc(hidden)]
    pub fn has_key(&self, environment: &Environment) -> bool {
        self.spec.keys.iter().any(|name| environment.get(name).is_some())
    }

    /// Whether its requests go through the meter. That is decided when a run is made.
    #[doc(hidden)]
    pub fn is_metered(&self) -> bool {
        self.spec.meter.enabled == Some(true) && !self.spec.subscription
    }

    /// Decides whether it is metered. `is_set` says whether a variable may hold a key when it runs.
    pub(crate) fn with_metering_decided(
        mut self,
        passed: &[String],
        is_set: impl Fn(&str) -> bool,
    ) -> Self {
        // For an agent that names its keys, one in `pass_env` is there for the checks.
        let passed = if self.spec.keys.is_empty() { passed } else { &[] };
        let has_key = Meter::key_variables().any(|name| self.may_use(name, passed) && is_set(name));
        let spec = &mut self.spec;
        if spec.meter.enabled.unwrap_or(has_key) && !spec.subscription {
            spec.meter.enabled = Some(true);
            // It has a folder of its own, and no business in that of the user's login.
            let own = PRESETS.get(&self.name).map_or(&[][..], |preset| &preset.folders);
            spec.folders.retain(|folder| !own.contains(folder));
        } else {
            spec.meter = Metering::default();
        }
        self
    }

    fn may_use(&self, variable: &str, passed: &[String]) -> bool {
        self.variables().chain(passed.iter().map(String::as_str)).any(|name| name == variable)
    }

    /// A meter with only those keys that the agent would otherwise be given.
    pub(crate) fn meter(&self, environment: &Environment, passed: &[String]) -> Result<Meter> {
        let is_withheld =
            |name: &str| Meter::key_variables().any(|it| it == name) && !self.may_use(name, passed);
        self.configure(Meter::new(|name| {
            environment.get(name).filter(|_| !is_withheld(name)).map(str::to_owned)
        })?)
    }

    /// The preset for a program of this name, or else an agent that needs nothing but the usual variables.
    #[doc(hidden)]
    pub fn for_program(program: &str) -> Self {
        let preset =
            PRESETS.iter().find(|(_, spec)| spec.command.first().is_some_and(|it| it == program));
        Self {
            name: program.into(),
            spec: Box::new(preset.map(|it| it.1.clone()).unwrap_or_default()),
        }
    }

    /// Gives a meter its prices and its status for refusals.
    #[doc(hidden)]
    pub fn configure(&self, meter: Meter) -> Result<Meter> {
        self.spec.meter.applied_to(meter)
    }

    /// Points it at a gateway. `home` is a folder for it alone.
    #[doc(hidden)]
    pub fn launch(
        &self,
        gateway: &Gateway,
        home: &Path,
        environment: &Environment,
    ) -> Result<Launch> {
        self.spec.meter.launch(gateway, home, environment)
    }

    pub(crate) fn private_variables(&self, home: &Path) -> impl Iterator<Item = (String, String)> {
        self.spec.meter.private(home)
    }

    /// The arguments with which it goes on with its latest conversation. There are none if it cannot.
    pub(crate) fn resume_args(&self) -> &[String] {
        &self.spec.meter.resume
    }

    /// The command, as a shell would take it. If it is not metered and takes a cap, that is `max_usd`.
    #[doc(hidden)]
    pub fn command_line(&self, max_usd: Option<Usd>, confined: Confined) -> Result<String> {
        if self.is_metered() {
            return self.command_line_with(&[], confined);
        }
        let cap = max_usd.iter().flat_map(|max| {
            self.spec.cap.iter().map(|argument| argument.replace("{usd}", &max.to_decimal()))
        });
        self.command_line_with(&Vec::from_iter(cap), confined)
    }

    pub(crate) fn command_line_with(&self, last: &[String], confined: Confined) -> Result<String> {
        let AgentSpec { command, args, unmetered, .. } = &*self.spec;
        let sandbox = if confined.holds() { &self.spec.confined } else { &self.spec.unconfined };
        let unmetered = unmetered.iter().filter(|_| !self.is_metered());
        let words = command.iter().chain(unmetered).chain(sandbox).chain(args).chain(last);
        let quoted =
            words.map(
                |word| if word == TASK { Ok(r#""$(cat)""#.into()) } else { shlex::try_quote(word) },
            );
        Ok(quoted.collect::<Result<Vec<_>, _>>().map_err(Error::invalid)?.join(" "))
    }

    /// The longest task that it can be given. Linux refuses an argument of 128 KiB.
    pub(crate) fn max_task_bytes(&self) -> usize {
        if self.spec.command.iter().any(|word| word == TASK) { 100_000 } else { 200_000 }
    }

    pub(crate) fn program(&self) -> &str {
        self.spec.command.first().map_or("", String::as_str)
    }

    /// The files that its arguments name by their whole paths, such as a script.
    pub(crate) fn files_in_arguments(&self) -> impl Iterator<Item = &Path> {
        let words = self.spec.command.iter().chain(&self.spec.args).map(Path::new);
        words.filter(|path| path.is_absolute() && path.is_file())
    }

    /// The variables that it is passed, if they are set.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.spec.keys.iter().chain(&self.spec.env).map(String::as_str)
    }

    pub(crate) fn withholds(&self, variable: &str) -> bool {
        self.spec.subscription && self.spec.keys.iter().any(|key| key == variable)
    }

    /// The variables that it is given, with `{tmp}` for its temporary folder.
    pub(crate) fn settings(&self) -> &BTreeMap<String, String> {
        &self.spec.set
    }

    pub(crate) fn folders(&self) -> &[String] {
        &self.spec.folders
    }

    pub(crate) fn read(&self, stdout: &str, stderr: &str, has_succeeded: bool) -> Result<Report> {
        self.spec.report.clone().unwrap_or_default().read(stdout, stderr, has_succeeded)
    }

    /// Its last words and any error that it states, with no guess at what they mean.
    pub(crate) fn read_words(
        &self,
        stdout: &str,
        stderr: &str,
    ) -> Result<(String, Option<String>)> {
        self.spec.report.clone().unwrap_or_default().words(stdout, stderr)
    }
}

fn or(own: Vec<String>, preset: Vec<String>) -> Vec<String> {
    if own.is_empty() { preset } else { own }
}
