//! One attempt at a child: a command runs in a checkout, and what it leaves is committed.

use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use flyball_contracts::{Outcome, OutcomeStatus, Spend, Task, Timestamp, Usd};
use flyball_engine::{Call, Child, Permit};
use serde::{Deserialize, Serialize};

use super::Job;
use crate::checkout::Checkout;
use crate::git::Oid;
use crate::part::Worker;
use crate::repository::Merge;
use crate::{Error, Result, protect};

const MAX_USAGE_BYTES: u64 = 64 << 10;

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
    /// What the command printed, if it succeeded. A failure holds its own.
    pub(crate) output: String,
    /// The date of `commit` and of its copies, so that stacking it again gives the same commit.
    pub(super) made: Timestamp,
}

impl Attempt {
    pub(crate) fn of_child(child: &Child) -> Result<Option<Self>> {
        Self::of(child.output_of("implement")?)
    }

    fn of(outcome: Option<Outcome>) -> Result<Option<Self>> {
        Ok(outcome.map(|outcome| outcome.payload()).transpose()?.flatten())
    }
}

pub(super) async fn implement(job: Job<'_>, task: Task) -> Result<Outcome> {
    let Some(base) = job.base().await? else { return Ok(job.cx.outcome(OutcomeStatus::Partial)) };
    let pool = job.pool();
    // Set up for the base, since the last attempt may be what breaks setup.
    let checkout = pool.reused(&base).await?;
    if let Some(why) = &checkout.setup_failure {
        if base == job.frame.base {
            return Err(Error::system(format!("setup failed: {why}")));
        }
        job.require_setup().await?;
    }
    if let Some(last) = job.attempt_to_build_on(&base).await? {
        checkout.switch_to(&last).await?;
    }

    let worker: Worker = task.payload()?;
    let (call, bound) = (Call::new("command").metered_tokens(), worker.max_usd.unwrap_or_default());
    let work = |permit| job.attempt(&checkout, &task, &worker, &base, permit);
    let attempt: Attempt = job.cx.call(call, &worker.run, bound, work).await?;
    let status =
        if attempt.failure.is_none() { OutcomeStatus::Success } else { OutcomeStatus::Failure };
    Ok(job.cx.outcome(status).with_trace_ref(&attempt.commit)?.with_payload(&attempt)?)
}

impl Job<'_> {
    /// The commit that this child starts from, or `None` if those that it comes after conflict.
    async fn base(&self) -> Result<Option<Oid>> {
        if let Some(base) = self.cx.reopened_with()? {
            return Ok(Some(base));
        }
        let mut base = None::<Oid>;
        for sibling in self.cx.after() {
            let Some(Attempt { commit, made, .. }) = Attempt::of_child(sibling)? else {
                return Ok(None);
            };
            base = Some(match base {
                None => commit,
                Some(base) => match self.repository.merge(&base, &commit).await? {
                    Merge::Clean(tree) => {
                        self.repository.commit(&tree, &[&base, &commit], "Merge", made).await?
                    }
                    Merge::Conflict(_) => return Ok(None),
                },
            });
        }
        Ok(Some(base.unwrap_or_else(|| self.frame.base.clone())))
    }

    /// A retry goes on from the last attempt, unless that was on another base or is tainted.
    async fn attempt_to_build_on(&self, base: &str) -> Result<Option<Oid>> {
        let Some(last) = Attempt::of(self.cx.output_of("implement")?)? else { return Ok(None) };
        let protected = protect::matcher(&self.frame.rules.protect)?;
        let changes = self.repository.changes(&last.base, &last.commit).await?;
        let is_tainted = changes.iter().any(|change| protected.is_match(&change.path));
        // A merged base is made anew for each attempt, so compare its files and not its id.
        let is_moved =
            last.base != base && !self.repository.changes(&last.base, base).await?.is_empty();
        Ok((!is_tainted && !is_moved).then_some(last.commit))
    }

    async fn attempt(
        &self,
        checkout: &Checkout<'_>,
        task: &Task,
        worker: &Worker,
        base: &str,
        permit: Permit,
    ) -> Result<Attempt> {
        let usage = checkout.dir.join("usage.json");
        let _ = std::fs::remove_file(&usage);
        let variables = [
            ("FLYBALL_RUN", self.run.as_str().into()),
            ("FLYBALL_CHILD", task.id().into()),
            ("FLYBALL_ATTEMPT", self.cx.attempt().to_string().into()),
            ("FLYBALL_MAX_USD", permit.bound().usd().to_decimal().into()),
            ("FLYBALL_USAGE", usage.clone().into()),
            ("FLYBALL_KEY", permit.key().into()),
        ];
        let ran = checkout.run_with(&worker.run, &self.briefing(task), &variables).await?;
        let warning = charge(&permit, &usage).err();

        // Files that git will not take are the work's fault. If the disk is, the commit fails too.
        let (tree, failure) = match checkout.snapshot().await {
            Ok(tree) => (tree, ran.failure(&worker.run)),
            Err(error) => {
                (format!("{base}^{{tree}}"), Some(format!("the files cannot be stored: {error}")))
            }
        };
        let made = self.cx.now();
        let commit =
            self.repository.commit(&tree, &[base], &self.commit_message(task), made).await?;
        self.repository.pin(&self.run, &commit).await?;
        let output = if failure.is_none() { ran.output } else { String::new() };
        Ok(Attempt { base: base.into(), commit, failure, warning, output, made })
    }

    /// What the worker reads on its standard input.
    fn briefing(&self, task: &Task) -> String {
        let mut text = format!("{}\n", task.goal());
        if let Some(guidance) = self.frame.rules.playbook.guidance("implement") {
            let _ = write!(text, "\nGuidance:\n{}\n", guidance.trim_end());
        }
        if !self.cx.findings().is_empty() {
            text.push_str("\nFindings so far:\n");
        }
        for finding in self.cx.findings() {
            let _ = writeln!(text, "- {finding}");
        }
        text
    }
}

/// Charges what the worker reported. With no usable report the engine charges the bound.
fn charge(permit: &Permit, usage: &Path) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Usage {
        usd: Option<Usd>,
        /// A float, as some languages write every number.
        tokens: Option<f64>,
    }

    let bound = permit.bound().usd();
    let unreadable = |why: &dyn std::fmt::Display| {
        format!("the usage report is unreadable ({why}), so {bound} was charged")
    };
    let mut text = String::new();
    if usage.is_file() {
        let read = std::fs::File::open(usage)
            .and_then(|file| file.take(MAX_USAGE_BYTES).read_to_string(&mut text));
        read.map_err(|error| unreadable(&error))?;
    }
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        if bound == Usd::ZERO {
            permit.charge(Spend::ZERO);
        }
        return Ok(());
    }
    let Usage { usd, tokens } = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
    if usd.is_none() && tokens.is_none() {
        return Err(unreadable(&"it has neither `usd` nor `tokens`"));
    }
    permit.charge(Spend::new(usd.unwrap_or(bound), tokens.unwrap_or(0.0).ceil() as u64));
    Ok(())
}
