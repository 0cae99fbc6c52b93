//! Holding what the engine reports against the oracle, between drivers.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use flyball_contracts::{Spend, Usd};
use flyball_engine::pools::{Group, SpendQuery, Total};
use flyball_engine::{Child, Engine, ErrorKind, Event, EventKind, FaultKind, Report, Status};

use super::RUN;
use super::oracle::Oracle;
use super::world::{POOL, World};

/// Call it when no driver is alive. Returns the run, if it was ever stored.
pub(super) async fn check(world: &World, observer: &Engine) -> Result<Option<Report>> {
    if let Some(violation) = world.oracle().violations.first() {
        bail!("{violation}");
    }
    let report = match observer.report(RUN).await {
        Err(error) if error.kind() == ErrorKind::UnknownRun => {
            ensure!(
                world.oracle().lines.is_empty(),
                "promise 1: a run that was never stored has spent"
            );
            return Ok(None);
        }
        report => report?,
    };
    if let Some(fault) = report.fault().filter(|it| it.kind() == FaultKind::ChangedCall) {
        ensure!(world.state().may_be_broken, "code that is sound was stopped: {fault}");
    }
    if report.is_ready() {
        ensure!(observer.ready().await? == [RUN], "the run can go on, and is not listed as ready");
    }
    // The journal only grows, so one look at the end sees all of it.
    if report.status().is_final() {
        let history = observer.history(RUN).await?;
        history.iter().filter_map(|event| tally(event.kind())).for_each(|what| world.count(what));
        let oracle = world.oracle();
        every_call_was_reserved(&history, &oracle)?;
        spend_has_an_owner(&report, &history, &oracle)?;
    }
    Ok(Some(report))
}

/// Once a run is over and deleted, its pool and the index must have exactly what it was charged.
pub(super) async fn check_pool(world: &World, observer: &Engine, report: &Report) -> Result<()> {
    if world.plan.pool.is_none() {
        return Ok(());
    }
    world.count("runs in a pool");
    observer.delete(RUN).await?;
    let (pool, spend) = (world.pools().get(POOL).await?, report.spend());
    ensure!(
        (pool.spent(), pool.held()) == (spend.usd(), Usd::ZERO),
        "promise 3: the run was charged {spend}, and its pool has {pool:?}"
    );
    let totals = world.pools().spend(SpendQuery::by(Group::Run)).await?;
    let indexed: Spend = totals.iter().map(Total::spend).sum();
    ensure!(
        indexed == spend,
        "promise 3: the run was charged {spend}, and the index has {indexed}"
    );
    Ok(())
}

fn tally(event: &EventKind) -> Option<&'static str> {
    Some(match event {
        EventKind::ScopeClosed { .. } => "scopes closed",
        EventKind::CallRefused { .. } => "calls refused",
        EventKind::Expired { .. } => "deadlines that came",
        EventKind::Received { .. } => "events received",
        EventKind::Withdrawn { .. } => "questions withdrawn",
        _ => return None,
    })
}

/// What a driver reports at rest must be what its journal says, and must have a reason.
pub(super) async fn check_rest(world: &World, live: &Report) -> Result<()> {
    world.count("drivers that came to rest");
    match live.status() {
        Status::Running => bail!("a driver returned while running"),
        Status::Waiting => ensure!(live.reason().is_none(), "{:?}", live.reason()),
        Status::Error => ensure!(live.fault().is_some(), "the run is in error with no fault"),
        _ => {}
    }
    // With takeovers, another driver may have gone on already. This driver may have begun from a
    // snapshot, and an export never does.
    if !world.plan.allows_takeover && (world.plan.snapshots_eagerly || world.chance(0.2)) {
        let stored = world.observer().export(RUN).await?;
        ensure!(
            stored.report() == live,
            "the journal gives {:?}, and the driver {live:?}",
            stored.report()
        );
    }
    Ok(())
}

fn every_call_was_reserved(history: &[Event], oracle: &Oracle) -> Result<()> {
    let mut unused: HashMap<String, i64> = HashMap::new();
    for event in history {
        if let EventKind::Reserved { request, .. } = event.kind() {
            *unused.entry(request.parse()?).or_default() += 1;
        }
    }
    for line in &oracle.lines {
        let left = unused.entry(line.call.clone()).or_default();
        *left -= 1;
        ensure!(*left >= 0, "promise 1: {} was made with no reservation on disk", line.call);
    }
    Ok(())
}

fn spend_has_an_owner(report: &Report, history: &[Event], oracle: &Oracle) -> Result<()> {
    let mut charged: HashMap<Option<&str>, Spend> = HashMap::new();
    for event in history {
        if let EventKind::Settled { cost, .. } = event.kind() {
            *charged.entry(event.child().and_then(|path| path.rsplit('/').next())).or_default() +=
                *cost;
        }
    }
    let sum = |children: &[Child]| children.iter().map(Child::spend).sum::<Spend>();
    let (mut owners, mut children) =
        (vec![(None, report.main_spend())], Vec::from_iter(report.children()));
    while let Some(child) = children.pop() {
        owners.push((Some(child.id()), child.spend().saturating_sub(sum(child.children()))));
        children.extend(child.children());
    }
    for (owner, spend) in owners {
        let (calls, owed) = (charged.remove(&owner).unwrap_or_default(), oracle.owed_by(owner));
        ensure!(spend == calls, "promise 3: the calls of {owner:?} do not add up to {spend}");
        ensure!(
            owed.saturating_sub(spend).is_zero(),
            "promise 3: {owner:?} was billed {owed}, and charged {spend}"
        );
    }
    let total = report.main_spend() + sum(report.children());
    ensure!(
        total == report.spend(),
        "promise 3: the parts are {total}, and the total {}",
        report.spend()
    );
    ensure!(report.reserved().is_zero(), "promise 3: {} is still reserved", report.reserved());
    Ok(())
}
