//! Seeded simulation: the real machine and driver, on a virtual clock, a faulty store and a provider
//! that keeps its own bill. A seed picks the graph, each node's program, the budgets, the rates of
//! faults and the faults.

mod audit;
mod interpreter;
mod nodes;
mod oracle;
mod person;
mod plan;
mod program;
mod provider;
mod store;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use flyball_contracts::Clock;
use flyball_engine::pools::Pools;
use flyball_engine::{Engine, ErrorKind};
use futures_util::FutureExt;
use futures_util::future::{Either, join3, select};
use person::meddle;
use plan::Plan;
use store::FaultyStore;
use world::{POOL, World};

const RUN: &str = "r";
/// After its stormy rounds a run gets this many calm ones in which to end.
const CALM_ROUNDS: u32 = 200;
/// A driver that is still going after this much virtual time has hung. Under changed code, a replay
/// may wait some minutes for each record that is left out.
const HANG: Duration = Duration::from_secs(4 * 3600);

/// Returns whether every seed kept every promise.
pub(crate) fn run(seeds: Range<u64>) -> bool {
    let (next, results) = (Mutex::new(seeds.clone()), Mutex::new((BTreeMap::<_, u64>::new(), 0)));
    let work = || {
        while let Some(seed) = next.lock().ok().and_then(|mut seeds| seeds.next()) {
            let result = simulate(seed, seeds.end - seeds.start == 1);
            let (seen, failed) = &mut *results.lock().expect("a seed's panic is caught");
            match result {
                Ok(counts) => counts
                    .into_iter()
                    .for_each(|(what, count)| *seen.entry(what).or_default() += count),
                Err(error) => {
                    *failed += 1;
                    if *failed <= 10 {
                        println!("FAILED seed {seed}: {error:#}");
                    }
                }
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|threads| (0..cores).for_each(|_| _ = threads.spawn(work)));
    let (seen, failed) = results.into_inner().expect("a seed's panic is caught");
    seen.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    println!("{} passed, {failed} failed", seeds.count() - failed);
    failed == 0
}

/// Returns how often each kind of thing happened.
fn simulate(seed: u64, prints_journal: bool) -> Result<Vec<(&'static str, u64)>> {
    let world = World::new(Plan::from_seed(seed)?);
    let lived = catch_unwind(AssertUnwindSafe(|| flyball_testkit::block_on(live(&world))));
    // A run in a pool is deleted at its end.
    if prints_journal && let Ok(journal) = flyball_testkit::block_on(world.observer().export(RUN)) {
        println!("{journal}");
    }
    lived.map_err(|_| anyhow!("a panic"))??;
    Ok(world.counts())
}

async fn live(world: &std::sync::Arc<World>) -> Result<()> {
    let person = world.observer();
    if let Some(limit) = world.plan.pool {
        world.set_pool(limit).await?;
    }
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
            return audit::check_pool(world, &person, &report).await;
        }
        world.pause(100).await;
        person::deploy(world, &person, &report).await?;
        meddle(world, &person).await?;
    }
    bail!("the run never came to an end")
}

/// One process, which drives the run until it is at rest or the process dies.
async fn drive(world: &std::sync::Arc<World>) -> Result<()> {
    let store = FaultyStore::new(world.clone());
    let (process, is_new_code) = (store.process(), world.state().is_new_code);
    let nodes = nodes::all(world, Some(process), is_new_code);
    let mut engine = Engine::with_clock(store.clone(), world.clock.clone())
        .poll_every(Some(Duration::from_millis(40)));
    if world.plan.snapshots_eagerly {
        engine = engine.snapshot_eagerly();
    }
    if world.plan.pool.is_some() {
        engine = engine.with_pools(Pools::new(store));
    }
    let mut run = engine.run(RUN).version(world.plan.version);
    if world.plan.pool.is_some() {
        run = run.pool(POOL);
    }
    if world.observer().is_driven(RUN).await.is_err() {
        run = run.budget(world.plan.budget);
    }
    if world.is_stormy() && world.chance(0.1) {
        run = run.interrupt_on(world.pause(100));
    }
    if world.is_stormy() && world.chance(0.1) {
        run = run.drain_on(world.pause(100));
    }
    let crashes = world.is_stormy() && world.chance(world.plan.crash_rate);
    let end = if crashes {
        world.pause(120).boxed()
    } else {
        world.clock.sleep_until(world.clock.now() + HANG)
    };

    match select(run.graph(&world.plan.graph, &(), &nodes).boxed(), end).await {
        Either::Left((Ok(report), _)) => {
            world.oracle().rested.insert(process);
            audit::check_rest(world, &report).await?;
        }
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
                super::simulate(seed, false).unwrap(),
                super::simulate(seed, false).unwrap(),
                "seed {seed}"
            );
        }
    }
}
