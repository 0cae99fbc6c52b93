//! Reserving and settling calls, against the run's budget and the child's slice.

use flyball_contracts::{BudgetMode, Fingerprint, Fit, Headroom, Payload, Spend};

use super::flow::lane::{CallRecord, CallState, Doubt};
use super::flow::state::State;
use super::record::{Bound, LaneId, Slot};
use crate::{CallResult, Charge, EventKind};

impl State {
    /// Slices bind only while the run's budget is enforced, and have no headroom.
    pub(crate) fn slice_fit(&self, lane: LaneId, bound: Spend) -> Fit {
        let lane = &self.lanes[lane];
        match self.budget.mode() {
            BudgetMode::Enforce => lane.account.fit(&lane.slice(), Headroom::NONE, bound),
            _ => Fit::Now,
        }
    }

    pub(crate) fn reserve(
        &mut self,
        id: LaneId,
        slot: &Slot,
        request: &Payload,
        bound: Bound,
        payee: Option<String>,
    ) {
        let lane = &mut self.lanes[id];
        self.account.reserve(bound.spend());
        lane.account.reserve(bound.spend());

        let node = lane.node();
        let generation = node.calls.get(slot).map_or(0, |earlier| {
            earlier.generation + u32::from(!matches!(earlier.state, CallState::InDoubt(_)))
        });
        let (reserved_at, state) = (self.position, CallState::Open(bound));
        node.calls.insert(slot.clone(), CallRecord { reserved_at, generation, payee, state });
        node.has_called = true;
        let (call, request) = (slot.0.clone(), request.clone());
        self.emit(id, EventKind::Reserved { call, request, bound: bound.spend() });
    }

    /// The bound of a call that is in flight, and the journal position of its reservation.
    pub(crate) fn open_call(&self, lane: LaneId, slot: &Slot) -> Option<(Bound, u64)> {
        let call = self.lanes[lane].node.as_ref()?.calls.get(slot)?;
        match call.state {
            CallState::Open(bound) => Some((bound, call.reserved_at)),
            _ => None,
        }
    }

    pub(crate) fn open_calls(&self, lane: LaneId) -> Vec<Slot> {
        let calls = self.lanes[lane].node.iter().flat_map(|node| &node.calls);
        let open = calls.filter(|(_, call)| matches!(call.state, CallState::Open(_)));
        open.map(|(slot, _)| slot.clone()).collect()
    }

    pub(crate) fn settle(
        &mut self,
        id: LaneId,
        slot: &Slot,
        reported: Option<Spend>,
        result: CallResult,
    ) {
        let Some((bound, reserved_at)) = self.open_call(id, slot) else { return };
        let (cost, charge) = match reported {
            None => (bound.spend(), Charge::Presumed),
            Some(cost) if self.is_overrun(id, bound, cost) => (cost, Charge::Overrun),
            Some(cost) => (cost, Charge::Reported),
        };
        let lane = &mut self.lanes[id];
        for account in [&mut self.account, &mut lane.account] {
            match charge {
                Charge::Presumed => account.presume(cost),
                _ => account.settle(bound.spend(), cost),
            }
        }
        let node = lane.node();
        node.spend += cost;
        node.overrun |= charge == Charge::Overrun;
        if !matches!(result, CallResult::Failed(_)) {
            node.progress = node.progress.max(reserved_at);
        }
        let state = match &result {
            CallResult::Returned(value) => {
                node.losses = 0;
                CallState::Returned(value.clone())
            }
            CallResult::Failed(failure) => {
                CallState::Failed { failure: failure.clone(), at: self.position }
            }
            CallResult::InDoubt => CallState::InDoubt(Doubt::Unasked),
        };
        let payee = node.calls.get_mut(slot).and_then(|call| {
            call.state = state;
            call.payee.take()
        });
        let (call, bound) = (slot.0.clone(), bound.spend());
        self.emit(id, EventKind::Settled { call, payee, bound, cost, charge, result });
    }

    /// A bound of zero in a measure that nothing limits claims nothing, so a caller with only a
    /// dollar budget need not bound its tokens.
    fn is_overrun(&self, lane: LaneId, bound: Bound, cost: Spend) -> bool {
        let budgets = [self.budget, self.lanes[lane].slice()];
        let enforced = self.budget.mode() == BudgetMode::Enforce;
        let limits_usd = enforced && budgets.iter().any(|budget| budget.usd().is_some());
        let limits_tokens = enforced && budgets.iter().any(|budget| budget.tokens().is_some());
        let passes = |cost: u64, bound: u64, limited: bool| cost > bound && (bound > 0 || limited);
        passes(cost.usd().as_nanos(), bound.spend().usd().as_nanos(), limits_usd)
            || matches!(bound, Bound::Full(bound) if passes(cost.tokens(), bound.tokens(), limits_tokens))
    }

    pub(crate) fn presume_open_calls(&mut self, lane: LaneId) {
        for slot in self.open_calls(lane) {
            self.settle(lane, &slot, None, CallResult::InDoubt);
        }
    }

    /// Unique to the run, the node run and the call; the time tells a run from a deleted namesake.
    pub(crate) fn idempotency_key(&self, id: LaneId, slot: &Slot) -> String {
        let lane = &self.lanes[id];
        let call = lane.node.as_ref().and_then(|node| node.calls.get(slot));
        let generation = call.map_or(0, |call| call.generation);
        let (position, visit) = (lane.position, lane.steps[lane.position].visits);
        let (run, created, Slot(name, hash)) = (&self.run, self.created.as_millis(), slot);
        let parts = format!("{created} {id} {position} {visit} {hash} {generation} {run}\n{name}");
        Fingerprint::of(parts).to_string()
    }
}
