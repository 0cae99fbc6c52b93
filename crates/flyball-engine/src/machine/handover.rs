use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::Machine;
use super::holds::Holds;
use super::kernel::Hold;
use super::queue::Queue;
use super::record::{LaneId, Slot};
use super::v1;
use crate::{Error, Result};

/// What a machine knows of the nodes that are running, beyond its journal.
///
/// With it, a machine that is [restored](Machine::restore) elsewhere goes on with those same
/// executions. Without it, [`Input::Open`](super::Input::Open) cuts them off.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(hidden)]
pub struct Handover {
    position: u64,
    #[serde(default, skip_serializing_if = "Queue::is_empty")]
    calls: Queue,
    #[serde(default, skip_serializing_if = "Holds::is_unused")]
    wants: Holds,
    // The rest are empty unless the run is of format 1.
    queue: VecDeque<v1::Waiter>,
    holds: BTreeMap<LaneId, Hold>,
    replays: BTreeMap<LaneId, Replay>,
}

/// The recorded calls and questions that an execution has yet to come to.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Replay {
    unclaimed: Vec<(u64, Slot)>,
    unasked: BTreeSet<Slot>,
}

impl Machine {
    /// What a successor needs, besides every record so far. Give this machine no more input.
    #[doc(hidden)]
    pub fn hand_over(&self) -> Handover {
        let replay = |lane: &LaneId| {
            let node = self.state.lanes[*lane].node.as_ref()?.v1.as_ref()?;
            let unclaimed = node.unclaimed.iter().map(|((_, at), slot)| (*at, slot.clone()));
            Some((*lane, Replay { unclaimed: unclaimed.collect(), unasked: node.unasked.clone() }))
        };
        Handover {
            position: self.state.position,
            calls: self.queue.clone(),
            wants: self.holds.clone(),
            queue: self.v1_queue.clone(),
            holds: self.v1_holds.clone(),
            replays: self.state.running.iter().filter_map(replay).collect(),
        }
    }

    /// The size of the requests that wait for room in the budget, which are not in the journal yet.
    #[doc(hidden)]
    pub fn waiting_bytes(&self) -> usize {
        let calls = self.waiters().filter_map(|waiter| Some(&waiter.operation.terms()?.request));
        let v1 = self.v1_queue.iter().map(|waiter| &waiter.reservation.request);
        calls.chain(v1).map(|request| request.json().len()).sum()
    }

    /// Goes on where another machine left off. Fails unless this one has the same records.
    #[doc(hidden)]
    pub fn take_over(&mut self, handover: Handover) -> Result<()> {
        let Handover { position, calls, wants, queue, holds, replays } = handover;
        let fits = position == self.state.position
            && replays.keys().eq(self
                .state
                .running
                .iter()
                .filter(|_| self.state.format.is_first()))
            && calls.iter().all(|waiter| self.is_running(waiter.ticket))
            && queue.iter().all(|waiter| self.is_running(waiter.ticket));
        if !fits {
            return Err(Error::corrupt("the handover is not from this point of the journal"));
        }
        for (lane, Replay { unclaimed, unasked }) in replays {
            let node = self.state.v1(lane);
            node.unclaimed =
                unclaimed.into_iter().map(|(at, slot)| ((slot.0.clone(), at), slot)).collect();
            node.unasked = unasked;
        }
        (self.queue, self.holds, self.v1_queue, self.v1_holds) = (calls, wants, queue, holds);
        Ok(())
    }
}
