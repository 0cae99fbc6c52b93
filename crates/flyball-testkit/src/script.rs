use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Brief, Finding, OutcomeStatus, Payload, Ruling, Severity, Spend, Task};
use flyball_engine::{BoxError, Context, Contract, Graph, Nodes, ok};
use serde::Serialize;
use serde_json::Value;

/// Scripted nodes for every step of a graph.
///
/// The n-th time that a chain (the main chain or a child) reaches a step, the node performs the n-th
/// [`Play`] given for it. When those are used up, it performs the step's [`always`](Script::always) play,
/// or else succeeds at no cost. Nodes keep no state, so a script behaves the same after a crash.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Script {
    plays: HashMap<(Option<String>, String), Vec<Play>>,
    always: HashMap<String, Play>,
    children: Vec<Task>,
}

impl Script {
    /// A script in which every step succeeds and every gate passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds children with these ids to what the step before a fan-out returns.
    ///
    /// # Panics
    ///
    /// If an id is empty.
    pub fn children(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tasks(ids.into_iter().map(|id| Task::new(id, "a scripted goal").expect("an id")))
    }

    /// Adds these tasks to what the step before a fan-out returns.
    pub fn tasks(mut self, tasks: impl IntoIterator<Item = Task>) -> Self {
        self.children.extend(tasks);
        self
    }

    /// Scripts the first attempts at a step of the main chain.
    pub fn main(mut self, step: &str, plays: impl IntoIterator<Item = Play>) -> Self {
        self.plays.entry((None, step.into())).or_default().extend(plays);
        self
    }

    /// Scripts one child's first attempts at a step.
    pub fn child(mut self, child: &str, step: &str, plays: impl IntoIterator<Item = Play>) -> Self {
        self.plays.entry((Some(child.into()), step.into())).or_default().extend(plays);
        self
    }

    /// Sets the play for all attempts at a step, in any chain, that [`main`](Script::main) and
    /// [`child`](Script::child) do not cover.
    pub fn always(mut self, step: &str, play: Play) -> Self {
        self.always.insert(step.into(), play);
        self
    }

    /// An executor for each step of the graph. [Add](Nodes::add) real ones to replace some.
    ///
    /// # Panics
    ///
    /// If the script names a step that the graph does not run, as that would test nothing.
    pub fn nodes<'a>(&self, graph: &Graph) -> Nodes<'a> {
        for step in self.plays.keys().map(|(_, step)| step).chain(self.always.keys()) {
            assert!(graph.contract_of(step).is_some(), "the graph does not run a step `{step}`");
        }
        let shared = Arc::new((self.clone(), graph.clone()));
        let keys = graph.steps().filter_map(|step| graph.executor_of(step));
        keys.fold(Nodes::new(), |nodes, key| {
            let shared = shared.clone();
            nodes.add(key, move |cx, input| {
                let shared = shared.clone();
                async move { shared.0.act(&shared.1, cx, input).await }
            })
        })
    }

    async fn act(&self, graph: &Graph, cx: Context, input: Value) -> Result<Payload, BoxError> {
        let key = (cx.child().map(|child| child.id().to_owned()), cx.step().to_owned());
        let scripted = self.plays.get(&key).and_then(|plays| plays.get(cx.attempt() as usize - 1));
        let play = scripted.or(self.always.get(cx.step())).cloned().unwrap_or_default();
        play.perform(&cx).await?;
        if let Some(output) = play.output {
            return Ok(output);
        }
        Ok(match graph.contract_of(cx.step()) {
            Some(Contract::Verdict) => {
                Payload::new(&cx.verdict(play.ruling).with_findings(play.findings))
            }
            Some(Contract::Outcome) => Payload::new(&cx.outcome(play.status)),
            Some(Contract::Brief) => Payload::new(&Brief::new(cx.task_id())?),
            Some(Contract::Tasks) => Payload::new(&self.children),
            _ => Payload::new(&input),
        }?)
    }
}

/// What a scripted node does on one attempt: it takes its time and pays, then asks, then returns.
#[derive(Debug, Clone)]
#[must_use]
pub struct Play {
    time: Duration,
    cost: Option<Spend>,
    bound: Option<Spend>,
    question: Option<String>,
    error: Option<String>,
    ruling: Ruling,
    findings: Vec<Finding>,
    status: OutcomeStatus,
    output: Option<Payload>,
}

impl Default for Play {
    fn default() -> Self {
        Self {
            time: Duration::ZERO,
            cost: None,
            bound: None,
            question: None,
            error: None,
            ruling: Ruling::Pass,
            findings: Vec::new(),
            status: OutcomeStatus::Success,
            output: None,
        }
    }
}

impl Play {
    /// Returns the plainest value that meets the step's contract, or else passes its input on.
    pub fn new() -> Self {
        Self::default()
    }

    /// For a gate: returns a verdict with this ruling.
    pub fn rules(ruling: Ruling) -> Self {
        Self { ruling, ..Self::new() }
    }

    /// For a step that returns an outcome: returns one with this status.
    pub fn ends(status: OutcomeStatus) -> Self {
        Self { status, ..Self::new() }
    }

    /// Returns this value.
    ///
    /// # Panics
    ///
    /// If it has no JSON form.
    pub fn returns(output: &(impl Serialize + ?Sized)) -> Self {
        Self { output: Some(Payload::new(output).expect("a JSON form")), ..Self::new() }
    }

    /// Returns an error.
    pub fn fails(message: impl Into<String>) -> Self {
        Self { error: Some(message.into()), ..Self::new() }
    }

    /// Adds a finding of severity `error` to the verdict.
    ///
    /// # Panics
    ///
    /// If the message is empty.
    pub fn finding(mut self, message: impl Into<String>) -> Self {
        self.findings.push(Finding::new(Severity::Error, message).expect("a message"));
        self
    }

    /// Makes one call, named `work`, that costs this much.
    pub fn costs(self, cost: impl Into<Spend>) -> Self {
        Self { cost: Some(cost.into()), ..self }
    }

    /// Gives that call a bound other than its cost.
    pub fn bounded_by(self, bound: impl Into<Spend>) -> Self {
        Self { bound: Some(bound.into()), ..self }
    }

    /// Takes this long on the engine's clock, inside the call if there is one.
    pub fn takes(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// Asks a question of this name, and accepts any answer.
    pub fn asks(self, name: impl Into<String>) -> Self {
        Self { question: Some(name.into()), ..self }
    }

    async fn perform(&self, cx: &Context) -> Result<(), BoxError> {
        match self.bound.or(self.cost) {
            None => cx.sleep(self.time).await,
            Some(bound) => {
                let work = async |permit: flyball_engine::Permit| {
                    cx.sleep(self.time).await;
                    if let Some(cost) = self.cost {
                        permit.charge(cost);
                    }
                    // A crash test takes a call that has read its key to be idempotent.
                    permit.key();
                    ok(())
                };
                cx.call("work", &(), bound, work).await?;
            }
        }
        if let Some(name) = &self.question {
            cx.ask::<Value>(name, "a scripted question").await?;
        }
        self.error.clone().map_or(Ok(()), |message| Err(message.into()))
    }
}
