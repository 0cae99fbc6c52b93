//! Runs of format 2, which has every kind of operation.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_contracts::{Clock, Payload, Spend, Timestamp, Usd, async_trait};
use flyball_engine::store::SqliteStore;
use flyball_engine::{
    Call, Context, Decision, Engine, Graph, InDoubt, Nodes, Permit, Recording, Result, Status, ok,
};
use flyball_testkit::Transcript;
use flyball_tests::fixture;
use tempfile::TempDir;

const HOUR: Duration = Duration::from_secs(3600);

/// The calls that are really made, each with its idempotency key. It is scripted, and can be told
/// to hang at one call.
#[derive(Default)]
struct Provider(Mutex<Vec<(String, String)>>, Option<&'static str>);

/// A clock that moves only when it is set, since a virtual one would not wait for SQLite.
#[derive(Clone, Default)]
struct SetClock(Arc<Mutex<Timestamp>>);

#[async_trait]
impl Clock for SetClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }

    async fn sleep_until(&self, _: Timestamp) {
        std::future::pending().await
    }
}

impl Provider {
    async fn pay(&self, cx: &Context, name: &str) -> Result<String> {
        let work = async |permit: Permit| {
            self.0.lock().unwrap().push((name.to_owned(), permit.key().to_owned()));
            if name == "slow" || Some(name) == self.1 {
                std::future::pending::<()>().await;
            }
            permit.charge(Spend::new(Usd::cents(3), 100));
            ok(format!("{name}: done"))
        };
        cx.call(name, &["an order", "é"], Spend::new(Usd::cents(10), 500), work).await
    }

    async fn agent(&self, cx: Context, order: String) -> Result<Vec<String>> {
        let entrants = ["slow", "quick"];
        let branch = async |cx: Context, name| self.pay(&cx, name).await;
        let (_, draft) = cx.race("drafts", Usd::cents(50), entrants, branch).await?;
        let dear = cx.try_call("dear", &(), Usd::dollars(9), async |_| ok(())).await?;
        let body = async |cx: Context| {
            let checked = self.pay(&cx, "check").await?;
            let approved: Option<bool> = cx.ask_within("approve", &checked, 48 * HOUR).await?;
            ok(format!("{dear:?} {approved:?} {}", cx.receive::<String>("parcel").await?))
        };
        let seen = cx.scope("return", Usd::cents(20), body).await?;
        cx.timer("cool off", HOUR).await?;
        let refund = async |permit: Permit| {
            self.0.lock().unwrap().push(("refund".to_owned(), permit.key().to_owned()));
            Err(InDoubt::new("no reply"))
        };
        let refunded =
            cx.call(Call::new("refund").key(&order).unrepeatable(), &order, Usd::ZERO, refund);
        Ok(vec![draft, seen, refunded.await?])
    }

    fn nodes(&self) -> Nodes<'_> {
        Nodes::function_with(|cx, order| self.agent(cx, order))
    }
}

fn open(dir: &TempDir, clock: &SetClock) -> Engine {
    Engine::with_clock(SqliteStore::open(dir.path().join("runs.db")).unwrap(), clock.clone())
}

/// Does what the run waits for, until it has come to rest this many times or is over.
async fn go_on(engine: &Engine, clock: &SetClock, id: &str, provider: &Provider, rests: usize) {
    for _ in 0..rests {
        let report = engine.run(id).resume(&provider.nodes()).await.unwrap();
        match report.questions().first().map(|question| question.id()) {
            Some(doubt @ "refund:1") => {
                let done = Decision::Done(Payload::new("refunded").unwrap());
                engine.answer_as("finance", id, doubt, &done).await.unwrap();
            }
            Some(approval) => engine.answer(id, approval, &true).await.unwrap(),
            None if report.wake_at().is_some() => {
                *clock.0.lock().unwrap() = report.wake_at().unwrap()
            }
            None if report.status().is_final() => return,
            None => engine.send(id, "parcel", "1", "returned").await.unwrap(),
        }
    }
}

async fn told(engine: &Engine) -> String {
    let mut text = String::new();
    for (id, summary) in engine.list().await.unwrap() {
        let (summary, transcript) = (summary.unwrap(), Transcript::of(engine, &id).await.unwrap());
        let (status, customer) = (summary.status(), summary.label("customer"));
        text += &format!("listed as {status}, for {customer:?}\n{}\n\n", transcript.with_values());
    }
    text
}

fn restored(clock: &SetClock) -> (Engine, TempDir) {
    let dir = TempDir::new().unwrap();
    fixture::copy("format-2/runs.db", &dir.path().join("runs.db"));
    (open(&dir, clock), dir)
}

#[tokio::test]
async fn every_run_reads_as_it_did() {
    assert_eq!(told(&restored(&SetClock::default()).0).await, fixture::read("format-2/runs.txt"));
}

#[tokio::test]
async fn each_run_goes_on_under_its_keys_and_pays_only_for_what_was_not_recorded() {
    let clock = SetClock::default();
    let (engine, _dir) = restored(&clock);
    let mut made = String::new();
    for (id, _) in engine.list().await.unwrap() {
        let provider = Provider::default();
        *clock.0.lock().unwrap() = Timestamp::default() + 2 * HOUR;
        go_on(&engine, &clock, &id, &provider, 9).await;
        let output: Vec<String> = engine.report(&id).await.unwrap().output().unwrap();
        assert_eq!(output, ["quick: done", "None Some(true) returned", "refunded"], "{id}");
        made.extend(
            provider
                .0
                .into_inner()
                .unwrap()
                .iter()
                .map(|(name, key)| format!("{id}: {name} {key}\n")),
        );
    }
    // A change to these keys would make a provider repeat an effect.
    insta::assert_snapshot!(made);
}

#[tokio::test]
async fn an_exported_run_replays() {
    let (recording, provider) = (
        fixture::read("format-2/exported.jsonl").parse::<Recording>().unwrap(),
        Provider::default(),
    );
    let replayed = flyball_testkit::replay(&recording, &provider.nodes()).await.unwrap();
    assert_eq!(
        (replayed.report().status(), provider.0.lock().unwrap().len()),
        (Status::Completed, 0)
    );
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn record() {
    let dir = TempDir::new().unwrap();
    for (id, rests) in [
        ("queued", 0),
        ("killed", 0),
        ("answered", 1),
        ("sent", 2),
        ("due", 3),
        ("decided", 4),
        ("finished", 5),
    ] {
        let (clock, provider) =
            (SetClock::default(), Provider(Mutex::default(), (id == "killed").then_some("check")));
        let engine = open(&dir, &clock).snapshot_eagerly();
        let run = engine.run(id).label("customer", "acme").version(3).budget(Usd::dollars(1));
        run.enqueue(&Graph::function(), "order 7").await.unwrap();
        go_on(&engine, &clock, id, &provider, rests).await;
        if id == "killed" {
            let has_begun_the_check = async {
                while provider.0.lock().unwrap().last().is_none_or(|(name, _)| name != "check") {
                    tokio::task::yield_now().await;
                }
            };
            let nodes = provider.nodes();
            tokio::select! {
                _ = engine.run(id).resume(&nodes) => panic!("it came to rest"),
                () = has_begun_the_check => {}
            }
        }
    }
    let engine = open(&dir, &SetClock::default());
    fixture::keep("format-2/exported.jsonl", engine.export("finished").await.unwrap().to_string());
    fixture::keep("format-2/runs.txt", told(&engine).await);
    drop(engine);
    fixture::keep("format-2/runs.db", std::fs::read(dir.path().join("runs.db")).unwrap());
}
