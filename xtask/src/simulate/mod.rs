//! Seeded simulation: the real machine and driver, on a virtual clock, a faulty store and a provider
//! that keeps its own bill. A seed picks the graph, the budget, the rates of faults and the faults.

mod audit;
mod nodes;
mod plan;
mod store;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use flyball_contracts::{Clock, Usd};
use flyball_engine::{Decision, Engine, ErrorKind, Question, Report, Status, Topic};
use futures_util::FutureExt;
use futures_util::future::{Either, join3, select};
use plan::Plan;
use store::FaultyStore;
use world::World;

const RUN: &str = "r";
/// After its stormy rounds a run gets this many calm ones in which to end.
const CALM_ROUNDS: u32 = 200;
/// A driver that is still going after this much virtual time has hung.
const HANG: Duration = Duration::from_secs(60);

/// Returns whether every seed kept every promise.
pub(crate) fn run(seeds: Range<u64>) -> bool {
    let (mut seen, mut failed) = (std::collections::BTreeMap::<_, u64>::new(), 0);
    for seed in seeds.clone() {
        match simulate(seed) {
            Ok(counts) => {
                counts.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count)
            }
            Err(error) => {
                failed += 1;
                if failed <= 5 {
                    println!("FAILED seed {seed}: {error:#}");
                }
            }
        }
    }
    seen.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    println!("{} passed, {failed} failed", seeds.count() - failed);
    failed == 0
}

/// Returns how often each kind of thing happened.
fn simulate(seed: u64) -> Result<Vec<(&'static str, u64)>> {
    let world = World::new(Plan::from_seed(seed)?);
    let lived = catch_unwind(AssertUnwindSafe(|| flyball_testkit::block_on(live(&world))));
    lived.map_err(|_| anyhow!("a panic"))??;
    Ok(world.counts())
}

async fn live(world: &std::sync::Arc<World>) -> Result<()> {
    let person = world.observer();
    for round in 0..world.plan.stormy_rounds + CALM_ROUNDS {
        let is_stormy = round < world.plan.stormy_rounds;
        world.set_storm(is_stormy);
        let rival = async {
            if !(is_stormy && world.chance(world.plan.rival_rate)) {
                return Ok(());
            }
            world.pause(80).await;
            drive(world).await
        };
        let meddler = async {
            if !world.chance(0.3) {
                return Ok(());
            }
            world.pause(150).await;
            meddle(world, &person).await
        };
        let (first, second, third) = join3(drive(world), rival, meddler).await;
        first.and(second).and(third)?;

        let Some(report) = audit::check(world, &person).await? else { continue };
        if report.status().is_final() {
            return Ok(());
        }
        meddle(world, &person).await?;
    }
    bail!("the run never came to an end")
}

/// One process, which drives the run until it is at rest or the process dies.
async fn drive(world: &std::sync::Arc<World>) -> Result<()> {
    let store = FaultyStore::new(world.clone());
    let nodes = nodes::all(world, store.process());
    let engine =
        Engine::with_clock(store, world.clock.clone()).poll_every(Some(Duration::from_millis(40)));
    let mut run = engine.run(RUN);
    if world.observer().is_driven(RUN).await.is_err() {
        run = run.budget(world.plan.budget);
    }
    if world.is_stormy() && world.chance(0.1) {
        run = run.interrupt_on(world.pause(200));
    }
    let crashes = world.is_stormy() && world.chance(world.plan.crash_rate);
    let end = if crashes {
        world.pause(200).boxed()
    } else {
        world.clock.sleep_until(world.clock.now() + HANG)
    };

    match select(run.graph(&world.plan.graph, &(), &nodes).boxed(), end).await {
        Either::Left((Ok(report), _)) => audit::check_rest(world, &report).await?,
        Either::Left((Err(error), _)) => match error.kind() {
            ErrorKind::Busy => world.count("drivers refused or fenced off"),
            ErrorKind::Storage => world.count("failed commits"),
            _ => bail!(error),
        },
        Either::Right(_) => {
            ensure!(crashes, "a driver hung");
            world.count("crashes");
        }
    }
    Ok(())
}

/// Does what a person might: answers, raises the budget, or gives up on the run.
async fn meddle(world: &World, person: &Engine) -> Result<()> {
    let report = match person.report(RUN).await {
        Err(error) if error.kind() == ErrorKind::UnknownRun => return Ok(()),
        report => report?,
    };
    if report.status().is_final() {
        return Ok(());
    }
    if world.is_stormy() && world.chance(0.03) {
        world.count("cancellations");
        return Ok(person.cancel(RUN).await?);
    }
    if report.status() == Status::OutOfBudget {
        raise_budget(world, person, &report).await?;
    }
    for question in report.questions().iter().filter(|_| world.chance(0.7)) {
        world.count("answers");
        match answer(world, question) {
            Some(decision) => person.answer(RUN, question.id(), &decision).await?,
            None => person.answer(RUN, question.id(), &true).await?,
        }
    }
    Ok(())
}

async fn raise_budget(world: &World, person: &Engine, report: &Report) -> Result<()> {
    let mut budget = report.budget();
    let more = world.below(30) + 1;
    if let Some(usd) = budget.usd() {
        budget = budget.with_usd(usd + Usd::cents(more) + Usd::nanos(usd.as_nanos() / 4));
    }
    if let Some(tokens) = budget.tokens() {
        budget = budget.with_tokens(tokens + 10 * more + tokens / 4);
    }
    if let Some(time) = budget.time() {
        budget = budget.with_time(2 * time);
    }
    world.raise_ceiling(budget);
    Ok(person.set_budget(RUN, budget).await?)
}

/// `None` for a node's own question.
fn answer(world: &World, question: &Question) -> Option<Decision> {
    let can_approve = match question.topic() {
        Topic::Asked { .. } => return None,
        Topic::Escalated { can_approve, .. } => *can_approve,
        _ => false,
    };
    Some(match world.below(3) {
        0 if can_approve => Decision::Approve,
        1 => Decision::GiveUp,
        _ => Decision::Retry("again".into()),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quick_batch_keeps_every_promise() {
        assert!(super::run(0..300));
    }

    #[test]
    fn a_seed_always_gives_the_same_run() {
        for seed in 0..20 {
            assert_eq!(
                super::simulate(seed).unwrap(),
                super::simulate(seed).unwrap(),
                "seed {seed}"
            );
        }
    }
}
