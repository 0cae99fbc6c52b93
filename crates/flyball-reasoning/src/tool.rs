use flyball_contracts::{Timestamp, ToolSpec};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{Progress, Result, Step, Steps};

/// The tool that completes one step. It stays tied to that step, and never completes a later one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepTool {
    step: String,
    spec: ToolSpec,
}

/// Whether a host should ask its user before it runs a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Permission {
    /// The tool may run without approval.
    AutoApprove,
}

/// The result of a tool. It serializes as `{"success": true, "data": {step, progress, nextStep}}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Advance {
    step: String,
    progress: Progress,
    next_step: Option<String>,
}

impl StepTool {
    pub(crate) fn of(step: &Step) -> Option<Self> {
        Some(Self { step: step.name().to_owned(), spec: step.tool_spec()? })
    }

    /// What to tell the model of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// It only records a thought, so it needs no approval.
    pub fn permission(&self) -> Permission {
        Permission::AutoApprove
    }

    /// Completes its step, with all of `arguments` as the output. Fails as [`Steps::complete`] does.
    pub fn run(&self, steps: &mut Steps, arguments: Value, now: Timestamp) -> Result<Advance> {
        steps.complete(&self.step, Some(arguments), now)?;
        let next_step = steps.current().map(|step| step.name().to_owned());
        Ok(Advance { step: self.step.clone(), progress: steps.progress(), next_step })
    }
}

impl Advance {
    /// The step that was completed.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// The progress after it.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The step whose turn it is now, if there is one.
    pub fn next_step(&self) -> Option<&str> {
        self.next_step.as_deref()
    }
}

impl Serialize for Advance {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let data =
            json!({"step": self.step, "progress": self.progress, "nextStep": self.next_step});
        json!({"success": true, "data": data}).serialize(out)
    }
}
