//! What a replay or a check of new code may do to a machine whose records are never stored.

use super::flow::lane::Phase;
use super::kernel::{Address, Change};
use super::message::{Action, Message, Order, Ticket};
use super::record::{Fact, LaneId};
use super::v1::message::Reply;
use super::{Commands, Machine};
use crate::{Fault, Result};

impl Machine {
    /// Records what a recording says of an operation, if that makes sense here.
    pub(crate) fn adopt(&mut self, lane: LaneId, address: Address, change: Change) -> Result<()> {
        match self.state.kernel.allows(lane, address, &change) {
            true => self.record(Fact::Changed(lane, address, change)),
            false => Ok(()),
        }
    }

    /// The chains whose node has begun and would run again, each with the fault that stopped it.
    pub(crate) fn unfinished(&self) -> Vec<(LaneId, Option<Fault>)> {
        let begun = self.state.lanes.iter().enumerate().filter(|(_, lane)| lane.node.is_some());
        let with_fault = |phase: &Phase| match phase {
            Phase::Stalled(fault) => Some(fault.clone()),
            _ => None,
        };
        begun.map(|(id, lane)| (id, with_fault(&lane.phase))).collect()
    }

    /// Starts such a node out of turn.
    pub(crate) fn start_dry(&mut self, lane: LaneId) -> Result<Commands> {
        self.state.set_phase(lane, Phase::Ready);
        self.record(Fact::Started(lane))?;
        self.order_lane(lane, Action::Start(Box::new(self.state.job(lane))));
        Ok(self.take_commands())
    }

    /// Replies to a node of format 1 from its records. A call that would be made is told to wait.
    pub(crate) fn v1_reply_dry(&mut self, message: Message) -> Result<Vec<Order>> {
        self.receive(message)?;
        while let Some(waiter) = self.v1_queue.pop_front() {
            self.order(waiter.ticket, Action::Reply(waiter.number, Reply::Wait));
        }
        Ok(self.take_commands().orders)
    }

    /// What such a node has recorded and not come to: the name of a call, or else of a question.
    pub(crate) fn v1_left_out(&mut self, ticket: Ticket) -> (Option<String>, Option<String>) {
        let records = self.state.v1(ticket.lane);
        let call = records.unclaimed.keys().min_by_key(|(_, at)| *at).map(|(name, _)| name.clone());
        (call, records.unasked.first().map(|slot| slot.0.clone()))
    }
}
