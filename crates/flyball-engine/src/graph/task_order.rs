//! The order that `after` puts tasks in.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use flyball_contracts::Task;

use crate::{Error, Result};

/// The indexes of `tasks` in an order that respects `after`, and otherwise keeps theirs.
///
/// Fails if two tasks share an id, if `after` names none of them, or if it forms a cycle.
pub fn task_order<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Result<Vec<usize>> {
    let tasks: Vec<_> = tasks.into_iter().collect();
    let after = dependencies(tasks.iter().copied())?;
    let mut dependents = vec![Vec::new(); tasks.len()];
    for (index, after) in after.iter().enumerate() {
        after.iter().for_each(|sibling| dependents[*sibling].push(index));
    }
    let mut unmet: Vec<_> = after.iter().map(Vec::len).collect();
    let mut free: BinaryHeap<_> =
        (0..tasks.len()).filter(|i| unmet[*i] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(tasks.len());
    while let Some(Reverse(index)) = free.pop() {
        order.push(index);
        for &dependent in &dependents[index] {
            unmet[dependent] -= 1;
            free.extend((unmet[dependent] == 0).then_some(Reverse(dependent)));
        }
    }
    let Some(stuck) = unmet.iter().position(|unmet| *unmet > 0) else { return Ok(order) };

    let next = |index: &usize| after[*index].iter().copied().find(|sibling| unmet[*sibling] > 0);
    // After as many hops as there are tasks, the walk is inside the cycle.
    let start = std::iter::successors(Some(stuck), next).nth(tasks.len()).unwrap_or(stuck);
    let rest = std::iter::successors(next(&start), next).take_while(|index| *index != start);
    let cycle = std::iter::once(start).chain(rest).chain([start]);
    let mut names: Vec<_> = cycle.map(|index| format!("`{}`", tasks[index].id())).collect();
    if names.len() > 10 {
        let middle = 4..names.len() - 4;
        names.splice(middle.clone(), [format!("{} others", middle.len())]);
    }
    let message = format!("children wait for each other in a cycle: {}", names.join(" after "));
    Err(Error::invalid(message).about(tasks[start].id()))
}

/// For each task, the indexes of those that it comes after, in order and without repeats.
pub(crate) fn dependencies<'a>(
    tasks: impl IntoIterator<Item = &'a Task, IntoIter: Clone>,
) -> Result<Vec<Vec<usize>>> {
    let tasks = tasks.into_iter();
    let mut indexes = HashMap::new();
    for (index, id) in tasks.clone().map(Task::id).enumerate() {
        if indexes.insert(id, index).is_some() {
            return Err(Error::invalid(format!("two children have the id `{id}`")).about(id));
        }
    }
    let resolve = |task: &Task| {
        let index = |sibling| {
            indexes.get(sibling).copied().ok_or_else(|| {
                let id = task.id();
                Error::invalid(format!("`{id}` comes after `{sibling}`, which is no child"))
                    .about(id)
            })
        };
        let mut after = task.after().map(index).collect::<Result<Vec<_>>>()?;
        after.sort_unstable();
        after.dedup();
        Ok(after)
    };
    tasks.map(resolve).collect()
}
