use std::path::PathBuf;
use std::time::Duration;

use flyball_contracts::Playbook;
use serde::{Deserialize, Serialize};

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
}
