//! The runs of a trial, a comparison or a search.
//!
//! Each is an ordinary run that asks nobody and makes no branch, kept apart from the user's own. They
//! share a pool whose limit is the whole budget, and each resumes as any run does.

mod prepare;

use std::sync::atomic::{AtomicBool, Ordering};

use flyball_contracts::{Budget, BudgetMode, Playbook, Spend, Task, Usd};
use flyball_engine::pools::Pool;
use flyball_engine::{ErrorKind, Graph, OnEscalation, Report, Run, Shortfall, Status, Summary};
use flyball_workbench::{Case, CaseRules, Name, Order, Workbench};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use crate::Result;
use crate::backend::RunLock;
use crate::config::{Endpoints, TaskFile, loop_config, own_settings};
use crate::runs::{Project, TRIALS};
use crate::views::{RunStatus, RunView, has_cost_without_limit};

/// The label of the runs that are in their bench's pool.
const POOLED: &str = "trial";

/// A signal to stop, which stays ready, since it may come just as a run ends by itself.
pub(crate) type Interrupt<'a> = Shared<BoxFuture<'a, ()>>;

pub(crate) fn shared_interrupt<'a>(
    interrupt: impl Future<Output = ()> + Send + 'a,
) -> Interrupt<'a> {
    interrupt.boxed().shared()
}

/// What a run is to do.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// The task of a past run, from its own commit and with its own workers.
    Past(&'a Report),
    /// A case, for the workers of a task.
    Case(&'a CaseRules, &'a Case, &'a TaskFile),
}

/// Why a run has no result.
pub(crate) enum Halt {
    /// The task fails before any worker can affect it.
    Dropped(String),
    Stopped(RunStatus, Option<String>),
}

/// A run that has come to its end.
pub(crate) struct Finished {
    pub(crate) is_solved: bool,
    pub(crate) report: Report,
    pub(crate) view: RunView,
}

pub(crate) struct Bench<'a> {
    pub(crate) runs: Project,
    /// The beginning of each run's id, and the name of the pool.
    prefix: String,
    budget: Option<Usd>,
    interrupt: Interrupt<'a>,
    has_just_dropped_case: AtomicBool,
}

impl Project {
    /// The input and the graph of a run of `subject` that works by `playbook`.
    async fn rehearsal(
        &self,
        run: &Name,
        subject: Subject<'_>,
        playbook: &Playbook,
    ) -> Result<(Task, Graph)> {
        let (task, parallel) = match subject {
            Subject::Past(report) => (report.input()?, report.graph().parallel()),
            Subject::Case(rules, case, task) => {
                let task = task.for_case(self.repository(), rules, case).await?;
                let prepared = task.prepare(self.environment(), playbook.clone())?;
                let assignment = prepared.assignment.with_staff(prepared.staff);
                (self.workbench.task(run, &assignment).await?, prepared.graph.parallel())
            }
        };
        let order = Order::of(&task)?;
        let config = loop_config(own_settings(&order), playbook)?;
        let graph = Workbench::graph(&config, order.staff())?.parallel(parallel);
        let graph = graph.on_escalation(OnEscalation::GiveUp).build()?;
        Ok((Order::rehearsal(&task, run, playbook.clone())?, graph))
    }
}

impl<'a> Bench<'a> {
    pub(crate) fn new(
        project: &Project,
        prefix: String,
        budget: Option<Usd>,
        interrupt: Interrupt<'a>,
    ) -> Result<Self> {
        Ok(Self {
            runs: project.apart(TRIALS)?,
            prefix,
            budget,
            interrupt,
            has_just_dropped_case: false.into(),
        })
    }

    /// Starts the run of this name, or goes on with it, or reads its result.
    pub(crate) async fn run(
        &self,
        name: &str,
        subject: Subject<'_>,
        playbook: &Playbook,
    ) -> Result<Result<Finished, Halt>> {
        let (Project { engine, workbench, .. }, environment) =
            (&self.runs, self.runs.environment());
        let run: &Name = &format!("{}{name}", self.prefix).parse()?;
        let (task, graph) = match engine.report(run.as_str()).await {
            Ok(begun) => (begun.input()?, begun.graph().clone()),
            Err(error) if error.kind() != ErrorKind::UnknownRun => return Err(error.into()),
            Err(_) if self.is_past_budget().await? => {
                let why = "a call cost more than was reserved for it, and the budget is used up";
                return Ok(Err(Halt::Stopped(RunStatus::OutOfBudget, Some(why.to_owned()))));
            }
            Err(_) => match self.runs.rehearsal(run, subject, playbook).await {
                Err(error) if error.kind() == crate::ErrorKind::InvalidInput => {
                    return Ok(Err(Halt::Dropped(error.message().to_owned())));
                }
                made => made?,
            },
        };
        let own = match subject {
            Subject::Past(report) => report.budget(),
            Subject::Case(..) => task.budget(),
        };
        let models = Endpoints::of(&Order::of(&task)?, environment)?.connect(environment)?;
        let _lock = RunLock::shared(self.runs.repository(), run).await?;
        let driver = self.driver(name, own).await?;
        let report = driver.graph(&graph, &task, &workbench.nodes(&models)).await?;
        let view = RunView::of(&report)?;
        let is_unworkable =
            report.fault().is_some_and(|fault| matches!(fault.step(), "frame" | "research"));
        // Every case ran when it was found, so two in a row that do not point to an outage, which may pass.
        let drops_case = is_unworkable && matches!(subject, Subject::Case(..));
        let is_outage =
            self.has_just_dropped_case.swap(drops_case, Ordering::Relaxed) && drops_case;
        // Every later case would be paid for and fail in the same way.
        let unlimited = report.children().iter().position(has_cost_without_limit);
        if let (Some(child), Subject::Case(..)) = (unlimited, subject) {
            return Ok(Err(Halt::Stopped(RunStatus::Error, view.children[child].reason.clone())));
        }
        let is_solved = match view.status {
            RunStatus::Error if is_unworkable && !is_outage => {
                Err(Halt::Dropped(view.reason.clone().unwrap_or_default()))
            }
            RunStatus::OutOfBudget if !fits_own_budget(&report, own) => Ok(false),
            RunStatus::Done => Ok(true),
            RunStatus::Failed | RunStatus::Cancelled => Ok(false),
            status => {
                return Ok(Err(Halt::Stopped(status, lack_of_money(&report).or(view.reason))));
            }
        };
        if report.status() == Status::OutOfBudget {
            engine.cancel(run.as_str()).await?;
        }
        workbench.remove_checkouts(run).await?;
        workbench.release_commits(run).await?;
        RunLock::remove(self.runs.repository(), run);
        Ok(is_solved.map(|is_solved| Finished { is_solved, report, view }))
    }

    /// A run with its own budget, in the bench's pool.
    ///
    /// A run cannot join a pool once it has begun. What such runs have spent comes off the pool's
    /// limit, and one that is unfinished gets what the pool has left as its budget.
    pub(crate) async fn driver(&self, name: &str, own: Budget) -> Result<Run<'_>> {
        let interrupt = self.interrupt.clone();
        let run = self.runs.engine.run(format!("{}{name}", self.prefix));
        let run = run.budget(own).interrupt_on(interrupt);
        let Some(limit) = self.budget else { return Ok(run) };
        let mut unpooled = self.summaries("").await?;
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

    /// A pool does not stop a command that reserves nothing, so this has to.
    async fn is_past_budget(&self) -> Result<bool> {
        let Some(limit) = self.budget else { return Ok(false) };
        Ok(self.spend("").await?.usd() > limit)
    }

    /// What the runs whose names start like this have spent.
    pub(crate) async fn spend(&self, start: &str) -> Result<Spend> {
        Ok(self.summaries(start).await?.iter().map(|(_, summary)| summary.spend()).sum())
    }

    async fn summaries(&self, start: &str) -> Result<Vec<(String, Summary)>> {
        let (runs, start) = (self.runs.engine.list().await?, format!("{}{start}", self.prefix));
        let runs = runs.into_iter().filter(|(id, _)| id.starts_with(&start));
        runs.map(|(id, summary)| Ok((id, summary?))).collect()
    }
}

/// What did not fit the bench's budget, if that is what stopped a run.
pub(crate) fn lack_of_money(report: &Report) -> Option<String> {
    let refusal = report.empty_pool()?;
    Some(format!(
        "the next call needs {}, and the budget has {} left",
        refusal.need()?,
        refusal.left()
    ))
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
