//! The closed loop: draft a proposal, measure it, approve it, apply it, and undo it.
//!
//! This folder builds on `runs`, `cases` and `bench`, and must not know the co-worker.

mod apply;
mod draft;
mod idea;
mod model;
mod past;
mod rules;
mod search;
mod selection;
mod submission;
mod trial;
mod view;

use std::path::Path;

pub use apply::Proof;
pub use draft::Drafted;
use flyball_contracts::ProposalStatus;
use flyball_proposals::{Entry, Imported, Note, ProposalStore, Query};
pub use search::{DraftResult, SearchOptions, SearchView, TriedDraft};
pub use submission::Submission;
pub use trial::TrialOptions;
pub use view::{ListedProposal, ProposalView, Totals, TrialView};

use crate::clock::now;
use crate::runs::Project;
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

const STORE_FILE: &str = "proposals.db";

/// A project's proposals, and all that can be done with them.
#[derive(Debug)]
pub struct Proposals<'a> {
    project: &'a Project,
    store: ProposalStore,
    by: String,
}

impl Project {
    /// The project's proposals. `by` is the name under which changes to them are recorded.
    pub fn proposals(&self, by: impl Into<String>) -> Result<Proposals<'_>> {
        let store = ProposalStore::open(self.state.join(STORE_FILE))?;
        let proposals = Proposals { project: self, store, by: by.into() };
        if !proposals.store.unsettled()?.is_empty() {
            drop(proposals.lock_playbook()?);
        }
        Ok(proposals)
    }

    /// Settles what a crash has left half done. A store that is damaged must not keep runs from
    /// being used, and says so itself when it is asked for.
    pub(crate) fn settle_playbook(&self) {
        if self.state.join(STORE_FILE).exists()
            && let Err(error) = self.proposals("")
        {
            tracing::warn!(%error, "the proposals cannot be opened");
        }
    }
}

impl Proposals<'_> {
    /// One page of proposals, newest first.
    pub fn list(&self, query: &Query) -> Result<Vec<ListedProposal>> {
        let listed = |entry: Result<Entry, flyball_proposals::Error>| {
            let trials = entry.as_ref().map_or(Ok(Vec::new()), |entry| self.store.trials(entry.id));
            ListedProposal::new(entry.and_then(|entry| Ok((entry, trials?))))
        };
        Ok(self.store.page(query)?.entries.into_iter().map(listed).collect())
    }

    /// How many proposals have this status.
    pub fn count(&self, status: ProposalStatus) -> Result<u64> {
        Ok(self.store.count(status)?)
    }

    /// A proposal with its trials and its history.
    pub fn view(&self, id: i64) -> Result<ProposalView> {
        let trials = self.store.trials(id)?;
        let last = trials.last().cloned();
        let mut view = ProposalView::new(self.entry(id)?, trials, self.store.history(id)?);
        if let Some(change) = &view.entry.change
            && matches!(
                view.entry.proposal.status,
                ProposalStatus::PendingReview | ProposalStatus::Approved
            )
            && let Ok(playbook) = self.project.playbook()
        {
            view.replaces_now = Some(playbook.under(&change.playbook));
            let conflict = apply::check_applies(id, change, last.as_ref(), &playbook).err();
            view.conflict = conflict.map(|error| error.to_string());
        }
        if let Some(trial) = view.trials.last_mut().filter(|trial| trial.comparison.is_none())
            && self.project.is_locked(&format!("trial-{id}"))?
        {
            trial.status = RunStatus::Running;
        }
        Ok(view)
    }

    /// Says that a person wants a proposal.
    pub fn approve(&self, id: i64, why: Option<&str>) -> Result<ProposalView> {
        self.store.set_status(id, ProposalStatus::Approved, &self.note(why))?;
        self.view(id)
    }

    /// Says that they do not.
    pub fn reject(&self, id: i64, why: Option<&str>) -> Result<ProposalView> {
        self.store.set_status(id, ProposalStatus::Rejected, &self.note(why))?;
        self.view(id)
    }

    /// Adds the proposals of another store, as [`ProposalStore::import`] does.
    pub fn import(&self, path: impl AsRef<Path>) -> Result<Imported> {
        let path = path.as_ref();
        Ok(self
            .store
            .import(path, &self.note(Some(&format!("imported from {}", path.display()))))?)
    }

    fn entry(&self, id: i64) -> Result<Entry> {
        self.store.get(id)?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no proposal {id}"))
                .with_hint("`flyball proposals list --all` lists them")
        })
    }

    fn note(&self, why: Option<&str>) -> Note {
        let note = Note::new(&self.by, now());
        match why {
            Some(why) => note.with_why(why),
            None => note,
        }
    }
}
