//! The closed loop: draft a proposal, measure it, approve it, apply it, and undo it.

mod apply;
mod draft;
mod past;
mod rules;
mod trial;
mod view;

use std::fs::File;
use std::path::{Path, PathBuf};

pub use apply::Proof;
pub use draft::Drafted;
use flyball_contracts::{Clock, Playbook, Proposal, ProposalStatus, Timestamp};
use flyball_engine::SystemClock;
use flyball_proposals::{Change, Entry, Imported, Note, ProposalStore, Query};
pub use trial::TrialOptions;
pub use view::{ListedProposal, ProposalView, Totals, TrialView};

use crate::{Error, Project, Result, RunStatus, playbook, settings};

const STORE_FILE: &str = "proposals.db";

/// A project's proposals, and all that can be done with them.
#[derive(Debug)]
pub struct Proposals<'a> {
    project: &'a Project,
    store: ProposalStore,
    by: String,
}

/// A proposal that a person, or their own agent, has written.
#[derive(Debug, Clone)]
pub struct Submission {
    proposal: Proposal,
    change: Playbook,
    evidence: Vec<String>,
}

impl Submission {
    /// A proposal with nothing in it yet.
    pub fn new() -> Self {
        Self { proposal: Proposal::new(now()), change: Playbook::default(), evidence: Vec::new() }
    }

    /// Starts from these observations, reflections, hypotheses and validations.
    pub fn from_proposal(proposal: Proposal) -> Self {
        Self { proposal, ..Self::new() }
    }

    /// Says in a sentence why it should help.
    pub fn with_summary(mut self, summary: &str) -> Self {
        self.proposal.hypotheses.insert("summary".into(), summary.into());
        self
    }

    /// Adds to its change to the playbook.
    pub fn with_change(self, change: &Playbook) -> Result<Self> {
        if !self.change.under(change).is_empty() {
            return Err(Error::input("the proposal changes one thing twice")
                .with_hint("give each step or setting once"));
        }
        let mut all = self.change;
        for (node, text) in change.all_guidance() {
            all = all.with_guidance(node, text.replace("\r\n", "\n")).map_err(Error::input)?;
        }
        for (key, value) in change.settings() {
            all = all.with_setting(key, value.clone()).map_err(Error::input)?;
        }
        playbook::check(&all).map(|()| Self { change: all, ..self })
    }

    /// Replaces a step's guidance, written like `implement=Keep it short`. No text removes it.
    pub fn with_guidance(self, guidance: &str) -> Result<Self> {
        let (node, text) = guidance.split_once('=').ok_or_else(|| {
            Error::input("guidance needs a step")
                .with_hint("write it like implement='Keep it short'")
        })?;
        self.with_change(
            &Playbook::default().with_guidance(node.trim(), text).map_err(Error::input)?,
        )
    }

    /// Changes a setting of the loop, written like `max_retries=5`.
    pub fn with_setting(self, setting: &str) -> Result<Self> {
        let (key, value) = settings::parse(setting)?;
        self.with_change(&Playbook::default().with_setting(&key, value).map_err(Error::input)?)
    }

    /// Names a run that suggested it. A trial leaves that run's task out.
    pub fn with_evidence(mut self, run: impl Into<String>) -> Self {
        self.evidence.push(run.into());
        self
    }
}

impl Default for Submission {
    fn default() -> Self {
        Self::new()
    }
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

    /// A proposal with its trials and its history.
    pub fn show(&self, id: i64) -> Result<ProposalView> {
        let mut view =
            ProposalView::new(self.entry(id)?, self.store.trials(id)?, self.store.history(id)?);
        if let Some(trial) = view.trials.last_mut().filter(|trial| trial.comparison.is_none())
            && self.lock_file(&format!("trial-{id}"))?.0.try_lock_shared().is_err()
        {
            trial.status = RunStatus::Running;
        }
        Ok(view)
    }

    /// Stores a proposal for review. Fails if it says nothing, if the playbook has its change already,
    /// or if a run that it names does not exist.
    pub async fn submit(&self, submission: Submission) -> Result<ProposalView> {
        let Submission { proposal: it, change, evidence } = submission;
        let (base, parts) =
            (self.project.playbook()?, [&it.observations, &it.reflections, &it.hypotheses]);
        if change.is_empty() && parts.iter().all(|part| part.is_empty()) {
            return Err(
                Error::input("the proposal is empty").with_hint("give it a change, or a reason")
            );
        }
        if !change.is_empty() && base.has(&change) {
            return Err(Error::input("the playbook has this change already"));
        }
        for run in &evidence {
            self.project.engine.report(run).await?;
        }
        let mut change = Change::new(change, &base);
        change.evidence = evidence;
        let change = Some(&change).filter(|change| !change.playbook.is_empty());
        self.show(self.store.record(&it, change, &self.note(None))?)
    }

    /// Says that a person wants a proposal.
    pub fn approve(&self, id: i64, why: Option<&str>) -> Result<ProposalView> {
        self.store.set_status(id, ProposalStatus::Approved, &self.note(why))?;
        self.show(id)
    }

    /// Says that they do not.
    pub fn reject(&self, id: i64, why: Option<&str>) -> Result<ProposalView> {
        self.store.set_status(id, ProposalStatus::Rejected, &self.note(why))?;
        self.show(id)
    }

    /// Adds the proposals of another store, as [`ProposalStore::import`] does.
    pub fn import(&self, path: &Path) -> Result<Imported> {
        Ok(self
            .store
            .import(path, &self.note(Some(&format!("imported from {}", path.display()))))?)
    }

    fn entry(&self, id: i64) -> Result<Entry> {
        self.store.get(id)?.ok_or_else(|| {
            Error::input(format!("there is no proposal {id}"))
                .with_hint("`flyball proposals list --all` lists them")
        })
    }

    fn note(&self, why: Option<&str>) -> Note {
        why.into_iter().fold(Note::new(&self.by, now()), Note::with_why)
    }

    /// A file that is only ever locked. The system releases it when its process dies.
    fn lock_file(&self, name: &str) -> Result<(File, PathBuf)> {
        let path = self.project.state.join(format!("{name}.lock"));
        let file = File::options().append(true).create(true).open(&path);
        Ok((file.map_err(|error| Error::io(&path, error))?, path))
    }
}

fn now() -> Timestamp {
    SystemClock::new().now()
}
