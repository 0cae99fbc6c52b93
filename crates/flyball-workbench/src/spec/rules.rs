use std::path::PathBuf;
use std::time::Duration;

use flyball_contracts::Playbook;
use serde::{Deserialize, Serialize};

use super::protect::{self, Protected};
use crate::Result;
use crate::sandbox::Confinement;

/// How commands are run and changes are judged. A run stores these, so no child can alter them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rules {
    pub(crate) protect: Vec<String>,
    pub(crate) setup: Vec<String>,
    pub(crate) copy: Vec<PathBuf>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) command_limit: Duration,
    pub(crate) reruns: u32,
    pub(crate) max_diff_lines: u64,
    pub(crate) max_turns: u32,
    pub(crate) playbook: Playbook,
    pub(crate) confinement: Option<Confinement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workdir: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) patience: Option<Duration>,
    /// Whether the built-in implementer has a shell, if that is not left to the confinement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shell: Option<bool>,
    /// This is set if the task is a case. Its answer is then hidden, and all tests are protected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) case: Option<CaseStart>,
}

/// What the checks of a case do before any work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CaseStart {
    Fails,
    /// A check cannot start or does not end, as when a test calls a program that is yet to be written.
    CannotRun,
}

impl Rules {
    pub(crate) fn protected(&self, checks: &[&str]) -> Result<Protected> {
        let workdir = self.workdir.as_ref().map(|folder| format!("{}/", folder.display()));
        Ok(Protected {
            patterns: protect::matcher(&self.protect)?,
            case_checks: self.case.map(|_| checks.iter().map(|&it| it.to_owned()).collect()),
            workdir: workdir.unwrap_or_default(),
        })
    }

    /// A path from the folder in which commands start, if it is in that folder.
    pub(crate) fn in_workdir<'p>(&self, path: &'p str) -> &'p str {
        let workdir = self.workdir.as_ref().and_then(|folder| folder.to_str());
        workdir.and_then(|folder| path.strip_prefix(folder)?.strip_prefix('/')).unwrap_or(path)
    }
}
