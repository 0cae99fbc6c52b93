use anyhow::Result;
use flyball_contracts::{Served, Spend};
use flyball_engine::LoopConfig;
use flyball_engine::vote::{Ballot, TrackRecord, Vote};
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::translate;

#[derive(Deserialize)]
struct Voter {
    name: String,
    vote: Option<Vote>,
    fault: Option<String>,
    served: Option<Served>,
    #[serde(default)]
    cost: Spend,
    precision: Option<f64>,
    #[serde(default)]
    labelled: usize,
}

impl Voter {
    fn ballot(self) -> Result<Ballot> {
        let mut ballot = match (self.fault, self.vote) {
            (None, Some(vote)) => Ballot::new(self.name, vote, "a scripted reason"),
            (fault, _) => Ballot::failed(self.name, fault.unwrap_or_default()),
        };
        if let Some(served) = self.served {
            ballot = ballot.with_served(served);
        }
        if let Some(precision) = self.precision {
            ballot = ballot.with_track_record(TrackRecord::new(precision, self.labelled)?);
        }
        Ok(ballot.with_cost(self.cost))
    }
}

pub(super) fn run(input: &Value) -> Result<Value> {
    let vote = input.get("config").map_or(json!({}), translate);
    let config = LoopConfig::from_json(&json!({"gates": {"vote": vote}}))?;
    let voters = Vec::<Voter>::deserialize(&input["voters"])?;
    let ballots = voters.into_iter().map(Voter::ballot).collect::<Result<Vec<_>>>()?;

    let tally = config.vote().count(&ballots);
    let verdict = tally.verdict("t", "vote")?;
    let findings = tally.remarks().iter().zip(verdict.findings()).map(|(remark, finding)| {
        json!({"kind": remark.kind(), "severity": finding.severity(), "voter": remark.voter()})
    });
    Ok(json!({
        "result": verdict.ruling(),
        "confidence": verdict.confidence(),
        "cost": verdict.cost().spend(),
        "votes": verdict.voters().iter().map(|voter| voter.vote()).collect::<Vec<_>>(),
        "weights": tally.weights(),
        "findings": findings.collect::<Vec<_>>(),
    }))
}
