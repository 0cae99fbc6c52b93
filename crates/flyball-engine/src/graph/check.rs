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
        check_chain("the graph", &shape.stages)?;
        for position in 0..shape.stages.len() {
            check_fan_out(&mut shape, position)?;
        }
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

/// Also holds whatever feeds the fan-out to the contract of a list of tasks.
fn check_fan_out(shape: &mut Shape, position: usize) -> Result<()> {
    let Kind::FanOut { stages, specialists } = &shape.stages[position].kind else { return Ok(()) };
    let owner = format!("fan-out `{}`", shape.stages[position].name);
    check_chain(&owner, stages)?;
    if stages.iter().any(|stage| matches!(stage.kind, Kind::FanOut { .. })) {
        return Err(Error::config(format!("{owner} holds another fan-out, and they do not nest")));
    }
    if !specialists.is_empty() && shape.input != Contract::Task {
        return Err(Error::config(format!("{owner} has specialists, so the input must be a task")));
    }
    let feed = match source_of(&shape.stages, position).map(|at| &mut shape.stages[at].kind) {
        None => Some(&mut shape.input),
        Some(Kind::Step(contract)) => Some(contract),
        Some(_) => None,
    };
    match feed {
        Some(contract @ (Contract::Any | Contract::Tasks)) => *contract = Contract::Tasks,
        _ => {
            return Err(Error::config(format!(
                "{owner} needs a step before it that returns its tasks"
            )));
        }
    }
    Ok(())
}
