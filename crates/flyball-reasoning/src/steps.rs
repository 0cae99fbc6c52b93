use std::collections::HashMap;

use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, ErrorKind, Result, Step, StepTool};

const FORMAT: u32 = 1;

/// Steps, and how far through them the reasoning is. Nothing goes back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Steps {
    steps: Vec<Step>,
    positions: HashMap<String, usize>,
    /// One for each step so far, so its length is the position of the current one.
    finished: Vec<Finished>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Finished {
    Completed { output: Option<Value>, at: Timestamp },
    Skipped,
}

/// How a step stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// Its turn is yet to come.
    Pending,
    /// It is the current step.
    Available,
    /// It was completed.
    Completed,
    /// It was skipped.
    Skipped,
}

/// How many steps are finished. A skipped step counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Progress {
    completed: usize,
    total: usize,
    percentage: u8,
}

impl Progress {
    /// The steps that are finished.
    pub fn completed(self) -> usize {
        self.completed
    }

    /// All of the steps.
    pub fn total(self) -> usize {
        self.total
    }

    /// Rounded half up; 100 if there are no steps.
    pub fn percentage(self) -> u8 {
        self.percentage
    }
}

impl Steps {
    /// Starts at the first step. Fails if two have one name.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Result<Self> {
        let (mut steps, mut positions) = (Vec::from_iter(steps), HashMap::new());
        steps.sort_by_key(Step::order);
        for (position, name) in steps.iter().map(Step::name).enumerate() {
            if positions.insert(name.to_owned(), position).is_some() {
                let message = format!("two steps have the name `{name}`; rename one");
                return Err(Error::new(ErrorKind::DuplicateName, message));
            }
        }
        Ok(Self { steps, positions, finished: Vec::new() })
    }

    /// Completes the current step, with an output that is a JSON object, or with none.
    ///
    /// Fails if there is no such step, if it is not the current one, or if the output is invalid.
    pub fn complete(&mut self, name: &str, output: Option<Value>, now: Timestamp) -> Result<()> {
        let step = self.find(name)?;
        self.check_turn(name)?;
        step.check(output.as_ref())?;
        self.finished.push(Finished::Completed { output, at: now });
        Ok(())
    }

    /// Skips the current step. Fails if there is no such step, if it is required, or if it is not
    /// the current one.
    pub fn skip(&mut self, name: &str) -> Result<()> {
        if self.find(name)?.is_required() {
            let message =
                format!("step `{name}` is required, and cannot be skipped; {}", self.turn());
            return Err(Error::new(ErrorKind::Required, message));
        }
        self.check_turn(name)?;
        self.finished.push(Finished::Skipped);
        Ok(())
    }

    /// The step whose turn it is; `None` once all are finished.
    pub fn current(&self) -> Option<&Step> {
        self.steps.get(self.finished.len())
    }

    /// The one tool to offer: the current step's. There is none for skipping.
    pub fn tool(&self) -> Option<StepTool> {
        StepTool::of(self.current()?)
    }

    /// Whether this is the current step.
    pub fn is_available(&self, name: &str) -> bool {
        self.current().is_some_and(|step| step.name() == name)
    }

    /// Whether this is the current step, and is optional.
    pub fn can_skip(&self, name: &str) -> bool {
        self.current().is_some_and(|step| step.name() == name && !step.is_required())
    }

    /// Whether every step is completed or skipped.
    pub fn is_complete(&self) -> bool {
        self.current().is_none()
    }

    /// How many steps are finished.
    pub fn progress(&self) -> Progress {
        let (completed, total) = (self.finished.len(), self.steps.len());
        let percentage = (200 * completed + total).checked_div(2 * total).unwrap_or(100) as u8;
        Progress { completed, total, percentage }
    }

    /// Every step with its status, in order.
    pub fn statuses(&self) -> impl Iterator<Item = (&Step, StepStatus)> {
        let finished = self.finished.iter().map(|finished| match finished {
            Finished::Completed { .. } => StepStatus::Completed,
            Finished::Skipped => StepStatus::Skipped,
        });
        let rest = std::iter::repeat(StepStatus::Pending);
        self.steps.iter().zip(finished.chain([StepStatus::Available]).chain(rest))
    }

    /// The name and the output of each step that has one, in order.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.steps.iter().zip(&self.finished).filter_map(|(step, finished)| match finished {
            Finished::Completed { output, .. } => Some((step.name(), output.as_ref()?)),
            Finished::Skipped => None,
        })
    }

    /// When a step was completed, if it was.
    pub fn completed_at(&self, name: &str) -> Option<Timestamp> {
        match self.finished.get(*self.positions.get(name)?)? {
            Finished::Completed { at, .. } => Some(*at),
            Finished::Skipped => None,
        }
    }

    fn find(&self, name: &str) -> Result<&Step> {
        self.positions.get(name).map(|position| &self.steps[*position]).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no step {name:?}; {}", self.turn()))
        })
    }

    fn check_turn(&self, name: &str) -> Result<()> {
        if self.is_available(name) {
            return Ok(());
        }
        let message = format!("step `{name}` is not available; {}", self.turn());
        Err(Error::new(ErrorKind::NotAvailable, message))
    }

    fn turn(&self) -> String {
        let current = self.current().map(|step| format!("the current step is `{}`", step.name()));
        current.unwrap_or_else(|| "all steps are finished".to_owned())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    steps: Vec<Step>,
    finished: Vec<Finished>,
}

impl From<Steps> for Stored {
    fn from(Steps { steps, finished, .. }: Steps) -> Self {
        Self { format: FORMAT, steps, finished }
    }
}

/// What was stored is done again, so that it is held to the same rules.
impl TryFrom<Stored> for Steps {
    type Error = Box<dyn std::error::Error>;

    fn try_from(Stored { format, steps, finished }: Stored) -> Result<Self, Self::Error> {
        if format != FORMAT {
            return Err(format!("steps of format {format} need a later release").into());
        }
        let mut steps = Self::new(steps)?;
        for finished in finished {
            let name =
                steps.current().ok_or("more steps are finished than there are")?.name().to_owned();
            match finished {
                Finished::Completed { output, at } => steps.complete(&name, output, at)?,
                Finished::Skipped => steps.skip(&name)?,
            }
        }
        Ok(steps)
    }
}
