use flyball_contracts::Usd;
use flyball_engine::{Context, ErrorKind, EventKind, Nodes, Status, SystemClock, ok};
use flyball_tests::temporal::{ADDRESS, PROGRAM, setting};

use super::rig::{Tally, connect, settings, worker};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn one_of_two_answers_is_taken_and_nothing_is_paid_twice() {
    let (settings, calls) = (settings(), Tally::new());
    let nodes = Nodes::function(move |cx: Context| async move {
        let draft: u64 = cx.call("draft", &(), Usd::cents(1), async |_| ok(calls.add())).await?;
        cx.ask::<String>("name", &draft).await
    });
    worker(&settings, nodes.clone()).await;
    let cluster = connect(&settings).await;
    let mut run = cluster.run("a");
    let events = run.events();
    let report = run.function().await.unwrap();
    let seen: Vec<_> = futures::StreamExt::collect(events).await;
    assert_eq!((report.status(), &seen), (Status::Waiting, &cluster.history("a").await.unwrap()));

    let (x, y) =
        tokio::join!(cluster.answer("a", "name:1", "x"), cluster.answer("a", "name:1", "y"));
    assert_ne!(x.is_ok(), y.is_ok());
    let report = cluster.run("a").function().await.unwrap();
    assert_eq!(report.output::<String>().unwrap(), if x.is_ok() { "x" } else { "y" });
    assert_eq!(calls.count(), 1);

    // Its workflow has closed.
    assert!(cluster.cancel("a").await.unwrap_err().to_string().contains("is over"));
    let again = cluster.run("a").only_if_new().function().await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::RunExists);
    let other = cluster.run("a").graph(report.graph(), "other").await.unwrap_err();
    assert!(other.to_string().contains("another input"), "{other}");
    let replayed =
        cluster.export("a").await.unwrap().replay(&nodes, SystemClock::new()).await.unwrap();
    assert!(matches!(replayed, flyball_engine::Replayed::Same { .. }), "{replayed:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn an_answer_reaches_a_node_that_is_still_running() {
    let (settings, begun) = (settings(), Tally::new());
    let nodes = Nodes::function(move |cx: Context| async move {
        begun.add();
        tokio::select! {
            answer = cx.ask::<u32>("number", &()) => answer,
            () = cx.sleep(std::time::Duration::from_secs(600)) => Ok(0),
        }
    });
    worker(&settings, nodes).await;
    let cluster = connect(&settings).await;
    let mut run = cluster.run("a");
    let mut events = run.events();
    let answer = async {
        while !matches!(events.recv().await.unwrap().kind(), EventKind::Asked { .. }) {}
        cluster.answer("a", "number:1", &7).await.unwrap();
    };
    let (report, ()) = tokio::join!(run.function(), answer);
    assert_eq!((report.unwrap().output::<u32>().unwrap(), begun.count()), (7, 1));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn an_interruption_and_a_cancellation_end_the_call_on_its_worker() {
    let (settings, begun, dropped) = (settings(), Tally::new(), Tally::new());
    let nodes = Nodes::function(move |cx: Context| async move {
        let work = async |_| {
            let (_guard, _) = (dropped.on_drop(), begun.add());
            std::future::pending::<flyball_engine::Result<()>>().await
        };
        cx.call("hang", &(), Usd::cents(5), work).await
    });
    worker(&settings, nodes).await;
    let cluster = connect(&settings).await;
    let report = cluster.run("a").interrupt_on(begun.reaches(1)).function().await.unwrap();
    assert_eq!((report.status(), report.presumed().usd()), (Status::Interrupted, Usd::cents(5)));
    dropped.reaches(1).await;

    assert_eq!(cluster.run("a").detached().resume().await.unwrap().status(), Status::Running);
    begun.reaches(2).await;
    cluster.cancel("a").await.unwrap();
    dropped.reaches(2).await;
    let report = cluster.report("a").await.unwrap();
    assert_eq!((report.status(), report.presumed().usd()), (Status::Cancelled, Usd::cents(10)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
async fn temporals_own_cancel_ends_a_run_and_a_terminated_one_is_not_paid_for_again() {
    let queue = format!("test-{}", fastrand::u64(..));
    let settings = settings().with_queue(&queue);
    worker(&settings, Nodes::function(async |cx: Context| cx.ask::<()>("go", &()).await)).await;
    let cluster = connect(&settings).await;
    for action in ["cancel", "terminate"] {
        cluster.run(action).function().await.unwrap();
        let mut tool = std::process::Command::new(setting(PROGRAM));
        tool.args([
            "workflow",
            action,
            "--address",
            &setting(ADDRESS),
            "-w",
            &format!("{queue}/{action}"),
        ]);
        assert!(tool.output().unwrap().status.success());
    }
    assert_eq!(cluster.report("cancel").await.unwrap().status(), Status::Cancelled);
    let again = cluster.run("terminate").function().await.unwrap_err();
    assert!(again.to_string().contains("was terminated"), "{again}");
}
