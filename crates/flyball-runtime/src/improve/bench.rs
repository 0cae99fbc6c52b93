//! The runs of a trial.
//!
//! Each side of each pair is an ordinary run, kept apart from the user's own. They share a pool
//! whose limit is the trial's budget, and a trial resumes as a run does.

use std::pin::Pin;

use flyball_contracts::{Budget, BudgetMode, Playbook, Spend, Usd};
use flyball_engine::pools::Pool;
use flyball_engine::{OnEscalation, Report, Run, Shortfall, Status, Summary};
use flyball_proposals::{Arm, Pair, Trial};
use flyball_workbench::{Name, Order, Workbench};

use super::past::PastTask;
use crate::Result;
use crate::backend::RunLock;
use crate::config::{Endpoints, loop_config, own_settings};
use crate::runs::Project;
use crate::views::{RunStatus, RunView};

/// The label of the runs that are in their trial's pool.
const POOLED: &str = "trial";

/// Why a task has no pair.
pub(super) enum Halt {
    /// The task fails before the playbook can affect it.
    Dropped(String),
    Stopped(RunStatus, Option<String>),
}

/// The runs of one trial.
pub(super) struct Bench {
    runs: Project,
    /// The beginning of each run's id, and the name of the pool.
    prefix: String,
}

impl Bench {
    pub(super) fn new(runs: Project, proposal: i64, trial: &Trial) -> Self {
        Self { runs, prefix: format!("trial.{proposal}.{}.", trial.number) }
    }

    pub(super) async fn pair(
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
        // The two sides take turns to go first, so that neither always finds the caches warm.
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

        let (Project { engine, workbench, .. }, environment) =
            (&self.runs, self.runs.environment());
        let models = Endpoints::of(&past.order, environment)?.connect(environment)?;
        let _lock = RunLock::shared(self.runs.repository(), run).await?;
        let own = past.report.budget();
        let driver = engine.run(run.as_str()).budget(own).interrupt_on(interrupt);
        let driver = match trial.budget {
            Some(limit) => self.limit(driver, own, limit).await?,
            None => driver,
        };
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
            status => {
                let lack = report.empty_pool().and_then(|it| it.need().zip(Some(it.left())));
                let why = |(need, left)| {
                    format!("the next call needs {need}, and the trial has {left} left")
                };
                return Ok(Err(Halt::Stopped(status, lack.map(why).or(view.reason))));
            }
        };
        if report.status() == Status::OutOfBudget {
            engine.cancel(run.as_str()).await?;
        }
        workbench.remove_checkouts(run).await?;
        workbench.release_commits(run).await?;
        RunLock::remove(self.runs.repository(), run);
        let attempts = view.children.iter().map(|child| child.attempts).sum();
        Ok(result.map(|succeeded| Arm::new(succeeded, attempts, view.spend)))
    }

    fn prefix_of_next(&self, trial: &Trial) -> String {
        format!("{}{}.", self.prefix, trial.pairs.len() + trial.dropped.len() + 1)
    }

    /// Puts a run in the trial's pool.
    ///
    /// A run cannot join a pool once it has begun. What such runs have spent comes off the pool's
    /// limit, and one that is unfinished gets what the pool has left as its budget.
    async fn limit<'a>(&self, run: Run<'a>, own: Budget, limit: Usd) -> Result<Run<'a>> {
        let mut unpooled = self.summaries(&self.prefix).await?;
        unpooled.retain(|(_, summary)| summary.label(POOLED).is_none());
        let outside = unpooled.iter().map(|(_, summary)| summary.spend().usd()).sum();
        self.runs.pools.set(Pool::new(&self.prefix, limit.saturating_sub(outside))?).await?;
        let Some((_, begun)) = unpooled.iter().find(|(id, _)| id == run.id()) else {
            return Ok(run.pool(&self.prefix).label(POOLED, &self.prefix));
        };
        let spent = begun.spend().usd();
        let most = (spent + self.runs.pools.get(&self.prefix).await?.left()).min(limit);
        Ok(run.budget(match own.mode() {
            BudgetMode::Enforce => own.with_usd(own.usd().map_or(most, |own| own.min(most))),
            _ => own.time().into_iter().fold(most.into(), Budget::with_time),
        }))
    }

    /// What the runs of the next task have spent, for the trial's report.
    pub(super) async fn spend_on_next(&self, trial: &Trial) -> Result<Spend> {
        let runs = self.summaries(&self.prefix_of_next(trial)).await?;
        Ok(runs.iter().map(|(_, summary)| summary.spend()).sum())
    }

    async fn summaries(&self, prefix: &str) -> Result<Vec<(String, Summary)>> {
        let runs = self.runs.engine.list().await?.into_iter();
        runs.filter(|(id, _)| id.starts_with(prefix)).map(|(id, it)| Ok((id, it?))).collect()
    }
}

/// Whether a run that is out of budget would have gone on, but for the trial's.
fn fits_own_budget(report: &Report, own: Budget) -> bool {
    let Some(Shortfall::Spend { reserve, .. }) = report.shortfall() else {
        return report.shortfall() == Some(Shortfall::Pool);
    };
    let needed = report.spend() + reserve;
    own.mode() == BudgetMode::Unlimited
        || (own.usd().is_none_or(|usd| needed.usd() <= usd)
            && own.tokens().is_none_or(|tokens| needed.tokens() <= tokens))
}
