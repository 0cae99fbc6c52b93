use std::time::Duration;

use flyball_contracts::{Budget, Task, Usd};
use flyball_engine::{Context, Nodes, Shortfall, Status, ok};

use super::rig::{Tally, connect, settings, wide, worker};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn thirty_children_on_two_workers_share_money_for_five_calls() {
    let (settings, calls, (graph, nodes)) = (settings().with_rollover(25), Tally::new(), wide(30));
    let nodes = nodes.add("work", move |cx: Context, _: Task| async move {
        let work = async |permit: flyball_engine::Permit| {
            calls.add();
            tokio::time::sleep(Duration::from_millis(300)).await;
            permit.charge(Usd::cents(10));
            ok(())
        };
        cx.call("pay", &(), Usd::cents(10), work).await
    });
    worker(&settings, nodes.clone()).await;
    worker(&settings, nodes).await;
    let cluster = connect(&settings).await;

    // More reservations wait their turn than Temporal allows updates at once.
    let report = cluster.run("a").budget(Usd::cents(50)).graph(&graph, &30).await.unwrap();
    assert_eq!((report.status(), calls.count()), (Status::OutOfBudget, 5));
    assert_eq!(report.spend().usd(), Usd::cents(50));

    cluster.set_budget("a", Usd::dollars(3)).await.unwrap();
    let report = cluster.run("a").resume().await.unwrap();
    assert_eq!((report.output::<u32>().unwrap(), calls.count()), (30, 30));
    assert_eq!((report.spend().usd(), report.presumed().usd()), (Usd::dollars(3), Usd::ZERO));
    assert!(report.children().iter().all(|child| child.spend().usd() == Usd::cents(10)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn the_time_limit_stops_a_node() {
    let (settings, dropped) = (settings(), Tally::new());
    let nodes = Nodes::function(move |_| async move {
        let _guard = dropped.on_drop();
        std::future::pending::<flyball_engine::Result<()>>().await
    });
    worker(&settings, nodes).await;
    let (cluster, limit) = (connect(&settings).await, Duration::from_secs(4));
    let report = cluster.run("a").budget(Budget::new().with_time(limit)).function().await.unwrap();
    assert_eq!(report.shortfall(), Some(Shortfall::Time(limit)));
    dropped.reaches(1).await;
}
