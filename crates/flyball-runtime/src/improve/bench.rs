//! The runs of a trial.
//!
//! Each side of each pair is an ordinary run, kept apart from the user's own. They go one at a time,
//! each with no more budget than the trial has left, so the engine's ceiling is the trial's too, and
//! a trial resumes as a run does.

use std::pin::Pin;

use flyball_contracts::{Budget, BudgetMode, Playbook, Spend};
use flyball_engine::{OnEscalation, Report, Shortfall, Status};
use flyball_proposals::{Arm, Pair, Trial};
use flyball_workbench::{Name, Order, Workbench};

use super::past::PastTask;
use crate::Result;
use crate::backend::RunLock;
use crate::config::{Endpoints, loop_config, own_settings};
use crate::runs::Project;
use crate::views::{RunStatus, RunView};

/// Why a task has no pair.
pub(super) enum Halt {
    /// The task fails before the playbook can affect it.
    Dropped(String),
    Stopped(RunStatus, Option<String>),
}

/// The runs of one trial.
pub(super) struct Bench {
    pub(super) runs: Project,
    pub(super) prefix: String,
}

impl Bench {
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

        let own = past.report.budget();
        let own_usd = own.usd().filter(|_| own.mode() == BudgetMode::Enforce);
        let spent_elsewhere =
            (trial.spend_so_far() + self.spend_on_next(trial, Some(run)).await?).usd();
        let left = trial.budget.map(|budget| budget.saturating_sub(spent_elsewhere));
        let budget = match left.filter(|left| own_usd.is_none_or(|own| *left < own)) {
            Some(left) if own.mode() == BudgetMode::Enforce => own.with_usd(left),
            Some(left) => match own.time() {
                Some(time) => Budget::from(left).with_time(time),
                None => left.into(),
            },
            None => own,
        };

        let (Project { engine, workbench, .. }, environment) =
            (&self.runs, self.runs.environment());
        let models = Endpoints::of(&past.order, environment)?.connect(environment)?;
        let _lock = RunLock::shared(self.runs.repository(), run).await?;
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
        RunLock::remove(self.runs.repository(), run);
        let attempts = view.children.iter().map(|child| child.attempts).sum();
        Ok(result.map(|succeeded| Arm::new(succeeded, attempts, view.spend)))
    }

    fn prefix_of_next(&self, trial: &Trial) -> String {
        format!("{}{}.", self.prefix, trial.pairs.len() + trial.dropped.len() + 1)
    }

    pub(super) async fn spend_on_next(
        &self,
        trial: &Trial,
        except: Option<&Name>,
    ) -> Result<Spend> {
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
