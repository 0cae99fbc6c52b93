//! Something is missing, and the message says what.

use std::time::Duration;

use flyball_engine::{Context, ErrorKind, Graph, Nodes, Status, ok};
use flyball_temporal::{Cluster, Settings};
use flyball_tests::free_port;

use super::rig::{connect, settings, worker};

#[tokio::test]
async fn no_server() {
    let address = format!("127.0.0.1:{}", free_port());
    let error = Cluster::connect(Settings::new(&address)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(
        error.to_string().contains(&format!("no Temporal server answers at {address}")),
        "{error}"
    );
}

#[test]
fn temporals_own_variables_are_read_and_the_key_is_not_shown() {
    let variables = [
        ("TEMPORAL_CONFIG_FILE", "/dev/null"),
        ("TEMPORAL_ADDRESS", "127.0.0.1:1"),
        ("TEMPORAL_NAMESPACE", "team"),
        ("TEMPORAL_API_KEY", "secret"),
    ];
    let settings =
        Settings::from_variables(variables.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(
        format!("{:?}", settings.unwrap()),
        r#"Settings { address: "127.0.0.1:1", namespace: "team", queue: "flyball", .. }"#
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn no_namespace_no_worker_and_no_run() {
    let error = Cluster::connect(settings().with_namespace("nowhere")).await.unwrap_err();
    assert!(error.to_string().contains("has no namespace `nowhere`"), "{error}");

    let cluster = connect(&settings().with_queue("unserved")).await;
    let error = cluster.run("a").function().await.unwrap_err();
    assert!(error.to_string().starts_with("no worker answers on queue `unserved`"), "{error}");
    assert!(!cluster.has_run("a").await.unwrap());
    assert_eq!(cluster.report("a").await.unwrap_err().kind(), ErrorKind::UnknownRun);
    assert_eq!(cluster.cancel("a").await.unwrap_err().kind(), ErrorKind::UnknownRun);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn the_last_worker_dies() {
    let settings = settings();
    let nodes = Nodes::function(async |cx: Context| cx.ask::<bool>("go", &()).await);
    let only = worker(&settings, nodes).await;
    connect(&settings).await.run("a").function().await.unwrap();
    only.abort();
    tokio::time::sleep(Duration::from_millis(500)).await;

    let impatient = connect(&settings.with_patience(Duration::from_secs(2))).await;
    let error = impatient.report("a").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(error.to_string().contains("no worker answers"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn a_worker_that_lacks_a_node() {
    let (settings, graph) = (
        settings().with_heartbeat(Duration::from_secs(5)),
        Graph::builder().step("ask").step("send").build().unwrap(),
    );
    let (cluster, ask) =
        (connect(&settings).await, async |cx: Context, (): ()| cx.ask::<bool>("go", &()).await);
    let lacking = Nodes::new().add("ask", ask);
    let whole = lacking.clone().add("send", async |_, go: bool| ok(go));

    // A new run is refused, and its id stays free.
    let first = worker(&settings, lacking.clone()).await;
    let error = cluster.run("a").graph(&graph, &()).await.unwrap_err();
    assert_eq!((error.kind(), error.subject()), (ErrorKind::UnwiredNode, Some("send")));
    first.abort();
    let second = worker(&settings, whole.clone()).await;
    let report = cluster.run("a").only_if_new().graph(&graph, &()).await.unwrap();
    assert_eq!(report.status(), Status::Waiting);

    // One that is under way stops, and goes on with a better worker.
    second.abort();
    let third = worker(&settings, lacking).await;
    let stop = cluster.run("a").resume();
    cluster.answer("a", "go:1", &true).await.unwrap();
    let reason = stop.await.unwrap().reason().unwrap();
    assert!(reason.contains("cannot serve the run: step `send` has no executor"), "{reason}");
    third.abort();
    worker(&settings, whole).await;
    assert!(cluster.run("a").resume().await.unwrap().output::<bool>().unwrap());
}
