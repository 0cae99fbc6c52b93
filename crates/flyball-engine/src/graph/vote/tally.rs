use flyball_contracts::{Cost, Finding, Ruling, Served, Severity, Verdict, Voter};
use serde::Serialize;

use super::{Ballot, CorrelationForm, Strategy, Vote, VoteConfig};
use crate::Result;

/// Weights that differ by no more than this are equal.
const TOLERANCE: f64 = 1e-9;
const MAX_DISSENT_CHARS: usize = 300;

/// A counted vote.
#[derive(Debug, Clone, PartialEq)]
pub struct Tally {
    ballots: Vec<Ballot>,
    weights: Vec<f64>,
    ruling: Ruling,
    confidence: f64,
    remarks: Vec<Remark>,
}

/// Something about a vote that its reader should know. It becomes a finding.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    kind: RemarkKind,
    voter: Option<String>,
    message: String,
}

/// What a [`Remark`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RemarkKind {
    /// A voter did not approve.
    Dissent,
    /// A voter failed, so the panel is narrower than was meant.
    Diluted,
    /// Every ballot with a class has the same one.
    SingleClass,
    /// One class has more than half of the ballots that have one.
    Skew,
    /// Ballots of one class were given less weight.
    Correlation,
    /// There are too few classes.
    Quorum,
}

impl Remark {
    /// What it is about.
    pub fn kind(&self) -> RemarkKind {
        self.kind
    }

    /// The voter that dissented.
    pub fn voter(&self) -> Option<&str> {
        self.voter.as_deref()
    }

    /// The severity of its finding.
    pub fn severity(&self) -> Severity {
        match self.kind {
            RemarkKind::Skew | RemarkKind::Correlation => Severity::Info,
            _ => Severity::Warn,
        }
    }
}

/// How many ballots each class has, in order of first appearance.
struct Classes(Vec<(Served, usize)>);

impl Classes {
    fn of(ballots: &[Ballot]) -> Self {
        let mut classes: Vec<(Served, usize)> = Vec::new();
        for class in ballots.iter().filter_map(Ballot::served).map(Served::class) {
            match classes.iter_mut().find(|(known, _)| *known == class) {
                Some((_, count)) => *count += 1,
                None => classes.push((class, 1)),
            }
        }
        Self(classes)
    }

    fn size_of(&self, ballot: &Ballot) -> Option<usize> {
        let class = ballot.served()?.class();
        self.0.iter().find(|(known, _)| *known == class).map(|(_, count)| *count)
    }
}

impl VoteConfig {
    /// Counts ballots, given in the order of the panel.
    pub fn count(&self, ballots: &[Ballot]) -> Tally {
        let classes = Classes::of(ballots);
        let weights: Vec<_> = ballots.iter().map(|ballot| self.weight(ballot, &classes)).collect();
        let side = |vote| {
            let weighed = ballots.iter().zip(&weights).filter(|(ballot, _)| ballot.vote() == vote);
            weighed.fold(0.0, |sum, (_, weight)| sum + weight)
        };
        let (approvals, rejections) = (side(Vote::Approve), side(Vote::Reject));
        let total = approvals + rejections;
        let confidence = if total > 0.0 { approvals / total } else { 0.0 };
        let ruling = if self.lacks_quorum(&classes) {
            Ruling::Escalate
        } else if total == 0.0 {
            Ruling::Abstain
        } else if self.wins(approvals, rejections) {
            Ruling::Approve
        } else if self.wins(rejections, approvals) || !self.escalate_on_no_consensus {
            Ruling::Reject
        } else {
            Ruling::Escalate
        };
        let remarks = self.remarks(ballots, &classes);
        Tally { ballots: ballots.to_vec(), weights, ruling, confidence, remarks }
    }

    fn weight(&self, ballot: &Ballot, classes: &Classes) -> f64 {
        let record = ballot.track_record.filter(|_| self.precision_weighted);
        let size = classes.size_of(ballot).filter(|_| self.correlation_aware).unwrap_or(1) as f64;
        let share = match self.correlation_form {
            CorrelationForm::Sqrt => size.sqrt(),
            CorrelationForm::Linear => size,
        };
        record.map_or(1.0, |record| record.weight()) / share
    }

    fn wins(&self, side: f64, other: f64) -> bool {
        let total = side + other;
        other == 0.0
            || match self.strategy {
                Strategy::SimpleMajority => 2.0 * side - total > TOLERANCE,
                Strategy::Supermajority => 3.0 * side - 2.0 * total >= -TOLERANCE,
                Strategy::Unanimous => false,
            }
    }

    fn lacks_quorum(&self, classes: &Classes) -> bool {
        (1..self.required_classes()).contains(&classes.0.len())
    }

    fn remarks(&self, ballots: &[Ballot], classes: &Classes) -> Vec<Remark> {
        let dissenters = ballots.iter().filter(|ballot| ballot.vote() != Vote::Approve);
        let mut remarks: Vec<_> = dissenters.map(dissent).collect();
        let mut remark = |kind, message| remarks.push(Remark { kind, voter: None, message });
        let classed: usize = classes.0.iter().map(|(_, count)| count).sum();
        let failed = ballots.iter().filter(|ballot| ballot.cast.is_none()).count();
        if classed > 0 && failed > 0 {
            remark(RemarkKind::Diluted, format!("{failed} of {} voters failed", ballots.len()));
        }
        if let [(class, _)] = classes.0.as_slice() {
            remark(RemarkKind::SingleClass, format!("every ballot came from {class}"));
        } else if let Some((class, count)) = classes.0.iter().find(|(_, count)| 2 * count > classed)
        {
            remark(RemarkKind::Skew, format!("{count} of {classed} ballots came from {class}"));
        }
        for (class, count) in classes.0.iter().filter(|(_, n)| self.correlation_aware && *n >= 2) {
            remark(RemarkKind::Correlation, format!("the {count} ballots from {class} weigh less"));
        }
        if self.lacks_quorum(classes) {
            let (found, required) = (classes.0.len(), self.required_classes());
            remark(
                RemarkKind::Quorum,
                format!("the ballots span {found} of the {required} classes required"),
            );
        }
        remarks
    }
}

fn dissent(ballot: &Ballot) -> Remark {
    let (voter, vote) = (&ballot.voter, Ruling::from(ballot.vote()));
    let reasoning: String = ballot.reasoning.chars().take(MAX_DISSENT_CHARS).collect();
    let message = format!("{voter} voted {vote}: {reasoning}");
    Remark { kind: RemarkKind::Dissent, voter: Some(voter.clone()), message }
}

impl Tally {
    /// The panel's ruling.
    pub fn ruling(&self) -> Ruling {
        self.ruling
    }

    /// The approvals' share of the weight that was cast, whatever the ruling.
    pub fn confidence(&self) -> f64 {
        self.confidence
    }

    /// Each ballot's weight, abstentions included.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// What the verdict's findings will say, in order.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// The verdict, with every voter and the sum of their costs. Fails if a name is empty.
    pub fn verdict(&self, task_id: &str, gate: &str) -> Result<Verdict> {
        let cost = Cost::default().with_spend(self.ballots.iter().map(|ballot| ballot.cost).sum());
        let mut verdict = Verdict::new(task_id, gate, self.ruling)?
            .with_confidence(self.confidence)?
            .with_cost(cost);
        for remark in &self.remarks {
            verdict = verdict.with_findings([Finding::new(remark.severity(), &remark.message)?]);
        }
        for ballot in &self.ballots {
            let voter = Voter::new(&ballot.voter, ballot.vote().into(), &ballot.reasoning)?;
            verdict = verdict.with_voters([ballot
                .served()
                .cloned()
                .into_iter()
                .fold(voter, Voter::with_served)]);
        }
        Ok(verdict)
    }
}
