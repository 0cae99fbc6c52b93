//! What each order of escalation would have solved and cost, worked out from the contenders' own runs.
//!
//! In such an order each worker makes one attempt, and the last makes all that are left. This assumes that
//! a worker does as well from another's failed attempt as from a clean start.

use std::cmp::Reverse;

use flyball_contracts::{Spend, Usd};
use serde::Serialize;
use toml::Value;

use super::record::{Outcome, Record};
use crate::cases::{Contender, Kind};

/// Longer orders are many, and seldom better.
const MAX_LENGTH: usize = 4;
const MAX_ORDERS: usize = 5;

/// One contender alone, or several that take over from each other.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct EscalationOrder {
    /// The places of its contenders, from 0.
    pub contenders: Vec<usize>,
    /// How many it would have solved of the cases that all contenders have tried.
    pub solved: usize,
    /// What those cases would have cost.
    pub spend: Spend,
}

/// The orders that cost less than all which solve as many or more. The first solves the most.
pub(super) fn orders(record: &Record) -> Vec<EscalationOrder> {
    let attempts = record.max_retries as usize + 1;
    // A task file may escalate by itself.
    let workers = record.contenders.iter().enumerate().filter(|(_, it)| it.kind != Kind::Task);
    let workers: Vec<_> = workers.map(|(place, _)| place).collect();
    let (mut all, mut longest) = (Vec::new(), vec![Vec::new()]);
    for _ in 0..MAX_LENGTH.min(attempts) {
        let longer = |order: &Vec<usize>| {
            let unused = workers.iter().filter(|it| !order.contains(it));
            unused.map(|next| [&order[..], &[*next]].concat()).collect::<Vec<_>>()
        };
        longest = longest.iter().flat_map(longer).collect();
        all.extend(longest.iter().cloned());
    }
    let predict = |contenders: Vec<usize>| {
        let cases: Vec<_> =
            record.complete_rows().map(|row| play(&contenders, row, attempts)).collect();
        let solved = cases.iter().filter(|(is_solved, _)| *is_solved).count();
        EscalationOrder { contenders, solved, spend: cases.iter().map(|(_, spend)| *spend).sum() }
    };
    let mut orders: Vec<_> = all.into_iter().map(predict).collect();
    orders.sort_by_key(|it| {
        (Reverse(it.solved), !it.spend.is_priced(), it.spend.usd(), it.contenders.len())
    });
    let mut least = None;
    orders.retain(|order| {
        let is_cheaper = least.is_none_or(|least| order.spend.usd() < least);
        least = if is_cheaper { Some(order.spend.usd()) } else { least };
        is_cheaper && order.solved > 0
    });
    orders.truncate(MAX_ORDERS);
    orders
}

/// Whether an order would have solved one case, and at what cost.
fn play(order: &[usize], row: &[Outcome], attempts: usize) -> (bool, Spend) {
    let mut spend = Spend::ZERO;
    for (turn, &contender) in order.iter().enumerate() {
        let (run, allowed) =
            (&row[contender], if turn + 1 == order.len() { attempts - turn } else { 1 });
        if run.attempts.len() > allowed {
            spend += run.attempts.iter().take(allowed).copied().sum();
            continue;
        }
        spend += run.spend;
        if run.is_solved {
            return (true, spend);
        }
    }
    (false, spend)
}

/// The lines of a task file that put an order to use.
pub(super) fn lines(order: &EscalationOrder, record: &Record) -> String {
    let workers: Vec<_> = order.contenders.iter().map(|&place| &record.contenders[place]).collect();
    let quoted = |worker: &Contender| Value::from(worker.name.as_str()).to_string();
    let first = workers.iter().take(1).map(|it| match it.kind {
        Kind::Model => format!("model_for.implement = {}\n", quoted(it)),
        Kind::Agent => format!("agent = {}\n", quoted(it)),
        Kind::Command | Kind::Task => format!("run = {}\n", quoted(it)),
    });
    let successors = workers.iter().skip(1).map(|it| match it.kind {
        Kind::Command => format!("{{ run = {} }}", quoted(it)),
        _ => quoted(it),
    });
    let successors = successors.collect::<Vec<_>>().join(", ");
    let escalate = (workers.len() > 1).then(|| format!("escalate = [{successors}]\n"));
    let max_usd =
        workers.iter().filter(|it| it.kind != Kind::Model).filter_map(|it| it.max_usd).max();
    let max_usd = max_usd.map(Usd::to_decimal).map(|usd| format!("max_usd = {usd}\n"));
    first.chain(escalate).chain(max_usd).collect()
}
