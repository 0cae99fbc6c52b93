//! Running past tasks again, without a change and with it.

use std::pin::pin;
use std::task::Poll;

use flyball_contracts::{ProposalStatus, Usd};
use flyball_proposals::{Change, Dropped, Trial};

use super::apply::check_replaces;
use super::bench::{Bench, Halt};
use super::past::PastTask;
use super::{Proposals, TrialView};
use crate::clock::now;
use crate::config::{dollars, within};
use crate::runs::TRIALS;
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

/// How to run a trial.
#[derive(Debug, Clone)]
pub struct TrialOptions {
    pub(super) budget: Option<Usd>,
    pub(super) max_tasks: usize,
    is_afresh: bool,
    skips_next: bool,
}

impl Default for TrialOptions {
    fn default() -> Self {
        Self { budget: None, max_tasks: 120, is_afresh: false, skips_next: false }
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
        let mut trial = self.trial_to_run(id, &change, &options).await?;
        let was_finished = trial.next_task().is_none();
        let bench = Bench::new(self.project.apart(TRIALS)?, id, &trial);
        // An interruption is remembered, since it may come just as a run ends by itself.
        let (mut interrupt, mut is_interrupted) = (pin!(interrupt), false);
        let mut interrupt = pin!(std::future::poll_fn(move |task| {
            is_interrupted = is_interrupted || interrupt.as_mut().poll(task).is_ready();
            if is_interrupted { Poll::Ready(()) } else { Poll::Pending }
        }));
        let mut skips_next = options.skips_next;
        while let Some(task) = trial.next_task().map(str::to_owned) {
            trial.is_out_of_budget = false;
            self.store.save_trial(id, &trial)?;
            on_progress(&TrialView::new(id, trial.clone()));
            let result = match PastTask::of(self.project, &task).await {
                _ if std::mem::take(&mut skips_next) => {
                    Err(Halt::Dropped("it was skipped by hand".to_owned()))
                }
                Ok(past) => bench.pair(&trial, &past, &change.playbook, interrupt.as_mut()).await?,
                Err(error) if error.kind() != ErrorKind::System => {
                    Err(Halt::Dropped(error.message().to_owned()))
                }
                Err(error) => return Err(error),
            };
            let spend = bench.spend_on_next(&trial).await?;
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

    /// The last trial, unless that is finished and was of another playbook; or else a new one.
    async fn trial_to_run(
        &self,
        id: i64,
        change: &Change,
        options: &TrialOptions,
    ) -> Result<Trial> {
        let (last, baseline) = (self.store.trials(id)?.pop(), self.project.playbook()?);
        let stands = |last: &Trial| last.next_task().is_some() || last.baseline == baseline;
        let number = last.as_ref().map_or(1, |last| last.number + 1);
        if let Some(mut trial) = last.filter(|last| stands(last) && !options.is_afresh) {
            trial.budget = options.budget.filter(|_| trial.next_task().is_some()).or(trial.budget);
            return Ok(trial);
        }

        check_replaces(id, change, &baseline)?;
        let tasks = self.tasks_for(id, change, &baseline, options).await?;
        let mut trial = Trial::new(number, now(), baseline, tasks);
        trial.budget = options.budget;
        Ok(trial)
    }
}
