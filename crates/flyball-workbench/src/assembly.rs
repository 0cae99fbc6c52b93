//! Merging and checking some of a run's children, outside the run and at no cost.
//!
//! The result is recorded under a ref, so asking again runs no check and gives the same commit.

use std::collections::{BTreeMap, HashMap, HashSet};

use flyball_contracts::{Authority, Task};
use flyball_engine::{Child, Report, task_order};
use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::name::Name;
use crate::nodes::{Attempt, Integration, Stack};
use crate::progress::Progress;
use crate::workbench::Workbench;
use crate::{Error, Result};

/// The key of the record of all the children that had passed.
const PASSED: &str = "passed";

#[derive(Serialize, Deserialize)]
struct Record {
    /// The commits of the attempts that it was made from.
    attempts: Vec<Oid>,
    integration: Integration,
}

impl Workbench {
    /// Puts the children that have passed so far on the branch of a run that has stopped, merged and checked.
    /// It calls no model, and the run can still go on. A child that does not fit the others is left out.
    ///
    /// Fails if the branch holds other work, or is checked out.
    pub async fn deliver_passed(&self, report: &Report) -> Result<()> {
        if report.input::<Task>()?.authority() < Authority::Suggest {
            return Ok(());
        }
        let progress = self.progress_of_passed(report).await?;
        let Some(commit) = progress.commit().filter(|_| progress.is_partial()) else {
            return Ok(());
        };
        self.repository().publish(&report.id().parse()?, commit).await
    }

    /// How far a run has got. If it has merged nothing itself, the result is what was
    /// [delivered](Workbench::deliver_passed) of it.
    pub async fn progress(&self, report: &Report) -> Result<Progress> {
        let progress = Progress::of(report)?;
        if progress.commit().is_some() || report.children().is_empty() {
            return Ok(progress);
        }
        let record = self.recorded(&report.id().parse()?, PASSED).await?;
        Ok(record.into_iter().fold(progress, |progress, it| progress.with_part(it.integration)))
    }

    /// Like [`progress`](Self::progress), but brought up to date with the children that have passed by now. No branch is made or moved.
    #[doc(hidden)]
    pub async fn progress_of_passed(&self, report: &Report) -> Result<Progress> {
        let progress = Progress::of(report)?;
        if progress.commit().is_some() || !report.children().iter().any(Child::is_done) {
            return Ok(progress);
        }
        Ok(progress.with_part(self.assemble(report, PASSED, |_| true).await?))
    }

    /// Like [`progress_of_passed`](Self::progress_of_passed), but with only one child, and those that it comes after, as the result.
    #[doc(hidden)]
    pub async fn progress_alone(&self, report: &Report, child: &Child) -> Result<Progress> {
        let tasks: HashMap<_, _> =
            report.children().iter().map(|it| (it.id(), it.task())).collect();
        let (mut wanted, mut next) = (HashSet::new(), vec![child.id()]);
        while let Some(id) = next.pop() {
            if wanted.insert(id) {
                next.extend(tasks.get(id).into_iter().flat_map(|task| task.after()));
            }
        }
        let key = format!("child-{}", child.id());
        let integration = self.assemble(report, &key, |it| wanted.contains(it.id())).await?;
        Ok(Progress::of(report)?.with_part(integration))
    }

    async fn recorded(&self, run: &Name, key: &str) -> Result<Option<Record>> {
        let text = self.repository().recorded(run, key).await?;
        text.map(|text| serde_json::from_str(&text).map_err(Error::system)).transpose()
    }

    async fn assemble(
        &self,
        report: &Report,
        key: &str,
        is_wanted: impl Fn(&Child) -> bool,
    ) -> Result<Integration> {
        let (run, all) = (report.id().parse()?, report.children());
        let mut children =
            Vec::from_iter(task_order(all.iter().map(Child::task))?.into_iter().map(|at| &all[at]));
        children.retain(|child| child.is_done() && is_wanted(child));
        let mut attempts = Vec::new();
        for child in &children {
            attempts.extend(Attempt::of_child(child)?.map(|attempt| attempt.commit));
        }
        // A child that was left out may have met a passing fault, so such a result is made again.
        let can_be_reused =
            |it: &Record| it.attempts == attempts && it.integration.notes.is_empty();
        if let Some(record) = self.recorded(&run, key).await?.filter(can_be_reused) {
            return Ok(record.integration);
        }
        let integration = self.merge_and_check(report, &run, &children).await?;
        let record = Record { attempts, integration };
        let text = serde_json::to_string(&record).map_err(Error::system)?;
        self.repository().record(&run, key, &record.integration.commit, &text).await?;
        Ok(record.integration)
    }

    /// Where the run would send a child back, this leaves it out and says why.
    async fn merge_and_check(
        &self,
        report: &Report,
        run: &Name,
        children: &[&Child],
    ) -> Result<Integration> {
        let (task, progress): (Task, _) = (report.input()?, Progress::of(report)?);
        let (frame, baseline) = (&progress.order().frame, progress.baseline());
        let bubblewrap = frame.bubblewrap(self.repository().environment())?;
        let hidden = self.workspace.hidden(&frame.rules).await?;
        let pool = &self.workspace.pool(run, frame, bubblewrap.as_ref(), &hidden);
        let check = |commit: Oid, commands: Vec<String>| async move {
            let commands: Vec<_> = commands.iter().map(String::as_str).collect();
            pool.fresh(&commit).await?.check(&commands, |_| true).await
        };
        let commands: Vec<_> = task.checks().iter().map(|it| it.command().to_owned()).collect();
        let mut left_out = BTreeMap::new();
        loop {
            let mut stack = Stack::new(&self.workspace, run, frame);
            for &child in children {
                let pushed = match stack.lacks(child) {
                    _ if left_out.contains_key(child.id()) => continue,
                    Some(missing) => Err(format!("it comes after {missing}")),
                    None => stack.push(child).await?,
                };
                left_out.extend(pushed.err().map(|why| (child.id(), why)));
            }
            let mut result =
                stack.finish(report.children(), |it| check(it, commands.clone())).await?;
            let check_one = |commit, command| check(commit, vec![command]);
            match stack.culprit(&result.checks, baseline, check_one).await? {
                Some((layer, why)) => drop(left_out.insert(stack.child(layer).id(), why)),
                None => {
                    let reasons =
                        left_out.iter().map(|(id, why)| format!("{id} is left out: {why}"));
                    result.notes.extend(reasons);
                    result.objections = stack.lost_tests(&result.checks, baseline)?;
                    return Ok(result);
                }
            }
        }
    }
}
