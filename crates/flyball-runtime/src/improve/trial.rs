//! Running cases and past tasks, without a change and with it.

use flyball_contracts::{Playbook, ProposalStatus, Usd};
use flyball_proposals::{Arm, Change, Dropped, Pair, SequentialTest, Trial};
use serde::Deserialize;

use super::apply::check_replaces;
use super::past::PastTask;
use super::selection::{CASE_PREFIX, TrialCases};
use super::{Proposals, TrialView};
use crate::bench::{Bench, Halt, Subject, shared_interrupt};
use crate::cases::{CaseSet, Contender};
use crate::clock::now;
use crate::config::{dollars, within};
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

/// How to run a trial.
#[derive(Debug, Clone)]
pub struct TrialOptions {
    pub(super) budget: Option<Usd>,
    pub(super) max_tasks: usize,
    pub(super) worker: Option<Contender>,
    /// If this is set, the trial takes these cases and no past runs.
    pub(super) only: Option<CaseSet>,
    pub(super) test: SequentialTest,
    is_afresh: bool,
    skips_next: bool,
}

impl Default for TrialOptions {
    fn default() -> Self {
        Self {
            budget: None,
            max_tasks: 120,
            worker: None,
            only: None,
            test: SequentialTest::new(),
            is_afresh: false,
            skips_next: false,
        }
    }
}

impl TrialOptions {
    /// Up to 120 tasks, and no budget, which will do only if none of them can cost money.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the most that the whole trial may spend, what it has spent so far included.
    pub fn with_budget(self, usd: Usd) -> Result<Self> {
        Ok(Self { budget: Some(dollars(usd)?), ..self })
    }

    /// Sets how many of the latest tasks a new trial takes.
    pub fn with_max_tasks(self, tasks: usize) -> Result<Self> {
        Ok(Self { max_tasks: within("tasks", tasks, 1..=1000)?, ..self })
    }

    /// Says who works on the cases of a new trial. By default it is the worker of the repository's task file.
    pub fn with_worker(self, worker: Contender) -> Self {
        Self { worker: Some(worker), ..self }
    }

    /// Sets [the margin](SequentialTest::with_margin) of a new trial.
    pub fn with_margin(self, points: u8) -> Result<Self> {
        Ok(Self { test: self.test.with_margin(points)?, ..self })
    }

    /// Begins a new trial, where the last would be resumed or reported again.
    pub fn afresh(self) -> Self {
        Self { is_afresh: true, ..self }
    }

    /// Leaves out the task at which the trial stopped, for one that can no longer be run.
    pub fn skipping_next(self) -> Self {
        Self { skips_next: true, ..self }
    }
}

impl Proposals<'_> {
    /// Measures a proposal's change, or goes on doing so, until the trial is done or has to stop.
    /// `on_progress` is called before the first task and after each.
    pub async fn trial(
        &self,
        id: i64,
        options: TrialOptions,
        interrupt: impl Future<Output = ()> + Send,
        mut on_progress: impl FnMut(&TrialView) + Send,
    ) -> Result<TrialView> {
        let change = self.change_to_try(id)?;
        let _lock = self.project.try_lock(&format!("trial-{id}"))?.ok_or_else(|| {
            Error::new(ErrorKind::Busy, format!("a trial of proposal {id} is running"))
                .with_hint("wait for it")
        })?;
        let (mut trial, mut notes) = self.trial_to_run(id, &change, &options).await?;
        let was_finished = trial.next_task().is_none();
        let prefix = format!("trial.{id}.{}.", trial.number);
        let bench = Bench::new(self.project, prefix, trial.budget, shared_interrupt(interrupt))?;
        let mut skips_next = options.skips_next;
        while let Some(task) = trial.next_task().map(str::to_owned) {
            trial.is_out_of_budget = false;
            self.store.save_trial(id, &trial)?;
            let mut view = TrialView::new(id, trial.clone());
            view.notes.append(&mut notes);
            on_progress(&view);
            let result = match std::mem::take(&mut skips_next) {
                true => Err(Halt::Dropped("it was skipped by hand".to_owned())),
                false => self.next_pair(&bench, &trial, &task, &change.playbook).await?,
            };
            let spend = bench.spend(&format!("{}.", place_of_next(&trial))).await?;
            trial.spend = trial.spend_so_far() + spend;
            match result {
                Ok(pair) => trial.pairs.push(pair),
                Err(Halt::Dropped(why)) => trial.dropped.push(Dropped::new(task, why, spend)),
                Err(Halt::Stopped(status, reason)) => {
                    trial.is_out_of_budget = status == RunStatus::OutOfBudget;
                    self.store.save_trial(id, &trial)?;
                    return Ok(TrialView { status, reason, ..TrialView::new(id, trial) });
                }
            }
        }
        self.store.save_trial(id, &trial)?;
        let mut view = TrialView::new(id, trial);
        view.notes.extend(
            was_finished
                .then(|| "this trial had finished before; --again begins a new one".to_owned()),
        );
        Ok(view)
    }

    async fn next_pair(
        &self,
        bench: &Bench<'_>,
        trial: &Trial,
        task: &str,
        change: &Playbook,
    ) -> Result<Result<Pair, Halt>> {
        let Some(id) = task.strip_prefix(CASE_PREFIX) else {
            return match PastTask::of(self.project, task).await {
                Ok(past) => pair(bench, trial, task, Subject::Past(&past.report), change).await,
                Err(error) if error.kind() == ErrorKind::System => Err(error),
                Err(error) => Ok(Err(Halt::Dropped(error.message().to_owned()))),
            };
        };
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Corrupt, format!("the trial's cases cannot be read: {why}"))
                .with_hint("begin a new trial with --again")
        };
        let TrialCases { set, worker } =
            TrialCases::deserialize(&trial.detail).map_err(|error| damaged(&error))?;
        let case = set.cases.iter().find(|case| case.id() == id).ok_or_else(|| damaged(&task))?;
        let workers = worker.task(self.project.repository().root())?;
        pair(bench, trial, task, Subject::Case(&set.rules, case, &workers), change).await
    }

    fn change_to_try(&self, id: i64) -> Result<Change> {
        let entry = self.entry(id)?;
        let status = entry.proposal.status;
        if !matches!(status, ProposalStatus::PendingReview | ProposalStatus::Approved) {
            return Err(Error::input(format!(
                "proposal {id} is {status}, so there is nothing to decide"
            )));
        }
        entry.change.ok_or_else(|| {
            Error::input(format!(
                "proposal {id} has no change to the playbook, so there is nothing to run"
            ))
            .with_hint("write one that has, with `flyball proposals add`")
        })
    }

    /// The last trial, unless that is finished and was of another playbook; or else a new one, with notes on its tasks.
    async fn trial_to_run(
        &self,
        id: i64,
        change: &Change,
        options: &TrialOptions,
    ) -> Result<(Trial, Vec<String>)> {
        let (last, baseline) = (self.store.trials(id)?.pop(), self.project.playbook()?);
        let can_be_reused = |last: &Trial| last.next_task().is_some() || last.baseline == baseline;
        let number = last.as_ref().map_or(1, |last| last.number + 1);
        if let Some(mut trial) = last.filter(|last| can_be_reused(last) && !options.is_afresh) {
            trial.budget = options.budget.filter(|_| trial.next_task().is_some()).or(trial.budget);
            return Ok((trial, Vec::new()));
        }

        check_replaces(id, change, &baseline)?;
        let selection = self.tasks_for(id, change, &baseline, options).await?;
        let mut trial = Trial::new(number, now(), baseline, selection.tasks);
        (trial.budget, trial.sequential) = (options.budget, Some(options.test));
        trial.detail = serde_json::to_value(selection.cases).map_err(Error::input)?;
        Ok((trial, selection.notes))
    }
}

/// The place of a trial's next task, from 1.
fn place_of_next(trial: &Trial) -> usize {
    trial.pairs.len() + trial.dropped.len() + 1
}

async fn pair(
    bench: &Bench<'_>,
    trial: &Trial,
    task: &str,
    subject: Subject<'_>,
    change: &Playbook,
) -> Result<Result<Pair, Halt>> {
    let (place, changed) = (place_of_next(trial), trial.baseline.clone().changed_by(change));
    let mut sides = [("without", &trial.baseline), ("with", &changed)];
    // The two sides take turns to go first, so that neither always finds the caches warm.
    let turn = (place - 1) % 2;
    sides.rotate_left(turn);
    let mut arms = Vec::new();
    for (side, playbook) in sides {
        let run = match bench.run(&format!("{place}.{side}"), subject, playbook).await? {
            Ok(run) => run,
            Err(halt) => return Ok(Err(halt)),
        };
        let attempts = run.view.children.iter().map(|child| child.attempts).sum();
        arms.push(Arm::new(run.is_solved, attempts, run.view.spend));
    }
    Ok(Ok(Pair::new(task, arms[turn], arms[1 - turn])))
}
