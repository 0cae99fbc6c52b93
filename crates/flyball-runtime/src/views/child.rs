//! One child of a run, as its user sees it.

use flyball_contracts::{Finding, Ruling, Spend, Verdict};
use flyball_engine::{Cause, Child, ChildState};
use flyball_workbench::{FileChange, Progress, Terms, Worker};
use serde::Serialize;

use super::status::ChildStatus;
use crate::Result;

const GATES: [&str; 3] = ["quality", "review", "parsimony"];
const NO_LIMIT: &str = "its command reported a cost, but nothing was reserved for it; \
    begin again with --max-usd, or `max_usd` in the task file";
const MAX_LAST_LINES: usize = 6;
const MAX_LAST_CHARS: usize = 600;

/// One child of a run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ChildView {
    /// Its id.
    pub id: String,
    /// How it stands.
    pub status: ChildStatus,
    /// Why it failed, was skipped or could not work.
    pub reason: Option<String>,
    /// Its goal.
    pub goal: String,
    /// The step that it is at, unless it is done.
    pub step: Option<String>,
    /// How often it has been implemented.
    pub attempts: u32,
    /// What those attempts cost.
    pub spend: Spend,
    /// Who made its finished attempts, in order. If it is done, the last is the one that solved it.
    pub workers: Vec<WorkerView>,
    /// What its work cost in earlier runs, if this one revises or goes on from those.
    pub earlier_spend: Spend,
    /// The number of the issue that it works on.
    pub issue: Option<u64>,
    /// Whether its work is in the run's result.
    pub is_on_branch: bool,
    /// What its latest attempt changes. Past 50 files, the last entry sums up the rest.
    pub files: Vec<FileChange>,
    /// The end of what its worker said in that attempt, unless the worker failed.
    pub worker_output: Option<String>,
    /// All that its gates have objected to, without repeats. Their latest objections come last.
    pub findings: Vec<Finding>,
    /// What is worth knowing of a child that is done: a flaky check, a large diff, an approval.
    pub notes: Vec<String>,
}

/// A worker's part in a child.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct WorkerView {
    /// The name of the model or the agent, or `command`.
    pub name: String,
    /// How many attempts it made in a row.
    pub attempts: u32,
    /// What those cost, without their reviews.
    pub spend: Spend,
}

impl ChildView {
    pub(super) fn of(child: &Child) -> Result<Self> {
        let (status, reason) = match child.state() {
            ChildState::Running => (ChildStatus::Running, None),
            ChildState::Waiting => (ChildStatus::Waiting, None),
            ChildState::OutOfBudget => (ChildStatus::OutOfBudget, None),
            ChildState::Done => (ChildStatus::Done, None),
            _ if has_cost_without_limit(child) => (ChildStatus::Failed, Some(NO_LIMIT.to_owned())),
            ChildState::Escalated(why) if why.cause() == Cause::Overrun => (
                ChildStatus::Failed,
                Some(
                    "a call cost more than the `max_usd` or the bound that it had reserved"
                        .to_owned(),
                ),
            ),
            ChildState::Escalated(why) => (ChildStatus::Failed, Some(why.to_string())),
            ChildState::Stalled(fault) | ChildState::Error(fault) => {
                (ChildStatus::Error, Some(fault.to_string()))
            }
            ChildState::Skipped(sibling) => {
                (ChildStatus::Skipped, Some(format!("{sibling} did not succeed")))
            }
            _ => (ChildStatus::Pending, None),
        };
        let (files, output, mut notes) = Progress::work_of(child)?;
        let mut latest = Vec::new();
        for gate in GATES {
            let Some(verdict) = child.output_of::<Verdict>(gate)? else { continue };
            if !child.is_done() {
                latest = verdict.findings().to_vec();
                // The later gates have not seen the attempt that this one has blocked.
                if !verdict.ruling().clears() {
                    break;
                }
                continue;
            }
            let prefix = if verdict.ruling() == Ruling::Escalate { "approved: " } else { "" };
            notes.extend(
                verdict.findings().iter().map(|finding| format!("{prefix}{}", finding.message())),
            );
        }
        let mut findings = child.findings().to_vec();
        findings.sort_by_key(|finding| latest.contains(finding));
        let (attempts, terms) =
            (Progress::workers_of(child)?, child.task().payload::<Terms>().ok());
        // An attempt for which there was no money has been begun, but not made.
        let lacks_money = match child.state() {
            ChildState::Escalated(why) => why.cause() == Cause::OutOfSlice,
            state => *state == ChildState::OutOfBudget,
        };
        let is_unmade = lacks_money
            && child.step() == Some("implement")
            && child.spend() == attempts.iter().map(|(_, spend)| *spend).sum();
        let workers = attempts.chunk_by(|a, b| a.0 == b.0).map(|same| WorkerView {
            name: same[0].0.clone(),
            attempts: same.len() as u32,
            spend: same.iter().map(|(_, spend)| *spend).sum(),
        });
        Ok(Self {
            workers: workers.collect(),
            id: child.id().to_owned(),
            status,
            reason,
            goal: child.task().goal().to_owned(),
            step: child.step().map(str::to_owned),
            attempts: child.attempts().saturating_sub(is_unmade.into()),
            spend: child.spend(),
            earlier_spend: terms.as_ref().map(Terms::earlier_spend).unwrap_or_default(),
            issue: terms.as_ref().and_then(|terms| terms.item()?.issue),
            is_on_branch: false,
            files,
            worker_output: last_words(&output),
            findings,
            notes,
        })
    }
}

/// Whether a command that counted as free, for want of a `max_usd`, has reported a cost.
pub(crate) fn has_cost_without_limit(child: &Child) -> bool {
    matches!(child.state(), ChildState::Escalated(why) if why.cause() == Cause::Overrun)
        && child.task().payload::<Terms>().is_ok_and(|terms| {
            matches!(terms.worker(), Worker::Command(_)) && terms.max_usd().is_none()
        })
}

/// The end of what a worker said.
fn last_words(output: &str) -> Option<String> {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let text = lines[lines.len().saturating_sub(MAX_LAST_LINES)..].join("\n");
    match text.char_indices().rev().nth(MAX_LAST_CHARS) {
        Some((at, _)) => {
            Some(format!("…{}", text[at..].split_once(' ').map_or(&text[at..], |it| it.1)))
        }
        None => Some(text).filter(|text| !text.is_empty()),
    }
}
