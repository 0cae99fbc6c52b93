//! Opening and updating pull requests.

use std::fmt;

use flyball_engine::{Report, Status};
use flyball_workbench::{Name, Order, Progress};
use serde::Serialize;
use serde_json::json;

use super::Series;
use super::branches::{Branches, Caution};
use crate::forge::{Forge, ORIGIN, PullRequest};
use crate::runs::{PUBLISHED, Project};
use crate::views::RunView;
use crate::{Error, ErrorKind, Result};

const MAX_TITLE_CHARS: usize = 120;
const MERGED: &str = "it is merged";

/// How a run is published. By default it is one pull request on `origin`, into the branch that the run began from.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PublishOptions {
    remote: Option<String>,
    target: Option<String>,
    is_for_each: bool,
    caution: Caution,
}

impl PublishOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pushes to another remote.
    pub fn with_remote(self, remote: impl Into<String>) -> Self {
        Self { remote: Some(remote.into()), ..self }
    }

    /// Asks for a merge into another branch.
    pub fn with_target(self, branch: impl Into<String>) -> Self {
        Self { target: Some(branch.into()), ..self }
    }

    /// Opens one pull request for each child. Each is checked alone first.
    pub fn for_each_child(self) -> Self {
        Self { is_for_each: true, ..self }
    }

    /// Goes on where that is probably a mistake: someone else has pushed to a branch, a revision or the other kind of
    /// request is published already, or a check that failed at baseline still fails.
    pub fn forced(self) -> Self {
        Self { caution: Caution::Waived, ..self }
    }

    fn remote(&self) -> &str {
        self.remote.as_deref().unwrap_or(ORIGIN)
    }
}

/// What has become of one pull request.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// Its child, unless it is for the whole run.
    pub child: Option<String>,
    /// Its branch on the remote.
    pub branch: String,
    /// What was done.
    pub status: PublishedStatus,
    /// Its address, if there is one.
    pub url: Option<String>,
    /// Why it was skipped or has failed, and what to do then.
    pub reason: Option<String>,
}

/// What was done about a pull request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PublishedStatus {
    /// It is new.
    Opened,
    /// Its commits or its text were replaced.
    Updated,
    /// It was as it should be.
    Unchanged,
    /// Its child was dropped.
    Closed,
    /// There is nothing to publish.
    Skipped,
    /// It could not be published.
    Failed,
}

impl fmt::Display for PublishedStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What all the pull requests of one publishing share.
struct Publisher<'a> {
    project: &'a Project,
    report: &'a Report,
    forge: &'a Forge<'a>,
    branches: &'a Branches<'a>,
    series: Series,
    options: &'a PublishOptions,
    target: &'a str,
    target_tip: &'a str,
    describe: &'a (dyn Fn(&RunView) -> String + Sync),
}

impl Project {
    /// Pushes what a stopped run has passed, and opens or updates its pull requests. A revision takes over those of
    /// the run that it revises, and closes those of the children that it drops. It calls no model.
    ///
    /// `describe` writes a request's text, from a view that has only what is in that request. One request that
    /// fails holds back no other.
    pub async fn publish(
        &self,
        id: &Name,
        options: &PublishOptions,
        describe: impl Fn(&RunView) -> String + Sync,
    ) -> Result<Vec<Published>> {
        let busy = |why: String| Error::new(ErrorKind::Busy, why).with_hint("wait for it");
        let _lock =
            self.try_lock("publish")?.ok_or_else(|| busy("a run is being published".into()))?;
        let report = &self.backend.report(id).await?;
        if report.status() == Status::Running {
            return Err(busy(format!("run `{id}` is still running")));
        }
        let (order, remote) = (Order::current(report)?, options.remote());
        let forge = &Forge::of(self.repository(), remote).await?;
        forge.require_login()?;
        let usual = forge.default_branch().await?;
        let branches = &Branches::of(self.repository(), forge, remote).await?;
        let target = options.target.as_deref().or(branches.base_of(&order)).unwrap_or(&usual);
        let target_tip = branches.fetch_target(target, report.id(), &order).await?;
        let series = Series::of(report, &order, forge).await?;
        if options.caution == Caution::Usual {
            self.check_is_latest(id).await?;
            series.check_kind(options.is_for_each)?;
        }
        let mut publisher = Publisher {
            project: self,
            report,
            forge,
            branches,
            series,
            options,
            target,
            target_tip,
            describe: &describe,
        };

        let mut all = Vec::new();
        match options.is_for_each {
            true => {
                for child in report.children() {
                    all.push(publisher.publish(Some(child.id())).await);
                }
            }
            false => all.push(publisher.publish(None).await),
        }
        for child in order.lineage().iter().flat_map(|lineage| &lineage.dropped) {
            all.extend(publisher.close(child).await?);
        }
        let live = all
            .iter()
            .filter(|it| !matches!(it.status, PublishedStatus::Closed | PublishedStatus::Failed));
        let urls: Vec<_> = live.filter_map(|it| it.url.as_deref()).collect();
        self.repository().record(id, PUBLISHED, order.base(), &urls.join("\n")).await?;
        if report.status().is_final() {
            self.workbench.remove_checkouts(id).await?;
        }
        Ok(all)
    }

    /// Publishing a run would undo a revision of it that is published.
    async fn check_is_latest(&self, id: &Name) -> Result<()> {
        for revision in self.revisions_of(id).await?.iter().rev() {
            if self.repository().recorded(revision, PUBLISHED).await?.is_some() {
                return Err(Error::input(format!(
                    "run `{id}` has a revision that is published, and this would undo it"
                ))
                .with_hint(format!("publish `{revision}`, or pass --force")));
            }
        }
        Ok(())
    }
}

impl Publisher<'_> {
    async fn publish(&mut self, child: Option<&str>) -> Published {
        let branch = self.series.branch_of(child);
        let (status, reason) = match self.try_to_publish(child, &branch).await {
            Ok(Ok(status)) => (status, None),
            Ok(Err(why)) => (PublishedStatus::Skipped, Some(why)),
            Err(error) => (PublishedStatus::Failed, Some(error.to_string())),
        };
        let url = self.series.request(&branch).map(|it| it.html_url.clone());
        Published { child: child.map(str::to_owned), branch, status, url, reason }
    }

    /// The inner error says why there is nothing to publish.
    async fn try_to_publish(
        &mut self,
        child: Option<&str>,
        branch: &str,
    ) -> Result<Result<PublishedStatus, String>> {
        let over = self.series.request(branch).filter(|it| !it.is_open());
        match over.map(PullRequest::is_merged) {
            Some(false) => {
                return Ok(Err("it was closed; reopen it to have it updated".to_owned()));
            }
            Some(true) if child.is_some() => return Ok(Err(MERGED.to_owned())),
            // More children may have passed since the whole was merged.
            _ => {}
        }
        let mut view = match self.result(child).await? {
            Ok(view) => view,
            Err(why) => return Ok(Err(why)),
        };
        let commit = view.commit.clone().unwrap_or_default();
        if self.project.repository().has_change(self.target_tip, &view.base, &commit).await? {
            return Ok(Err(MERGED.to_owned()));
        }
        self.check_is_mergeable(&view, &commit, child).await?;
        let (tip, is_pushed) =
            self.branches.push(branch, &commit, &view.base, self.options.caution).await?;
        // The commit that is there already has the same files, so the checks hold for it too.
        (view.branch, view.commit) = (branch.to_owned(), Some(tip));
        let (title, body) = (self.title(&view, &commit, child).await?, (self.describe)(&view));
        let Some(request) = self.series.open_request(branch) else {
            return self.open(branch, &title, &body).await.map(Ok);
        };
        let mut changes = json!({"title": title, "body": body});
        let is_retargeted = self.options.target.is_some() && request.target() != self.target;
        if is_retargeted {
            changes["base"] = self.target.into();
        }
        let is_edited = is_retargeted
            || request.title != title
            || request.body.as_deref().map(str::trim) != Some(body.trim());
        if is_edited {
            self.forge.edit(request, changes).await?;
        }
        Ok(Ok(if is_pushed || is_edited {
            PublishedStatus::Updated
        } else {
            PublishedStatus::Unchanged
        }))
    }

    /// The run with only what is to be in the request, or why that is nothing.
    async fn result(&self, child: Option<&str>) -> Result<Result<RunView, String>> {
        let (workbench, report) = (&self.project.workbench, self.report);
        let progress = match report.children().iter().find(|it| Some(it.id()) == child) {
            Some(child) if !child.is_done() => {
                return Ok(Err(format!("it has not passed: {}", child.state())));
            }
            Some(child) => workbench.progress_alone(report, child).await?,
            None => workbench.progress_of_passed(report).await?,
        };
        let mut view = RunView::with(report, &progress)?;
        let is_in = |view: &RunView| {
            view.children.iter().any(|it| it.is_on_branch && child.is_none_or(|id| it.id == id))
        };
        if let Some(fault) = fault_of(&progress)
            .or((child.is_some() && !is_in(&view)).then(|| progress.notes().join("; ")))
        {
            return Err(Error::input(format!("it does not pass by itself: {fault}")).with_hint(
                format!(
                    "publish the run as one request, or mend it with `flyball revise {} --redo`",
                    report.id()
                ),
            ));
        }
        if !view.has_changes() {
            return Ok(Err("there is no change that has passed".to_owned()));
        }
        let failing = view.checks.iter().find(|check| check.passed == Some(false));
        if let Some(check) = failing.filter(|_| self.options.caution == Caution::Usual) {
            return Err(Error::input(format!(
                "`{}` fails with it, as it did before",
                check.command
            ))
            .with_hint("to publish it all the same, pass --force"));
        }
        if child.is_some() {
            view.children.retain(|it| it.is_on_branch);
            (view.plan, view.ballots) = (None, Vec::new());
            view.goal = view.children.last().map(|it| it.goal.clone()).unwrap_or_default();
            view.spend = view.children.iter().map(|it| it.spend).sum();
        }
        Ok(Ok(view))
    }

    async fn check_is_mergeable(
        &self,
        view: &RunView,
        commit: &str,
        child: Option<&str>,
    ) -> Result<()> {
        let paths = self.project.repository().conflicts(self.target_tip, commit).await?;
        if paths.is_empty() {
            return Ok(());
        }
        let onto = format!("{}/{}", self.options.remote(), self.target);
        let why = format!(
            "{} conflicts with {onto} in {}",
            child.unwrap_or("the result"),
            paths.join(", ")
        );
        Err(Error::input(why)
            .with_hint(format!("run `flyball revise {} --onto {onto}`, and publish that", view.id)))
    }

    /// The subject of the commit, if there is only one to tell of, and otherwise the run's goal.
    async fn title(&self, view: &RunView, commit: &str, child: Option<&str>) -> Result<String> {
        let title = match child.is_some()
            || view.children.iter().filter(|it| it.is_on_branch).count() == 1
        {
            true => {
                let subject =
                    ["rev-list", "--no-commit-header", "--max-count=1", "--format=%s", commit];
                self.project.repository().git_as_user(&subject, "", &[]).await?
            }
            false => view.goal.trim().lines().next().unwrap_or_default().to_owned(),
        };
        Ok(title.chars().take(MAX_TITLE_CHARS).collect::<String>().trim().to_owned())
    }

    async fn open(&mut self, branch: &str, title: &str, body: &str) -> Result<PublishedStatus> {
        match self.forge.open(branch, self.target, title, body).await {
            Ok(request) => self.series.requests.insert(0, request),
            Err(error) => {
                // The forge may have made it all the same, or for an earlier try that was cut off.
                self.series.requests = self.forge.pull_requests_since(self.series.began).await?;
                self.series.open_request(branch).ok_or(error)?;
            }
        }
        Ok(PublishedStatus::Opened)
    }

    async fn close(&self, child: &str) -> Result<Option<Published>> {
        let branch = self.series.branch_of(Some(child));
        let Some(request) = self.series.open_request(&branch) else {
            return Ok(None);
        };
        self.forge.edit(request, json!({"state": "closed"})).await?;
        let (url, status) = (Some(request.html_url.clone()), PublishedStatus::Closed);
        Ok(Some(Published { child: Some(child.to_owned()), branch, status, url, reason: None }))
    }
}

/// How a result does worse than its base, if it does.
fn fault_of(progress: &Progress) -> Option<String> {
    let mut pairs = progress.baseline().iter().zip(progress.checks());
    let broken = pairs.find_map(|(before, after)| after.failure().filter(|_| before.passed()));
    let lost = progress.objections().first().filter(|_| progress.is_partial());
    broken.map(str::to_owned).or(lost.cloned())
}
