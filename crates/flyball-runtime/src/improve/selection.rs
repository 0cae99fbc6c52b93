//! Choosing the tasks of a trial.

use std::collections::HashSet;

use flyball_contracts::Playbook;
use flyball_proposals::Change;
use flyball_workbench::{Case, Order, Role};
use serde::{Deserialize, Serialize};

use super::past::PastTask;
use super::{Proposals, TrialOptions};
use crate::cases::{CaseSet, Contender};
use crate::config::{TASK_FILE, loop_config, own_settings};
use crate::{Error, Result};

/// What marks a case among a trial's tasks and a change's evidence. No run's id has a colon.
pub(super) const CASE_PREFIX: &str = "case:";

pub(super) fn task_of(case: &Case) -> String {
    format!("{CASE_PREFIX}{}", case.id())
}

/// What a trial stores in order to run its cases.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrialCases {
    pub(super) set: CaseSet,
    pub(super) worker: Contender,
}

pub(super) struct Selection {
    /// The ids of past runs, and then those of cases.
    pub(super) tasks: Vec<String>,
    pub(super) cases: Option<TrialCases>,
    pub(super) notes: Vec<String>,
}

impl Proposals<'_> {
    /// The past runs and the cases that can show what a change does. Fails if there is none.
    pub(super) async fn tasks_for(
        &self,
        id: i64,
        change: &Change,
        baseline: &Playbook,
        options: &TrialOptions,
    ) -> Result<Selection> {
        let mut notes = Vec::new();
        let mut cases = self.cases_for(change, baseline, options, &mut notes).await?;
        // A worker that is named is the one to be measured, and past runs have their own.
        let (mut tasks, left_out) = match options.worker {
            Some(_) => Default::default(),
            None => self.past_runs_for(change, baseline, options).await?,
        };
        if let Some(TrialCases { set, .. }) = &mut cases {
            set.cases.truncate(options.max_tasks - tasks.len());
            tasks.extend(set.cases.iter().map(task_of));
        }
        if tasks.is_empty() {
            let reasons = notes.into_iter().chain(left_out).collect::<Vec<_>>().join("; ");
            let why = format!("too few tasks: there is none to try proposal {id} on; {reasons}");
            return Err(Error::input(why).with_hint(
                "find cases with `flyball cases find`, or run other tasks; a task's own [loop] overrides the playbook's",
            ));
        }
        Ok(Selection { tasks, cases, notes })
    }

    /// The workers of the repository's task file, if it has any that could take a case.
    pub(super) fn usual_worker(&self, notes: &mut Vec<String>) -> Option<Contender> {
        let (worker, root) = (Contender::task_file(TASK_FILE), self.project.repository().root());
        let task = root.join(TASK_FILE).exists().then(|| worker.task(root))?;
        let why = |error: &Error| format!("{TASK_FILE} gives no worker: {}", error.message());
        let task = task.inspect_err(|error| notes.push(why(error))).ok()?;
        task.has_general_worker().then_some(worker)
    }

    async fn cases_for(
        &self,
        change: &Change,
        baseline: &Playbook,
        options: &TrialOptions,
        notes: &mut Vec<String>,
    ) -> Result<Option<TrialCases>> {
        let set = match (&options.only, &options.worker) {
            (Some(only), _) => Some(only.clone()),
            (None, Some(_)) => Some(self.project.required_case_set()?),
            (None, None) => self.project.case_set()?,
        };
        let Some(mut set) = set else { return Ok(None) };
        let worker = options.worker.clone().or_else(|| self.usual_worker(notes));
        let mut leave_out = |why: &str| {
            notes.push(format!("the cases are left out, as {why}"));
            Ok(None)
        };
        let Some(worker) = worker else {
            return leave_out("nobody is named to work on them; pass --model, --agent or --run");
        };
        set.cases.retain(|case| !change.evidence.contains(&task_of(case)));
        if set.cases.is_empty() {
            return leave_out("they all suggested the change");
        }
        let worker = worker.pinned(self.project.repository().root())?;
        let task = worker.task(self.project.repository().root())?;
        let order = self.project.prepare_cases(&mut set, &task, notes).await?;
        let changed = baseline.clone().changed_by(&change.playbook);
        if !differs(&order, baseline, &changed)? {
            notes.push(
                "the cases are left out, as the change makes no difference to their worker".into(),
            );
            return Ok(None);
        }
        for playbook in [baseline, &changed] {
            let held = self.project.check_budget_covers(options.budget, &order, playbook);
            held.map_err(|error| match options.budget {
                Some(_) => error,
                None => error.with_hint("pass --budget, for the whole trial"),
            })?;
        }
        Ok(Some(TrialCases { set, worker }))
    }

    /// The ids of the runs, and how many were left out for what reason.
    async fn past_runs_for(
        &self,
        change: &Change,
        baseline: &Playbook,
        options: &TrialOptions,
    ) -> Result<(Vec<String>, Option<String>)> {
        let mut suggesting = HashSet::new();
        for run in &change.evidence {
            suggesting.extend(PastTask::of(self.project, run).await.ok().map(|past| past.identity));
        }
        let changed = baseline.clone().changed_by(&change.playbook);
        let is_held = |order: &Order| {
            let check =
                |playbook| self.project.check_budget_covers(options.budget, order, playbook);
            check(baseline).and(check(&changed)).is_ok()
        };
        let (mut suggested, mut unaffected, mut unbounded) = (0, 0, 0);
        let is_fit = |past: &PastTask| {
            if suggesting.contains(&past.identity) {
                suggested += 1;
            } else if !differs(&past.order, baseline, &changed)? {
                unaffected += 1;
            } else if is_held(&past.order) {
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
        let left_out = format!(
            "runs left out: {suggested} that suggested it, {unaffected} on which it changes nothing, \
             {unbounded} that no budget can hold"
        );
        Ok((tasks.into_iter().map(|past| past.view.id).collect(), Some(left_out)))
    }
}

/// Whether a task would be told or set anything else under the one playbook than under the other.
pub(super) fn differs(order: &Order, one: &Playbook, other: &Playbook) -> Result<bool> {
    let config = |playbook| loop_config(own_settings(order), playbook);
    let is_read =
        |role: &&Role| **role == Role::Implement || !order.staff().models(**role).is_empty();
    let mut nodes = Role::ALL.iter().filter(is_read).map(ToString::to_string);
    Ok(nodes.any(|node| one.guidance(&node) != other.guidance(&node))
        || config(one)? != config(other)?)
}
