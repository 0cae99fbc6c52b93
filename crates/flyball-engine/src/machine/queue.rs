//! The calls that wait for room in a budget.

use std::collections::{BTreeMap, VecDeque};

use flyball_contracts::Spend;
use serde::{Deserialize, Serialize};

use super::kernel::{AccountId, Address, Operation, RUN};
use super::message::Ticket;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Waiter {
    pub(super) ticket: Ticket,
    pub(super) address: Address,
    pub(super) operation: Box<Operation>,
}

impl Waiter {
    /// Zero for what is not a call.
    pub(super) fn bound(&self) -> Spend {
        self.operation.terms().map(|terms| terms.bound.spend()).unwrap_or_default()
    }
}

/// One line for each account that is in some call's way. Only the first of a line is ever looked at, and
/// a scope or a child that is full holds up no other.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Queue(BTreeMap<AccountId, VecDeque<Waiter>>);

impl Queue {
    /// A free call takes nothing from those that wait, so it goes ahead of them.
    pub(super) fn push(&mut self, account: AccountId, waiter: Waiter) {
        let line = self.0.entry(account).or_default();
        match waiter.operation.terms() {
            Some(terms) if terms.bound.spend().is_zero() && account == RUN => {
                line.push_front(waiter)
            }
            _ => line.push_back(waiter),
        }
    }

    /// The first call of the last line up to this account's. New calls join the run's line, so going
    /// down from the highest account serves those that have waited first.
    pub(super) fn first_up_to(&self, account: AccountId) -> Option<(AccountId, &Waiter)> {
        self.0.range(..=account).rev().find_map(|(account, line)| Some((*account, line.front()?)))
    }

    pub(super) fn pop(&mut self, account: AccountId) -> Option<Waiter> {
        let first = self.0.get_mut(&account)?.pop_front();
        if account != RUN && self.0[&account].is_empty() {
            self.0.remove(&account);
        }
        first
    }

    pub(super) fn take(&mut self, is_it: impl Fn(&Waiter) -> bool + Copy) -> Option<Waiter> {
        self.0.values_mut().find_map(|line| line.remove(line.iter().position(is_it)?))
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&Waiter) -> bool) {
        self.0.values_mut().for_each(|line| line.retain(&is_kept));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.0.values().flatten()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}
