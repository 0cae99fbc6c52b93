//! Running past tasks again, without a change and with it.
//!
//! Each side of each pair is an ordinary run, kept apart from the user's own. They go one at a time,
//! each with no more budget than the trial has left, so the engine's ceiling is the trial's too, and
//! a trial resumes as a run does.

use std::collections::HashSet;
use std::fs::TryLockError;
use std::pin::{Pin, pin};
use std::task::Poll;

use flyball_contracts::{Budget, BudgetMode, Playbook, ProposalStatus, Spend, Usd};
use flyball_engine::{OnEscalation, Report, Shortfall, Status};
use flyball_proposals::{Arm, Change, Dropped, Pair, Trial};
use flyball_workbench::{Name, Order, Role, Workbench};

use super::apply::check_replaces;
use super::past::PastTask;
use super::{Proposals, TrialView, now};
use crate::limits::{dollars, within};
use crate::roster::{Roster, own_settings};
use crate::settings::loop_config;
use crate::{Error, ErrorKind, Project, Result, RunStatus, RunView};

/// How to run a trial.
#[derive(Debug, Clone)]
pub struct TrialOptions {
    budget: Option<Usd>,
    max_tasks: usize,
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

/// Why a task has no pair.
enum Halt {
    /// It fails before the playbook has any say.
    Dropped(String),
    Stopped(RunStatus, Option<String>),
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
        let (lock, path) = self.lock_file(&format!("trial-{id}"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::input(format!("a trial of proposal {id} is running"))
                    .with_hint("wait for it")
            }
            TryLockError::Error(error) => Error::io(&path, error),
        })?;
        let mut trial = self.trial_to_run(id, &change, &options).await?;
        let was_finished = trial.next_task().is_none();
        let bench = Bench {
            runs: self.project.apart("trials")?,
            prefix: format!("trial.{id}.{}.", trial.number),
        };
        // Once it is ready it stays so, since it may come just as a run ends by itself.
        let (mut interrupt, mut is_interrupted) = (pin!(interrupt), false);
        let mut interrupt = pin!(std::future::poll_fn(move |task| {
            is_interrupted = is_interrupted || interrupt.as_mut().poll(task).is_ready();
            if is_interrupted { Poll::Ready(()) } else { Poll::Pending }
        }));
        let mut skips_next = options.skips_next;
        while let Some(task) = trial.next_task().map(str::to_owned) {
            self.store.save_trial(id, &trial)?;
            on_progress(&TrialView::new(id, trial.clone()));
            let result = match PastTask::of(self.project, &task).await {
                _ if std::mem::take(&mut skips_next) => {
                    Err(Halt::Dropped("it was skipped by hand".to_owned()))
                }
                Ok(past) => bench.pair(&trial, &past, &change.playbook, interrupt.as_mut()).await?,
                Err(error) if error.kind() == ErrorKind::Input => {
                    Err(Halt::Dropped(error.message().to_owned()))
                }
                Err(error) => return Err(error),
            };
            let spend = bench.spend_on_next(&trial, None).await?;
            trial.spend = trial.spend_so_far() + spend;
            match result {
                Ok(pair) => trial.pairs.push(pair),
                Err(Halt::Dropped(why)) => trial.dropped.push(Dropped::new(task, why, spend)),
                Err(Halt::Stopped(status, reason)) => {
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
        let mut suggesting = HashSet::new();
        for run in &change.evidence {
            suggesting.extend(
                PastTask::of(self.project, run).await.and_then(|past| past.identity()).ok(),
            );
        }
        let changed = baseline.clone().changed_by(&change.playbook);
        let budget = options.budget.map_or_else(Budget::new, Budget::from);
        let (mut suggested, mut unaffected, mut unbounded) = (0, 0, 0);
        let is_fit = |past: &PastTask| {
            let config = |playbook| loop_config(own_settings(&past.order), playbook);
            let is_read = |role: &&Role| {
                **role == Role::Implement || !past.order.staff().models(**role).is_empty()
            };
            let mut nodes = Role::ALL.iter().filter(is_read).map(ToString::to_string);
            let differs = nodes.any(|node| baseline.guidance(&node) != changed.guidance(&node))
                || config(&baseline)? != config(&changed)?;
            let left_out = match () {
                () if suggesting.contains(&past.identity()?) => &mut suggested,
                () if !differs => &mut unaffected,
                () if Roster::of(&past.order)?.check_budget(&past.order, budget).is_ok() => {
                    return Ok(true);
                }
                () if options.budget.is_some() => &mut unbounded,
                () => {
                    let error = Error::input(format!(
                        "the task of run {} can cost money, and the trial has no budget",
                        past.view.id
                    ));
                    return Err(error.with_hint("pass --budget, for the whole trial"));
                }
            };
            *left_out += 1;
            Ok(false)
        };
        let tasks = self.project.past_tasks(options.max_tasks, is_fit).await?;
        if tasks.is_empty() {
            return Err(Error::input(format!(
                "too few tasks: there is none to try proposal {id} on. Runs left out: {suggested} that suggested it, \
                 {unaffected} on which it changes nothing, {unbounded} that no budget can hold"
            ))
            .with_hint("run other tasks first; a task's own [loop] overrides the playbook's"));
        }
        let mut trial = Trial::new(
            number,
            now(),
            baseline,
            tasks.into_iter().map(|past| past.view.id).collect(),
        );
        trial.budget = options.budget;
        Ok(trial)
    }
}

/// The runs of one trial.
struct Bench {
    runs: Project,
    prefix: String,
}

impl Bench {
    async fn pair(
        &self,
        trial: &Trial,
        past: &PastTask,
        change: &Playbook,
        mut interrupt: Pin<&mut (impl Future<Output = ()> + Send)>,
    ) -> Result<Result<Pair, Halt>> {
        let index = trial.pairs.len() + trial.dropped.len();
        let mut sides = [
            ("without", trial.baseline.clone()),
            ("with", trial.baseline.clone().changed_by(change)),
        ];
        // Each goes first in turn, so that neither always finds the caches warm.
        sides.rotate_left(index % 2);
        let mut arms = Vec::new();
        for (side, playbook) in sides {
            let run = format!("{}{side}", self.prefix_of_next(trial)).parse()?;
            match self.arm(&run, trial, past, playbook, interrupt.as_mut()).await? {
                Ok(arm) => arms.push(arm),
                Err(halt) => return Ok(Err(halt)),
            }
        }
        Ok(Ok(Pair::new(&past.view.id, arms[index % 2], arms[1 - index % 2])))
    }

    async fn arm(
        &self,
        run: &Name,
        trial: &Trial,
        past: &PastTask,
        playbook: Playbook,
        interrupt: impl Future<Output = ()> + Send,
    ) -> Result<Result<Arm, Halt>> {
        let config = loop_config(own_settings(&past.order), &playbook)?;
        let graph =
            Workbench::graph(&config, past.order.staff())?.parallel(past.report.graph().parallel());
        let graph = graph.on_escalation(OnEscalation::GiveUp).build()?;
        let task = Order::rehearsal(&past.task, run, playbook)?;

        let own = past.report.budget();
        let own_usd = own.usd().filter(|_| own.mode() == BudgetMode::Enforce);
        let spent_elsewhere =
            (trial.spend_so_far() + self.spend_on_next(trial, Some(run)).await?).usd();
        let left = trial.budget.map(|budget| budget.saturating_sub(spent_elsewhere));
        let budget = match left.filter(|left| own_usd.is_none_or(|own| *left < own)) {
            Some(left) if own.mode() == BudgetMode::Enforce => own.with_usd(left),
            Some(left) => own.time().into_iter().fold(left.into(), Budget::with_time),
            None => own,
        };

        let Project { engine, workbench, .. } = &self.runs;
        let models = Roster::of(&past.order)?.connect(self.runs.environment())?;
        let driver = engine.run(run.as_str()).budget(budget).interrupt_on(interrupt);
        let report = driver.graph(&graph, &task, &workbench.nodes(&models)).await?;
        let view = RunView::of(&report)?;
        let is_unworkable =
            report.fault().is_some_and(|fault| matches!(fault.step(), "frame" | "research"));
        let result = match view.status {
            RunStatus::Error if is_unworkable => {
                Err(Halt::Dropped(view.reason.unwrap_or_default()))
            }
            RunStatus::OutOfBudget if !fits_own_budget(&report, own) => Ok(false),
            RunStatus::Done => Ok(true),
            RunStatus::Failed | RunStatus::Cancelled => Ok(false),
            status => return Ok(Err(Halt::Stopped(status, view.reason))),
        };
        if report.status() == Status::OutOfBudget {
            engine.cancel(run.as_str()).await?;
        }
        workbench.remove_checkouts(run).await?;
        workbench.release_commits(run).await?;
        let attempts = view.children.iter().map(|child| child.attempts).sum();
        Ok(result.map(|succeeded| Arm::new(succeeded, attempts, view.spend)))
    }

    fn prefix_of_next(&self, trial: &Trial) -> String {
        format!("{}{}.", self.prefix, trial.pairs.len() + trial.dropped.len() + 1)
    }

    async fn spend_on_next(&self, trial: &Trial, except: Option<&Name>) -> Result<Spend> {
        let prefix = self.prefix_of_next(trial);
        let runs = self.runs.engine.list().await?.into_iter();
        let runs = runs
            .filter(|(id, _)| id.starts_with(&prefix) && except.is_none_or(|it| it.as_str() != id));
        runs.map(|(_, summary)| Ok(summary?.spend())).sum()
    }
}

/// Whether a run that is out of budget would have gone on, but for the trial's.
fn fits_own_budget(report: &Report, own: Budget) -> bool {
    let Some(Shortfall::Spend { reserve, .. }) = report.shortfall() else { return false };
    let needed = report.spend() + reserve;
    own.mode() == BudgetMode::Unlimited
        || (own.usd().is_none_or(|usd| needed.usd() <= usd)
            && own.tokens().is_none_or(|tokens| needed.tokens() <= tokens))
}
