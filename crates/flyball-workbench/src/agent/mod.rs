//! Headless coding agents, described as data: how to start each, and how to read its report.
//!
//! This folder starts no process, and must not know git, checkouts or runs.

mod report;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use flyball_contracts::Usd;
use report::Layout;
pub(crate) use report::{Obstacle, Report};
use serde::{Deserialize, Serialize};

use crate::sandbox::{Confined, Environment, check_path};
use crate::{Error, Result};

static PRESETS: LazyLock<BTreeMap<String, AgentSpec>> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("the presets are valid"));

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
        let preset = PRESETS.get(name).cloned().unwrap_or_default();
        let or = |own: Vec<String>, preset| if own.is_empty() { preset } else { own };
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

    /// The command, as a shell would take it, with `max_usd` in it if the program takes a cap.
    #[doc(hidden)]
    pub fn command_line(&self, max_usd: Option<Usd>, confined: Confined) -> Result<String> {
        let AgentSpec { command, args, cap, .. } = &*self.spec;
        let sandbox = if confined.holds() { &self.spec.confined } else { &self.spec.unconfined };
        let cap = max_usd.iter().flat_map(|max| {
            cap.iter().map(|argument| argument.replace("{usd}", &max.to_decimal()))
        });
        let words: Vec<_> = command.iter().chain(sandbox).chain(args).cloned().chain(cap).collect();
        shlex::try_join(words.iter().map(String::as_str)).map_err(Error::invalid)
    }

    pub(crate) fn program(&self) -> &str {
        self.spec.command.first().map_or("", String::as_str)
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
}
