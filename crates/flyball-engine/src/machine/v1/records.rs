//! The calls and questions of a node run in format 1, and how its records change them.

use std::collections::{BTreeMap, BTreeSet};

use flyball_contracts::{Payload, Spend};

use crate::machine::kernel::{Asker, Bound};
use crate::machine::record::{LaneId, Slot};
use crate::machine::state::State;
use crate::{CallFailure, CallResult, Charge, Decision, EventKind, Question, Result, Topic};

#[derive(Debug, Default)]
pub(crate) struct Records {
    pub(crate) calls: BTreeMap<Slot, CallRecord>,
    pub(super) asks: BTreeMap<Slot, AskRecord>,
    /// Failures recorded before this journal position are replayed, and later ones are tried again.
    /// It is where the latest question, or the latest call that did not fail, was begun.
    pub(super) progress: u64,
    /// Whether this execution has made a call, and not only replayed some.
    has_called: bool,
    /// The calls that happened or may have, and that this execution has not made again: by name,
    /// then in the order in which they were made.
    pub(crate) unclaimed: BTreeMap<(String, u64), Slot>,
    /// The open questions that this execution has not asked again.
    pub(crate) unasked: BTreeSet<Slot>,
}

impl Records {
    pub(crate) fn begin_execution(&mut self) {
        self.has_called = false;
        let made =
            self.calls.iter().filter(|(_, call)| !matches!(call.state, CallState::Failed { .. }));
        self.unclaimed =
            made.map(|(slot, call)| ((slot.0.clone(), call.reserved_at), slot.clone())).collect();
        let open = self.asks.iter().filter(|(_, ask)| ask.answer.is_none());
        self.unasked = open.map(|(slot, _)| slot.clone()).collect();
    }

    /// A node that fails on replayed failures alone would do so for ever, so all are tried again.
    pub(crate) fn fail(&mut self) {
        if !self.has_called {
            self.progress = 0;
        }
    }

    /// The ids of the questions that the node run has asked.
    pub(crate) fn questions(&self) -> impl Iterator<Item = &str> {
        let doubts = self.calls.values().filter_map(CallRecord::question);
        self.asks.values().map(|ask| ask.question.as_str()).chain(doubts)
    }

    pub(super) fn first_unclaimed(&self, name: &str) -> Option<&Slot> {
        let named = (name.to_owned(), 0)..=(name.to_owned(), u64::MAX);
        self.unclaimed.range(named).next().map(|(_, slot)| slot)
    }
}

impl CallRecord {
    fn question(&self) -> Option<&str> {
        match &self.state {
            CallState::InDoubt(Doubt::Asked(question)) => Some(question),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct CallRecord {
    /// A journal position.
    pub(super) reserved_at: u64,
    /// Part of the idempotency key. It stays the same only when a call in doubt is tried again.
    pub(super) generation: u32,
    /// Kept until it settles.
    pub(super) payee: Option<String>,
    pub(super) state: CallState,
}

#[derive(Debug)]
pub(super) enum CallState {
    Open(Bound),
    Returned(Payload),
    /// `at` is a journal position.
    Failed {
        failure: CallFailure,
        at: u64,
    },
    InDoubt(Doubt),
}

#[derive(Debug)]
pub(super) enum Doubt {
    Unasked,
    Asked(String),
    Retry,
    GiveUp,
}

#[derive(Debug)]
pub(super) struct AskRecord {
    pub(super) question: String,
    pub(super) prompt: Payload,
    pub(super) answer: Option<Payload>,
}

impl State {
    pub(crate) fn v1(&mut self, lane: LaneId) -> &mut Records {
        self.lanes[lane].node().v1.get_or_insert_default()
    }

    pub(crate) fn v1_reserve(
        &mut self,
        lane: LaneId,
        slot: &Slot,
        request: &Payload,
        bound: Bound,
        payee: Option<String>,
    ) {
        self.kernel.ledger.reserve(self.lanes[lane].account, bound.spend());
        let (reserved_at, state) = (self.position, CallState::Open(bound));
        let node = self.v1(lane);
        let generation = node.calls.get(slot).map_or(0, |earlier| {
            earlier.generation + u32::from(!matches!(earlier.state, CallState::InDoubt(_)))
        });
        node.calls.insert(slot.clone(), CallRecord { reserved_at, generation, payee, state });
        node.has_called = true;
        let (call, request) = (slot.0.clone(), request.clone());
        self.emit(lane, EventKind::Reserved { call, scope: None, request, bound: bound.spend() });
    }

    pub(crate) fn v1_open_calls(&self, lane: LaneId) -> Vec<Slot> {
        let records = self.lanes[lane].node.iter().flat_map(|node| &node.v1);
        let calls = records.flat_map(|records| &records.calls);
        let open = calls.filter(|(_, call)| matches!(call.state, CallState::Open(_)));
        open.map(|(slot, _)| slot.clone()).collect()
    }

    pub(crate) fn v1_settle(
        &mut self,
        lane: LaneId,
        slot: &Slot,
        reported: Option<Spend>,
        result: CallResult,
    ) {
        let (position, account, node) = (self.position, self.lanes[lane].account, self.v1(lane));
        let Some(call) = node.calls.get_mut(slot) else { return };
        let CallState::Open(bound) = call.state else { return };
        call.state = match &result {
            CallResult::Returned(value) => CallState::Returned(value.clone()),
            CallResult::Failed(failure) => {
                CallState::Failed { failure: failure.clone(), at: position }
            }
            CallResult::InDoubt | CallResult::Unmade => CallState::InDoubt(Doubt::Unasked),
        };
        if !matches!(result, CallResult::Failed(_)) {
            node.progress = node.progress.max(call.reserved_at);
        }
        let (payee, ledger) = (call.payee.take(), &mut self.kernel.ledger);
        let (cost, charge) = match reported {
            None => (bound.spend(), Charge::Presumed),
            Some(cost) if ledger.is_overrun(account, bound, cost) => (cost, Charge::Overrun),
            Some(cost) => (cost, Charge::Reported),
        };
        ledger.settle(account, bound.spend(), cost, charge);
        let (call, scope, bound, ignored_key) = (slot.0.clone(), None, bound.spend(), false);
        self.emit(
            lane,
            EventKind::Settled {
                call,
                scope,
                payee,
                bound,
                cost,
                charge,
                result,
                ignored_key,
                hold: None,
            },
        );
    }

    pub(super) fn v1_key(&mut self, lane: LaneId, slot: &Slot) -> String {
        let generation = self.v1(lane).calls.get(slot).map_or(0, |call| call.generation);
        self.idempotency_key(lane, format_args!("{} {generation}", slot.1), &slot.0)
    }

    pub(crate) fn v1_ask(&mut self, lane: LaneId, slot: &Slot, prompt: &Payload) {
        let topic = Topic::Asked { name: slot.0.clone(), prompt: prompt.clone() };
        let (question, position) = (self.ask(lane, &slot.0, topic), self.position);
        let node = self.v1(lane);
        node.progress = position;
        node.asks
            .insert(slot.clone(), AskRecord { question, prompt: prompt.clone(), answer: None });
    }

    pub(crate) fn v1_withdraw(&mut self, lane: LaneId, slot: &Slot) {
        if let Some(ask) = self.v1(lane).asks.remove(slot) {
            self.kernel.questions.close(&ask.question);
        }
    }

    pub(crate) fn v1_refuse(&mut self, lane: LaneId, slot: &Slot, reason: &str) {
        let child = self.lanes[lane].child.as_ref().map(|child| child.path.to_string());
        let Some(ask) = self.v1(lane).asks.get_mut(slot) else { return };
        ask.answer = None;
        let topic = Topic::Asked { name: slot.0.clone(), prompt: ask.prompt.clone() };
        let (id, refusal) = (ask.question.clone(), Some(reason.into()));
        self.kernel.ask(lane, Asker::Client, Question { id, child, topic, refusal, until: None });
        self.hear_kernel();
    }

    pub(crate) fn v1_doubt(&mut self, lane: LaneId, slot: &Slot) {
        let topic = Topic::InDoubt { call: slot.0.clone(), why: None };
        let (question, position) = (self.ask(lane, &slot.0, topic), self.position);
        let node = self.v1(lane);
        node.progress = position;
        if let Some(call) = node.calls.get_mut(slot) {
            call.state = CallState::InDoubt(Doubt::Asked(question));
        }
    }

    pub(crate) fn v1_answer(&mut self, lane: LaneId, id: &str, answer: &Payload) -> Result<()> {
        let node = self.v1(lane);
        if let Some(ask) = node.asks.values_mut().find(|ask| ask.question == id) {
            ask.answer = Some(answer.clone());
        }
        if let Some(call) = node.calls.values_mut().find(|call| call.question() == Some(id)) {
            call.state = match answer.parse()? {
                Decision::GiveUp => CallState::InDoubt(Doubt::GiveUp),
                Decision::Done(value) => CallState::Returned(value),
                _ => CallState::InDoubt(Doubt::Retry),
            };
        }
        self.wake(lane);
        Ok(())
    }
}
