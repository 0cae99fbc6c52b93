use flyball_contracts::{OutcomeStatus, Ruling, Served, Tier};
use flyball_engine::vote::{
    Ballot, CorrelationForm, Strategy, TrackRecord, Vote, VoteConfig, label_votes,
};

use crate::support::cents;

fn from(family: &str, vote: Vote) -> Ballot {
    Ballot::new("v", vote, "").with_served(Served::new("p", family, "1", Tier::Large).unwrap())
}

#[test]
fn a_tie_that_floats_blur_is_still_a_tie() {
    // Ten tenths sum to just under one.
    let ballots = [vec![from("a", Vote::Reject); 10], vec![from("b", Vote::Approve)]].concat();
    let config = VoteConfig::default()
        .with_correlation(CorrelationForm::Linear)
        .with_escalate_on_no_consensus(true);
    assert_eq!(config.count(&ballots).ruling(), Ruling::Escalate);
}

#[test]
fn a_unanimous_side_wins_however_light() {
    let light = from("a", Vote::Approve).with_track_record(TrackRecord::from_labels([false; 5]));
    let ballots = [vec![light], vec![from("a", Vote::Abstain); 999]].concat();
    for strategy in [Strategy::SimpleMajority, Strategy::Supermajority, Strategy::Unanimous] {
        let config = VoteConfig::default().with_strategy(strategy).with_precision_weighted(true);
        let tally = config.with_correlation(CorrelationForm::Linear).count(&ballots);
        assert_eq!((tally.ruling(), tally.weights()[0]), (Ruling::Approve, 0.0005));
    }
}

#[test]
fn an_abstention_counts_as_a_class_and_a_failure_does_not() {
    let config = VoteConfig::default().with_min_distinct_classes(2);
    assert_eq!(
        config.count(&[from("a", Vote::Approve), from("b", Vote::Abstain)]).ruling(),
        Ruling::Approve
    );
    let failed =
        Ballot::failed("v", "down").with_served(Served::new("p", "b", "1", Tier::Large).unwrap());
    assert_eq!(config.count(&[from("a", Vote::Approve), failed]).ruling(), Ruling::Escalate);
}

#[test]
fn the_verdict_cuts_dissent_pays_for_failures_and_can_be_labelled() {
    let ballots = [
        Ballot::new("yes", Vote::Approve, "").with_cost(cents(1)),
        Ballot::new("no", Vote::Reject, "é".repeat(400)),
        Ballot::failed("broken", "down").with_cost(cents(2)),
    ];
    let verdict = VoteConfig::default().count(&ballots).verdict("t", "vote").unwrap();
    assert_eq!(verdict.findings()[0].message(), format!("no voted reject: {}", "é".repeat(300)));
    assert_eq!(verdict.cost().spend(), cents(3));
    assert_eq!(
        label_votes(&verdict, OutcomeStatus::Partial).collect::<Vec<_>>(),
        [("yes", false), ("no", true)]
    );
}
