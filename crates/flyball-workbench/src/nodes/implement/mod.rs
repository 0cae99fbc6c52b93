//! One attempt at a child: a worker changes the files, and what it leaves is committed.

mod agent;
mod command;
mod draft_commands;
mod file_tools;
mod metered;
mod model;
mod start;

use std::ffi::OsString;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use flyball_contracts::{Brief, Outcome, OutcomeStatus, Task};
use flyball_engine::{Call, Permit};

pub(crate) use self::draft_commands::Recorded;
use self::start::Start;
use super::attempt::COMMAND;
use super::integrate::Reopening;
use super::message::commit_message;
use super::plan::approach_in;
use super::{Attempt, Job, earlier};
use crate::checkout::{Checkout, Pool};
use crate::checks::{CheckResult, hook_in};
use crate::git::{FileChange, Oid};
use crate::model::{Prompt, bullets};
use crate::spec::{Earlier, Role, Sequel, Terms, Worker};
use crate::{Error, ErrorKind, Result};

/// With more changed files than this, an attempt records the rest as one.
const MAX_FILES: usize = 50;

/// An attempt in the making.
struct Work<'a> {
    job: &'a Job,
    task: &'a Task,
    terms: Terms,
    base: Oid,
    /// The commit with the files that the worker is given.
    start: Oid,
    /// What the worker must know of its earlier work, which was made on another base.
    move_note: String,
}

/// How a worker left off.
#[derive(Default)]
struct Ending {
    failure: Option<String>,
    warning: Option<String>,
    output: String,
}

/// How far a worker had got with files that could not be committed.
#[derive(Clone, Copy)]
enum Extent {
    Finished,
    Unfinished,
}

pub(super) async fn implement(job: Job, task: Task) -> Result<Outcome> {
    let attempt = match (job.kept(&job.terms_of(&task)?)?, job.base().await?) {
        (Some(kept), _) => kept,
        (None, Some(base)) => job.work_on(&task, base).await?,
        (None, None) => return Ok(job.cx.outcome(OutcomeStatus::Partial)),
    };
    let status =
        if attempt.failure.is_none() { OutcomeStatus::Success } else { OutcomeStatus::Failure };
    Ok(job.cx.outcome(status).with_trace_ref(&attempt.commit)?.with_payload(&attempt)?)
}

impl Job {
    /// The work that a revision keeps. It is judged again only as a part of the merged result.
    fn kept(&self, terms: &Terms) -> Result<Option<Attempt>> {
        let is_kept =
            |it: &&Earlier| matches!(it.sequel, Sequel::Keep(_)) && self.cx.attempt() == 1;
        let Some(earlier) = terms.earlier.as_ref().filter(is_kept) else { return Ok(None) };
        Ok(Attempt::earlier_in(terms)?.map(|attempt| Attempt {
            kept_from: attempt.kept_from.clone().or(Some(earlier.run.clone())),
            ..attempt
        }))
    }

    async fn work_on(&self, task: &Task, base: Oid) -> Result<Attempt> {
        let last = self.attempt_in(self.cx.output_of("implement")?).await?;
        let is_reopened = self.cx.reopened_with::<Reopening>()?.is_some();
        // A child that passed, and only has to move on top of its siblings, keeps its worker.
        let is_moved = |last: &Attempt| last.base != base && is_reopened;
        let level = last.as_ref().map_or(0, |last| last.level + u32::from(!is_moved(last)));
        let terms = self.frame.terms_at(level, task)?;
        let Start { commit: start, note: move_note, conflicts, original } =
            self.start(&base, last.as_ref(), &terms).await?;
        let mut work = Work { job: self, task, terms, base, start, move_note };
        if let Some(refused) = work.with_refused_message().await? {
            return Ok(refused);
        }
        if let Some(left) = work.unsaved(Extent::Unfinished).await? {
            work.start = left.commit;
        }
        let mut attempt = match (work.unsaved(Extent::Finished).await?, &work.terms.worker) {
            (Some(attempt), _) => attempt,
            (None, Worker::Command(script)) => work.by_command(script).await?,
            (None, Worker::Agent(it)) if it.is_metered() => work.by_metered_agent(it).await?,
            (None, Worker::Agent(agent)) => work.by_agent(agent).await?,
            (None, Worker::Model) => work.by_model().await?,
        };
        let repository = self.repository();
        // A worker that has just taken over has not yet repeated itself.
        let has_same_worker = self.frame.terms_at(level.saturating_sub(1), task)? == work.terms;
        if let Some(last) = last.filter(|last| has_same_worker && fails_alike(last, &attempt)) {
            attempt.is_repeat = repository.has_same_files(&last.commit, &attempt.commit).await?;
        }
        if work.terms.note().is_some()
            && repository.has_same_files(&work.start, &attempt.commit).await?
        {
            attempt.warning.get_or_insert_with(|| "the note led to no change".to_owned());
        }
        Ok(Attempt {
            worker: Some(work.worker_name()?.to_owned()),
            earlier: Attempt::workers_up_to(self.cx.output_of("implement")?)?,
            files: abridged(repository.changes(&attempt.base, &attempt.commit).await?),
            level,
            conflicts,
            original,
            ..attempt
        })
    }
}

/// Digits are left out, since they are mostly times and process ids.
fn fails_alike(one: &Attempt, other: &Attempt) -> bool {
    let words = |it: &Attempt| it.failure.as_ref().map(|why| why.replace(char::is_numeric, ""));
    words(one) == words(other)
}

fn abridged(mut files: Vec<FileChange>) -> Vec<FileChange> {
    if files.len() > MAX_FILES {
        let rest = files.split_off(MAX_FILES - 1);
        let (added, removed) = (rest.iter().map(|it| it.added), rest.iter().map(|it| it.removed));
        let path = format!("{} more files", rest.len());
        files.push(FileChange { path, added: added.sum(), removed: removed.sum() });
    }
    files
}

impl Work<'_> {
    fn worker_name(&self) -> Result<&str> {
        Ok(match &self.terms.worker {
            Worker::Command(_) => COMMAND,
            Worker::Agent(agent) => agent.name(),
            Worker::Model => {
                let usual = self.job.frame.staff.models(Role::Implement).first();
                let name = self.terms.model.as_ref().or(usual);
                name.ok_or_else(|| Error::invalid("no model implements"))?
            }
        })
    }

    /// A failed attempt, if a hook refuses the message that the work would get. No worker could mend
    /// that, so none is paid.
    async fn with_refused_message(&self) -> Result<Option<Attempt>> {
        let mut hooks = self.job.task_checks();
        hooks.retain(|check| hook_in(check).is_some_and(|name| name.ends_with("-msg")));
        if hooks.is_empty() {
            return Ok(None);
        }
        let attempt = self.commit(&format!("{}^{{tree}}", self.start), Ending::default()).await?;
        let pool = self.job.pool();
        let results =
            self.job.check(&pool.reused(&attempt.commit).await?, &hooks, |_| true).await?;
        Ok(results.iter().find_map(CheckResult::failure).map(|why| Attempt {
            failure: Some(format!(
                "the commit's message comes from the goal, so reword that: {why}"
            )),
            ..attempt
        }))
    }

    async fn checkout<'p>(&self, pool: &'p Pool<'p>) -> Result<Checkout<'p>> {
        // Set up for the base, since the last attempt may be what breaks setup.
        let checkout = pool.reused(&self.base).await?;
        if let Some(why) = &checkout.setup_failure {
            if self.base == self.job.frame.base {
                return Err(Error::system(format!("setup failed: {why}")));
            }
            self.job.require_setup().await?;
        }
        if self.start != self.base {
            checkout.switch_to(&self.start).await?;
        }
        Ok(checkout)
    }

    /// An attempt that meets an obstacle, such as a quota, is recorded and stops the run. A resume
    /// makes another, from its files.
    async fn attempt<Fut: Future<Output = Result<Attempt>> + Send>(
        &self,
        checkout: &Checkout<'_>,
        call: impl Fn() -> Call,
        request: &str,
        work: impl Fn(Permit) -> Fut,
    ) -> Result<Attempt> {
        let (bound, is_new) = (self.terms.max_usd.unwrap_or_default(), AtomicBool::new(false));
        loop {
            let work = |permit| {
                is_new.store(true, Ordering::Relaxed);
                work(permit)
            };
            let attempt: Attempt =
                self.job.cx.call(call().metered_tokens(), request, bound, work).await?;
            match attempt.obstacle {
                None => return Ok(attempt),
                Some(why) if is_new.load(Ordering::Relaxed) => return Err(Error::system(why)),
                Some(_) => self.go_on_from(&attempt, checkout).await?,
            }
        }
    }

    async fn go_on_from(&self, attempt: &Attempt, checkout: &Checkout<'_>) -> Result<()> {
        self.job.repository().obtain(&self.job.run, [&attempt.commit]).await?;
        checkout.switch_to(&attempt.commit).await
    }

    fn variables(&self, permit: &Permit) -> Vec<(&str, OsString)> {
        vec![
            ("FLYBALL_RUN", self.job.run.as_str().into()),
            ("FLYBALL_CHILD", self.task.id().into()),
            ("FLYBALL_ATTEMPT", self.job.cx.attempt().to_string().into()),
            ("FLYBALL_MAX_USD", self.terms.max_usd.unwrap_or_default().to_decimal().into()),
            ("FLYBALL_KEY", permit.key().into()),
        ]
    }

    /// If the machine fails here, the worker's files are set aside for a resume to commit.
    async fn commit_files(&self, checkout: &Checkout<'_>, ending: Ending) -> Result<Attempt> {
        let extent = if ending.failure.is_none() { Extent::Finished } else { Extent::Unfinished };
        let error = match self.try_to_commit(checkout, ending).await {
            Ok(attempt) => return Ok(attempt),
            Err(error) => error,
        };
        match checkout.pool.set_aside(checkout, &self.name(extent)).await {
            Ok(files) => Err(not_committed(&error, &files)),
            Err(_) => Err(error),
        }
    }

    /// The attempt that was set aside, which is not paid for again. Its files stay until the run is
    /// over, so this needs no record.
    async fn unsaved(&self, extent: Extent) -> Result<Option<Attempt>> {
        let pool = self.job.pool();
        let Some(checkout) = pool.unsaved(&self.name(extent)).await? else { return Ok(None) };
        let attempt = self.try_to_commit(&checkout, Ending::default()).await;
        attempt.map(Some).map_err(|error| not_committed(&error, &checkout.tree()))
    }

    /// The name under which uncommitted files are set aside. It differs for each attempt at each
    /// child.
    fn name(&self, extent: Extent) -> String {
        let kind = match extent {
            Extent::Finished => "whole",
            Extent::Unfinished => "part",
        };
        format!("{}-{}-{kind}", self.task.id(), self.job.cx.attempt())
    }

    async fn try_to_commit(&self, checkout: &Checkout<'_>, ending: Ending) -> Result<Attempt> {
        match checkout.snapshot().await {
            Ok(tree) => self.commit(&tree, ending).await,
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let failure = Some(format!("the files cannot be stored: {error}"));
                self.commit(&format!("{}^{{tree}}", self.base), Ending { failure, ..ending }).await
            }
            Err(error) => Err(error),
        }
    }

    async fn commit(&self, tree: &str, ending: Ending) -> Result<Attempt> {
        let (job, base, Ending { failure, warning, output }) =
            (self.job, self.base.clone(), ending);
        let (message, made) = (commit_message(&job.run, self.task, None), job.cx.now());
        let commit = job.repository().commit(tree, &[&base], &message, made).await?;
        job.repository().pin(&job.run, &commit).await?;
        let output = if failure.is_none() { output } else { String::new() };
        Ok(Attempt { base, commit, failure, warning, output, made, ..Attempt::default() })
    }

    /// What a command reads on its standard input.
    fn briefing(&self) -> Result<String> {
        let plan: Brief = earlier(&self.job.cx, "plan")?;
        let mut text = format!("{}\n", self.task.goal());
        let parts = [
            ("Plan", approach_in(&plan).unwrap_or_default()),
            ("Guidance", self.job.guidance(Role::Implement)),
            ("Findings so far", &bullets(self.findings())),
            ("Your earlier work", &self.move_note),
        ];
        for (title, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
            let _ = write!(text, "\n{title}:\n{}\n", part.trim_end());
        }
        Ok(text)
    }

    /// What a model or an agent is told.
    fn prompt(&self) -> Result<Prompt> {
        let (job, plan): (_, Brief) = (self.job, earlier(&self.job.cx, "plan")?);
        let checks = job.checks_of(self.task)?.into_iter().filter(|(_, is_required)| *is_required);
        Ok(job
            .task_prompt(Role::Implement)?
            .with("Plan", approach_in(&plan).unwrap_or_default())
            .with("Goal of your part", self.task.goal())
            .with("Checks that your part must pass", bullets(checks.map(|(command, _)| command)))
            .with("Faults of earlier attempts, oldest first", bullets(self.findings()))
            .with("Your earlier work", &self.move_note))
    }

    /// A person's note on the work of an earlier run, and then what the gates of this one have found.
    fn findings(&self) -> impl Iterator<Item = String> {
        let note = self.terms.note().map(str::to_owned);
        note.into_iter().chain(self.job.cx.findings().iter().map(ToString::to_string))
    }
}

fn not_committed(error: &Error, files: &std::path::Path) -> Error {
    Error::system(format!(
        "the work cannot be committed; it is kept in {}, and a resume commits it at no cost: {error}",
        files.display()
    ))
}
