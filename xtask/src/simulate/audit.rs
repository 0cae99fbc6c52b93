//! The promises, checked against the provider's own bill.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use flyball_contracts::{Budget, BudgetMode, Spend};
use flyball_engine::{CallResult, Charge, Engine, ErrorKind, Event, EventKind, Report, Status};

use super::RUN;
use super::world::{Billed, World};

/// Call it when no driver is alive. Returns the run, if it was ever stored.
pub(super) async fn check(world: &World, observer: &Engine) -> Result<Option<Report>> {
    if let Some(violation) = world.state().violations.first() {
        bail!("{violation}");
    }
    let report = match observer.report(RUN).await {
        Err(error) if error.kind() == ErrorKind::UnknownRun => {
            ensure!(
                world.state().bill.is_empty(),
                "promise 1: a run that was never stored has spent"
            );
            return Ok(None);
        }
        report => report?,
    };
    let history = observer.history(RUN).await?;
    let state = world.state();
    the_budget_is_a_ceiling(&report, &history, &state.bill, state.ceiling)?;
    paid_work_is_kept(&history, &state.bill)?;
    spend_has_an_owner(&report, &history, &state.bill)?;
    Ok(Some(report))
}

/// What a driver reports at rest must be what its journal says, and must have a reason.
pub(super) async fn check_rest(world: &World, live: &Report) -> Result<()> {
    world.count("drivers that came to rest");
    match live.status() {
        Status::Running => bail!("a driver returned while running"),
        Status::Waiting => ensure!(!live.questions().is_empty(), "the run waits with no question"),
        Status::Error => ensure!(live.fault().is_some(), "the run is in error with no fault"),
        _ => {}
    }
    // With takeovers, another driver may have gone on already.
    if !world.plan.allows_takeover {
        let stored = world.observer().export(RUN).await?;
        ensure!(
            stored.report() == live,
            "the journal gives {:?}, and the driver {live:?}",
            stored.report()
        );
    }
    Ok(())
}

fn is_within(spend: Spend, budget: Budget) -> bool {
    budget.usd().is_none_or(|limit| spend.usd() <= limit)
        && budget.tokens().is_none_or(|limit| spend.tokens() <= limit)
}

fn covers(recorded: Spend, billed: Spend) -> bool {
    billed.saturating_sub(recorded).is_zero()
}

fn billed_to(bill: &[Billed], child: Option<&str>) -> Spend {
    bill.iter().filter(|line| line.child.as_deref() == child).map(|line| line.cost).sum()
}

fn the_budget_is_a_ceiling(
    report: &Report,
    history: &[Event],
    bill: &[Billed],
    ceiling: Budget,
) -> Result<()> {
    if ceiling.mode() == BudgetMode::Enforce {
        let total = bill.iter().map(|line| line.cost).sum();
        ensure!(is_within(total, ceiling), "promise 1: the bill is {total}, under {ceiling:?}");
        for child in report.children() {
            let billed = billed_to(bill, Some(child.id()));
            ensure!(
                is_within(billed, child.task().budget()),
                "promise 1: {} was billed {billed}, over its slice",
                child.id()
            );
        }
    }
    let mut unused: HashMap<String, i64> = HashMap::new();
    for event in history {
        if let EventKind::Reserved { request, .. } = event.kind() {
            *unused.entry(request.parse()?).or_default() += 1;
        }
    }
    for line in bill {
        let left = unused.entry(line.call.clone()).or_default();
        *left -= 1;
        ensure!(*left >= 0, "promise 1: {} was made with no reservation on disk", line.call);
    }
    Ok(())
}

fn paid_work_is_kept(history: &[Event], bill: &[Billed]) -> Result<()> {
    let mut recorded = HashSet::new();
    for event in history {
        match event.kind() {
            EventKind::Settled { result: CallResult::Returned(line), .. } => {
                recorded.insert(bill[line.parse::<usize>()?].call.as_str());
            }
            EventKind::Reserved { request, .. } => {
                let call: String = request.parse()?;
                ensure!(
                    !recorded.contains(call.as_str()),
                    "promise 2: {call} was reserved again after its result was recorded"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn spend_has_an_owner(report: &Report, history: &[Event], bill: &[Billed]) -> Result<()> {
    let mut charged: HashMap<Option<&str>, Spend> = HashMap::new();
    for event in history {
        let EventKind::Settled { cost, charge, result, .. } = event.kind() else { continue };
        *charged.entry(event.child()).or_default() += *cost;
        if let (Charge::Reported, CallResult::Returned(line)) = (charge, result) {
            let line = &bill[line.parse::<usize>()?];
            ensure!(
                (line.cost, line.child.as_deref()) == (*cost, event.child()),
                "promise 3: {} was booked wrongly",
                line.call
            );
        }
    }
    let owners = report.children().iter().map(|child| (Some(child.id()), child.spend()));
    let mut total = Spend::ZERO;
    for (owner, spend) in owners.chain([(None, report.main_spend())]) {
        ensure!(
            spend == charged.remove(&owner).unwrap_or_default(),
            "promise 3: the calls of {owner:?} do not add up to {spend}"
        );
        ensure!(
            covers(spend, billed_to(bill, owner)),
            "promise 3: {owner:?} was billed more than its recorded {spend}"
        );
        total += spend;
    }
    ensure!(
        total == report.spend(),
        "promise 3: the parts are {total}, and the total {}",
        report.spend()
    );
    ensure!(report.reserved().is_zero(), "promise 3: {} is still reserved", report.reserved());
    Ok(())
}
