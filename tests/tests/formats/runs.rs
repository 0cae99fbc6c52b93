use std::sync::Mutex;
use std::time::Duration;

use flyball_contracts::{Budget, Ruling, Spend, Task, Usd};
use flyball_engine::store::SqliteStore;
use flyball_engine::{
    Call, Context, Decision, Engine, Graph, LoopConfig, Nodes, OnEscalation, Permit, Recording,
    Result, Status, ok,
};
use flyball_testkit::{Play, Script, Transcript};
use flyball_tests::fixture;
use tempfile::TempDir;
use tokio::sync::Notify;

/// The calls that are really made, each with its idempotency key.
#[derive(Default)]
struct Provider {
    calls: Mutex<Vec<(&'static str, String)>>,
    hangs_at: Option<&'static str>,
    has_hung: Notify,
}

impl Provider {
    async fn pay(
        &self,
        cx: &Context,
        name: &'static str,
        call: fn(Call) -> Call,
    ) -> Result<String> {
        let work = async |permit: Permit| {
            self.calls.lock().unwrap().push((name, permit.key().to_owned()));
            if self.hangs_at == Some(name) {
                self.has_hung.notify_one();
                std::future::pending::<()>().await;
            }
            permit.charge(Spend::new(Usd::cents(3), 100));
            if name == "look up" {
                Err("no such order".into())
            } else {
                ok(format!("{name}: done"))
            }
        };
        cx.call(call(Call::new(name)), &["an order", "é"], Spend::new(Usd::cents(10), 500), work)
            .await
    }

    async fn agent(&self, cx: Context) -> Result<Vec<String>> {
        let failure = self.pay(&cx, "look up", Call::metered_tokens).await.unwrap_err().to_string();
        let draft = self.pay(&cx, "draft", |call| call.payee("a model")).await?;
        let sent = self.pay(&cx, "send", Call::unrepeatable).await?;
        Ok(vec![failure, draft, sent, cx.ask("signature", "Who signs?").await?])
    }

    fn made(&self) -> Vec<&'static str> {
        self.calls.lock().unwrap().iter().map(|(name, _)| *name).collect()
    }
}

fn standard_loop() -> (Graph, Nodes<'static>) {
    let config =
        LoopConfig::default().with_max_retries(1).unwrap().with_specialist("security").unwrap();
    let graph = Graph::standard_loop(&config).unwrap().on_escalation(OnEscalation::Ask);
    let graph = graph.skip("parsimony").unwrap().parallel(1).build().unwrap();
    let fails = || Play::rules(Ruling::Fail).finding("a test fails");
    let slow = Task::new("slow", "Take long")
        .unwrap()
        .with_budget(Budget::new().with_time(Duration::from_millis(300)));
    let script = Script::new()
        .children(["api", "stuck", "broken"])
        .tasks([slow, Task::new("docs", "Describe it").unwrap().with_after("api").unwrap()])
        .main("vote", [Play::rules(Ruling::Reject).finding("too large")])
        .always("implement", Play::new().costs(Usd::cents(5)))
        .child("api", "quality", [fails()])
        .child("stuck", "quality", [fails(), fails()])
        .child("broken", "implement", [Play::fails("no compiler")])
        .child(
            "slow",
            "implement",
            [Play::new().costs(Usd::cents(5)).takes(Duration::from_secs(60))],
        );
    let nodes = script.nodes(&graph);
    (graph, nodes)
}

fn open() -> (Engine, TempDir) {
    let dir = TempDir::new().unwrap();
    fixture::copy("format-1/runs.db", &dir.path().join("runs.db"));
    (Engine::new(SqliteStore::open(dir.path().join("runs.db")).unwrap()), dir)
}

#[tokio::test]
async fn every_run_reads_as_it_did() {
    let (engine, _dir) = open();
    assert_eq!(told(&engine).await, fixture::read("format-1/runs.txt"));
}

async fn told(engine: &Engine) -> String {
    let mut text = String::new();
    for (id, summary) in engine.list().await.unwrap() {
        let (summary, transcript) = (summary.unwrap(), Transcript::of(engine, &id).await.unwrap());
        text += &format!(
            "listed as {}, {}\n{}\n\n",
            summary.status(),
            summary.spend(),
            transcript.with_values()
        );
    }
    text
}

#[tokio::test]
async fn each_run_goes_on_and_pays_only_for_what_was_not_recorded() {
    let (engine, _dir) = open();
    let cases: [(_, &[_], _); 6] = [
        ("finished", &[], 9),
        ("answered", &[], 9),
        ("waiting", &[], 9),
        ("out of budget", &["send"], 9),
        ("killed", &["draft", "send"], 19),
        ("in doubt", &["send"], 19),
    ];
    for (id, calls, cents) in cases {
        let provider = Provider::default();
        let resume = || engine.run(id).budget(Usd::dollars(1)).function(|cx| provider.agent(cx));
        let mut report = resume().await.unwrap();
        while let [question] = report.questions() {
            let answered = match question.id() {
                "signature:1" => engine.answer(id, question.id(), "Support").await,
                doubt => engine.answer(id, doubt, &Decision::Retry(String::new())).await,
            };
            report = answered.and(resume().await).unwrap();
        }
        let output =
            ["call `look up` failed: no such order", "draft: done", "send: done", "Support"];
        assert_eq!(report.output::<Vec<String>>().unwrap(), output, "{id}");
        assert_eq!(
            (&provider.made()[..], report.spend().usd()),
            (calls, Usd::cents(cents)),
            "{id}"
        );
        if id == "killed" {
            assert_eq!(
                provider.calls.lock().unwrap()[0].1,
                fixture::read("format-1/idempotency-key.txt")
            );
        }
    }
}

#[tokio::test]
async fn a_loop_and_its_fork_go_on_with_their_stored_graphs() {
    let ((engine, _dir), (_, nodes)) = (open(), standard_loop());
    for (id, cents) in [("loop", 40), ("fork", 10)] {
        engine.run(id).resume(&nodes).await.unwrap();
        engine.answer(id, "stuck:quality:1", &Decision::Retry("Try again".into())).await.unwrap();
        let report = engine.run(id).resume(&nodes).await.unwrap();
        let done = report.children().iter().filter(|child| child.is_done()).count();
        assert_eq!(
            (report.status(), done, report.spend().usd()),
            (Status::Completed, 4, Usd::cents(cents))
        );
    }
}

#[tokio::test]
async fn an_exported_run_replays() {
    let (text, provider) = (fixture::read("format-1/exported.jsonl"), Provider::default());
    let nodes = Nodes::function(|cx| provider.agent(cx));
    let replayed =
        flyball_testkit::replay(&text.parse::<Recording>().unwrap(), &nodes).await.unwrap();
    assert_eq!((replayed.report().status(), provider.made().len()), (Status::Completed, 0));
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn record() {
    let dir = TempDir::new().unwrap();
    let engine = Engine::new(SqliteStore::open(dir.path().join("runs.db")).unwrap());
    let drive = async |id: &str, cents, hangs_at| {
        let provider = Provider { hangs_at, ..Provider::default() };
        tokio::select! {
            report = engine.run(id).budget(Usd::cents(cents)).function(|cx| provider.agent(cx)) => drop(report.unwrap()),
            () = provider.has_hung.notified() => {}
        }
        provider.calls.into_inner().unwrap().pop()
    };
    for id in ["finished", "answered", "waiting", "cancelled"] {
        drive(id, 100, None).await;
    }
    for id in ["finished", "answered"] {
        engine.answer(id, "signature:1", "Support").await.unwrap();
    }
    engine.answer("waiting", "signature:1", &0).await.unwrap();
    engine.cancel("cancelled").await.unwrap();
    for id in ["finished", "waiting"] {
        drive(id, 100, None).await;
    }
    drive("out of budget", 14, None).await;
    engine.set_budget("out of budget", Usd::cents(15)).await.unwrap();
    let (_, key) = drive("killed", 100, Some("draft")).await.unwrap();
    drive("in doubt", 100, Some("send")).await;
    drive("in doubt", 100, None).await;

    let ((graph, nodes), task) = (standard_loop(), Task::new("t", "Ship it").unwrap());
    engine.run("loop").graph(&graph, &task, &nodes).await.unwrap();
    engine.fork("loop", "docs:quality").create("fork").await.unwrap();
    fixture::keep("format-1/exported-loop.jsonl", engine.export("fork").await.unwrap().to_string());

    fixture::keep("format-1/idempotency-key.txt", key);
    fixture::keep("format-1/exported.jsonl", engine.export("finished").await.unwrap().to_string());
    fixture::keep("format-1/runs.txt", told(&engine).await);
    drop(engine);
    fixture::keep("format-1/runs.db", std::fs::read(dir.path().join("runs.db")).unwrap());
}

#[tokio::test]
async fn a_waiting_run_is_checked_against_new_code_and_refuses_operations_that_it_cannot_record() {
    let ((engine, _dir), provider) = (open(), Provider::default());
    let of_waiting = async |nodes: Nodes<'_>| {
        let broken = engine.check(&nodes).await.unwrap();
        broken.iter().find(|it| it.run_id() == "waiting").map(|it| it.reason().to_owned())
    };
    assert_eq!(of_waiting(Nodes::function(|cx| provider.agent(cx))).await, None);
    let renamed = async |cx: Context| provider.pay(&cx, "find", |call| call).await;
    assert_eq!(
        of_waiting(Nodes::function(renamed)).await.unwrap(),
        "call `draft` is recorded, and is no longer made"
    );
    assert!(provider.made().is_empty());
    assert!(engine.ready().await.unwrap().iter().any(|id| id == "answered"));

    let timed = async |cx: Context| cx.timer("pause", Duration::from_secs(1)).await;
    let reason = engine.run("answered").function(timed).await.unwrap().reason().unwrap();
    assert!(reason.contains("started by a release that had no `timer`"), "{reason}");
}
