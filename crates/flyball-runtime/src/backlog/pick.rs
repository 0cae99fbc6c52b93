//! Choosing the chores that are still to be paid for, by what earlier runs made of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use flyball_contracts::Task;
use flyball_engine::{ChildState, task_order};
use flyball_workbench::{Earlier, Name, Order, Part, Progress, Terms};
use serde::Serialize;

use super::{Backlog, Chore};
use crate::config::TaskFile;
use crate::runs::Project;
use crate::views::{RunStatus, RunView};
use crate::{Error, Result};

/// Each takes another pass over the backlog.
const MAX_CIRCLES: usize = 20;

/// What to do with a chore that failed, was dropped or waits for an answer in an earlier run, and has the same text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnEarlierFailure {
    /// Leave it out.
    Skip,
    /// Pay for it again.
    Retry,
}

/// What is to be done of a backlog.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PickedChores {
    /// The task to start, unless no chore is left.
    pub task: Option<TaskFile>,
    /// The chores that are not in it.
    pub left_out: Vec<LeftOutChore>,
    /// What else the user should know, such as which earlier runs starting it will end.
    pub notes: Vec<String>,
}

/// A chore that is not taken.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LeftOutChore {
    /// The id that its child would have.
    pub id: String,
    /// Why.
    pub reason: String,
}

/// What earlier runs have made of a chore.
enum Past {
    /// It has passed in this run, with the change between these commits.
    Passed(Name, Option<(String, String)>),
    /// A run that is at work has it, or one that waits for an answer about it.
    Held(Name, Hold),
    /// It has failed or was dropped. This says where.
    Failed(String),
    /// A run had not finished it, and is named if it could still go on.
    Open(Option<Name>, Option<Earlier>),
}

#[derive(PartialEq)]
enum Hold {
    Work,
    Question,
}

impl Project {
    /// Makes the open chores of a backlog the children of a task, in place of its own. It changes nothing.
    ///
    /// A chore is left out if it is merged, is in review, or has passed or failed with the same text. One that a stopped
    /// run has not finished is taken over with its files, and starting the task ends that run.
    pub async fn pick(
        &self,
        backlog: &Backlog,
        task: TaskFile,
        failures: OnEarlierFailure,
    ) -> Result<PickedChores> {
        let repository = self.repository();
        let merged: HashSet<_> =
            self.workbench.merged_items(task.assignment().base()).await?.into_iter().collect();
        let base = repository.resolve(task.assignment().base()).await?.unwrap_or_default();
        let (mut past, (chores, circular)) =
            (self.past_chores().await?, in_order(&backlog.chores)?);
        let (mut parts, mut left_out, mut ended) = (Vec::new(), Vec::new(), BTreeSet::new());
        let (mut taken, mut unmet, mut asking) = (HashSet::new(), HashSet::new(), BTreeSet::new());
        let mut has_failures = false;
        for chore in chores {
            let past = match (past.remove(&chore.item.key), failures) {
                (Some(Past::Held(run, Hold::Question)), OnEarlierFailure::Retry) => {
                    Some(Past::Open(Some(run), None))
                }
                (past, _) => past,
            };
            has_failures |= matches!(past, Some(Past::Failed(_) | Past::Held(_, Hold::Question)));
            let mut is_merged = merged.contains(&chore.item.key);
            if let Some(Past::Passed(_, Some((from, to)))) = past.as_ref().filter(|_| !is_merged) {
                // A squash may have dropped the trailer.
                is_merged = repository.has_change(&base, from, to).await?;
            }
            let waits = chore.after.iter().find(|it| unmet.contains(it));
            let reason = match &past {
                _ if is_merged => Some("it is merged".to_owned()),
                _ if chore.hindrance.is_some() => chore.hindrance.clone(),
                Some(Past::Passed(run, _)) => Some(format!("it has passed in run {run}")),
                Some(Past::Held(run, Hold::Work)) => Some(format!("run {run} is at work on it")),
                Some(Past::Held(run, Hold::Question)) => {
                    asking.insert(run.clone());
                    Some(format!("it has not passed in run {run}, which asked about it"))
                }
                Some(Past::Failed(why)) if failures == OnEarlierFailure::Skip => Some(why.clone()),
                _ if circular.contains(&chore.id) => {
                    Some("it comes after an item that comes after it".to_owned())
                }
                _ => waits.map(|other| format!("it comes after {other}, which is not merged")),
            };
            if let Some(reason) = reason {
                unmet.extend((!is_merged).then_some(&chore.id));
                left_out.push(LeftOutChore { id: chore.id.to_string(), reason });
                continue;
            }
            let (run, earlier) = if let Some(Past::Open(run, earlier)) = past {
                (run, earlier)
            } else {
                (None, None)
            };
            let part =
                Part::new(chore.id.clone(), &chore.text)?.with_item(chore.item.clone(), earlier);
            parts.push(
                chore
                    .after
                    .iter()
                    .filter(|it| taken.contains(it))
                    .try_fold(part, Part::with_after)?,
            );
            taken.insert(&chore.id);
            ended.extend(run);
        }
        let endings = ended.iter().map(|run| {
            let lapse = format!(". Its questions lapse, and `flyball revise {run} --redo` can still send those children back");
            format!("this takes over the open items of run {run}, and ends it; what has passed is on its branch{}", if asking.contains(run) { &lapse } else { "" })
        });
        let again = (has_failures && parts.is_empty() && failures == OnEarlierFailure::Skip)
            .then(|| "to start afresh on the items that have not passed, pass --again".to_owned());
        let notes = backlog.notes.iter().cloned().chain(endings).chain(again).collect();
        let task = (!parts.is_empty())
            .then(|| task.with_items(&backlog.goal, parts, Vec::from_iter(ended)));
        Ok(PickedChores { task: task.transpose()?, left_out, notes })
    }

    /// By each chore's key. A later run counts, unless it only has open what an earlier one has passed.
    async fn past_chores(&self) -> Result<HashMap<String, Past>> {
        let (mut past, mut keys) = (HashMap::new(), HashMap::new());
        for listed in self.list().await?.into_iter().filter(|run| run.has_backlog) {
            let run: Name = listed.id.parse()?;
            let report = self.backend.report(&run).await?;
            let (order, is_live) = (
                Order::of(&report.input()?)?,
                listed.status == RunStatus::Running || listed.is_queued,
            );
            let children: HashMap<_, _> =
                report.children().iter().map(|it| (it.id(), it)).collect();
            let sessions = self.sessions(&run, &Vec::from_iter(children.values().copied())).await?;
            let items = order.children().filter_map(|(task, terms): (_, Terms)| {
                Some((task.id(), terms.item()?.key.clone()))
            });
            // A child need not pass a check that failed at baseline, so only the result shows that none mended it.
            let fails_checks = listed.status == RunStatus::Failed
                && RunView::of(&report)?.checks.iter().any(|check| check.passed == Some(false));
            for (id, key) in items {
                keys.insert((run.clone(), id.to_owned()), key.clone());
                let (child, open) =
                    (children.get(id), Some(run.clone()).filter(|_| !listed.status.is_final()));
                let now = match child.map(|child| (child, child.state())) {
                    Some((_, ChildState::Done)) if fails_checks => {
                        Past::Failed(format!("the checks failed on the result of run {run}"))
                    }
                    Some((child, ChildState::Done)) => {
                        Past::Passed(run.clone(), Progress::attempt_of(child)?)
                    }
                    _ if is_live => Past::Held(run.clone(), Hold::Work),
                    Some((_, ChildState::Waiting)) if open.is_some() => {
                        Past::Held(run.clone(), Hold::Question)
                    }
                    Some((
                        _,
                        ChildState::Waiting | ChildState::Escalated(_) | ChildState::Error(_),
                    )) => Past::Failed(format!(
                        "it failed in run {run}, and its text has not changed"
                    )),
                    _ if matches!(past.get(&key), Some(Past::Passed(..))) => continue,
                    Some((child, _)) => Past::Open(
                        open,
                        self.workbench.unfinished(&run, child, sessions.get(id)).await?,
                    ),
                    // This run stopped before it had children, so what it took over is still to be had.
                    None => match past.remove(&key) {
                        Some(Past::Open(_, earlier)) => Past::Open(open, earlier),
                        _ => Past::Open(open, None),
                    },
                };
                past.insert(key, now);
            }
            for lineage in order.lineage().iter() {
                let first = lineage.runs.first().cloned().unwrap_or(run.clone());
                for key in
                    lineage.dropped.iter().filter_map(|id| keys.get(&(first.clone(), id.clone())))
                {
                    past.insert(
                        key.clone(),
                        Past::Failed(format!(
                            "it was dropped from a revision of run {first}, and its text has not changed"
                        )),
                    );
                }
            }
        }
        Ok(past)
    }
}

/// In their own order, but each after those that it names. With them comes one chore of each circle.
fn in_order(chores: &[Chore]) -> Result<(Vec<&Chore>, HashSet<Name>)> {
    let mut circular = HashSet::new();
    loop {
        let task = |chore: &Chore| {
            let mut after = chore.after.iter().filter(|_| !circular.contains(&chore.id));
            after.try_fold(Task::new(chore.id.as_str(), chore.id.as_str())?, |task, it| {
                task.with_after(it.as_str())
            })
        };
        let tasks = chores.iter().map(task).collect::<Result<Vec<_>, _>>().map_err(Error::input)?;
        match task_order(&tasks) {
            Ok(order) => {
                return Ok((order.into_iter().map(|index| &chores[index]).collect(), circular));
            }
            Err(error) => match error.subject().map(str::parse) {
                Some(Ok(id)) if circular.len() < MAX_CIRCLES => circular.extend([id]),
                _ => return Err(Error::input(error).with_hint("let one of these items come first")),
            },
        }
    }
}
