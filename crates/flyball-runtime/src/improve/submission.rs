use flyball_contracts::{Playbook, Proposal};
use flyball_proposals::Change;

use super::{ProposalView, Proposals};
use crate::clock::now;
use crate::config::playbook;
use crate::{Error, Result};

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

impl Proposals<'_> {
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
        self.view(self.store.record(&it, change, &self.note(None))?)
    }
}
