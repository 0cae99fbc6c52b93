//! Runs one case of the standard loop, and describes what happened in the cases' terms.

mod stage;
#[cfg(all(test, feature = "temporal"))]
mod temporal;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use flyball_contracts::{Budget, BudgetMode, Outcome};
use flyball_engine::{
    Cause, ChildState, Engine, ErrorKind, Event, EventKind, FaultKind, Graph, LoopConfig, Nodes,
    Report, Run, Status,
};
use serde::Deserialize;
use serde_json::{Value, json};
use stage::{Listed, Script, Stage};

use super::config::{their_key, translate};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Input {
    config: Option<Value>,
    task: serde_json::Map<String, Value>,
    executors: Option<Vec<String>>,
    budget: Option<Budget>,
    children: Vec<Listed>,
    script: Script,
    resumes: Vec<Resume>,
}

#[derive(Deserialize)]
struct Resume {
    budget: Option<Budget>,
}

pub(super) fn run(input: &Value) -> Result<Value> {
    let engine = flyball_testkit::engine();
    flyball_testkit::block_on(run_on(input, async |nodes| Ok((engine, nodes))))
}

/// What runs a case. A run that is given no graph is resumed.
trait Driver {
    async fn drive(
        &self,
        start: Option<(&Graph, &Value)>,
        budget: Option<Budget>,
    ) -> flyball_engine::Result<Report>;

    async fn history(&self) -> flyball_engine::Result<Vec<Event>>;
}

impl Driver for (Engine, Nodes<'_>) {
    async fn drive(
        &self,
        start: Option<(&Graph, &Value)>,
        budget: Option<Budget>,
    ) -> flyball_engine::Result<Report> {
        let run = budget.into_iter().fold(self.0.run("case"), Run::budget);
        match start {
            Some((graph, input)) => run.graph(graph, input, &self.1).await,
            None => run.resume(&self.1).await,
        }
    }

    async fn history(&self) -> flyball_engine::Result<Vec<Event>> {
        self.0.history("case").await
    }
}

async fn run_on<D: Driver>(
    input: &Value,
    driver: impl AsyncFnOnce(Nodes<'static>) -> flyball_engine::Result<D>,
) -> Result<Value> {
    let error = match play(Input::deserialize(input)?, driver).await {
        Ok(played) => return played,
        Err(error) => error,
    };
    Ok(match error.kind() {
        ErrorKind::InvalidConfig => {
            json!({"status": "refused", "error": "invalid_config", "key": error.subject().map(their_key)})
        }
        ErrorKind::UnwiredNode => {
            json!({"status": "refused", "error": "unwired_node", "node": error.subject()})
        }
        ErrorKind::InvalidInput => json!({"status": "refused", "error": "invalid_task"}),
        _ => bail!(error),
    })
}

/// The outer error is the engine's refusal.
async fn play<D: Driver>(
    input: Input,
    driver: impl AsyncFnOnce(Nodes<'static>) -> flyball_engine::Result<D>,
) -> flyball_engine::Result<Result<Value>> {
    let config = LoopConfig::from_json(&input.config.as_ref().map_or(json!({}), translate))?;
    let graph = Graph::standard_loop(&config)?.build()?;
    let mut root = json!({"id": "t", "goal": "a scripted goal", "overlay": "default"});
    input.task.into_iter().for_each(|(field, value)| root[field] = value);

    let stage = &Arc::new(Stage::new(input.script, input.children));
    let keys = input.executors.unwrap_or_else(|| graph.steps().map(str::to_owned).collect());
    let nodes = keys.iter().fold(Nodes::new(), |nodes, key| {
        let (stage, name) = (stage.clone(), key.clone());
        nodes.add(key, move |cx, received| {
            let (stage, key) = (stage.clone(), name.clone());
            async move { stage.act(&key, cx, received).await }
        })
    });

    let driver = driver(nodes).await?;
    let budget = input.budget.unwrap_or(Budget::new().with_mode(BudgetMode::Unlimited));
    let mut report = driver.drive(Some((&graph, &root)), Some(budget)).await?;
    let mut stops = vec![stop(&report, stage.count())];
    for resume in input.resumes {
        report = driver.drive(None, resume.budget).await?;
        stops.push(stop(&report, stage.count()));
    }
    let history = driver.history().await?;
    let replans = history.iter().filter(|event| {
        event.child().is_none() && matches!(event.kind(), EventKind::Retried { .. })
    });
    Ok(describe(&report, stage, stops, replans.count()))
}

fn describe(report: &Report, stage: &Stage, stops: Vec<Value>, replans: usize) -> Result<Value> {
    let calls = stage.calls();
    let chain = |id: &str, step: &str| {
        let made = calls.iter().filter(|call| call.chain == id);
        let given = made.clone().filter(|call| call.step == step);
        (
            made.map(|call| &call.step).collect::<Vec<_>>(),
            given
                .map(|call| json!({"iteration": call.iteration, "findings": call.findings}))
                .collect::<Vec<_>>(),
        )
    };
    let children = report.children().iter().map(|child| {
        let (calls, implement_calls) = chain(child.id(), "implement");
        let ending = match child.state() {
            ChildState::Done => "done",
            ChildState::Escalated(_) => "escalated",
            ChildState::Error(_) => "error",
            _ => "unfinished",
        };
        json!({
            "id": child.id(), "calls": calls, "implementCalls": implement_calls, "ending": ending,
            "iteration": child.iteration(), "findings": child.findings(), "spend": child.spend(),
        })
    });
    let swapped = calls.iter().filter(|call| call.key != call.step);
    let executors: BTreeMap<_, _> = swapped.map(|call| (&call.step, &call.key)).collect();
    let outcome =
        (report.status() == Status::Completed).then(|| report.output::<Outcome>()).transpose()?;
    let (main, plan_calls) = chain("main", "plan");
    Ok(json!({
        "status": stops.last().map(|stop| &stop["status"]),
        "outcome": outcome.map(|outcome| outcome.status()),
        "stops": stops, "main": main, "planReentries": replans, "planCalls": plan_calls,
        "children": children.collect::<Vec<_>>(), "spend": report.spend(), "executors": executors,
    }))
}

fn stop(report: &Report, calls: usize) -> Value {
    let escalated = |reason| json!({"status": "escalated", "reason": reason, "findings": report.findings(), "calls": calls});
    match (report.status(), report.escalation().map(|why| why.cause()), report.fault()) {
        (Status::OutOfBudget, ..) => escalated("budget"),
        (Status::Escalated, Some(Cause::OutOfRetries), _) => escalated("vote"),
        (Status::Escalated, Some(Cause::Asked), _) => escalated("vote-escalation"),
        (Status::Error | Status::Interrupted, _, Some(fault)) => {
            let error = match fault.kind() {
                FaultKind::Contract => "edge_contract",
                FaultKind::Aborted => "aborted",
                _ => "executor_failed",
            };
            json!({"status": "failed", "error": error, "node": fault.step(), "calls": calls})
        }
        (status, ..) => json!({"status": status, "calls": calls}),
    }
}
