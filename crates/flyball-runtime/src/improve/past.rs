//! The tasks that a project has run, from which proposals are drafted and on which they are tried.

use std::collections::HashSet;

use flyball_contracts::{Fingerprint, Payload, Task};
use flyball_engine::{Report, Status};
use flyball_workbench::Order;

use crate::runs::Project;
use crate::views::RunView;
use crate::{Error, Result};

const RECENT_RUNS: usize = 1000;

/// The latest run of one task.
#[derive(Clone)]
pub(super) struct PastTask {
    pub(super) report: Report,
    pub(super) order: Order,
    pub(super) view: RunView,
    /// A fingerprint that is the same for every run of one task from one commit.
    pub(super) identity: Fingerprint,
}

impl PastTask {
    pub(super) async fn of(project: &Project, run: &str) -> Result<Self> {
        let report = project.engine.report(run).await?;
        let task = report.input()?;
        let order = Order::of(&task)?;
        Ok(Self { identity: identity(&task, &order)?, view: RunView::of(&report)?, order, report })
    }
}

fn identity(task: &Task, order: &Order) -> Result<Fingerprint> {
    let children = order
        .children()
        .map(|(child, terms)| (child.id(), child.goal(), child.checks(), terms.worker().clone()));
    let parts = (order.base(), task.goal(), task.checks(), children.collect::<Vec<_>>());
    Ok(Fingerprint::of(Payload::canonical(&parts).map_err(Error::input)?.json()))
}

impl Project {
    /// Up to `limit` different tasks that `is_wanted`, newest first. A run counts once the loop has
    /// come to an end or to a question, and not if it is a fork or cannot be read.
    pub(super) async fn past_tasks(
        &self,
        limit: usize,
        mut is_wanted: impl FnMut(&PastTask) -> Result<bool>,
    ) -> Result<Vec<PastTask>> {
        let (mut tasks, mut seen) = (Vec::new(), HashSet::new());
        let has_ended =
            |status| matches!(status, Status::Completed | Status::GaveUp | Status::Waiting);
        let runs = self.engine.list().await?.into_iter().rev().take(RECENT_RUNS);
        for (id, _) in
            runs.filter(|(_, summary)| summary.as_ref().is_ok_and(|it| has_ended(it.status())))
        {
            let Ok(past) = PastTask::of(self, &id).await else { continue };
            if past.report.forked_from().is_none()
                && is_wanted(&past)?
                && seen.insert(past.identity)
            {
                tasks.push(past);
            }
            if tasks.len() == limit {
                break;
            }
        }
        Ok(tasks)
    }
}
