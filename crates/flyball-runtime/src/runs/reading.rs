//! Looking at runs, which changes nothing.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use flyball_contracts::{Authority, Payload, Spend, Task};
use flyball_engine::{CallResult, Child, Event, EventKind, Report};
use flyball_workbench::{Name, Progress};

use super::project::Project;
use crate::backend::{REPOSITORY_LABEL, is_another};
use crate::views::{ListedRun, RunStatus, RunView, is_new_fork, no_child, outage_in};
use crate::{Result, clock};

/// The key under which the addresses of a run's pull requests are recorded, one on each line.
pub(crate) const PUBLISHED: &str = "published";
/// A result that nobody has looked at for this long is not brought up again.
const REVIEW_WITHIN: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_TO_REVIEW: usize = 20;

impl Project {
    /// A run as it stands.
    pub async fn view(&self, id: &Name) -> Result<RunView> {
        self.view_of(id, &self.backend.report(id).await?).await
    }

    pub(super) async fn view_of(&self, id: &Name, report: &Report) -> Result<RunView> {
        let progress = self.workbench.progress(report).await?;
        let (mut view, standing) =
            (RunView::with(report, &progress)?, self.workbench.standing(id, &progress).await?);
        (view.base_ahead, view.is_merged) = (standing.base_ahead, standing.is_merged);
        if let Some(result) = view.branch_commit().map(str::to_owned)
            && report.input::<Task>()?.authority() >= Authority::Suggest
        {
            // A run on a cluster has no branch until one is fetched.
            view.branch_is_deleted =
                standing.branch.is_none() && self.engine.is_driven(id.as_str()).await.is_ok();
            view.branch_moved_to = standing.branch.filter(|tip| *tip != result);
            let published = self.repository().recorded(id, PUBLISHED).await?.unwrap_or_default();
            view.pull_requests = published.lines().map(str::to_owned).collect();
        }
        if matches!(view.status, RunStatus::Running | RunStatus::Interrupted)
            && progress.order().staff().all_models().next().is_some()
        {
            view.outage = outage_in(&self.backend.history(id).await?);
        }
        Ok(view)
    }

    /// Every run of this repository, oldest first.
    pub async fn list(&self) -> Result<Vec<ListedRun>> {
        let (mut runs, mut others) = (Vec::new(), HashMap::new());
        let is_shared = !self.state.starts_with(self.repository().git_dir());
        for (id, summary) in self.engine.list().await? {
            let home = summary.as_ref().ok().and_then(|it| it.label(REPOSITORY_LABEL));
            if let Some(home) = home.filter(|_| is_shared) {
                if !others.contains_key(home) {
                    others.insert(home.to_owned(), is_another(self.repository(), home).await);
                }
                if others[home] {
                    continue;
                }
            }
            let mut run = ListedRun::new(id, summary);
            // A summary does not say whether a run is a new fork, so the journal is read for the
            // few that may be.
            if run.status == RunStatus::Interrupted && run.spend.is_some_and(Spend::is_zero) {
                let report = self.engine.report(&run.id).await;
                run.is_new_fork = report.is_ok_and(|report| is_new_fork(&report));
            }
            runs.push(run);
        }
        Ok(runs)
    }

    /// The recently ended runs that nobody has dealt with, newest first: their
    /// branch is not merged, published, revised, moved or deleted, and it has changes or they have failed.
    pub async fn to_review(&self) -> Result<Vec<RunView>> {
        let (runs, now, mut views) = (self.list().await?, clock::now(), Vec::new());
        let revised: HashSet<_> = runs.iter().filter_map(|run| run.revises.as_ref()).collect();
        let is_candidate = |run: &&ListedRun| {
            run.status.is_final()
                && run.created.is_some_and(|at| now.since(at) < REVIEW_WITHIN)
                && !revised.contains(&run.id)
        };
        for run in runs.iter().rev().filter(is_candidate).take(MAX_TO_REVIEW) {
            // One that cannot be read must not hide the others.
            let Ok(view) = async { self.view(&run.id.parse()?).await }.await else { continue };
            let is_left = view.branch_commit().is_some() || view.commit.is_none();
            let matters = view.has_changes() || view.status == RunStatus::Failed;
            if is_left && matters && !view.is_merged && view.pull_requests.is_empty() {
                views.push(view);
            }
        }
        Ok(views)
    }

    /// The revisions of a run, theirs, and so on, oldest first.
    pub(crate) async fn revisions_of(&self, id: &Name) -> Result<Vec<Name>> {
        let mut family = vec![id.clone()];
        for run in self.list().await? {
            if run.revises.is_some_and(|earlier| family.iter().any(|it| it.as_str() == earlier)) {
                family.push(run.id.parse()?);
            }
        }
        Ok(family.split_off(1))
    }

    /// All that has happened in a run.
    pub async fn history(&self, id: &Name) -> Result<Vec<Event>> {
        if !self.state.starts_with(self.repository().git_dir()) {
            // This fails for the run of another repository.
            self.backend.report(id).await?;
        }
        self.backend.history(id).await
    }

    /// The patch of one child's latest attempt, or of the run's merged result. Before there is one, the
    /// run's patch is each child's in turn, after a line that names the child and says how it stands.
    pub async fn diff(&self, id: &Name, child: Option<&str>) -> Result<Vec<u8>> {
        let report = self.backend.report(id).await?;
        let progress = self.workbench.progress(&report).await?;
        if let (None, Some(commit)) = (child, progress.commit()) {
            return Ok(self.backend.workbench()?.diff(id, progress.order().base(), commit).await?);
        }
        let wanted = match child {
            Some(child) => vec![child_in(&report, child)?],
            None => report.children().iter().collect(),
        };
        let (sessions, mut patch) = (self.sessions(id, &wanted).await?, Vec::new());
        for it in wanted {
            let own = self.patch_of(id, it, sessions.get(it.id())).await?;
            if child.is_none() && !own.is_empty() {
                let standing = if it.is_done() { "has passed" } else { "has not passed" };
                patch
                    .extend(format!("# Not merged: child {}, which {standing}\n", it.id()).bytes());
            }
            patch.extend(own);
        }
        Ok(patch)
    }

    /// The [patch](Self::diff) of each of these children, in order. The run's journal is read
    /// once for all of them, and a patch that cannot be made does not hide the others.
    pub async fn child_diffs(&self, id: &Name, children: &[&str]) -> Result<Vec<Result<Vec<u8>>>> {
        let report = self.backend.report(id).await?;
        let children = children.iter().map(|child| child_in(&report, child));
        let children = children.collect::<Result<Vec<_>>>()?;
        let (sessions, mut patches) = (self.sessions(id, &children).await?, Vec::new());
        for child in children {
            patches.push(self.patch_of(id, child, sessions.get(child.id())).await);
        }
        Ok(patches)
    }

    /// `session` is the child's entry in [`Self::sessions`], if it has one.
    async fn patch_of(
        &self,
        id: &Name,
        child: &Child,
        session: Option<&Payload>,
    ) -> Result<Vec<u8>> {
        match session.and_then(Progress::commits_in).or(Progress::attempt_of(child)?) {
            Some((base, commit)) => Ok(self.backend.workbench()?.diff(id, &base, &commit).await?),
            None => Ok(Vec::new()),
        }
    }

    /// For each child that has stopped half way through an attempt, as for want of money, the result of its
    /// worker's latest session. That is only in the history.
    pub(crate) async fn sessions(
        &self,
        id: &Name,
        children: &[&Child],
    ) -> Result<HashMap<String, Payload>> {
        let half_way = children.iter().filter(|child| child.step() == Some("implement"));
        let (half_way, mut sessions) =
            (HashSet::<_>::from_iter(half_way.map(|it| it.id())), HashMap::new());
        if half_way.is_empty() {
            return Ok(sessions);
        }
        for event in self.backend.history(id).await? {
            if let EventKind::Settled { result: CallResult::Returned(result), .. } = event.kind()
                && let Some(child) = event.child().filter(|child| half_way.contains(child))
                && Progress::commits_in(result).is_some()
            {
                sessions.insert(child.to_owned(), result.clone());
            }
        }
        Ok(sessions)
    }
}

fn child_in<'a>(report: &'a Report, child: &str) -> Result<&'a Child> {
    let found = report.children().iter().find(|it| it.id() == child);
    found.ok_or_else(|| no_child(report.id(), child))
}
