//! Runs that are wider, longer and larger than one workflow or one payload can be.

use flyball_contracts::{Task, Usd};
use flyball_engine::{Context, ErrorKind, FanOut, Graph, Nodes, Permit, Status, ok};

use super::rig::{Tally, connect, noise, settings, wide, worker};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn a_run_of_a_thousand_children_completes() {
    let (settings, calls, (graph, nodes)) = (settings(), Tally::new(), wide(16));
    let nodes = nodes.add("work", move |cx: Context, _: Task| async move {
        let work = async |permit: Permit| {
            permit.charge(Usd::cents(1));
            ok(calls.add())
        };
        // Together these are more than one payload holds, for the last step and for the report.
        ok(noise(2500, cx.call("pay", &(), Usd::cents(1), work).await?))
    });
    worker(&settings, nodes.clone()).await;
    worker(&settings, nodes).await;
    let cluster = connect(&settings).await;
    let report = cluster.run("a").budget(Usd::dollars(10)).graph(&graph, &1000).await.unwrap();
    assert_eq!((report.output::<u32>().unwrap(), calls.count()), (1000, 1000));
    assert_eq!((report.spend().usd(), report.presumed().usd()), (Usd::dollars(10), Usd::ZERO));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn one_node_outlasts_many_workflows_and_so_does_its_replay() {
    let (settings, begun, calls) = (settings().with_rollover(10), Tally::new(), Tally::new());
    let nodes = Nodes::function(move |cx: Context| async move {
        begun.add();
        for round in 0..30 {
            if round == 25 {
                cx.ask::<()>("more", &()).await?;
            }
            cx.call::<u64, _, _>("pay", &round, Usd::cents(1), async |_| ok(calls.add())).await?;
        }
        ok(())
    });
    worker(&settings, nodes).await;
    let cluster = connect(&settings).await;
    cluster.run("a").budget(Usd::cents(30)).function().await.unwrap();
    cluster.answer("a", "more:1", &()).await.unwrap();
    let report = cluster.run("a").resume().await.unwrap();
    assert_eq!((report.status(), report.spend().usd()), (Status::Completed, Usd::cents(30)));
    assert_eq!((begun.count(), calls.count()), (2, 30));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn a_result_larger_than_a_payload_passes_in_parts() {
    let (settings, calls) = (settings().with_rollover(50), Tally::new());
    let nodes = Nodes::new()
        .add("make", move |cx: Context, (): ()| async move {
            cx.call::<String, _, _>("pay", &(), Usd::cents(1), async |_| {
                ok(noise(2200 << 10, calls.add()))
            })
            .await
        })
        .add("check", async |_, made: String| ok(made == noise(2200 << 10, 1)));
    worker(&settings, nodes).await;
    let graph = Graph::builder().step("make").step("check").build().unwrap();
    let report = connect(&settings).await.run("a").graph(&graph, &()).await.unwrap();
    assert_eq!((report.output::<bool>().unwrap(), calls.count()), (true, 1));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn what_is_too_large_is_refused_and_the_run_can_still_be_read() {
    let nodes = Nodes::new()
        .add("large", async |_, (): ()| ok("a".repeat(10 << 20)))
        .add("split", async |_, _: String| {
            ["a", "b", "c", "d"]
                .map(|id| Task::new(id, "work"))
                .into_iter()
                .collect::<Result<Vec<_>, _>>()
        })
        .add("work", async |_, _: Task| ok(()));
    let settings = settings();
    worker(&settings, nodes).await;
    let graph =
        Graph::builder().step("large").step("split").fan_out(FanOut::new("all").step("work"));
    let graph = graph.build().unwrap();
    let cluster = connect(&settings).await;
    let error = cluster.run("input").graph(&graph, &noise(2 << 20, 0)).await.unwrap_err();
    assert!(error.to_string().contains("input is too large"), "{error}");

    // Each of the four children that start at once would be sent the output of `large`.
    let error = cluster.run("a").graph(&graph, &()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("over the 32 MiB"), "{error}");
    assert_eq!(cluster.report("a").await.unwrap().status(), Status::Interrupted);
    cluster.cancel("a").await.unwrap();
}
