//! Stored histories, replayed. A change that fails here would break runs that are under way.
//!
//! Temporal itself only checks that the same activities and timers are asked for. This also checks
//! all that the workflow said, since workers and successors have built on it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_contracts::{Budget, Ruling, Task, Usd};
use flyball_engine::{Child, Context, FanOut, Gate, Graph, Nodes, Status, async_trait, ok};
use flyball_tests::temporal::{ADDRESS, setting};
use serde_json::Value;
use temporalio_client::{NamespacedClient, WorkflowExecutionInfo, WorkflowHistory};
use temporalio_common::protos::coresdk::workflow_commands::update_response::Response;
use temporalio_common::protos::coresdk::workflow_commands::workflow_command::Variant;
use temporalio_common::protos::coresdk::workflow_completion::WorkflowActivationCompletion;
use temporalio_common::protos::coresdk::workflow_completion::workflow_activation_completion::Status as Completion;
use temporalio_common::protos::temporal::api::common::v1::Payload;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::update::v1::outcome;
use temporalio_sdk::interceptors::WorkerInterceptor;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

use crate::chunk::Chunk;
use crate::workflow::RunWorkflow;
use crate::{Cluster, Settings, Worker};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/histories")
}

/// The JSON of some payloads, in an order of its own and with every chunk unpacked.
fn normal(payloads: impl IntoIterator<Item = Payload>) -> Vec<String> {
    fn unpack(value: &mut Value) {
        match serde_json::from_value::<Chunk>(value.clone()) {
            Ok(chunk) => value["body"] = chunk.into_text().unwrap().into(),
            Err(_) => {
                value.as_object_mut().into_iter().flat_map(|it| it.values_mut()).for_each(unpack)
            }
        }
    }
    let normal = |payload: Payload| {
        let mut value = serde_json::from_slice(&payload.data).unwrap();
        unpack(&mut value);
        value.to_string()
    };
    let mut all: Vec<_> = payloads.into_iter().map(normal).collect();
    all.sort();
    all
}

fn said_then(event: Attributes) -> Option<Vec<Payload>> {
    Some(match event {
        Attributes::ActivityTaskScheduledEventAttributes(it) => it.input?.payloads,
        Attributes::WorkflowExecutionCompletedEventAttributes(it) => it.result?.payloads,
        Attributes::WorkflowExecutionContinuedAsNewEventAttributes(it) => it.input?.payloads,
        Attributes::WorkflowExecutionUpdateCompletedEventAttributes(it) => match it.outcome?.value?
        {
            outcome::Value::Success(it) => it.payloads,
            outcome::Value::Failure(_) => return None,
        },
        _ => return None,
    })
}

fn said_now(command: Variant) -> Option<Vec<Payload>> {
    Some(match command {
        Variant::ScheduleActivity(it) => it.arguments,
        Variant::CompleteWorkflowExecution(it) => vec![it.result?],
        Variant::ContinueAsNewWorkflowExecution(it) => it.arguments,
        Variant::UpdateResponse(it) => match it.response? {
            Response::Completed(payload) => vec![payload],
            _ => return None,
        },
        _ => return None,
    })
}

#[derive(Clone, Default)]
struct Listener(Arc<Mutex<Vec<Payload>>>);

#[async_trait(?Send)]
impl WorkerInterceptor for Listener {
    async fn on_workflow_activation_completion(&self, completion: &WorkflowActivationCompletion) {
        let Some(Completion::Successful(success)) = completion.status.clone() else { return };
        let said = success.commands.into_iter().filter_map(|command| said_now(command.variant?));
        self.0.lock().unwrap().extend(said.flatten());
    }
}

async fn replay(json: &[u8]) -> Result<(), String> {
    let (history, listener) = (|| WorkflowHistory::from_json(json).unwrap(), Listener::default());
    let options = WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>().unwrap();
    let replayer = WorkflowReplayer::new(options.worker_interceptor(listener.clone()).build());
    replayer.unwrap().replay_workflow(history()).await.map_err(|error| format!("{error:?}"))?;

    let events = history().into_events().await.unwrap().into_iter();
    let then = normal(events.filter_map(|event| said_then(event.attributes?)).flatten());
    let now = normal(listener.0.lock().unwrap().drain(..));
    match then.iter().find(|said| !now.contains(said)) {
        None => Ok(()),
        Some(said) => Err(format!("the workflow no longer says {said}")),
    }
}

mod temporal {
    use super::*;

    #[tokio::test]
    async fn every_stored_history_replays_word_for_word() {
        let files: Vec<_> =
            std::fs::read_dir(folder()).unwrap().map(|it| it.unwrap().path()).collect();
        assert!(files.len() >= 2, "a first workflow and a continued one");
        for file in files {
            let replayed = replay(&std::fs::read(&file).unwrap()).await;
            assert_eq!(replayed, Ok(()), "{}", file.display());
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs a Temporal server: cargo xtask services temporal"]
    async fn so_does_that_of_a_busy_run_made_just_now() {
        for history in make_histories(16, 100).await {
            assert_eq!(replay(history.as_bytes()).await, Ok(()));
        }
    }

    #[tokio::test]
    async fn a_history_that_this_code_would_not_have_made_does_not() {
        let json = std::fs::read_to_string(folder().join("format-1-part-1.json")).unwrap();
        let refusal =
            replay(json.replace("\"split/1/", "\"other/1/").as_bytes()).await.unwrap_err();
        assert!(refusal.contains("Nondeterminism"), "{refusal}");
    }
}

/// Runs a graph with retries, a budget that runs out, a question and timers. Returns its histories.
async fn make_histories(children: u64, rollover: u32) -> Vec<String> {
    let chain = FanOut::new("parts").step("write").gate(Gate::new("edit").retry("write", 1));
    let graph =
        Graph::builder().step("split").fan_out(chain).step("bind").parallel(16).build().unwrap();
    let nodes = Nodes::new()
        .add("split", async |_, count: u64| {
            (0..count).map(|it| Task::new(format!("c{it}"), "Write")).collect::<Result<Vec<_>, _>>()
        })
        .add("write", async |cx: Context, task: Task| {
            let work = async |_| {
                tokio::time::sleep(Duration::from_millis(300)).await;
                ok(cx.attempt())
            };
            cx.call("draft", task.goal(), Usd::cents(10), work).await
        })
        .add("edit", async |cx: Context, attempt: u32| {
            ok(cx.verdict(if attempt > 1 { Ruling::Pass } else { Ruling::Fail }))
        })
        .add("bind", async |cx: Context, _: Vec<Child>| {
            cx.timer("ink", Duration::from_millis(200)).await?;
            cx.scope("cover", Usd::ZERO, async |cx| cx.ask::<String>("title", &()).await).await
        });
    let settings = Settings::new(setting(ADDRESS))
        .with_rollover(rollover)
        .with_queue(format!("books-{}", fastrand::u32(..)));
    let cluster = Cluster::connect(settings).await.unwrap();
    tokio::spawn(Worker::new(&cluster, nodes).serve(std::future::pending()));

    let budget = |cents| Budget::from(Usd::cents(cents)).with_time(Duration::from_secs(600));
    let report = cluster.run("book").budget(budget(15)).graph(&graph, &children).await.unwrap();
    assert_eq!(report.status(), Status::OutOfBudget);
    let mut report = cluster.run("book").budget(budget(20 * children)).resume().await.unwrap();
    while report.questions().is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
        report = cluster.report("book").await.unwrap();
    }
    cluster.answer("book", report.questions()[0].id(), "Rain").await.unwrap();
    assert_eq!(cluster.run("book").resume().await.unwrap().status(), Status::Completed);

    let (client, mut run, mut histories) =
        (&cluster.server.client, Some(String::new()), Vec::new());
    while let Some(id) = run {
        let info = WorkflowExecutionInfo::builder().namespace(client.namespace());
        let handle = info
            .workflow_id(cluster.server.workflow_id("book"))
            .run_id(id)
            .build()
            .bind_untyped(client.clone());
        let json = handle.fetch_history(Default::default()).to_json().await.unwrap();
        let first =
            WorkflowHistory::from_json(&json).unwrap().into_events().await.unwrap().remove(0);
        let Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) = first.attributes
        else {
            panic!("a history begins with its start");
        };
        run = Some(start.continued_execution_run_id).filter(|id| !id.is_empty());
        histories
            .push(String::from_utf8(json).unwrap().replace(&crate::server::identity(), "worker"));
    }
    histories.into_iter().rev().collect()
}

/// Run this to add histories when the format changes. The old ones stay.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Temporal server, and writes files"]
async fn record() {
    std::fs::create_dir_all(folder()).unwrap();
    for (index, json) in make_histories(2, 12).await.iter().enumerate() {
        let path = folder().join(format!("format-2-part-{}.json", index + 1));
        std::io::Write::write_all(&mut std::fs::File::create_new(path).unwrap(), json.as_bytes())
            .unwrap();
    }
}
