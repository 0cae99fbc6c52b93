//! Choosing the tasks of a trial.

use std::collections::HashSet;

use flyball_contracts::{Budget, Playbook};
use flyball_proposals::Change;
use flyball_workbench::{Order, Role};

use super::past::PastTask;
use super::{Proposals, TrialOptions};
use crate::config::{Endpoints, loop_config, own_settings};
use crate::{Error, Result};

impl Proposals<'_> {
    /// The runs whose tasks can show what a change does. Fails if there is none.
    pub(super) async fn tasks_for(
        &self,
        id: i64,
        change: &Change,
        baseline: &Playbook,
        options: &TrialOptions,
    ) -> Result<Vec<String>> {
        let mut suggesting = HashSet::new();
        for run in &change.evidence {
            suggesting.extend(PastTask::of(self.project, run).await.ok().map(|past| past.identity));
        }
        let changed = baseline.clone().changed_by(&change.playbook);
        let budget = options.budget.map_or_else(Budget::new, Budget::from);
        let (mut suggested, mut unaffected, mut unbounded) = (0, 0, 0);
        let is_fit = |past: &PastTask| {
            if suggesting.contains(&past.identity) {
                suggested += 1;
            } else if !differs(&past.order, baseline, &changed)? {
                unaffected += 1;
            } else if self.is_held_by(budget, &past.order, [baseline, &changed])? {
                return Ok(true);
            } else if options.budget.is_some() {
                unbounded += 1;
            } else {
                let run = &past.view.id;
                let why =
                    format!("the task of run {run} can cost money, and the trial has no budget");
                return Err(Error::input(why).with_hint("pass --budget, for the whole trial"));
            }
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
        Ok(tasks.into_iter().map(|past| past.view.id).collect())
    }

    /// Whether the budget limits all that a task can spend, under each of the playbooks.
    fn is_held_by(&self, budget: Budget, order: &Order, playbooks: [&Playbook; 2]) -> Result<bool> {
        let endpoints = Endpoints::of(order, self.project.environment())?;
        for playbook in playbooks {
            let config = loop_config(own_settings(order), playbook)?;
            if endpoints.check_budget(order, &config, budget, &[]).is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Whether a task would be told or set anything else under the one playbook than under the other.
fn differs(order: &Order, one: &Playbook, other: &Playbook) -> Result<bool> {
    let config = |playbook| loop_config(own_settings(order), playbook);
    let is_read =
        |role: &&Role| **role == Role::Implement || !order.staff().models(**role).is_empty();
    let mut nodes = Role::ALL.iter().filter(is_read).map(ToString::to_string);
    Ok(nodes.any(|node| one.guidance(&node) != other.guidance(&node))
        || config(one)? != config(other)?)
}
