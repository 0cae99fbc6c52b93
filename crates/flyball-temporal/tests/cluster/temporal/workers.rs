//! Workers that die, freeze and leave.

use std::sync::Mutex;
use std::time::Duration;

use flyball_contracts::Usd;
use flyball_engine::{Context, EventKind, Nodes, Permit, Status, ok};
use flyball_temporal::Worker;

use super::rig::{Tally, connect, settings, worker};

const HEARTBEAT: Duration = Duration::from_secs(3);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn one_that_has_timed_out_and_still_runs_can_spend_no_more() {
    let (settings, made) =
        (settings().with_heartbeat(HEARTBEAT), &*Box::leak(Box::<Mutex<Vec<_>>>::default()));
    let (frozen, thawed, dropped) = (Tally::new(), Tally::new(), Tally::new());
    let nodes = Nodes::function(move |cx: Context| async move {
        let _guard = dropped.on_drop();
        for name in ["first", "second", "third"] {
            let work = async |permit: Permit| {
                made.lock().unwrap().push((name, permit.key().to_owned()));
                // No heartbeat leaves a task that does not yield.
                if name == "second" && frozen.add() == 1 {
                    let thaw = || tokio::runtime::Handle::current().block_on(thawed.reaches(1));
                    tokio::task::block_in_place(thaw);
                }
                permit.charge(Usd::cents(1));
                ok(())
            };
            cx.call::<(), _, _>(name, &(), Usd::cents(10), work).await?;
        }
        thawed.add();
        dropped.reaches(1).await;
        ok(())
    });
    worker(&settings, nodes).await;
    let report = connect(&settings).await.run("a").function().await.unwrap();

    let (names, keys): (Vec<_>, Vec<_>) = made.lock().unwrap().iter().cloned().unzip();
    assert_eq!(names, ["first", "second", "second", "third"]);
    assert_eq!(keys[1], keys[2]);
    assert_eq!((report.status(), report.spend().usd()), (Status::Completed, Usd::cents(13)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn a_node_that_takes_down_three_workers_stops_the_run() {
    let (settings, begun) = (settings().with_heartbeat(HEARTBEAT), Tally::new());
    let nodes = Nodes::function(move |_| async move {
        begun.add();
        std::future::pending::<flyball_engine::Result<()>>().await
    });
    let (cluster, mut serving) = (connect(&settings).await, worker(&settings, nodes.clone()).await);
    cluster.run("a").detached().function().await.unwrap();
    for count in 1..=3 {
        begun.reaches(count).await;
        serving.abort();
        serving = worker(&settings, nodes.clone()).await;
    }
    while cluster.report("a").await.unwrap().status() == Status::Running {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let reason = cluster.report("a").await.unwrap().reason().unwrap();
    assert!(reason.contains("3 workers in a row stopped answering"), "{reason}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn one_that_is_told_to_stop_settles_within_its_grace_and_gives_back_the_rest() {
    let settings = settings().with_heartbeat(Duration::from_secs(3600));
    let (paid, reached) = (Tally::new(), Tally::new());
    let nodes = Nodes::function(move |cx: Context| async move {
        let work = async |permit: Permit| {
            paid.add();
            tokio::time::sleep(Duration::from_millis(500)).await;
            permit.charge(Usd::cents(1));
            ok(())
        };
        cx.call::<(), _, _>("pay", &(), Usd::cents(10), work).await?;
        if reached.add() == 1 {
            std::future::pending::<()>().await;
        }
        ok(())
    });
    let leaving =
        Worker::new(&connect(&settings).await, nodes.clone()).grace(Duration::from_secs(5));
    let (leaving, cluster) =
        (tokio::spawn(leaving.serve(paid.reaches(1))), connect(&settings).await);
    cluster.run("a").detached().function().await.unwrap();
    leaving.await.unwrap().unwrap();

    worker(&settings, nodes).await;
    let report = cluster.run("a").resume().await.unwrap();
    assert_eq!((report.status(), report.spend().usd()), (Status::Completed, Usd::cents(1)));
    let history = cluster.history("a").await.unwrap();
    assert_eq!(history.iter().filter(|it| matches!(it.kind(), EventKind::Lost { .. })).count(), 1);
}
