//! Holding what a node returns to its step's contract.

use flyball_contracts::{Brief, Outcome, Payload, Spend, Task, Verdict};

use crate::graph::{Kind, Stage, source_of};
use crate::{Contract, Error, Graph, Result, task_order};

/// The value to record: `value` itself, or for a verdict or an outcome, `value` with its cost.
pub(crate) fn conform(contract: Contract, value: Payload, spend: Spend) -> Result<Payload> {
    let checked = match contract {
        Contract::Any => Ok(value),
        Contract::Task => value.parse::<Task>().map(|_| value),
        Contract::Tasks => value.parse::<Vec<Task>>().map(|_| value),
        Contract::Brief => value.parse::<Brief>().map(|_| value),
        Contract::Verdict => value.parse::<Verdict>().and_then(|verdict| {
            let cost = verdict.cost().clone().with_spend(spend);
            if cost == *verdict.cost() { Ok(value) } else { Payload::new(&verdict.with_cost(cost)) }
        }),
        Contract::Outcome => value.parse::<Outcome>().and_then(|outcome| {
            let cost = outcome.cost().clone().with_spend(spend);
            if cost == *outcome.cost() { Ok(value) } else { Payload::new(&outcome.with_cost(cost)) }
        }),
    };
    checked.map_err(|error| Error::invalid(format!("not a valid {contract:?}: {error}")))
}

/// Checks a list of tasks against the fan-out that it will feed, if there is one. `source` is the
/// position in the chain that the list comes from; `None` is the chain's input.
pub(crate) fn check_feed(
    chain: &[Stage],
    source: Option<usize>,
    listed: &Payload,
    root: Option<&Task>,
) -> Result<()> {
    let is_fed = |at: &usize| !chain[*at].children().is_empty() && source_of(chain, *at) == source;
    let Some(fan_out) = (0..chain.len()).find(is_fed) else { return Ok(()) };
    child_tasks(listed, &chain[fan_out], root).map(drop)
}

/// The listed tasks, then one for each of the fan-out's specialists.
pub(crate) fn child_tasks(
    listed: &Payload,
    fan_out: &Stage,
    root: Option<&Task>,
) -> Result<Vec<Task>> {
    let mut tasks: Vec<Task> = listed.parse()?;
    if let (Kind::FanOut { specialists, .. }, Some(root)) = (&fan_out.kind, root) {
        for name in specialists {
            let goal = format!("As the {name} specialist: {}", root.goal());
            tasks.push(root.child(format!("{}.{name}", root.id()), goal)?);
        }
        if let Some(task) = tasks.iter().find(|task| task.authority() > root.authority()) {
            return Err(Error::invalid(format!(
                "child `{}` has more authority than its parent; make it with `Task::child`",
                task.id()
            )));
        }
    }
    if tasks.len() > Graph::MAX_CHILDREN {
        let (count, limit) = (tasks.len(), Graph::MAX_CHILDREN);
        return Err(Error::invalid(format!("{count} children are over the limit of {limit}")));
    }
    task_order(&tasks)?;
    Ok(tasks)
}
