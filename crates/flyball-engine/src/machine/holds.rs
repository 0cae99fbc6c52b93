//! Asking the run's pools for a hold, which is the last thing that a call needs before it is reserved.

use std::collections::BTreeMap;

use flyball_contracts::Spend;
use flyball_pools::Refusal;
use flyball_pools::protocol::Grant;
use serde::{Deserialize, Serialize};

use super::kernel::{Admission, Beginning, Hold, Kind, Shortage};
use super::queue::Waiter;
use super::record::Fact;
use super::state::Course;
use super::{Machine, Note};
use crate::Result;

const NUMBERS_PER_RECORD: u64 = 1_000_000;

/// The calls that fit the run's own budgets, and wait for the pools' answer.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Holds {
    last_number: u64,
    wanted: BTreeMap<u64, Waiter>,
    /// The sum of their bounds.
    total: Spend,
}

impl Holds {
    pub(super) fn is_unused(&self) -> bool {
        self.last_number == 0
    }

    fn take(&mut self, number: u64) -> Option<Waiter> {
        let waiter = self.wanted.remove(&number)?;
        let rest = self.total.saturating_sub(waiter.bound());
        // A sum that has saturated cannot be undone exactly.
        self.total = if self.wanted.is_empty() { Spend::ZERO } else { rest };
        Some(waiter)
    }
}

impl Machine {
    /// The calls that are not reserved yet.
    pub(super) fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.queue.iter().chain(self.holds.wanted.values())
    }

    /// Pools limit only dollars.
    pub(super) fn needs_hold(&self, waiter: &Waiter) -> bool {
        self.state.kernel.ledger.is_pooled && !waiter.bound().without_tokens().is_zero()
    }

    /// A run takes no more from its pools than its own budgets would let it use. This counts every
    /// want against every budget, which at worst makes a call wait for an answer.
    pub(super) fn fits_beside_wants(&self, waiter: &Waiter) -> bool {
        let (lane, scope) = (waiter.ticket.lane, waiter.operation.scope);
        self.holds.wanted.is_empty()
            || !self.needs_hold(waiter)
            || self.state.kernel.has_room(lane, scope, waiter.bound() + self.holds.total)
    }

    pub(super) fn want_hold(&mut self, waiter: Waiter) {
        let holds = &mut self.holds;
        // A later driver begins at a later position, so it uses no number that the journal has.
        holds.last_number = holds.last_number.max(self.state.position * NUMBERS_PER_RECORD) + 1;
        holds.total += waiter.bound();
        self.commands.notes.push(Note::Want(holds.last_number, waiter.bound()));
        holds.wanted.insert(holds.last_number, waiter);
    }

    /// Withdraws the wants of these calls, and returns the calls.
    pub(super) fn forget_wants(&mut self, is_it: impl Fn(&Waiter) -> bool) -> Vec<Waiter> {
        let wanted = self.holds.wanted.iter().filter(|(_, waiter)| is_it(waiter));
        let numbers: Vec<_> = wanted.map(|(number, _)| *number).collect();
        self.commands.notes.extend(numbers.iter().copied().map(Note::Release));
        numbers.into_iter().filter_map(|number| self.holds.take(number)).collect()
    }

    pub(super) fn take_grant(&mut self, number: u64, grant: Grant) -> Result<()> {
        let waiter = if grant == Grant::Later { None } else { self.holds.take(number) };
        let Some(mut waiter) = waiter else { return Ok(()) };
        match grant {
            _ if !self.is_running(waiter.ticket) => self.commands.notes.push(Note::Release(number)),
            Grant::Refused(refusal) => self.refuse(waiter, refusal)?,
            _ if self.may_reserve(&waiter) => {
                if let Kind::Call(terms) = &mut waiter.operation.kind {
                    terms.hold = Some(number);
                }
                self.reserve(waiter)?;
            }
            _ => {
                self.commands.notes.push(Note::Release(number));
                self.begin(waiter)?;
            }
        }
        Ok(())
    }

    /// Anything may have happened to the run while the pools were asked.
    fn may_reserve(&mut self, Waiter { ticket, address, operation }: &Waiter) -> bool {
        let (lane, kernel) = (ticket.lane, &self.state.kernel);
        self.state.course != Course::Draining
            && kernel.beginning(lane, *address, operation) == Beginning::Admit
            && (operation.terms())
                .is_some_and(|terms| kernel.admit(lane, operation.scope, terms) == Admission::Grant)
            && !self.state.lanes[lane].node().overrun
    }

    fn refuse(&mut self, waiter: Waiter, refusal: Box<Refusal>) -> Result<()> {
        if waiter.operation.is_transient() {
            let (reason, usd_left) = (refusal.to_string(), Some(refusal.left()));
            let shortage = Shortage { reason, usd_left, tokens_left: None, is_in_scope: false };
            self.turn_away(&waiter, Some(shortage));
            return Ok(());
        }
        if waiter.operation.terms().is_some_and(|terms| terms.is_refusable) {
            return self.carry_out(Admission::Refuse(refusal.to_string()), waiter);
        }
        // The run can get further as soon as the smallest call fits.
        let size = |refusal: &Refusal| (refusal.need().is_none(), refusal.need());
        if self.state.refusal.as_ref().is_none_or(|earlier| size(&refusal) < size(earlier)) {
            self.record(Fact::PoolEmpty(refusal))?;
        }
        self.carry_out(Admission::Hold(Hold::Budget(waiter.bound())), waiter)
    }
}
