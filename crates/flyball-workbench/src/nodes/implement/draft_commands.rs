//! The built-in implementer's tools that run commands: its shell, and the checks.
//!
//! Each use is a call that records what the command printed, and a commit of the files that it left. So a
//! resume has the same files without running anything again.

use flyball_contracts::Spend;
use flyball_engine::{Call, OnChange, Permit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::Work;
use super::file_tools::Files;
use crate::checkout::{Checkout, Pool, Rights, is_lock_file};
use crate::git::{Answer, Draft, Oid};
use crate::model::bullets;
use crate::nodes::quality::MAX_PATHS_NAMED;
use crate::spec::check_command;
use crate::{Error, ErrorKind, Result};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Shell {
    command: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RunChecks {}

/// The result of one such call.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Recorded {
    Unchanged(String),
    Changed { output: String, commit: Oid },
}

impl Recorded {
    pub(crate) fn into_output(self) -> String {
        let (Self::Unchanged(output) | Self::Changed { output, .. }) = self;
        output
    }
}

pub(super) struct DraftCommands<'a> {
    pub(super) work: &'a Work<'a>,
    pub(super) files: &'a Files<'a>,
    pub(super) pool: &'a Pool<'a>,
    /// It is taken for the first command and kept, so that what one command builds is there for the next.
    pub(super) checkout: Mutex<Option<Checkout<'a>>>,
}

#[derive(Clone, Copy)]
enum Action<'a> {
    /// The command is the model's own. The script that runs it depends on the machine.
    Shell {
        command: &'a str,
        script: &'a str,
    },
    Checks,
}

impl DraftCommands<'_> {
    pub(super) async fn shell(&self, Shell { command }: Shell) -> Answer<String> {
        // Models write for bash.
        let script = match self.pool.repository.environment.finds("bash") {
            true => {
                shlex::try_quote(&command).map_or(command.clone(), |it| format!("bash -c {it}"))
            }
            false => command.clone(),
        };
        match check_command(script) {
            Ok(script) => {
                self.record(Action::Shell { command: &command, script: &script }).await.map(Ok)
            }
            Err(flaw) => Ok(Err(flaw.to_string())),
        }
    }

    pub(super) async fn run_checks(&self, RunChecks {}: RunChecks) -> Answer<String> {
        self.record(Action::Checks).await.map(Ok)
    }

    async fn record(&self, action: Action<'_>) -> Result<String> {
        let (job, mut draft) = (self.work.job, self.files.draft.lock().await);
        let (name, request) = match action {
            Action::Shell { command, .. } => ("shell", serde_json::json!([draft.tree, command])),
            Action::Checks => ("checks", draft.tree.as_str().into()),
        };
        let perform = |permit: Permit| {
            permit.charge(Spend::ZERO);
            self.perform(action, &draft.tree)
        };
        let call = Call::new(name).on_change(OnChange::PayAgain);
        let recorded = job.cx.call(call, &request, Spend::ZERO, perform).await?;
        if let Recorded::Changed { commit, .. } = &recorded {
            job.repository().obtain(&job.run, [commit]).await?;
            *draft = Draft::of(self.pool.repository, commit).await?;
        }
        Ok(recorded.into_output())
    }

    async fn perform(&self, action: Action<'_>, tree: &str) -> Result<Recorded> {
        let (Work { job, task, .. }, mut held) = (self.work, self.checkout.lock().await);
        let checkout = match &mut *held {
            Some(checkout) => checkout,
            none => none.insert(self.work.checkout(self.pool).await?),
        };
        let before = self.commit(tree).await?;
        checkout.go_on_to(&before).await?;
        let mut output = match action {
            Action::Shell { script, .. } => {
                let run = Box::pin(checkout.run(script, Rights::Shell));
                let ran = self.pool.overlaps.commands.shared(run).await.0?;
                let setup =
                    checkout.setup_failure.iter().map(|why| format!("Setup failed: {why}\n"));
                format!(
                    "{}{}\n[The command {}.]",
                    setup.collect::<String>(),
                    ran.output,
                    ran.ending()
                )
            }
            Action::Checks => match job.run_checks(task, &before, checkout).await?.0 {
                verdict if verdict.ruling().clears() => "The checks pass.".to_owned(),
                verdict => bullets(verdict.findings().iter().map(|finding| finding.message())),
            },
        };
        let after = match self.keep_changes(action, checkout, &before).await {
            Ok((after, undone)) if undone.is_empty() => after,
            Ok((after, undone)) => {
                let paths = undone[..undone.len().min(MAX_PATHS_NAMED)].join(", ");
                output += &format!(
                    "\n[These paths are protected, so their changes were undone: {paths}]"
                );
                after
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                output +=
                    &format!("\n[Its changes were undone, as they cannot be stored: {error}]");
                // The checkout is cleaned when it is taken again.
                *held = None;
                tree.to_owned()
            }
            Err(error) => return Err(error),
        };
        if after == tree {
            return Ok(Recorded::Unchanged(output));
        }
        let commit = self.commit(&after).await?;
        job.repository().pin(&job.run, &commit).await?;
        Ok(Recorded::Changed { output, commit })
    }

    /// The tree to go on from, and the protected paths that a command had changed. Of what checks leave
    /// behind, only lock files are kept.
    async fn keep_changes(
        &self,
        action: Action<'_>,
        checkout: &Checkout<'_>,
        before: &str,
    ) -> Result<(Oid, Vec<String>)> {
        let tree = checkout.snapshot().await?;
        let is_shell = matches!(action, Action::Shell { .. });
        let is_kept =
            |path: &str| !self.files.protected.is_match(path) && (is_shell || is_lock_file(path));
        let changes = self.pool.repository.changes(before, &tree).await?;
        let undone: Vec<_> =
            changes.into_iter().map(|it| it.path).filter(|it| !is_kept(it)).collect();
        if undone.is_empty() {
            return Ok((tree, undone));
        }
        checkout.restore(before, &undone).await.map_err(Error::invalid)?;
        Ok((checkout.snapshot().await?, if is_shell { undone } else { Vec::new() }))
    }

    async fn commit(&self, tree: &str) -> Result<Oid> {
        self.pool.repository.commit(tree, &[&self.work.base], "Draft", self.work.job.cx.now()).await
    }
}
