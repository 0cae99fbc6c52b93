//! A proposal is measured before it is approved: is trimming the input better for a small parser?

#![expect(clippy::print_stdout, reason = "an example")]

use flyball_proposals::contracts::{Playbook, Proposal, ProposalStatus, Spend, Timestamp};
use flyball_proposals::{Arm, Effect, Note, Pair, ProposalStore, Trial};

const TASKS: [&str; 8] = ["1", "2", " 3", "4 ", "5\n", "\t6", " 7 ", "8\r\n"];

fn attempt(text: &str) -> Arm {
    Arm::new(text.parse::<u32>().is_ok(), 1, Spend::ZERO)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (store, now) = (ProposalStore::open(":memory:")?, Timestamp::default());
    let mut proposal = Proposal::new(now);
    proposal.hypotheses.insert("summary".into(), "Trim the input first".into());
    let id = store.record(&proposal, None, &Note::new("the example", now))?;

    // The tasks are fixed first. Saving after each lets a trial go on after a crash.
    let mut trial = Trial::new(1, now, Playbook::default(), TASKS.map(String::from).into());
    while let Some(task) = trial.next_task() {
        trial.pairs.push(Pair::new(task, attempt(task), attempt(task.trim())));
        store.save_trial(id, &trial)?;
    }
    let found = trial.comparison().ok_or("the trial is not finished")?;
    let why = format!(
        "{}: gained {}, lost {}, p = {:.3}",
        found.effect, found.gained, found.lost, found.p_value
    );
    println!("{why}");

    let status = if found.effect == Effect::Better {
        ProposalStatus::Approved
    } else {
        ProposalStatus::Rejected
    };
    store.set_status(id, status, &Note::new("the example", now).with_why(why))?;
    assert_eq!(store.history(id)?[1].to, ProposalStatus::Approved);
    Ok(())
}
