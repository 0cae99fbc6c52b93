//! The rules that every graph obeys, whether it was built or read back.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Contract, Graph, Kind, Shape, Stage, position_of, source_of};
use crate::{Error, Result};

impl TryFrom<Shape> for Graph {
    type Error = Error;

    fn try_from(mut shape: Shape) -> Result<Self> {
        if shape.parallel == 0 {
            return Err(Error::config("`parallel` must be at least 1"));
        }
        let mut names = HashSet::new();
        if let Some(stage) =
            shape.all_stages().find(|s| s.name.is_empty() || !names.insert(&s.name))
        {
            return Err(Error::config(format!(
                "each step needs a name of its own, not `{}`",
                stage.name
            )));
        }
        let has_task = shape.input == Contract::Task;
        check_chain("the graph", &shape.stages)?;
        check_fan_outs(&mut shape.stages, &mut shape.input, has_task, 1)?;
        Ok(Self(Arc::new(shape)))
    }
}

fn check_chain(owner: &str, chain: &[Stage]) -> Result<()> {
    if chain.iter().all(|stage| stage.skipped) {
        return Err(Error::config(format!("{owner} has no step to run; add one")));
    }
    for (position, stage) in chain.iter().enumerate() {
        let retry_from = stage.retry().map(|retry| retry.from.as_str());
        for name in retry_from.into_iter().chain(stage.input.as_deref()) {
            if position_of(&chain[..position], name).is_none() {
                return Err(Error::config(format!(
                    "`{}` refers to `{name}`, which is not before it in the same chain",
                    stage.name
                )));
            }
        }
    }
    Ok(())
}

/// Also holds whatever feeds each fan-out to the contract of a list of tasks. `input` is the
/// contract of the chain's own input.
fn check_fan_outs(
    chain: &mut [Stage],
    input: &mut Contract,
    has_task: bool,
    depth: usize,
) -> Result<()> {
    for position in 0..chain.len() {
        let Stage { name, kind: Kind::FanOut { stages, specialists }, .. } = &mut chain[position]
        else {
            continue;
        };
        let refuse = |why: &str| Err(Error::config(format!("fan-out `{name}` {why}")));
        if depth > Graph::MAX_DEPTH {
            return refuse(&format!("is inside {} others; flatten the graph", Graph::MAX_DEPTH));
        }
        if !specialists.is_empty() && !has_task {
            return refuse("has specialists, so the input must be a task");
        }
        let owner = format!("fan-out `{name}`");
        check_chain(&owner, stages)?;
        check_fan_outs(stages, &mut Contract::Task, true, depth + 1)?;
        let feed = match source_of(chain, position).map(|at| &mut chain[at].kind) {
            None => Some(&mut *input),
            Some(Kind::Step(contract)) => Some(contract),
            Some(_) => None,
        };
        let Some(contract @ (Contract::Any | Contract::Tasks)) = feed else {
            return Err(Error::config(format!(
                "{owner} needs a step before it that returns its tasks"
            )));
        };
        *contract = Contract::Tasks;
    }
    Ok(())
}
