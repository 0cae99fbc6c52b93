use std::path::Path;
use std::time::Duration;

use flyball_contracts::{Task, Usd};
use flyball_engine::pools::{Group, Pool, Pools, SpendQuery};
use flyball_engine::store::SqliteStore;
use flyball_engine::{Context, ErrorKind, Nodes, Permit, Status, ok};
use flyball_temporal::{Settings, Worker};

use super::rig::{Tally, connect, settings, wide, worker};

fn open(folder: &Path) -> Pools {
    Pools::new(SqliteStore::open(folder.join("pools.db")).unwrap())
}

async fn pooled_worker(settings: &Settings, nodes: Nodes<'static>, folder: &Path) {
    let worker = Worker::new(&connect(settings).await, nodes).pools(open(folder));
    tokio::spawn(async { worker.serve(std::future::pending()).await.unwrap() });
}

/// A call that may cost 20 cents, and does cost 10.
async fn pay(cx: &Context, name: &str, calls: Tally) -> flyball_engine::Result<()> {
    let work = async |permit: Permit| {
        calls.add();
        tokio::time::sleep(Duration::from_millis(200)).await;
        permit.charge(Usd::cents(10));
        ok(())
    };
    cx.call(name, &(), Usd::cents(20), work).await
}

/// A run comes to rest a moment before its pools hear of that.
async fn settled(pools: &Pools) -> Usd {
    loop {
        match pools.get("acme").await.unwrap() {
            status if status.held() == Usd::ZERO => return status.spent(),
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn two_runs_on_two_workers_share_a_pool_and_go_on_when_it_is_raised() {
    let (settings, calls, (graph, nodes)) = (settings().with_rollover(15), Tally::new(), wide(6));
    let nodes =
        nodes.add("work", move |cx: Context, _: Task| async move { pay(&cx, "pay", calls).await });
    let folder = tempfile::tempdir().unwrap();
    let (pools, cluster) = (open(folder.path()), connect(&settings).await);
    pools.set(Pool::new("acme", Usd::cents(60)).unwrap()).await.unwrap();
    pooled_worker(&settings, nodes.clone(), folder.path()).await;
    pooled_worker(&settings, nodes, folder.path()).await;

    let start = async |id| cluster.run(id).pool("acme").graph(&graph, &6).await.unwrap();
    for report in <[_; 2]>::from(tokio::join!(start("a"), start("b"))) {
        assert_eq!(report.status(), Status::OutOfBudget);
        assert_eq!(report.empty_pool().unwrap().pool(), "acme");
    }
    // The ten cents that are left do not cover a bound.
    assert_eq!((calls.count(), settled(&pools).await), (5, Usd::cents(50)));

    pools.set(Pool::new("acme", Usd::dollars(5)).unwrap()).await.unwrap();
    for id in ["a", "b"] {
        assert_eq!(cluster.run(id).resume().await.unwrap().output::<u32>().unwrap(), 6);
    }
    assert_eq!((calls.count(), settled(&pools).await), (12, Usd::cents(120)));
    let totals = pools.spend(SpendQuery::by(Group::Run)).await.unwrap();
    assert_eq!(totals.iter().map(|it| it.spend().usd()).collect::<Vec<_>>(), [Usd::cents(60); 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn a_run_without_its_pool_spends_nothing() {
    let (bare, settings, calls) = (settings(), settings(), Tally::new());
    let nodes = Nodes::function(move |cx| async move {
        pay(&cx, "first", calls).await?;
        cx.ask::<bool>("more", "Go on?").await?;
        pay(&cx, "second", calls).await
    });
    worker(&bare, nodes.clone()).await;
    let error = connect(&bare).await.run("a").pool("acme").function().await.unwrap_err();
    assert!(error.to_string().contains("`Worker::pools`"), "{error}");

    let folder = tempfile::tempdir().unwrap();
    let (pools, cluster) = (open(folder.path()), connect(&settings).await);
    let acme = Pool::new("acme", Usd::dollars(1)).unwrap();
    pools.set(acme.clone()).await.unwrap();
    pooled_worker(&settings, nodes, folder.path()).await;
    let error = cluster.run("a").pool("acne").function().await.unwrap_err();
    assert_eq!((error.kind(), calls.count()), (ErrorKind::UnknownPool, 0));
    assert!(error.to_string().contains("the pools are `acme`"), "{error}");

    // That left the id free. Now the pool is removed while the run waits.
    let waiting = cluster.run("a").pool("acme").function().await.unwrap();
    settled(&pools).await;
    pools.remove("acme").await.unwrap();
    cluster.answer("a", waiting.questions()[0].id(), &true).await.unwrap();
    let error = cluster.run("a").resume().await.unwrap_err();
    assert!(error.to_string().contains("there is no pool `acme`"), "{error}");
    assert_eq!(calls.count(), 1);

    pools.set(acme).await.unwrap();
    assert_eq!(cluster.run("a").resume().await.unwrap().status(), Status::Completed);
    assert_eq!((calls.count(), settled(&pools).await), (2, Usd::cents(10)));
}
