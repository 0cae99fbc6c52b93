//! Pools, their index, and the runs that wait for them, in SQLite.

use std::time::Duration;

use flyball_contracts::Usd;
use flyball_engine::pools::{Group, Period, Pool, Pools, SpendQuery};
use flyball_engine::store::SqliteStore;
use flyball_engine::{Call, Context, Engine, Graph, Host, Nodes, Result, Status, ok};
use flyball_tests::fixture;
use tempfile::TempDir;

const FIXTURE: &str = "format-2/pools.db";
const RUNS: [&str; 3] = ["finished", "poor", "queued"];

fn open(dir: &TempDir) -> Result<(Engine, Pools)> {
    let store = SqliteStore::open(dir.path().join("pools.db"))?;
    let pools = Pools::new(store.clone());
    Ok((Engine::new(store).with_pools(pools.clone()), pools))
}

fn nodes() -> Nodes<'static> {
    Nodes::function_with(async |cx: Context, (): ()| {
        for name in ["draft", "polish"] {
            cx.call(Call::new(name).payee("scripted"), &(), Usd::cents(2), async |_| ok(()))
                .await?;
        }
        ok(())
    })
}

#[tokio::test]
async fn pools_keep_their_spend_and_a_host_goes_on_with_their_runs() -> Result<()> {
    let dir = TempDir::new().unwrap();
    fixture::copy(FIXTURE, &dir.path().join("pools.db"));
    let (engine, pools) = open(&dir)?;
    let monthly = pools.get("acme").await?.pool().clone();
    assert_eq!((monthly.period(), monthly.zone().name()), (Some(Period::Month), "Europe/Berlin"));
    assert_eq!(pools.get("trial").await?.left(), Usd::cents(1));

    pools.set(Pool::new("trial", Usd::cents(12))?).await?;
    let until_done = async {
        for id in RUNS {
            while engine.report(id).await.unwrap().status() != Status::Completed {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    };
    Host::new(&engine, &nodes()).serve(until_done).await;
    assert_eq!(pools.get("trial").await?.left(), Usd::ZERO);
    for (group, key) in [(Group::Model, "scripted"), (Group::Label("team".into()), "billing")] {
        let totals = pools.spend(SpendQuery::by(group)).await?;
        assert_eq!((totals[0].key(), totals[0].spend().usd()), (Some(key), Usd::cents(12)));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn record() -> Result<()> {
    let dir = TempDir::new().unwrap();
    let (engine, pools) = open(&dir)?;
    let monthly = Pool::new("acme", Usd::dollars(50))?.per(Period::Month);
    pools.set(monthly.in_zone("Europe/Berlin".parse()?)).await?;
    pools.set(Pool::new("trial", Usd::cents(7))?).await?;
    for id in RUNS {
        let run = engine.run(id).pool("acme").pool("trial").label("team", "billing");
        run.enqueue(&Graph::function(), &()).await?;
    }
    for id in ["finished", "poor"] {
        engine.run(id).resume(&nodes()).await?;
    }
    drop((engine, pools));
    fixture::keep(FIXTURE, std::fs::read(dir.path().join("pools.db")).unwrap());
    Ok(())
}
