//! Drivers, signals and storage, on real SQLite.

use std::time::Duration;

use flyball_engine::store::SqliteStore;
use flyball_engine::{Context, Engine, ErrorKind, EventKind, Status, ok};
use tempfile::TempDir;

use crate::support::{Provider, cents};

/// An engine with a connection of its own, as another process would have.
fn open(dir: &TempDir) -> Engine {
    Engine::new(SqliteStore::open(dir.path().join("runs.db")).unwrap())
}

#[tokio::test]
async fn a_second_driver_is_refused_and_a_cancellation_from_outside_reaches_the_first() {
    let dir = TempDir::new().unwrap();
    let (first, second) = (open(&dir), open(&dir));
    let agent = async |cx: Context| {
        cx.call("slow", &(), cents(5), async |_| ok(std::future::pending::<()>().await)).await
    };
    let mut run = first.run("r");
    let mut events = run.events();
    let rival = async {
        while !matches!(events.recv().await.unwrap().kind(), EventKind::Reserved { .. }) {}
        assert_eq!(second.run("r").function(agent).await.unwrap_err().kind(), ErrorKind::Busy);
        assert_eq!(second.delete("r").await.unwrap_err().kind(), ErrorKind::Busy);
        assert_eq!(second.report("r").await.unwrap().reserved(), cents(5));
        second.cancel("r").await.unwrap();
    };
    let report = tokio::join!(run.function(agent), rival).0.unwrap();
    assert_eq!((report.status(), report.presumed()), (Status::Cancelled, cents(5)));

    second.delete("r").await.unwrap();
    assert_eq!(first.report("r").await.unwrap_err().kind(), ErrorKind::UnknownRun);
}

#[tokio::test]
async fn of_rival_answers_exactly_one_is_taken() {
    let dir = TempDir::new().unwrap();
    let agent = async |cx: Context| cx.ask::<usize>("pick", &()).await;
    open(&dir).run("r").function(agent).await.unwrap();
    let engines: Vec<_> = (0..8).map(|_| open(&dir)).collect();
    let answers = engines
        .iter()
        .enumerate()
        .map(async |(n, engine)| engine.answer("r", "pick:1", &n).await.ok().map(|()| n));
    let taken: Vec<_> =
        futures_util::future::join_all(answers).await.into_iter().flatten().collect();
    assert_eq!(
        taken,
        [open(&dir).run("r").function(agent).await.unwrap().output::<usize>().unwrap()]
    );
}

#[tokio::test]
async fn a_brief_lock_by_another_connection_is_waited_out() {
    let (dir, provider) = (TempDir::new().unwrap(), Provider::default());
    let agent = async |cx: Context| {
        let other = rusqlite::Connection::open(dir.path().join("runs.db"))?;
        other.execute_batch("BEGIN IMMEDIATE")?;
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(200));
            drop(other);
        });
        ok(provider.pay(&cx, "a").await?)
    };
    assert_eq!(open(&dir).run("r").function(agent).await.unwrap().output::<usize>().unwrap(), 1);
}

#[tokio::test]
async fn a_prompt_sent_at_every_step_is_stored_once() {
    let dir = TempDir::new().unwrap();
    let prompt: String = (0..20_000).map(|n| format!("{n:x} ")).collect();
    let agent = async |cx: Context| {
        for step in 0..50 {
            cx.call("turn", &format!("Step {step}: {prompt}"), cents(1), async |_| ok(())).await?;
        }
        cx.ask::<bool>("go", &prompt).await
    };
    assert_eq!(open(&dir).run("r").function(agent).await.unwrap().status(), Status::Waiting);
    assert!(dir.path().join("runs.db").metadata().unwrap().len() < 2 * prompt.len() as u64);
}

#[tokio::test]
async fn live_events_are_the_history() {
    let (dir, provider) = (TempDir::new().unwrap(), Provider::default());
    let engine = open(&dir);
    let mut run = engine.run("r");
    let events = run.events();
    run.function(async |cx: Context| provider.pay(&cx, "a").await).await.unwrap();
    let events: Vec<_> = futures_util::StreamExt::collect(events).await;
    assert_eq!((events.len(), events), (6, engine.history("r").await.unwrap()));
}

#[tokio::test]
async fn a_brief_lock_is_waited_out_by_a_reader_too() {
    let dir = TempDir::new().unwrap();
    open(&dir).run("r").function(async |_| ok(7)).await.unwrap();
    let other = rusqlite::Connection::open(dir.path().join("runs.db")).unwrap();
    other.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(200));
        drop(other);
    });
    assert_eq!(open(&dir).report("r").await.unwrap().output::<u32>().unwrap(), 7);
}

#[tokio::test]
async fn a_pause_that_cannot_be_saved_is_an_error() {
    let dir = TempDir::new().unwrap();
    let agent = async |cx: Context| {
        let full = "CREATE TRIGGER full BEFORE INSERT ON entries BEGIN SELECT RAISE(ABORT, 'no room'); END";
        rusqlite::Connection::open(dir.path().join("runs.db"))?.execute_batch(full)?;
        ok(cx.ask::<bool>("go", &()).await?)
    };
    assert_eq!(open(&dir).run("r").function(agent).await.unwrap_err().kind(), ErrorKind::Storage);
    assert_eq!(open(&dir).report("r").await.unwrap().status(), Status::Interrupted);
}
