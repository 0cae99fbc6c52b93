//! Where a run's money went, and when, worked out from its events.

use std::collections::HashMap;

use flyball::contracts::{Budget, Spend};
use flyball::engine::{Charge, Event, EventKind};

#[derive(Default)]
pub(crate) struct Spending {
    /// Each is in order of cost, and leaves out what was free.
    pub(crate) by_child: Vec<(String, Spend)>,
    pub(crate) by_node: Vec<(String, Spend)>,
    pub(crate) by_model: Vec<(String, Spend)>,
}

/// The ledger at one moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Balance {
    pub(crate) settled: Spend,
    pub(crate) presumed: Spend,
    pub(crate) reserved: Spend,
    pub(crate) budget: Option<Budget>,
}

impl Balance {
    /// Says whether the event changed it.
    pub(crate) fn take(&mut self, event: &EventKind) -> bool {
        match event {
            EventKind::Opened { budget, .. } | EventKind::BudgetSet { budget, .. } => {
                self.budget = Some(*budget)
            }
            EventKind::Reserved { bound, .. } => self.reserved += *bound,
            EventKind::Settled { bound, cost, charge, .. } => {
                self.reserved = self.reserved.saturating_sub(*bound);
                *(if *charge == Charge::Presumed {
                    &mut self.presumed
                } else {
                    &mut self.settled
                }) += *cost;
            }
            _ => return false,
        }
        true
    }
}

/// What a fork shares with its original is no part of its own time or spend.
pub(crate) fn own(events: &[Event]) -> &[Event] {
    let fork = events.iter().rposition(|it| matches!(it.kind(), EventKind::Forked { .. }));
    &events[fork.unwrap_or(0)..]
}

impl Spending {
    pub(crate) fn of(events: &[Event]) -> Self {
        let mut steps = HashMap::new();
        let [mut children, mut nodes, mut models] = [(); 3].map(|()| HashMap::<&str, Spend>::new());
        for event in own(events) {
            match event.kind() {
                EventKind::Started { step, .. } => drop(steps.insert(event.child(), &**step)),
                EventKind::Settled { cost, payee, .. } if !cost.is_zero() => {
                    let step = steps.get(&event.child()).copied().unwrap_or("(unknown)");
                    *children.entry(event.child().unwrap_or("(the run itself)")).or_default() +=
                        *cost;
                    *nodes.entry(step).or_default() += *cost;
                    *models.entry(payee.as_deref().unwrap_or("(commands)")).or_default() += *cost;
                }
                _ => {}
            }
        }
        let [by_child, by_node, by_model] = [children, nodes, models].map(|shares| {
            let mut shares: Vec<_> =
                shares.into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
            shares.sort_by_key(|(name, it)| {
                (std::cmp::Reverse((it.usd(), it.tokens())), name.clone())
            });
            shares
        });
        Self { by_child, by_node, by_model }
    }
}
