use flyball_contracts::Budget;

use crate::journal::Encoder;
use crate::journal::stored;
use crate::machine::Machine;
use crate::{Engine, Error, Event, EventKind, Graph, Report, Result};

/// A run that is about to be made from another's history. The original is left as it is.
///
/// The fork has its own budget and idempotency keys. What the shared history cost is shown as
/// [inherited](Report::inherited), and does not count against that budget.
#[derive(Debug)]
#[must_use = "nothing is made until `create` is called"]
pub struct Fork<'a> {
    engine: &'a Engine,
    origin: &'a str,
    at: &'a str,
    budget: Option<Budget>,
    graph: Option<Graph>,
}

impl<'a> Fork<'a> {
    pub(crate) fn new(engine: &'a Engine, origin: &'a str, at: &'a str) -> Self {
        Self { engine, origin, at, budget: None, graph: None }
    }

    /// Gives the fork a budget other than the original's latest.
    pub fn budget(self, budget: impl Into<Budget>) -> Self {
        Self { budget: Some(budget.into()), ..self }
    }

    /// Goes on with other settings: retries, gate rules, executors, `parallel` and the rest. The
    /// graph must have the same steps.
    pub fn graph(self, graph: &Graph) -> Self {
        Self { graph: Some(graph.clone()), ..self }
    }

    /// Stores the fork under a new id. [Resume](crate::Run::resume) it to go on.
    pub async fn create(self, id: &str) -> Result<Report> {
        let mut records = self.engine.export(self.origin).await?.into_records();
        let (mut seen, mut shared) = (0, None);
        let origin = Machine::fold(records.iter().cloned().map(Ok), |_, events| {
            seen += 1;
            if shared.is_none() && events.iter().any(|event| is_named(event, self.at)) {
                shared = Some(seen);
            }
        })?;
        records.truncate(shared.ok_or_else(|| {
            let charter = origin.charter();
            let steps: Vec<_> = charter.graph().steps().collect();
            Error::invalid(format!(
                "run `{}` never started `{}`; name a step that it reached ({}) as [CHILD:]STEP[:ATTEMPT]",
                self.origin, self.at, steps.join(", ")
            ))
        })?);

        let graph = self.graph.unwrap_or_else(|| origin.charter().graph().clone());
        let budget = self.budget.unwrap_or(origin.summary().budget);
        let mut fork = Machine::restore(records.iter().cloned())?;
        records.push(fork.fork(id, graph, budget, self.engine.now())?);
        let (entry, summary) =
            (Encoder::default().encode(&records)?, stored::summary(&fork.summary())?);
        self.engine.store.create(id, entry, summary).await?;
        Ok(fork.report())
    }
}

fn is_named(event: &Event, name: &str) -> bool {
    let EventKind::Started { step, attempt, number } = event.kind() else { return false };
    let within_child = event.child().and_then(|child| name.strip_prefix(child)?.strip_prefix(':'));
    let is_step = |name: &str| name == &**step || name == format!("{step}:{attempt}");
    is_step(name) || within_child.is_some_and(is_step) || name.parse() == Ok(*number)
}
