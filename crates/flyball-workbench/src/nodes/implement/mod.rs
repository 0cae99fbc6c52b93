//! One attempt at a child: a worker changes the files, and what it leaves is committed.

mod agent;
mod command;
mod draft_commands;
mod file_tools;
mod metered;
mod model;

use std::ffi::OsString;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use flyball_contracts::{Brief, Outcome, OutcomeStatus, Spend, Task, Timestamp};
use flyball_engine::{Call, Child, Permit};
use serde::{Deserialize, Serialize};

pub(crate) use self::draft_commands::Recorded;
use super::integrate::Reopening;
use super::plan::approach_in;
use super::{Job, earlier};
use crate::checkout::{Checkout, Pool};
use crate::git::{Merge, Oid};
use crate::model::{Prompt, bullets};
use crate::spec::{Role, Terms, Worker, protect};
use crate::{Error, ErrorKind, Result};

/// The payload of implement's outcome. It has none if the children that this one comes after
/// conflict with each other: integrate sorts those out, and then reopens this one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attempt {
    pub(crate) base: Oid,
    /// All of the child's work so far, as one commit on `base`.
    pub(crate) commit: Oid,
    pub(super) failure: Option<String>,
    pub(super) warning: Option<String>,
    /// Why the worker could not work, if that is not the work's fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    /// If the worker was stopped for want of money, the least that its next request needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    need: Option<Spend>,
    /// What the worker printed, if it succeeded. Otherwise the output is part of `failure`.
    pub(crate) output: String,
    /// The date of `commit` and of its copies, so that stacking it again gives the same commit.
    pub(super) made: Timestamp,
    /// The name of the model or the agent that made it, or `command`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    worker: Option<String>,
    /// The same for each earlier attempt, with its cost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<(String, Spend)>,
}

impl Attempt {
    pub(crate) fn of_child(child: &Child) -> Result<Option<Self>> {
        Self::of(child.output_of("implement")?)
    }

    /// Who made each attempt up to the one with this outcome, and what each cost.
    pub(crate) fn workers_up_to(outcome: Option<Outcome>) -> Result<Vec<(String, Spend)>> {
        let cost = outcome.as_ref().map(|outcome| outcome.cost().spend()).unwrap_or_default();
        let Some(Self { mut earlier, worker, .. }) = Self::of(outcome)? else {
            return Ok(Vec::new());
        };
        earlier.extend(worker.map(|worker| (worker, cost)));
        Ok(earlier)
    }

    pub(super) fn of(outcome: Option<Outcome>) -> Result<Option<Self>> {
        Ok(outcome.map(|outcome| outcome.payload()).transpose()?.flatten())
    }
}

/// An attempt in the making.
struct Work<'a> {
    job: &'a Job,
    task: &'a Task,
    terms: Terms,
    base: Oid,
    /// The commit with the files that the worker is given.
    start: Oid,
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
    let Some(base) = job.base().await? else { return Ok(job.cx.outcome(OutcomeStatus::Partial)) };
    let start = job.attempt_to_build_on(&base).await?.unwrap_or_else(|| base.clone());
    let terms = job.frame.terms_at(job.cx.attempt(), job.terms_of(&task)?);
    let mut work = Work { job: &job, task: &task, terms, base, start };
    if let Some(left) = work.unsaved(Extent::Unfinished).await? {
        work.start = left.commit;
    }
    let attempt = match (work.unsaved(Extent::Finished).await?, &work.terms.worker) {
        (Some(attempt), _) => attempt,
        (None, Worker::Command(script)) => work.by_command(script).await?,
        (None, Worker::Agent(agent)) if agent.is_metered() => work.by_metered_agent(agent).await?,
        (None, Worker::Agent(agent)) => work.by_agent(agent).await?,
        (None, Worker::Model) => work.by_model().await?,
    };
    let earlier = Attempt::workers_up_to(job.cx.output_of("implement")?)?;
    let attempt = Attempt { worker: Some(work.worker_name()?.to_owned()), earlier, ..attempt };
    let status =
        if attempt.failure.is_none() { OutcomeStatus::Success } else { OutcomeStatus::Failure };
    Ok(job.cx.outcome(status).with_trace_ref(&attempt.commit)?.with_payload(&attempt)?)
}

impl Job {
    /// The commit that this child starts from, or `None` if those that it comes after conflict.
    async fn base(&self) -> Result<Option<Oid>> {
        if let Some(Reopening { base, merged }) = self.cx.reopened_with()? {
            self.repository().obtain(&self.run, merged.iter().chain([&base])).await?;
            return Ok(Some(base));
        }
        self.obtain_work_of(self.cx.after()).await?;
        let mut base = None::<Oid>;
        for sibling in self.cx.after() {
            let Some(Attempt { commit, made, .. }) = Attempt::of_child(sibling)? else {
                return Ok(None);
            };
            base = Some(match base {
                None => commit,
                Some(base) => match self.repository().merge(&base, &commit).await? {
                    Merge::Clean(tree) => {
                        self.repository().commit(&tree, &[&base, &commit], "Merge", made).await?
                    }
                    Merge::Conflict(_) => return Ok(None),
                },
            });
        }
        Ok(Some(base.unwrap_or_else(|| self.frame.base.clone())))
    }

    /// A retry goes on from the last attempt, unless that was on another base or is tainted.
    async fn attempt_to_build_on(&self, base: &str) -> Result<Option<Oid>> {
        let Some(last) = self.attempt_in(self.cx.output_of("implement")?).await? else {
            return Ok(None);
        };
        let protected = protect::matcher(&self.frame.rules.protect)?;
        let changes = self.repository().changes(&last.base, &last.commit).await?;
        let is_tainted = changes.iter().any(|change| protected.is_match(&change.path));
        // A merged base is made anew for each attempt, so compare its files and not its id.
        let is_moved =
            last.base != base && !self.repository().changes(&last.base, base).await?.is_empty();
        if !is_tainted && !is_moved {
            return Ok(Some(last.commit));
        }
        Ok(self.cx.reopened_with::<Reopening>()?.and_then(|reopening| reopening.merged))
    }
}

impl Work<'_> {
    fn worker_name(&self) -> Result<&str> {
        Ok(match &self.terms.worker {
            Worker::Command(_) => "command",
            Worker::Agent(agent) => agent.name(),
            Worker::Model => {
                let usual = self.job.frame.staff.models(Role::Implement).first();
                let name = self.terms.model.as_ref().or(usual);
                name.ok_or_else(|| Error::invalid("no model implements"))?
            }
        })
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
        let (message, made) = (job.commit_message(self.task), job.cx.now());
        let commit = job.repository().commit(tree, &[&base], &message, made).await?;
        job.repository().pin(&job.run, &commit).await?;
        let output = if failure.is_none() { output } else { String::new() };
        let (obstacle, need, worker, earlier) = Default::default();
        Ok(Attempt {
            base,
            commit,
            failure,
            warning,
            obstacle,
            need,
            output,
            made,
            worker,
            earlier,
        })
    }

    /// What a command reads on its standard input.
    fn briefing(&self) -> Result<String> {
        let plan: Brief = earlier(&self.job.cx, "plan")?;
        let mut text = format!("{}\n", self.task.goal());
        let parts = [
            ("Plan", approach_in(&plan).unwrap_or_default()),
            ("Guidance", self.job.guidance(Role::Implement)),
            ("Findings so far", &bullets(self.job.cx.findings())),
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
            .with("Faults of earlier attempts, oldest first", bullets(job.cx.findings())))
    }
}

fn not_committed(error: &Error, files: &std::path::Path) -> Error {
    Error::system(format!(
        "the work cannot be committed; it is kept in {}, and a resume commits it at no cost: {error}",
        files.display()
    ))
}
