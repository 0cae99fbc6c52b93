//! Holding the runs and the pools against the paid server's own books.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use flyball_contracts::Usd;
use flyball_engine::pools::{Group, Pools, SpendQuery};
use flyball_engine::{Engine, Status};
use flyball_tests::server::Server;

use super::work::Order;
use super::{Counts, pool_of};

pub(super) async fn check(
    engine: &Engine,
    pools: &Pools,
    server: &Server,
    runs: u64,
    counts: &mut Counts,
) -> Result<()> {
    let (mut billed, mut charged) = (BTreeMap::<_, Usd>::new(), BTreeMap::<_, Usd>::new());
    let mut requests = BTreeMap::<_, Vec<Order>>::new();
    for request in server.received() {
        let order: Order = serde_json::from_value(request.body)?;
        *billed.entry(pool_of(order.run)).or_default() += order.cost;
        requests.entry((order.run, order.call)).or_default().push(order);
    }
    // A result that a run has built on was recorded, so its request must be the last for its call.
    let check_recorded = |run: u64, receipts: &[u64]| {
        for (call, receipt) in receipts.iter().enumerate() {
            let last = requests.get(&(run, call)).and_then(|all| all.last());
            ensure!(
                last.is_some_and(|it| it.receipt == *receipt),
                "call {call} of run {run} was made again after it was recorded"
            );
        }
        Ok(())
    };
    for all in requests.values() {
        all.iter().try_for_each(|order| check_recorded(order.run, &order.earlier))?;
        counts.add("calls", 1);
        counts.add("calls made again, after a fault had cut them off", all.len() - 1);
    }

    for run in 0..runs {
        let report = engine.report(&run.to_string()).await?;
        *charged.entry(pool_of(run)).or_default() += report.spend().usd();
        let end = match report.status() {
            Status::Completed => {
                check_recorded(run, &report.output::<Vec<u64>>()?).map(|()| "runs completed")?
            }
            Status::OutOfBudget if report.empty_pool().is_some() && !report.is_ready() => {
                "runs that wait for an empty pool"
            }
            Status::Error if report.is_crash_looping() => {
                "runs set aside after four crashes in a row"
            }
            status => bail!("run {run} is left {status}: {:?}", report.reason()),
        };
        counts.add(end, 1);
    }

    let index = pools.spend(SpendQuery::by(Group::Pool)).await?;
    for pool in pools.list().await? {
        let (name, limit, spent) = (pool.pool().name(), pool.pool().limit(), pool.spent());
        let [billed, charged] =
            [&billed, &charged].map(|it| it.get(name).copied().unwrap_or_default());
        let indexed =
            index.iter().filter(|it| it.key() == Some(name)).map(|it| it.spend().usd()).sum();
        ensure!(billed <= spent && spent <= limit, "pool {name} was billed {billed}: {pool:?}");
        ensure!(
            (spent, indexed, pool.held()) == (charged, charged, Usd::ZERO),
            "the runs of pool {name} were charged {charged}, and the index has {indexed}: {pool:?}"
        );
    }
    Ok(())
}
