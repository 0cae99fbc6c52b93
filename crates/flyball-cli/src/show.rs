//! The commands that look at runs: `runs`, `show`, `log` and `diff`.

use std::collections::HashSet;
use std::io::IsTerminal;

use flyball::contracts::Spend;
use flyball::runtime::{ChildStatus, Error, ErrorKind, ListedRun, Project, RunStatus, RunView};
use flyball::workbench::Name;
use serde::Serialize;
use serde_json::json;

use crate::args::Options;
use crate::log;
use crate::markdown::Markdown;
use crate::next::Next;
use crate::report::{ChildReport, local_time, special_status};
use crate::spending::Spending;
use crate::terminal::{headline, plain, print, table, tell};

/// A row's details take a journal and a few calls of git, so older runs are listed without them.
const RUNS_IN_DETAIL: usize = 100;

type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    run: ListedRun,
    #[serde(flatten)]
    details: Option<Details>,
}

#[derive(Serialize)]
struct Details {
    goal: String,
    children: usize,
    children_done: usize,
    /// How its branch stands, in a word.
    result: Option<&'static str>,
    branch: Option<String>,
}

/// What has become of a run's result.
pub(crate) fn fate_of(run: &RunView) -> Option<&'static str> {
    Some(match run.has_changes().then_some(run)? {
        run if run.is_merged => "merged",
        run if !run.pull_requests.is_empty() => "published",
        run if run.branch_is_deleted => "deleted",
        run if run.branch_moved_to.is_some() => "moved",
        run => run.branch_commit().map(|_| "to review")?,
    })
}

pub(crate) fn children_done(run: &RunView) -> usize {
    run.children.iter().filter(|child| child.status == ChildStatus::Done).count()
}

impl Options {
    pub(crate) async fn runs(&self) -> Result {
        let (project, mut rows) = (self.project().await?, Vec::new());
        let mut revised = HashSet::new();
        for (age, run) in project.list().await?.into_iter().rev().enumerate() {
            revised.extend(run.revises.clone());
            let view = match run.id.parse() {
                Ok(id) if age < RUNS_IN_DETAIL => project.view(&id).await.ok(),
                _ => None,
            };
            let details = view.map(|view| Details {
                children: view.children.len(),
                children_done: children_done(&view),
                result: if revised.contains(&run.id) { Some("revised") } else { fate_of(&view) },
                branch: view.branch_commit().map(|_| view.branch.clone()),
                goal: view.goal,
            });
            rows.push(Row { run, details });
        }
        rows.reverse();
        self.say(&rows, || {
            let total: Spend = rows.iter().filter_map(|row| row.run.spend).sum();
            let last = ["Total", "", "", &total.to_string(), "", "", "", ""].map(str::to_owned);
            let headings =
                ["RUN", "STATUS", "STARTED", "SPENT", "DONE", "BRANCH", "RESULT", "GOAL"];
            table(headings, rows.iter().map(Row::cells).chain((rows.len() > 1).then_some(last)))
        })
    }

    pub(crate) async fn show(&self, id: Option<Name>, child: Option<&str>) -> Result {
        let project = self.project().await?;
        let id = &self.named_or_latest(&project, id).await?;
        let (run, next) = (project.view(id).await?, Next::new(self));
        if let Some(child) = child {
            let child = run.child(child)?;
            return self.say(child, || ChildReport(child).to_string());
        }
        let is_undelivered = self.place.temporal.is_some()
            && run.status == RunStatus::Done
            && !project.repository().has_branch(id).await?;
        if !is_undelivered {
            return self.report(&run);
        }
        tell("note: the branch is not in this repository yet; `resume` fetches it");
        self.report_with(&run, &[next.fetching(format_args!("resume {id}"))])
    }

    pub(crate) async fn markdown(&self, id: Option<Name>) -> Result {
        let project = self.project().await?;
        let id = self.named_or_latest(&project, id).await?;
        let (view, events) = (project.view(&id).await?, project.history(&id).await?);
        let text = Markdown { run: &view, spending: &Spending::of(&events) }.to_string();
        self.say(&json!({"id": id, "markdown": text}), || text.clone())
    }

    pub(crate) async fn log(&self, id: &Name, child: Option<&str>) -> Result {
        let project = self.project().await?;
        let mut events = project.history(id).await?;
        if let Some(child) = child {
            project.view(id).await?.child(child)?;
            events.retain(|event| event.child() == Some(child));
        }
        self.say(&events, || log::render(&events))
    }

    pub(crate) async fn diff(&self, id: &Name, child: Option<&str>) -> Result {
        let patch = self.project().await?.diff(id, child).await?;
        let text = String::from_utf8_lossy(&patch);
        match self.json || std::io::stdout().is_terminal() {
            true => self.say(&json!({"id": id, "child": child, "diff": text}), || plain(&text)),
            // The patch is printed byte for byte, so that `git apply` takes it.
            false => print(&patch),
        }
    }

    pub(crate) async fn stat(&self, id: &Name, child: Option<&str>) -> Result {
        let run = self.project().await?.view(id).await?;
        let children = match child {
            Some(child) => vec![run.child(child)?],
            None => {
                run.children.iter().filter(|it| it.is_on_branch || run.commit.is_none()).collect()
            }
        };
        let files: Vec<_> = children
            .iter()
            .flat_map(|child| child.files.iter().map(|file| (&child.id, file)))
            .collect();
        let json = files.iter().map(|(child, it)| json!({"child": child, "path": it.path, "added": it.added, "removed": it.removed}));
        self.say(&json!({"id": id, "child": child, "files": Vec::from_iter(json)}), || {
            let rows = files.iter().map(|(child, it)| {
                [
                    child.to_string(),
                    format!("+{}", it.added),
                    format!("-{}", it.removed),
                    it.path.clone(),
                ]
            });
            table(["CHILD", "ADDED", "REMOVED", "FILE"], rows)
        })
    }

    async fn named_or_latest(&self, project: &Project, id: Option<Name>) -> Result<Name> {
        let none = |why| Error::new(ErrorKind::NotFound, why);
        match id {
            Some(id) => Ok(id),
            None if self.place.temporal.is_some() => {
                Err(none("no run is named").with_hint("give its id"))
            }
            None => match project.list().await?.pop() {
                Some(latest) => Ok(latest.id.parse()?),
                None => Err(none("there is no run yet").with_hint("`flyball run` starts one")),
            },
        }
    }
}

impl Row {
    fn cells(&self) -> [String; 8] {
        let (Self { run, .. }, details) = (self, self.details.as_ref());
        [
            Some(run.id.clone()),
            special_status(run.is_new_fork, run.is_queued).or(Some(run.status.to_string())),
            run.created.map(|at| local_time(at, "%F %T")),
            run.spend.map(|spend| spend.to_string()),
            details.map(|it| format!("{}/{}", it.children_done, it.children)),
            details.and_then(|it| it.branch.clone()),
            details.and_then(|it| it.result.map(str::to_owned)),
            details.map(|it| headline(&it.goal)).or(run.error.clone()),
        ]
        .map(Option::unwrap_or_default)
    }
}
