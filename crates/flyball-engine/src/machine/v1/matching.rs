//! Deciding what to tell a node in format 1.

use flyball_contracts::{Payload, Spend};
use serde::{Deserialize, Serialize};

use super::message::{Reply, Request, Reservation};
use super::records::{CallState, Doubt};
use crate::machine::Machine;
use crate::machine::kernel::{Hold, RUN, Room};
use crate::machine::message::{Action, Ticket};
use crate::machine::record::{Exit, Fact, LaneId, Slot};
use crate::{CallFailure, CallResult, OnChange, Result};

/// A reservation that waits for its turn.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Waiter {
    pub(crate) ticket: Ticket,
    pub(crate) number: u64,
    pub(crate) reservation: Reservation,
}

impl Machine {
    pub(crate) fn v1_abandon(&mut self, ticket: Ticket, slot: Slot) -> Result<()> {
        self.v1_queue.retain(|w| w.ticket != ticket || w.reservation.slot != slot);
        self.v1_settle(ticket.lane, slot, None, CallResult::InDoubt)
    }

    pub(crate) fn v1_request(
        &mut self,
        ticket: Ticket,
        number: u64,
        request: Request,
    ) -> Result<()> {
        let lane = ticket.lane;
        let reply = match request {
            Request::Reserve(reservation) => match self.v1_recall(lane, &reservation)? {
                Some(reply) => reply,
                None => {
                    // A free call takes nothing from those that wait, so it goes ahead of them.
                    let is_free = reservation.bound.spend().is_zero();
                    let place = if is_free { 0 } else { self.v1_queue.len() };
                    self.v1_queue.insert(place, Waiter { ticket, number, reservation });
                    return Ok(());
                }
            },
            Request::Settle { slot, cost, result } => {
                self.v1_settle(lane, slot, cost, result.clone())?;
                match result {
                    _ if self.state.lanes[lane].node().overrun => Reply::Wait,
                    CallResult::Returned(value) => Reply::Value(value),
                    CallResult::Failed(failure) => Reply::Failed(failure),
                    CallResult::InDoubt | CallResult::Unmade => Reply::Wait,
                }
            }
            Request::Ask { slot, prompt } => self.v1_ask(lane, slot, prompt)?,
            Request::Refuse { slot, reason } => {
                self.record(Fact::Refused { lane, slot, reason })?;
                Reply::Wait
            }
        };
        self.order(ticket, Action::Reply(number, reply));
        Ok(())
    }

    /// The reply that the node run's history dictates, or `None` if the call is to be made.
    fn v1_recall(&mut self, lane: LaneId, wanted: &Reservation) -> Result<Option<Reply>> {
        if self.state.lanes[lane].node().overrun {
            return Ok(Some(Reply::Wait));
        }
        let node = self.state.v1(lane);
        let is_same = node.calls.contains_key(&wanted.slot);
        let slot = match node.first_unclaimed(&wanted.slot.0) {
            _ if is_same => wanted.slot.clone(),
            None => return Ok(None),
            Some(_) if !wanted.has_waited => return Ok(Some(Reply::Later(node.unclaimed.len()))),
            Some(changed) => changed.clone(),
        };
        let Some(call) = node.calls.get(&slot) else { return Ok(None) };
        node.unclaimed.remove(&(slot.0.clone(), call.reserved_at));
        Ok(match &call.state {
            CallState::Returned(value) if is_same || wanted.on_change == OnChange::Keep => {
                Some(Reply::Value(value.clone()))
            }
            CallState::Returned(_) => {
                (wanted.on_change == OnChange::Stop).then_some(Reply::Changed)
            }
            CallState::Failed { failure, at } => {
                (*at < node.progress).then(|| Reply::Failed(failure.clone()))
            }
            CallState::InDoubt(Doubt::Unasked) if !wanted.repeatable => {
                self.record(Fact::Doubted { lane, slot })?;
                Some(Reply::Wait)
            }
            CallState::InDoubt(Doubt::Unasked | Doubt::Retry) => None,
            CallState::InDoubt(Doubt::GiveUp) => Some(Reply::Failed(CallFailure::given_up())),
            CallState::InDoubt(Doubt::Asked(_)) | CallState::Open(_) => Some(Reply::Wait),
        })
    }

    /// Grants the waiting reservations that fit, in order, and turns away those that never will.
    pub(crate) fn v1_admit(&mut self) -> Result<()> {
        let mut index = 0;
        while let Some(waiter) = self.v1_queue.get(index) {
            let (lane, bound) = (waiter.ticket.lane, waiter.reservation.bound.spend());
            let hold = match self.state.kernel.ledger.room(self.state.lanes[lane].account, bound) {
                Room::Now => None,
                Room::Never(RUN) => Some(Hold::Budget(bound)),
                Room::Never(_) => Some(Hold::Slice),
                Room::Later(RUN) => break,
                // It waits for its own child's calls, which is no reason for others to wait.
                Room::Later(_) => {
                    index += 1;
                    continue;
                }
            };
            let Some(Waiter { ticket, number, reservation }) = self.v1_queue.remove(index) else {
                break;
            };
            let Reservation { slot, request, bound, payee, .. } = reservation;
            let reply = if self.state.lanes[lane].node().overrun {
                Reply::Wait
            } else if let Some(hold) = hold {
                self.v1_holds.entry(lane).or_insert(hold);
                Reply::Wait
            } else {
                self.record(Fact::Reserved { lane, slot: slot.clone(), request, bound, payee })?;
                Reply::Go(self.state.v1_key(lane, &slot))
            };
            self.order(ticket, Action::Reply(number, reply));
        }
        Ok(())
    }

    fn v1_settle(
        &mut self,
        lane: LaneId,
        slot: Slot,
        cost: Option<Spend>,
        result: CallResult,
    ) -> Result<()> {
        match self.state.v1(lane).calls.get(&slot).map(|call| &call.state) {
            Some(CallState::Open(_)) => self.record(Fact::Settled { lane, slot, cost, result }),
            _ => Ok(()),
        }
    }

    fn v1_ask(&mut self, lane: LaneId, slot: Slot, prompt: Payload) -> Result<Reply> {
        let node = self.state.v1(lane);
        node.unasked.remove(&slot);
        match node.asks.get(&slot) {
            Some(ask) => Ok(ask.answer.clone().map_or(Reply::Wait, Reply::Value)),
            None => self.record(Fact::Asked { lane, slot, prompt }).map(|()| Reply::Wait),
        }
    }

    /// Tidies up after an execution, and says why a call of it was held back.
    pub(crate) fn v1_exit(&mut self, lane: LaneId, exit: &Exit) -> Result<Option<Hold>> {
        self.v1_queue.retain(|waiter| waiter.ticket.lane != lane);
        for slot in self.state.v1_open_calls(lane) {
            self.v1_settle(lane, slot, None, CallResult::InDoubt)?;
        }
        if matches!(exit, Exit::Parked(_)) {
            // The node got as far as it can without asking these, so it no longer wants to know.
            for slot in std::mem::take(&mut self.state.v1(lane).unasked) {
                self.record(Fact::Withdrawn { lane, slot })?;
            }
        }
        Ok(self.v1_holds.remove(&lane))
    }
}
