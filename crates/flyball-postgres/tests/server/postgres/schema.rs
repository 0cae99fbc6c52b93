//! Connecting, migrating, and the suites that the other stores pass.

use flyball_contracts::Usd;
use flyball_engine::pools::{Group, Pool, Pools, SpendQuery};
use flyball_engine::store::Store;
use flyball_engine::{Context, Engine, ErrorKind, Graph, Host, Nodes, Status, ok};
use flyball_postgres::{PostgresStore, Settings};
use flyball_testkit::check_store;
use flyball_tests::pools::check_pools;
use flyball_tests::postgres::Postgres;
use futures_util::future::try_join_all;

use super::{connect, eventually};

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn it_passes_the_suites_of_the_other_stores() {
    let server = Postgres::for_test();
    let store = connect(&server.url(), 15).await;
    check_store(store.clone()).await.unwrap();
    check_pools(Pools::new(store.clone())).await.unwrap();
    assert_eq!(store.claim("a\0b").await.unwrap_err().kind(), ErrorKind::UnknownRun);
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn it_keeps_to_a_schema_of_its_own_and_leaves_any_other_alone() {
    let server = Postgres::for_test();
    server.sql("CREATE TABLE runs (mine text)");
    server.sql("ALTER ROLE flyball SET synchronous_commit = off");
    let open = async |schema| {
        PostgresStore::connect_with(Settings::new(&server.url())?.with_schema(schema)?).await
    };
    let stores = try_join_all(["one", "one", "one", "select"].map(open)).await.unwrap();
    stores[0].create("r", "entry".into(), "summary".into()).await.unwrap();
    let counts = try_join_all(stores.iter().map(async |it| it.list().await.map(|runs| runs.len())));
    assert_eq!(counts.await.unwrap(), [1, 1, 1, 0]);
    assert_eq!(stores[0].setting("synchronous_commit").await.unwrap(), "on");

    server.sql("UPDATE one.format SET version = 99");
    for (schema, kind) in [
        ("public", ErrorKind::InvalidConfig),
        ("one", ErrorKind::NewerFormat),
        ("a;b", ErrorKind::InvalidConfig),
    ] {
        assert_eq!(open(schema).await.unwrap_err().kind(), kind, "{schema}");
    }
    assert_eq!(server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), "runs");
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn tls_checks_the_certificate_and_the_name() {
    let mut server = Postgres::for_test();
    let port = server.port();
    let open = async |host: &str, query: &str| {
        PostgresStore::connect(&format!("postgres://flyball@{host}:{port}/postgres?{query}")).await
    };
    let error = open("localhost", "sslmode=require").await.unwrap_err().to_string();
    assert!(error.contains("turn TLS on there"), "{error}");

    let trusting = format!("sslmode=verify-full&sslrootcert={}", server.use_tls().display());
    let store = open("localhost", &trusting).await.unwrap();
    store.list().await.unwrap();
    let secure = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'flyball'";
    assert_eq!(server.sql(secure), "t");
    for (host, query) in [("localhost", "sslmode=require"), ("127.0.0.1", &trusting)] {
        let error = open(host, query).await.unwrap_err().to_string();
        assert!(error.contains("certificate") && error.contains("sslrootcert=FILE"), "{error}");
    }
}

fn nodes() -> Nodes<'static> {
    Nodes::function(async |cx: Context| {
        cx.call("before", &(), Usd::cents(2), async |_| ok(())).await?;
        cx.ask::<()>("go", &()).await?;
        cx.call("after", &(), Usd::cents(3), async |_| ok(())).await
    })
}

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.sql");

#[tokio::test]
#[ignore = "it writes the fixture, which is done once for each format"]
async fn record_the_fixture() {
    let server = Postgres::for_test();
    let store = connect(&server.url(), 15).await;
    let (pools, nodes) = (Pools::new(store.clone()), nodes());
    pools.set(Pool::new("p", Usd::cents(3)).unwrap()).await.unwrap();
    let engine = Engine::new(store).with_pools(pools);
    for id in ["waiting", "poor", "queued"] {
        engine.run(id).pool("p").enqueue(&Graph::function(), &()).await.unwrap();
    }
    for id in ["waiting", "poor"] {
        engine.run(id).resume(&nodes).await.unwrap();
    }
    std::fs::write(FORMAT_1, server.dump("flyball")).unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn the_runs_and_pools_of_format_1_go_on() {
    let server = Postgres::for_test();
    server.sql(&std::fs::read_to_string(FORMAT_1).unwrap());
    let store = connect(&server.url(), 15).await;
    let (pools, nodes) = (Pools::new(store.clone()), nodes());
    assert_eq!(pools.get("p").await.unwrap().left(), Usd::cents(1));
    pools.set(Pool::new("p", Usd::cents(15)).unwrap()).await.unwrap();
    let engine = Engine::new(store).with_pools(pools.clone());
    let person = async {
        for id in ["waiting", "poor", "queued"] {
            eventually(async || engine.answer(id, "go:1", &()).await.ok()).await;
            let is_done = |run: &flyball_engine::Report| run.status() == Status::Completed;
            eventually(async || engine.report(id).await.ok().filter(is_done)).await;
        }
    };
    Host::new(&engine, &nodes).serve(person).await;
    let totals = pools.spend(SpendQuery::by(Group::Pool)).await.unwrap();
    assert_eq!(
        (totals[0].spend().usd(), pools.get("p").await.unwrap().left()),
        (Usd::cents(15), Usd::ZERO)
    );
}
