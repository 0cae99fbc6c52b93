//! What Flyball itself knows: runs, proposals and the user's notes.
//!
//! A source's version changes only when there is something new to tell. It never holds a running
//! count or the current time.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::{Fingerprint, ProposalStatus, Timestamp, Usd};
use flyball_coworker::{BoxError, Entry, Inbox, Note, Source, Sources};
use flyball_engine::EventKind;
use flyball_proposals::Query;
use serde_json::{Value, json};

use crate::clock;
use crate::improve::ListedProposal;
use crate::runs::Project;
use crate::views::{ChildStatus, ListedRun, RunStatus, RunView};

/// The kinds that no command may claim.
pub(super) const KINDS: &[&str] =
    &["run", "check", "cost", "proposal", "note", "source", "coworker"];

/// The id of a source that stands for many of its kind.
pub(super) const MANY: &str = "*";
const MAX_OF_A_KIND: usize = 5;
const UNREVIEWED_AFTER: Duration = Duration::from_secs(24 * 3600);
const RECENT_RUNS: usize = 200;
/// A longer series of failures is not reported: it would look new once its first run is no longer
/// recent.
const FAILURES_IN_A_ROW: std::ops::RangeInclusive<usize> = 3..=20;
const USUAL_RUNS: std::ops::RangeInclusive<usize> = 5..=20;
const UNUSUAL_FACTOR: u64 = 3;
const LEAST_UNUSUAL: Usd = Usd::cents(10);
const NEWS_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

type Result<T> = std::result::Result<T, BoxError>;

/// A run's id and creation time. The time tells it from a deleted run that had the same id.
type RunKey = (String, Option<Timestamp>);

pub(super) struct Records {
    project: Project,
    inbox: Inbox,
    /// A run that is over never changes, so it is read once.
    finished: Mutex<HashMap<RunKey, Arc<RunView>>>,
}

#[async_trait]
impl Sources for Records {
    async fn entries(&self) -> Result<Vec<Entry>> {
        let runs: Vec<_> = self.project.list().await?.into_iter().rev().take(RECENT_RUNS).collect();
        self.forget_all_but(&runs);
        let (mut entries, mut ended, mut of_runs) = (unusual_costs(&runs)?, Vec::new(), Vec::new());
        let to_review = self.project.to_review().await?;
        for run in &runs {
            // A run that cannot be read is skipped, so that it does not hide the others. `flyball
            // runs` reports it.
            let Ok(view) = self.view(run).await else { continue };
            let entry = about_run(&self.project, &view, &to_review).await?;
            of_runs.extend(entry.map(|entry| (view.created.as_millis(), entry)));
            ended.extend(
                matches!(view.status, RunStatus::Done | RunStatus::Failed | RunStatus::Waiting)
                    .then_some(view),
            );
        }
        entries.extend(self.summed_up("run", "runs need you.\nSee `flyball runs`.", of_runs)?);
        entries.extend(failing_checks(&ended)?);
        let waiting = "proposals await review.\nSee `flyball proposals list`.";
        entries.extend(self.summed_up("proposal", waiting, self.proposals()?)?);
        for Note { id, text, .. } in self.inbox.notes()? {
            entries
                .push(Entry::new(Source::new("note", id.to_string(), "1")?, text).with_score(0.3));
        }
        Ok(entries)
    }
}

impl Records {
    pub(super) fn new(project: Project, inbox: Inbox) -> Self {
        Self { project, inbox, finished: Mutex::default() }
    }

    fn finished(&self) -> MutexGuard<'_, HashMap<RunKey, Arc<RunView>>> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Drops the views of runs that were deleted or are no longer recent.
    fn forget_all_but(&self, runs: &[ListedRun]) {
        self.finished().retain(|(id, created), _| {
            runs.iter().any(|run| run.id == *id && run.created == *created)
        });
    }

    async fn view(&self, run: &ListedRun) -> Result<Arc<RunView>> {
        let key = (run.id.clone(), run.created);
        if let Some(view) = self.finished().get(&key) {
            return Ok(view.clone());
        }
        let view = Arc::new(RunView::of(&self.project.backend.report(&run.id.parse()?).await?)?);
        self.finished().extend(run.status.is_final().then(|| (key, view.clone())));
        Ok(view)
    }

    /// A review sees only a few entries, so many of one kind would come as message after message. They become one
    /// entry instead, which is new again only when there are many more. Each comes with a number that grows with time.
    fn summed_up(&self, kind: &str, words: &str, all: Vec<(u64, Entry)>) -> Result<Vec<Entry>> {
        let messages = self.inbox.messages()?;
        let sources = messages.iter().flat_map(|message| &message.draft.sources);
        let summaries = sources.filter(|source| source.kind() == kind && source.id() == MANY);
        let mut covered = summaries.filter_map(|source| source.version().parse::<u64>().ok()).max();
        if all.iter().filter(|(order, _)| Some(*order) > covered).count() > MAX_OF_A_KIND {
            covered = all.iter().map(|(order, _)| *order).max();
        }
        let (single, summed): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|(order, _)| Some(*order) > covered);
        let mut entries: Vec<_> = single.into_iter().map(|(_, entry)| entry).collect();
        if let Some((covered, (_, first))) = covered.zip(summed.first()) {
            let source = Source::new(kind, MANY, covered.to_string())?;
            entries.push(Entry::new(source, format!("Several {words}")).with_score(first.score()));
        }
        Ok(entries)
    }

    fn proposals(&self) -> Result<Vec<(u64, Entry)>> {
        let mut entries = Vec::new();
        for listed in self
            .project
            .proposals("")?
            .list(&Query::new().with_status(ProposalStatus::PendingReview))?
        {
            let ListedProposal::Readable { entry, effect, .. } = listed else { continue };
            let (id, state) =
                (entry.id, effect.map_or("untried".to_owned(), |effect| effect.to_string()));
            let summary = entry
                .proposal
                .hypotheses
                .get("summary")
                .and_then(Value::as_str)
                .unwrap_or_default();
            let content = format!(
                "Proposal {id} awaits review ({state}).\nSee `flyball proposals show {id}`. {summary}"
            );
            let source = Source::new("proposal", id.to_string(), state)?;
            entries
                .push((id.unsigned_abs(), Entry::new(source, content.trim_end()).with_score(0.5)));
        }
        Ok(entries)
    }
}

/// What a run needs of a person, if anything.
pub(super) async fn about_run(
    project: &Project,
    view: &RunView,
    to_review: &[RunView],
) -> Result<Option<Entry>> {
    let (id, reason) = (&view.id, view.reason.as_deref().unwrap_or_default());
    let (first_line, is_unreviewed) =
        (reason.lines().next().unwrap_or_default(), to_review.iter().any(|it| it.id == *id));
    // One failure is no news, and a series of them is told of once.
    let mut failed = to_review.iter().filter(|it| it.status == RunStatus::Failed);
    let is_first_of_failures =
        failed.next_back().is_some_and(|it| it.id == *id) && failed.next().is_some();
    let (state, what, why, mark) = match (view.status, &view.questions[..]) {
        (RunStatus::Cancelled, _) => return Ok(None),
        (_, [first, ..]) => {
            // This grows with each new question, and stays as it is when one is answered.
            let history = project.history(&id.parse()?).await?;
            let mut asked = Vec::from_iter(history.iter().filter_map(|event| match event.kind() {
                EventKind::Asked { question, .. } => Some(question),
                _ => None,
            }));
            asked.sort_by_cached_key(|it| {
                view.children.iter().position(|child| Some(&*child.id) == it.child())
            });
            let asked = Vec::from_iter(asked.iter().map(|question| question.id()));
            ("waiting", "waits for your answer", first.text.as_str(), json!(asked))
        }
        (RunStatus::OutOfBudget, _) => {
            ("out_of_budget", "is out of budget", reason, json!(view.budget))
        }
        (RunStatus::Error, _) => ("error", "has stopped with an error", first_line, Value::Null),
        (RunStatus::Interrupted, _) if !view.is_queued && !view.is_new_fork => (
            "interrupted",
            "was interrupted",
            "it has no driver, and a resume goes on",
            Value::Null,
        ),
        (RunStatus::Failed, _) if is_first_of_failures => {
            ("failed", "has failed, and so has a later one", first_line, Value::Null)
        }
        (RunStatus::Done, _)
            if is_unreviewed && clock::now().since(view.created) > UNREVIEWED_AFTER =>
        {
            (
                "unreviewed",
                "waits for your review",
                "its branch is not merged or published",
                Value::Null,
            )
        }
        _ => return Ok(None),
    };
    let version = format!(
        "{state}-{:.8}",
        Fingerprint::of(json!([view.created, mark]).to_string()).to_string()
    );
    let goal: String =
        view.goal.trim().lines().next().unwrap_or_default().chars().take(200).collect();
    let content = format!("Run {id} {what}.\nSee `flyball show {id}`: {why}. Its goal: {goal}");
    Ok(Some(Entry::new(Source::new("run", id, version)?, content).with_score(0.9).with_tag(state)))
}

/// The checks that have failed in each of the latest three runs that had them. `runs` are newest first.
fn failing_checks(runs: &[Arc<RunView>]) -> Result<Vec<Entry>> {
    let commands: BTreeSet<_> =
        runs.iter().flat_map(|run| &run.checks).map(|check| &check.command).collect();
    let mut entries = Vec::new();
    for command in commands {
        let start = format!("`{command}` ");
        let has_failed = |run: &RunView| {
            let unfinished = run.children.iter().filter(|child| child.status != ChildStatus::Done);
            run.checks.iter().any(|check| check.command == *command && check.passed == Some(false))
                || unfinished
                    .flat_map(|child| &child.findings)
                    .any(|finding| finding.message().starts_with(&start))
        };
        let with_it: Vec<_> =
            runs.iter().filter(|run| run.checks.iter().any(|it| it.command == *command)).collect();
        let failures = with_it.iter().take_while(|run| has_failed(run)).count();
        if FAILURES_IN_A_ROW.contains(&failures) {
            let version = with_it
                .get(failures)
                .map_or("always".to_owned(), |run| format!("after-{}", run.id));
            let source =
                Source::new("check", &Fingerprint::of(command).to_string()[..12], version)?;
            let content = format!(
                "The same check keeps failing.\nIn the last {failures} runs, up to {}, `{command}` has not passed.",
                with_it[0].id
            );
            entries.push(Entry::new(source, content).with_score(0.7));
        }
    }
    Ok(entries)
}

/// The runs of the last week that cost three times the median of those before them.
fn unusual_costs(runs: &[ListedRun]) -> Result<Vec<Entry>> {
    let paid = runs.iter().filter_map(|run| Some((run, run.created?, run.spend?.usd())));
    let paid: Vec<_> = paid.filter(|(.., usd)| *usd > Usd::ZERO).collect();
    let (mut entries, now) = (Vec::new(), clock::now());
    for (index, (run, created, usd)) in
        paid.iter().enumerate().filter(|(_, it)| now.since(it.1) < NEWS_FOR)
    {
        let mut before: Vec<_> =
            paid[index + 1..].iter().take(*USUAL_RUNS.end()).map(|(.., usd)| *usd).collect();
        before.sort_unstable();
        let Some(usual) =
            before.get(before.len() / 2).filter(|_| USUAL_RUNS.contains(&before.len()))
        else {
            continue;
        };
        if *usd >= LEAST_UNUSUAL && usd.as_nanos() > usual.as_nanos() * UNUSUAL_FACTOR {
            let content = format!("Run {} has cost {usd}, where {usual} is usual.", run.id);
            entries.push(
                Entry::new(Source::new("cost", &run.id, created.as_millis().to_string())?, content)
                    .with_score(0.6),
            );
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use flyball_workbench::{Environment, Repository};

    use super::*;
    use crate::{AtRisk, TaskFile, Watch};

    #[tokio::test]
    async fn a_run_that_is_no_longer_listed_leaves_the_cache() {
        let (folder, checkouts) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("README"), "").unwrap();
        let environment = Environment::new(std::env::vars_os());
        Repository::create(&folder, environment.clone(), "Start").await.unwrap();
        let project = Project::open(&folder, None, &checkouts, environment).await.unwrap();
        let task = TaskFile::new("Work", ["true"]).unwrap().with_command("touch made").unwrap();
        for id in ["kept", "deleted"] {
            project.start(&id.parse().unwrap(), &task, Watch::new()).await.unwrap();
        }
        let records = Records::new(project.clone(), project.inbox().unwrap());
        let cached = async || {
            records.entries().await.unwrap();
            records.finished().keys().map(|(id, _)| id.clone()).collect::<BTreeSet<_>>()
        };

        assert_eq!(Vec::from_iter(cached().await), ["deleted", "kept"]);
        project.delete(&"deleted".parse().unwrap(), AtRisk::Keep).await.unwrap();
        assert_eq!(Vec::from_iter(cached().await), ["kept"]);
    }
}
