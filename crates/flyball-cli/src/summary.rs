//! `flyball summary`, and the list of repositories that it goes through.

use std::fmt::Write;
use std::path::PathBuf;

use flyball::contracts::{Fingerprint, Spend, Timestamp};
use flyball::engine::pools::{Group, SpendQuery};
use flyball::runtime::{ChildStatus, Error, Project, REPOSITORY_LABEL, RunView};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::args::Options;
use crate::args::morning::SummaryArgs;
use crate::coworker::settings;
use crate::folders::user_state;
use crate::next::Next;
use crate::pools::moment;
use crate::report::{counted, last_fault, local_time, spaced, status_of};
use crate::show::{children_done, fate_of};
use crate::terminal::{headline, plain};

const MAX_CHILDREN_NAMED: usize = 10;

/// A place in which the user has started a run.
#[derive(Serialize, Deserialize)]
struct Known {
    repository: PathBuf,
    state: Option<PathBuf>,
}

#[derive(Serialize)]
struct Night {
    repository: PathBuf,
    /// What its runs have spent in the time that is summed up.
    spend: Spend,
    runs: Vec<Entry>,
    /// Why its runs, or some of them, cannot be read.
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    run: RunView,
    next: Vec<String>,
}

fn folder() -> Option<PathBuf> {
    Some(user_state()?.join("repositories"))
}

/// Notes where a run is kept, for later summaries. A run must not fail for want of that.
pub(crate) fn remember(options: &Options, project: &Project) {
    let state = options.state.as_ref().and_then(|state| state.canonicalize().ok());
    // Linked worktrees share their runs, so they share one entry.
    let name =
        Fingerprint::of(format!("{:?} {state:?}", project.repository().git_dir())).to_string();
    let known =
        serde_json::to_string(&Known { repository: project.repository().root().to_owned(), state });
    if let (Some(folder), Ok(known)) = (folder(), known) {
        let _ = std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join(name), known));
    }
}

pub(crate) async fn execute(options: &Options, args: SummaryArgs) -> Result<(), Error> {
    let since = moment(&args.since, jiff::Timestamp::now(), &jiff::tz::TimeZone::system())?;
    let files = folder().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let known =
        files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok());
    let is_there =
        |it: &Known| it.repository.exists() && it.state.as_ref().is_none_or(|it| it.exists());
    let mut nights = Vec::new();
    for Known { repository, state } in known.filter(is_there) {
        let mut night = Night {
            repository: repository.clone(),
            spend: Spend::ZERO,
            runs: Vec::new(),
            errors: Vec::new(),
        };
        let (checkouts, place) = (options.checkouts.clone(), Default::default());
        let there = Options { repository: Some(repository), state, checkouts, json: false, place };
        if let Err(error) = night.read(&there, since).await {
            night.errors.push(error.to_string());
        }
        nights.extend((!night.runs.is_empty() || !night.errors.is_empty()).then_some(night));
    }
    nights.sort_by(|a, b| a.repository.cmp(&b.repository));

    let runs = || nights.iter().flat_map(|night| &night.runs).map(|entry| &entry.run);
    let spend: Spend = nights.iter().map(|night| night.spend).sum();
    let open = Some(runs().filter(|run| !run.status.is_final()).count()).filter(|open| *open > 0);
    let title = format!(
        "Since {}: {}, for {}{}.",
        local_time(since, "%F %R"),
        counted(runs().count(), "run", "runs"),
        spend.without_tokens(),
        open.map(|open| format!("; {} not over", counted(open, "is", "are"))).unwrap_or_default(),
    );
    let text =
        plain(&nights.iter().fold(format!("{title}\n"), |text, night| text + &night.in_words()));
    options
        .say(&json!({"since": since, "spend": spend, "repositories": nights}), || text.clone())?;

    let Some(command) = args.deliver.filter(|_| !nights.is_empty()) else { return Ok(()) };
    let project = options.project().await?;
    let file = command
        .into_iter()
        .try_fold(settings(&project, None)?, |file, it| file.with_delivery(it))?;
    let sources: Vec<_> =
        runs().map(|run| json!({"kind": "run", "id": run.id, "version": run.status})).collect();
    let id = format!("summary-{:.16}", Fingerprint::of(&text[title.len()..]).to_string());
    project
        .send(&file, &json!({"id": id, "title": title, "message": text, "sources": sources}))
        .await
}

impl Night {
    /// Takes the runs that have begun or spent since then, and any older one that is not over.
    async fn read(&mut self, options: &Options, since: Timestamp) -> Result<(), Error> {
        let (project, next) = (options.project().await?, Next::new(options));
        let root = project.repository().root().to_string_lossy();
        let query = SpendQuery::by(Group::Run).since(since).with_label(REPOSITORY_LABEL, root);
        let rows = project.pools().spend(query).await?;
        for run in project.list().await? {
            let spend = rows.iter().find(|row| row.key() == Some(&run.id)).map(|row| row.spend());
            let is_new = run.created >= Some(since);
            if is_new || spend.is_some() || !run.status.is_final() {
                self.spend += if is_new { run.spend } else { spend }.unwrap_or_default();
                match async { project.view(&run.id.parse()?).await }.await {
                    Ok(run) => self.runs.push(Entry { next: next.commands(&run), run }),
                    Err(error) => self.errors.push(error.to_string()),
                }
            }
        }
        Ok(())
    }

    fn in_words(&self) -> String {
        let mut text = format!("\n{}\n", self.repository.display());
        text.extend(self.errors.iter().map(|error| format!("  error: {}\n", headline(error))));
        for Entry { run, next } in &self.runs {
            let (done, all, spend) =
                (children_done(run), run.children.len(), run.spend.without_tokens());
            let is_revised = self.runs.iter().any(|it| it.run.revises.as_ref() == Some(&run.id));
            let fate = if is_revised { Some("revised") } else { fate_of(run) };
            let fate = fate.map(|fate| format!("; {}: {fate}", run.branch)).unwrap_or_default();
            let _ = writeln!(
                text,
                "  {}: {}; {done} of {all} passed, for {spend}{fate}",
                run.id,
                status_of(run)
            );
            let unfinished = run.children.iter().filter(|child| child.status != ChildStatus::Done);
            for child in unfinished.take(MAX_CHILDREN_NAMED) {
                let why = last_fault(child).map(|it| it.message()).or(child.reason.as_deref());
                let why = why.map(|why| format!(": {}", headline(why))).unwrap_or_default();
                let _ = writeln!(text, "    {}: {}{why}", child.id, spaced(child.status));
            }
            text.extend(
                run.reason
                    .iter()
                    .filter(|_| done == all)
                    .map(|why| format!("    {}\n", headline(why))),
            );
            text.extend(run.pull_requests.iter().map(|url| format!("    {url}\n")));
            text.extend(
                (if run.questions.is_empty() { next.last() } else { next.first() })
                    .filter(|_| !run.status.is_final())
                    .map(|it| format!("    Next: {it}\n")),
            );
        }
        text
    }
}
