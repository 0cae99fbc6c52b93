//! Proposals and trials as their user sees them. These types are the command line's JSON.

use flyball_contracts::{Playbook, Spend, Timestamp, Usd};
use flyball_proposals::{Arm, Comparison, Effect, Entry, Pair, SequentialTest, Transition, Trial};
use serde::Serialize;

use super::selection::CASE_PREFIX;
use crate::views::RunStatus;

/// A proposal in a listing.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ListedProposal {
    /// One that can be read.
    #[non_exhaustive]
    Readable {
        /// The proposal.
        #[serde(flatten)]
        entry: Box<Entry>,
        /// What its latest trial shows, if that is finished.
        #[serde(skip_serializing_if = "Option::is_none")]
        effect: Option<Effect>,
        /// How its latest trial stands, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        trial: Option<RunStatus>,
    },
    /// One that cannot.
    #[non_exhaustive]
    Unreadable {
        /// Its id.
        id: Option<i64>,
        /// Always `unreadable`.
        status: &'static str,
        /// What is wrong with it.
        error: String,
    },
}

impl ListedProposal {
    pub(super) fn new(read: Result<(Entry, Vec<Trial>), flyball_proposals::Error>) -> Self {
        match read {
            Ok((entry, trials)) => {
                let effect = trials.last().and_then(Trial::comparison).map(|it| it.effect);
                Self::Readable {
                    entry: Box::new(entry),
                    effect,
                    trial: trials.last().map(status_of),
                }
            }
            Err(error) => {
                Self::Unreadable { id: error.id(), status: "unreadable", error: error.to_string() }
            }
        }
    }
}

/// A proposal, with all that has been done with it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ProposalView {
    /// The proposal.
    #[serde(flatten)]
    pub entry: Entry,
    /// Its trials, oldest first. Only the latest counts.
    pub trials: Vec<TrialView>,
    /// Who changed its status, when and why.
    pub history: Vec<Transition>,
    /// What its change would replace in the playbook as it is now, while it is still to be decided.
    #[serde(skip)]
    pub replaces_now: Option<Playbook>,
    /// Why it could not be applied to that playbook, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conflict: Option<String>,
}

impl ProposalView {
    pub(super) fn new(entry: Entry, trials: Vec<Trial>, mut history: Vec<Transition>) -> Self {
        // The detail holds the data for a rollback, which is not shown.
        history.iter_mut().for_each(|line| drop(line.note.detail.take()));
        let trials = trials.into_iter().map(|trial| TrialView::new(entry.id, trial)).collect();
        Self { entry, trials, history, replaces_now: None, conflict: None }
    }
}

/// A trial as it stands.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TrialView {
    /// The proposal's id.
    pub proposal: i64,
    /// Its place among that proposal's trials, from 1.
    pub number: u32,
    /// `done`, `running`, or why it has stopped short. For one that stopped earlier, that is `out_of_budget` or `interrupted`.
    pub status: RunStatus,
    /// What stopped it, in words.
    pub reason: Option<String>,
    /// When it began.
    pub began: Timestamp,
    /// The version of the playbook without the change.
    pub playbook: String,
    /// How many tasks it has. It stops sooner if it has a result.
    pub tasks: usize,
    /// What it shows, once it is done.
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    /// The margin of its sequential test, in points. A trial with none runs every task.
    pub margin: Option<u8>,
    /// The runs without the change, added up.
    pub without: Totals,
    /// Those with it.
    pub with: Totals,
    /// All that it has spent.
    pub spend: Spend,
    /// The most that it may spend.
    pub budget: Option<Usd>,
    /// The tasks that have been run both ways.
    pub pairs: Vec<Pair>,
    /// The tasks that could not be run, and whether there are too few.
    pub notes: Vec<String>,
}

/// One side of a trial.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// The tasks that were done.
    pub succeeded: u32,
    /// The attempts that their children took.
    pub attempts: u32,
    /// What they cost.
    pub spend: Spend,
}

impl TrialView {
    pub(super) fn new(proposal: i64, trial: Trial) -> Self {
        let add = |totals: Totals, arm: Arm| Totals {
            succeeded: totals.succeeded + u32::from(arm.succeeded),
            attempts: totals.attempts + arm.attempts,
            spend: totals.spend + arm.spend,
        };
        let comparison = trial.comparison();
        let is_open = comparison.is_none_or(|it| it.effect == Effect::Inconclusive);
        let too_few = too_few(&trial).filter(|_| is_open);
        let dropped = trial.dropped.iter().map(|it| match it.task.strip_prefix(CASE_PREFIX) {
            Some(case) => format!("case {case} is left out: {}", it.why),
            None => format!("the task of run {} is left out: {}", it.task, it.why),
        });
        Self {
            proposal,
            number: trial.number,
            status: status_of(&trial),
            reason: None,
            began: trial.began,
            playbook: trial.baseline.version(),
            tasks: trial.tasks.len(),
            comparison,
            margin: trial.sequential.map(SequentialTest::margin),
            without: trial.pairs.iter().map(|pair| pair.without).fold(Totals::default(), add),
            with: trial.pairs.iter().map(|pair| pair.with).fold(Totals::default(), add),
            spend: trial.spend,
            budget: trial.budget,
            notes: dropped.chain(too_few).collect(),
            pairs: trial.pairs,
        }
    }
}

fn status_of(trial: &Trial) -> RunStatus {
    match trial.next_task() {
        None => RunStatus::Done,
        Some(_) if trial.is_out_of_budget => RunStatus::OutOfBudget,
        Some(_) => RunStatus::Interrupted,
    }
}

fn too_few(trial: &Trial) -> Option<String> {
    let tasks = trial.tasks.len().saturating_sub(trial.dropped.len());
    let needed = if trial.sequential.is_some() {
        SequentialTest::pairs_needed
    } else {
        Comparison::tasks_needed
    };
    let (least, large, modest) = (Comparison::MIN_TASKS, needed(40)?, needed(20)?);
    let needed = format!(
        "Finding a gain of 40 points takes about {large} tasks, and of 20 points about {modest}"
    );
    match u32::try_from(tasks).ok()? {
        tasks if tasks < least => Some(format!(
            "too few tasks: with {tasks}, the result can only be inconclusive; any other takes {least}. {needed}"
        )),
        tasks if tasks < modest => {
            Some(format!("too few tasks to rule out a gain: there are {tasks}. {needed}"))
        }
        _ => None,
    }
}
