//! The scripted executor of a case, and its log of calls.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use flyball_contracts::{Brief, Budget, Finding, Outcome, OutcomeStatus, Ruling, Spend, Task};
use flyball_engine::{BoxError, Context};
use serde::Deserialize;
use serde_json::{Value, json};

/// By chain, then by step.
pub(super) type Script = HashMap<String, HashMap<String, Vec<Play>>>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Play {
    result: Option<Ruling>,
    findings: Vec<Finding>,
    confidence: Option<f64>,
    status: Option<OutcomeStatus>,
    cost: Spend,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    Error,
    Abort,
    Invalid,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listed {
    id: String,
    #[serde(default)]
    slice: Spend,
}

pub(super) struct Made {
    pub(super) chain: String,
    pub(super) step: String,
    pub(super) key: String,
    pub(super) iteration: u32,
    pub(super) findings: Vec<Finding>,
}

pub(super) struct Stage {
    script: Script,
    children: Vec<Listed>,
    calls: Mutex<Vec<Made>>,
}

impl Stage {
    pub(super) fn new(script: Script, children: Vec<Listed>) -> Self {
        Self { script, children, calls: Mutex::default() }
    }

    pub(super) fn calls(&self) -> MutexGuard<'_, Vec<Made>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count(&self) -> usize {
        self.calls().len()
    }

    /// What the cases name a call is here one node run that makes one call.
    pub(super) async fn act(
        &self,
        key: &str,
        cx: Context,
        received: Value,
    ) -> Result<Value, BoxError> {
        let (chain, step) = (cx.child().map_or("main", Task::id), cx.step());
        let made =
            self.calls().iter().filter(|call| call.chain == chain && call.step == step).count();
        let play = self.script.get(chain).and_then(|steps| steps.get(step)?.get(made));
        let play = play.cloned().unwrap_or_default();
        let cost = if play.fault.is_some() { Spend::ZERO } else { play.cost };

        // Each turn is paid for, although a node that faulted keeps the record of its last.
        let work = async |permit: flyball_engine::Permit| {
            self.calls().push(Made {
                chain: chain.into(),
                step: step.into(),
                key: key.into(),
                iteration: cx.iteration(),
                findings: cx.findings().to_vec(),
            });
            permit.charge(cost);
            flyball_engine::ok(())
        };
        let call = flyball_engine::Call::new("turn").on_change(flyball_engine::OnChange::PayAgain);
        cx.call(call, &made, cost, work).await?;
        match play.fault {
            Some(Fault::Error) => Err("a scripted error".into()),
            Some(Fault::Abort) => Err(cx.aborted().into()),
            Some(Fault::Invalid) if step == "decompose" => {
                Ok(json!([{"id": "", "goal": "a goal"}]))
            }
            Some(Fault::Invalid) => {
                let mut value = self.value(&cx, play, received)?;
                value[if step == "frame" { "id" } else { "taskId" }] = json!("");
                Ok(value)
            }
            None => self.value(&cx, play, received),
        }
    }

    fn value(&self, cx: &Context, play: Play, received: Value) -> Result<Value, BoxError> {
        Ok(match cx.step() {
            "frame" => received,
            "research" | "plan" => json!(Brief::new(cx.task_id())?),
            "decompose" => json!(self.tasks(&cx.run_input()?)?),
            "implement" | "integrate" => {
                json!(cx.outcome(play.status.unwrap_or(OutcomeStatus::Success)))
            }
            "retrospect" => {
                json!(cx.outcome(play.status.unwrap_or(Outcome::deserialize(received)?.status())))
            }
            gate => {
                let ruling = play.result.unwrap_or(if gate == "vote" {
                    Ruling::Approve
                } else {
                    Ruling::Pass
                });
                let verdict = cx.verdict(ruling).with_confidence(play.confidence.unwrap_or(1.0))?;
                json!(verdict.with_findings(play.findings))
            }
        })
    }

    fn tasks(&self, root: &Task) -> Result<Vec<Task>, BoxError> {
        let task = |Listed { id, slice }: &Listed| {
            // The cases write "no limit" as two zeros.
            let limited = Budget::from(slice.usd()).with_tokens(slice.tokens());
            Ok(root.child(id, root.goal())?.with_budget(if slice.is_zero() {
                Budget::new()
            } else {
                limited
            }))
        };
        self.children.iter().map(task).collect()
    }
}
