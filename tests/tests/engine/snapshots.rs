//! Reading a run costs what is open, and a snapshot is only a cache.

use std::sync::atomic::{AtomicUsize, Ordering};

use flyball_contracts::model::{Message, Model, ModelError, Reply, Request};
use flyball_contracts::{Budget, Spend};
use flyball_engine::store::{MemoryStore, SqliteStore, Store};
use flyball_engine::{Context, Result, async_trait, ok};
use flyball_testkit::engine_on;

fn noise(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..2000).map(|_| random.alphanumeric()).collect()
}

async fn batches(cx: Context) -> Result<u64> {
    let mut total = 0;
    for batch in 0..10 {
        let body = async |cx: Context| {
            for n in 0..100 {
                cx.call("work", &n, Spend::ZERO, async |_| ok(noise(100 * batch + n))).await?;
            }
            ok(batch)
        };
        total += cx.scope("batch", Budget::new(), body).await?;
    }
    Ok(total + cx.ask::<u64>("add", &()).await?)
}

fn bytes(entries: &[String]) -> usize {
    entries.iter().map(String::len).sum()
}

#[tokio::test]
async fn a_long_run_is_read_from_a_snapshot_and_without_one_that_is_damaged() {
    let dir = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(dir.path().join("runs.db")).unwrap();
    let engine = engine_on(store.clone());
    let waiting = engine.run("r").function(batches).await.unwrap();
    let ((snapshot, tail), all) =
        (store.latest("r").await.unwrap(), store.entries("r").await.unwrap());
    let snapshot = snapshot.unwrap();
    assert!(snapshot.len() + bytes(&tail) < bytes(&all) / 2);
    assert_eq!(engine.report("r").await.unwrap(), waiting);

    for damaged in [snapshot.replace("\"main\"", "\"mail\""), format!("0{snapshot}"), String::new()]
    {
        store.keep_snapshot("r", store.claim("r").await.unwrap().epoch(), damaged).await.unwrap();
        assert_eq!(engine.report("r").await.unwrap(), waiting);
    }
    engine.answer("r", "add:1", &1).await.unwrap();
    assert_eq!(engine.run("r").function(batches).await.unwrap().output::<u64>().unwrap(), 46);
}

#[tokio::test]
async fn a_request_that_grows_is_stored_once_and_is_not_all_expanded_for_a_report() {
    let store = MemoryStore::new();
    let agent = async |cx: Context| {
        let mut history = String::new();
        for turn in 0..300 {
            history += &noise(turn)[..200];
            cx.call("turn", &history, Spend::ZERO, async |_| ok(turn)).await?;
        }
        cx.ask::<()>("go", &()).await
    };
    engine_on(store.clone()).run("r").function(agent).await.unwrap();
    let (all, (_, tail)) = (store.entries("r").await.unwrap(), store.latest("r").await.unwrap());
    assert!(bytes(&all) < 300 * 1000, "{} bytes", bytes(&all));
    assert!(tail.len() < all.len() / 2, "{} of {} entries", tail.len(), all.len());
}

/// A scripted model that counts the messages that it has been shown, to bound or to answer.
#[derive(Default)]
struct Counting(AtomicUsize);

#[async_trait]
impl Model for Counting {
    fn bound(&self, request: &Request) -> Result<Spend, ModelError> {
        self.0.fetch_add(request.messages().len(), Ordering::Relaxed);
        Ok(Spend::ZERO)
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        Ok(Reply::new(noise(request.messages().len() as u64)).with_cost(Spend::ZERO))
    }
}

#[tokio::test]
async fn resuming_a_conversation_does_not_go_over_its_earlier_turns() {
    let (engine, model) = (flyball_testkit::engine(), Counting::default());
    let agent = async |cx: Context| {
        let mut request = Request::new("Begin", 100);
        for _ in 0..20 {
            let reply = cx.complete("turn", &model, &request).await?;
            request = request
                .with_message(Message::Assistant(reply))
                .with_message(Message::User("Go on".into()));
        }
        cx.ask::<()>("go", &()).await
    };
    engine.run("r").function(agent).await.unwrap();
    engine.answer("r", "go:1", &()).await.unwrap();
    model.0.store(0, Ordering::Relaxed);
    engine.run("r").function(agent).await.unwrap().output::<()>().unwrap();
    assert_eq!(model.0.load(Ordering::Relaxed), 0);
}
