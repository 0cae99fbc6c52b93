//! Networks and servers that fail. The provider in these tests is scripted.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flyball_contracts::Usd;
use flyball_engine::pools::{Pool, Pools};
use flyball_engine::store::Store;
use flyball_engine::{Context, Engine, ErrorKind, Host, Nodes, Result, Status, ok};
use flyball_tests::postgres::Postgres;
use flyball_tests::proxy::{Link, Proxy};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{connect, eventually};

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn a_lease_lasts_while_its_process_does_and_only_one_of_many_gets_it() {
    let server = Postgres::for_test();
    let stores = join_all([0; 4].map(async |_| connect(&server.url(), 3).await)).await;
    let created = join_all(stores.iter().map(|it| it.create("r", "0".into(), "s".into()))).await;
    let (mut leases, refusals): (Vec<_>, Vec<_>) = created.into_iter().partition(Result::is_ok);
    assert_eq!(
        refusals.into_iter().map(|it| it.unwrap_err().kind()).collect::<Vec<_>>(),
        [ErrorKind::RunExists; 3]
    );
    sleep(Duration::from_secs(5)).await;
    let lease = leases.pop().unwrap().unwrap();
    assert_eq!((lease.is_lost(), stores[1].is_leased("r").await.unwrap()), (false, true));

    stores[0].release("r", lease).await;
    let claims = join_all(stores.iter().map(|store| store.claim("r"))).await;
    assert_eq!(claims.iter().filter(|claim| claim.is_ok()).count(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn a_commit_whose_reply_is_lost_is_made_once() {
    let server = Postgres::for_test();
    let proxy = Proxy::to(server.port());
    let store = connect(&Postgres::url_at(proxy.port()), 15).await;
    proxy.set(Link::Loses("COMMIT"));
    let lease = store.create("r", "0".into(), "s".into()).await.unwrap();
    assert_eq!(proxy.link(), Link::Up);
    proxy.set(Link::Loses("COMMIT"));
    store.append("r", lease.epoch(), "1".into(), None).await.unwrap();
    assert_eq!(
        (proxy.link(), store.entries("r").await.unwrap()),
        (Link::Up, vec!["0".into(), "1".into()])
    );
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn a_result_that_comes_while_the_server_restarts_is_kept() {
    let (server, calls) = (Mutex::new(Postgres::for_test()), AtomicUsize::new(0));
    let url = server.lock().unwrap().url();
    let store = connect(&url, 30).await;
    let pools = Pools::new(store.clone());
    pools.set(Pool::new("p", Usd::cents(20)).unwrap()).await.unwrap();
    let agent = async |cx: Context| {
        let work = async |permit: flyball_engine::Permit| {
            server.lock().unwrap().kill();
            permit.charge(Usd::cents(1));
            ok(calls.fetch_add(1, Ordering::SeqCst))
        };
        cx.call("pay", &(), Usd::cents(10), work).await
    };
    let restart = async {
        eventually(async || (calls.load(Ordering::SeqCst) > 0).then_some(())).await;
        sleep(Duration::from_millis(500)).await;
        server.lock().unwrap().restart();
    };
    let engine = Engine::new(store).with_pools(pools.clone());
    let (report, ()) = tokio::join!(engine.run("r").pool("p").function(agent), restart);
    assert_eq!((report.unwrap().status(), calls.load(Ordering::SeqCst)), (Status::Completed, 1));
    assert_eq!(pools.get("p").await.unwrap().left(), Usd::cents(19));
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn a_host_that_is_cut_off_stops_its_work_before_another_takes_the_run() {
    let (server, made) = (Postgres::for_test(), Mutex::new(Vec::new()));
    let proxy = Proxy::to(server.port());
    let first = Engine::new(connect(&Postgres::url_at(proxy.port()), 3).await);
    let second = Engine::new(connect(&server.url(), 3).await);
    let agent = async |cx: Context, host: &'static str| {
        let work = async |_| {
            made.lock().unwrap().push(host);
            proxy.set(Link::Silent);
            if host == "first" {
                // Nothing wakes this work, like one that waits for a program that it has started.
                let _running = OnDrop(|| made.lock().unwrap().push("first stops"));
                std::future::pending::<()>().await;
            }
            ok(())
        };
        cx.call("pay", &(), Usd::cents(10), work).await
    };
    let nodes = Nodes::function(|cx| agent(cx, "second"));
    let cut_off = async {
        let error = first.run("r").function(|cx| agent(cx, "first")).await.unwrap_err();
        assert!(error.to_string().contains("has run out"), "{error}");
        eventually(async || second.report("r").await.ok().filter(|it| it.status().is_final()))
            .await;
    };
    Host::new(&second, &nodes).serve(cut_off).await;
    assert_eq!(*made.lock().unwrap(), ["first", "first stops", "second"]);
    assert_eq!(second.report("r").await.unwrap().spend().usd(), Usd::cents(20));
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn a_live_driver_hears_from_another_machine_with_no_polling() {
    let server = Postgres::for_test();
    let driver = Engine::new(connect(&server.url(), 15).await).poll_every(None);
    let (other, has_begun) =
        (Engine::new(connect(&server.url(), 15).await), tokio::sync::Notify::new());
    let agent = async |cx: Context| {
        let work = |_| {
            has_begun.notify_one();
            std::future::pending::<Result<()>>()
        };
        cx.call("hang", &(), Usd::ZERO, work).await
    };
    let cancel = async {
        has_begun.notified().await;
        sleep(Duration::from_millis(500)).await;
        other.cancel("r").await
    };
    let both = async { tokio::try_join!(driver.run("r").function(agent), cancel) };
    let (report, ()) = tokio::time::timeout(Duration::from_secs(60), both).await.unwrap().unwrap();
    assert_eq!(report.status(), Status::Cancelled);
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn a_read_that_is_left_while_it_connects_holds_up_no_other() {
    let server = Postgres::for_test();
    let store = connect(&server.url(), 15).await;
    let mut left = store.awaited_pools();
    assert!((&mut left).now_or_never().is_none());
    let read = tokio::time::timeout(Duration::from_secs(60), store.awaited_pools()).await;
    assert!(read.unwrap().unwrap().is_empty());
}
