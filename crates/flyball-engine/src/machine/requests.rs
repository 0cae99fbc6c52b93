//! Deciding what to tell a node. This is the one door through which money is reserved.

use flyball_contracts::{Fit, Payload, Spend};
use serde::{Deserialize, Serialize};

use super::Machine;
use super::flow::contract::{check_feed, conform};
use super::flow::lane::{CallState, Doubt};
use super::message::{Action, Body, Message, Reply, Request, Reservation, Ticket};
use super::record::{Exit, Fact, LaneId, MAIN, Slot};
use crate::{CallFailure, CallResult, Cause, Contract, FaultKind, OnChange, Result};

/// A reservation that waits for its turn.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Waiter {
    pub(super) ticket: Ticket,
    number: u64,
    pub(super) reservation: Reservation,
}

/// Why a node was told that a call cannot be made.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Hold {
    Slice,
    Budget(Spend),
}

impl Machine {
    pub(super) fn receive(&mut self, Message { ticket, body }: Message) -> Result<()> {
        if !self.is_running(ticket) {
            return Ok(());
        }
        let lane = ticket.lane;
        let (number, request) = match body {
            Body::Exit(exit) => return self.exit(lane, exit),
            Body::Abandon(slot) => {
                self.queue.retain(|w| w.ticket != ticket || w.reservation.slot != slot);
                return self.settle(lane, slot, None, CallResult::InDoubt);
            }
            Body::Request(number, request) => (number, request),
        };
        let reply = match request {
            Request::Reserve(reservation) => match self.recall(lane, &reservation)? {
                Some(reply) => reply,
                None => {
                    // A free call takes nothing from those that wait, so it goes ahead of them.
                    let is_free = reservation.bound.spend().is_zero();
                    let place = if is_free { 0 } else { self.queue.len() };
                    self.queue.insert(place, Waiter { ticket, number, reservation });
                    return Ok(());
                }
            },
            Request::Settle { slot, cost, result } => {
                self.settle(lane, slot, cost, result.clone())?;
                match result {
                    _ if self.state.lanes[lane].node().overrun => Reply::Wait,
                    CallResult::Returned(value) => Reply::Value(value),
                    CallResult::Failed(failure) => Reply::Failed(failure),
                    CallResult::InDoubt => Reply::Wait,
                }
            }
            Request::Ask { slot, prompt } => self.ask(lane, slot, prompt)?,
            Request::Refuse { slot, reason } => {
                self.record(Fact::Refused { lane, slot, reason })?;
                Reply::Wait
            }
        };
        self.order(ticket, Action::Reply(number, reply));
        Ok(())
    }

    /// The reply that the node run's history dictates, or `None` if the call is to be made.
    fn recall(&mut self, lane: LaneId, wanted: &Reservation) -> Result<Option<Reply>> {
        let node = self.state.lanes[lane].node();
        if node.overrun {
            return Ok(Some(Reply::Wait));
        }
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
            CallState::InDoubt(Doubt::GiveUp) => {
                let why = "it was cut off, and a person chose not to repeat it";
                Some(Reply::Failed(CallFailure::lasting(why)))
            }
            CallState::InDoubt(Doubt::Asked(_)) | CallState::Open(_) => Some(Reply::Wait),
        })
    }

    /// Grants the waiting reservations that fit, in order, and turns away those that never will.
    pub(super) fn admit(&mut self) -> Result<()> {
        let mut index = 0;
        while let Some(waiter) = self.queue.get(index) {
            let (lane, bound) = (waiter.ticket.lane, waiter.reservation.bound.spend());
            let hold = match (self.state.slice_fit(lane, bound), self.state.run_fit(bound)) {
                (Fit::Now, Fit::Now) => None,
                (Fit::Never, _) => Some(Hold::Slice),
                (_, Fit::Never) => Some(Hold::Budget(bound)),
                // It waits for its own child's calls, which is no reason for others to wait.
                (Fit::Later, _) => {
                    index += 1;
                    continue;
                }
                (Fit::Now, Fit::Later) => break,
            };
            let Some(Waiter { ticket, number, reservation }) = self.queue.remove(index) else {
                break;
            };
            let Reservation { slot, request, bound, payee, .. } = reservation;
            let reply = if self.state.lanes[lane].node().overrun {
                Reply::Wait
            } else if let Some(hold) = hold {
                self.holds.entry(lane).or_insert(hold);
                Reply::Wait
            } else {
                self.record(Fact::Reserved { lane, slot: slot.clone(), request, bound, payee })?;
                Reply::Go(self.state.idempotency_key(lane, &slot))
            };
            self.order(ticket, Action::Reply(number, reply));
        }
        Ok(())
    }

    fn settle(
        &mut self,
        lane: LaneId,
        slot: Slot,
        cost: Option<Spend>,
        result: CallResult,
    ) -> Result<()> {
        match self.state.open_call(lane, &slot) {
            Some(_) => self.record(Fact::Settled { lane, slot, cost, result }),
            None => Ok(()),
        }
    }

    fn ask(&mut self, lane: LaneId, slot: Slot, prompt: Payload) -> Result<Reply> {
        let node = self.state.lanes[lane].node();
        node.unasked.remove(&slot);
        match node.asks.get(&slot) {
            Some(ask) => Ok(ask.answer.clone().map_or(Reply::Wait, Reply::Value)),
            None => self.record(Fact::Asked { lane, slot, prompt }).map(|()| Reply::Wait),
        }
    }

    pub(super) fn exit(&mut self, lane: LaneId, exit: Exit) -> Result<()> {
        self.queue.retain(|waiter| waiter.ticket.lane != lane);
        // Charged before the output is recorded, so that its cost is whole.
        for slot in self.state.open_calls(lane) {
            self.settle(lane, slot, None, CallResult::InDoubt)?;
        }
        if matches!(exit, Exit::Parked(_)) {
            // The node got as far as it can without asking these, so it no longer wants to know.
            for slot in std::mem::take(&mut self.state.lanes[lane].node().unasked) {
                self.record(Fact::Withdrawn { lane, slot })?;
            }
        }
        let broken = |error: crate::Error| Exit::Failed(FaultKind::Contract, error.to_string());
        let exit = match (exit, self.holds.remove(&lane)) {
            _ if self.state.lanes[lane].node().overrun => Exit::Escalated(Cause::Overrun),
            (Exit::Parked(_), Some(Hold::Slice)) => Exit::Escalated(Cause::OutOfSlice),
            (Exit::Parked(_), Some(Hold::Budget(bound))) => Exit::Parked(Some(bound)),
            (Exit::Returned(output), _) => {
                self.accept(lane, output).map_or_else(broken, Exit::Returned)
            }
            (Exit::Reopened { child, findings, note }, _) => (self.state.reopenable(lane, &child))
                .map_or_else(broken, |_| Exit::Reopened { child, findings, note }),
            (exit, _) => exit,
        };
        self.record(Fact::Exited(lane, exit))
    }

    fn accept(&mut self, lane: LaneId, output: Payload) -> Result<Payload> {
        let contract = self.state.stage(lane).contract();
        let output = conform(contract, output, self.state.lanes[lane].node().spend)
            .map_err(|error| error.within("its output"))?;
        if lane == MAIN && contract == Contract::Tasks {
            let (state, position) = (&self.state, self.state.lanes[MAIN].position);
            check_feed(&state.graph, Some(position), &output, state.root.as_ref())
                .map_err(|error| error.within("its output: not a valid Tasks"))?;
        }
        Ok(output)
    }
}
