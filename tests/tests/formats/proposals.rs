use flyball_contracts::ProposalStatus::{Applied, Approved, PendingReview, Rejected, RolledBack};
use flyball_contracts::{Playbook, Proposal, Spend, Timestamp, Usd};
use flyball_proposals::{Arm, Change, Dropped, Effect, Note, Pair, ProposalStore, Query, Trial};
use flyball_tests::fixture;
use serde_json::json;
use tempfile::TempDir;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn note() -> Note {
    Note::new("a test", NOW).with_why("a reason").with_detail(json!({"undo": 1}))
}

fn pair(task: &str) -> Pair {
    Pair::new(
        task,
        Arm::new(false, 4, Usd::cents(8).into()),
        Arm::new(true, 1, Spend::unpriced(90)),
    )
}

fn fill(store: &ProposalStore) {
    let base = Playbook::default().with_guidance("implement", "Be brief.").unwrap();
    let change = Playbook::default().with_guidance("implement", "Be briefer.").unwrap();
    let mut change = Change::new(change.with_setting("max_retries", json!(5)).unwrap(), &base);
    change.evidence.push("a run".into());
    let mut proposal = Proposal::new(NOW);
    proposal.hypotheses.insert("summary".into(), "Less is more".into());
    for statuses in [&[][..], &[Rejected], &[Approved, Applied, RolledBack], &[Approved]] {
        let id = store.record(&proposal, Some(&change), &note()).unwrap();
        statuses.iter().for_each(|status| store.set_status(id, *status, &note()).unwrap());
    }
    store.begin(4, Applied, &note()).unwrap();

    let mut trial = Trial::new(1, NOW, base, "abcdefg".chars().map(String::from).collect());
    trial.pairs.extend(["a", "b", "c", "d", "e"].map(pair));
    trial.dropped.push(Dropped::new("f", "its commit is gone", Spend::ZERO));
    (trial.budget, trial.spend) = (Some(Usd::dollars(1)), trial.spend_so_far());
    store.save_trial(1, &trial).unwrap();
}

fn contents(store: &ProposalStore) -> impl PartialEq + std::fmt::Debug {
    let entries = store.page(&Query::new()).unwrap().entries.into_iter().map(Result::unwrap);
    let entries =
        entries.map(|it| (store.history(it.id).unwrap(), store.trials(it.id).unwrap(), it));
    (entries.collect::<Vec<_>>(), store.unsettled().unwrap())
}

#[test]
fn proposals_keep_their_history_and_a_trial_and_a_change_go_on() {
    let dir = TempDir::new().unwrap();
    fixture::copy("format-1/proposals.db", &dir.path().join("old.db"));
    let [old, new] =
        ["old.db", "new.db"].map(|name| ProposalStore::open(dir.path().join(name)).unwrap());
    fill(&new);
    assert_eq!(contents(&old), contents(&new));

    let mut trial = old.trials(1).unwrap().remove(0);
    trial.pairs.push(pair(trial.next_task().unwrap()));
    old.save_trial(1, &trial).unwrap();
    assert_eq!(old.trials(1).unwrap()[0].comparison().unwrap().effect, Effect::Better);
    old.settle(4, true).unwrap();
    assert_eq!(old.record(&Proposal::new(NOW), None, &note()).unwrap(), 5);
    assert_eq!(
        [4, 5].map(|id| old.get(id).unwrap().unwrap().proposal.status),
        [Applied, PendingReview]
    );
}

#[test]
#[ignore = "writes a fixture"]
fn record() {
    let dir = TempDir::new().unwrap();
    fill(&ProposalStore::open(dir.path().join("db")).unwrap());
    fixture::keep("format-1/proposals.db", std::fs::read(dir.path().join("db")).unwrap());
}
