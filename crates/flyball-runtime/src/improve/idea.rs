//! A draft, by a rule or by a model, before it is a proposal.

use flyball_contracts::{Playbook, Proposal};
use flyball_proposals::Change;
use flyball_reasoning::Cycle;
use serde_json::Value;

use crate::clock::now;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Idea {
    /// What to give the four steps of the cycle.
    pub(super) outputs: [Value; 4],
    pub(super) change: Playbook,
    pub(super) evidence: Vec<String>,
}

impl Idea {
    /// Its hypothesis, in a sentence.
    pub(super) fn summary(&self) -> &str {
        self.outputs[2]["summary"].as_str().unwrap_or_default()
    }

    /// Puts an earlier draft's change and hypothesis before its own, so that whoever approves it reads both.
    pub(super) fn after(mut self, earlier: &Self) -> Self {
        let summary = format!("{}\n{}", earlier.summary(), self.summary());
        if let Some(hypothesis) = self.outputs[2].as_object_mut() {
            hypothesis.insert("summary".to_owned(), summary.into());
        }
        Self { change: earlier.change.clone().changed_by(&self.change), ..self }
    }

    /// Takes it through the improvement cycle, as a change to `base`.
    pub(super) fn into_proposal(self, base: &Playbook) -> Result<(Proposal, Change)> {
        let mut cycle = Cycle::start();
        for (step, output) in Cycle::steps().iter().zip(self.outputs) {
            cycle.complete(step.name(), Some(output), now()).map_err(Error::input)?;
        }
        let proposal = Cycle::proposal(&cycle, now())
            .ok_or_else(|| Error::input("the draft lacks one of its four steps"))?;
        let mut change = Change::new(self.change, base);
        change.evidence = self.evidence;
        Ok((proposal, change))
    }
}
