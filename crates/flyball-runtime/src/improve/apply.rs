//! Changing the playbook and a proposal's status together.
//!
//! The change of status is begun in the store, the file is replaced, and the change is settled. After
//! a crash, the file decides: if it was written, the status follows.

use std::path::PathBuf;

use flyball_contracts::{Playbook, ProposalStatus};
use flyball_proposals::{Change, Effect, Trial};
use flyball_support::lock::FileLock;
use serde::{Deserialize, Serialize};

use super::{ProposalView, Proposals};
use crate::config::{PLAYBOOK_FILE, PlaybookFile};
use crate::files;
use crate::{Error, Result};

/// What it takes to apply a proposal, besides a person's approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proof {
    /// Its latest trial must have found it better.
    Required,
    /// Nothing. The history says so.
    Waived,
}

/// What is kept with a change of status, to recover from a crash and to undo it.
#[derive(Serialize, Deserialize)]
struct Edit {
    /// Worktrees share their proposals, and each has a playbook.
    path: PathBuf,
    before: Option<String>,
    after: Option<String>,
}

impl Proposals<'_> {
    /// Makes an approved proposal's change to the playbook. Runs that start later work by it.
    ///
    /// Fails if the playbook is no longer the one that the proposal was tried on, or if untried,
    /// proposed for. One that has no change is only marked as applied.
    pub fn apply(&self, id: i64, proof: Proof, why: Option<&str>) -> Result<ProposalView> {
        let _lock = self.lock_playbook()?;
        let (entry, trial) = (self.entry(id)?, self.store.trials(id)?.pop());
        match entry.proposal.status {
            ProposalStatus::Approved => {}
            ProposalStatus::PendingReview => {
                let error = Error::input(format!("proposal {id} is not approved"));
                return Err(
                    error.with_hint(format!("read it, then run `flyball proposals approve {id}`"))
                );
            }
            _ => self.store.set_status(id, ProposalStatus::Applied, &self.note(why))?,
        }
        let doubt = match (trial.as_ref().and_then(Trial::comparison), &entry.change) {
            (_, None) => {
                Some(("it has no change to the playbook to measure".to_owned(), String::new()))
            }
            (None, _) => Some((
                "it has no finished trial".to_owned(),
                format!("run `flyball proposals trial {id}`, or "),
            )),
            (Some(found), _) if found.effect == Effect::Better => None,
            (Some(found), _) => Some((
                format!("its trial's result is {}", found.effect),
                "try it on more tasks with `trial --again`, or ".to_owned(),
            )),
        };
        if let Some((doubt, remedy)) = doubt.as_ref().filter(|_| proof == Proof::Required) {
            return Err(Error::input(format!("proposal {id} is not shown to help: {doubt}"))
                .with_hint(format!("{remedy}pass --force to apply it all the same")));
        }
        let waiver = doubt.map(|(doubt, _)| format!("forced, although {doubt}"));
        let why = [why.map(str::to_owned), waiver]
            .into_iter()
            .flatten()
            .reduce(|a, b| format!("{a}; {b}"));
        let Some(change) = entry.change else {
            self.store.set_status(id, ProposalStatus::Applied, &self.note(why.as_deref()))?;
            return self.view(id);
        };

        let path = self.project.playbook_path();
        let file = PlaybookFile::read(&path)?;
        check_applies(id, &change, trial.as_ref(), &file.playbook)?;
        let after = Some(file.text_with(&path, &change.playbook)?);
        self.edit(
            id,
            ProposalStatus::Applied,
            why.as_deref(),
            Edit { path, before: file.text, after },
        )
    }

    /// Puts the playbook back, byte for byte, as it was before a proposal was applied.
    ///
    /// Fails if it has been edited since, unless that has taken the whole change out.
    pub fn roll_back(&self, id: i64, why: Option<&str>) -> Result<ProposalView> {
        let _lock = self.lock_playbook()?;
        let (entry, path) = (self.entry(id)?, self.project.playbook_path());
        let file = PlaybookFile::read(&path)?;
        let history = self.store.history(id)?.into_iter().rev();
        let applied = history.filter_map(|line| Edit::deserialize(line.note.detail).ok()).next();
        let is_out_of = |file: &PlaybookFile| {
            entry
                .change
                .as_ref()
                .is_none_or(|change| file.playbook.under(&change.playbook) == change.replaces)
        };
        // It may have been applied in another worktree.
        let is_out_there = |edit: &Edit| {
            PlaybookFile::read(&edit.path).ok().is_none_or(|it| it.text != edit.after)
        };
        if entry.proposal.status != ProposalStatus::Applied
            || (is_out_of(&file) && applied.iter().all(is_out_there))
        {
            self.store.set_status(id, ProposalStatus::RolledBack, &self.note(why))?;
            return self.view(id);
        }
        let Some(applied) = applied.filter(|edit| edit.after == file.text) else {
            return Err(Error::input(format!(
                "conflict: {PLAYBOOK_FILE} has been edited since proposal {id} was applied; nothing was changed"
            ))
            .with_hint("roll back any later proposal first; or put back by hand what this one replaced, and run this again to record that"));
        };
        self.edit(
            id,
            ProposalStatus::RolledBack,
            why,
            Edit { path, before: file.text, after: applied.before },
        )
    }

    fn edit(
        &self,
        id: i64,
        to: ProposalStatus,
        why: Option<&str>,
        edit: Edit,
    ) -> Result<ProposalView> {
        let detail = serde_json::to_value(&edit).map_err(Error::input)?;
        self.store.begin(id, to, &self.note(why).with_detail(detail))?;
        // The file is read again, since it may have changed while this waited for the store.
        if PlaybookFile::read(&edit.path)?.text != edit.before {
            self.store.settle(id, false)?;
            return Err(Error::input(format!("conflict: {PLAYBOOK_FILE} is being edited"))
                .with_hint("try again"));
        }
        let written = files::replace(&edit.path, edit.after.as_deref());
        self.settle()?;
        written.map_err(|error| Error::io(&edit.path, error))?;
        self.view(id)
    }

    /// Waits for any other process that is changing the playbook, and settles what one has left.
    pub(super) fn lock_playbook(&self) -> Result<FileLock> {
        let lock = self.project.lock("playbook")?;
        self.settle().map(|()| lock)
    }

    fn settle(&self) -> Result<()> {
        for (id, begun) in self.store.unsettled()? {
            let Ok(edit) = Edit::deserialize(&begun.note.detail) else { continue };
            let file = PlaybookFile::read(&edit.path)?;
            let change = self.entry(id)?.change.map_or_else(Playbook::default, |it| it.playbook);
            // The user may have edited it since, so its text alone does not tell.
            let is_as_wanted = file.playbook.has(&change) == (begun.to == ProposalStatus::Applied);
            self.store.settle(
                id,
                file.text == edit.after || (file.text != edit.before && is_as_wanted),
            )?;
        }
        Ok(())
    }
}

/// Fails unless the playbook is the one that a change was last tried on, or if untried, proposed for.
pub(super) fn check_applies(
    id: i64,
    change: &Change,
    trial: Option<&Trial>,
    playbook: &Playbook,
) -> Result<()> {
    check_replaces(id, change, playbook)?;
    let (known, now) =
        (trial.map_or(change.base.clone(), |trial| trial.baseline.version()), playbook.version());
    if known == now {
        return Ok(());
    }
    Err(Error::input(format!(
        "conflict: proposal {id} is for version {known} of {PLAYBOOK_FILE}, which has since become {now}; nothing was changed"
    ))
    .with_hint(format!("measure it on the playbook as it is now, with `flyball proposals trial {id}`")))
}

/// Fails if a change would overwrite something other than what it was written to replace.
pub(super) fn check_replaces(id: i64, change: &Change, playbook: &Playbook) -> Result<()> {
    if playbook.under(&change.playbook) == change.replaces {
        return Ok(());
    }
    Err(Error::input(format!(
        "conflict: what proposal {id} replaces in {PLAYBOOK_FILE} has been edited since it was made"
    ))
    .with_hint("reject it, and draft or add one for the playbook as it is now"))
}
