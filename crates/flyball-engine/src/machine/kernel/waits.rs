//! The operations that cost nothing and wait for the world: questions, events and timers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use flyball_contracts::{Payload, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Address, Asker, Detail, Family, Kernel, Kind, NodeId, OpenQuestion, Operation, Outcome, Output,
    State, Turn,
};
use crate::{EventKind, Question, Topic};

/// The events of a run. They belong to no node until one receives them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Mailbox {
    /// By name, oldest first.
    unread: BTreeMap<Arc<str>, VecDeque<Payload>>,
    /// The operations that wait for each name, oldest first.
    receivers: BTreeMap<Arc<str>, BTreeSet<(Turn, NodeId, Address)>>,
    /// The name and the id of every event so far.
    seen: BTreeSet<(String, String)>,
}

impl Kernel {
    pub(super) fn begin_wait(&mut self, node: NodeId, address: Address, operation: &Operation) {
        let (name, until) = (operation.name.clone(), operation.until);
        let mut detail = Detail::None;
        match (&operation.kind, until) {
            (Kind::Question(prompt), _) => {
                let topic = Topic::Asked { name: name.to_string(), prompt: prompt.clone() };
                let child = self.tree(node).child.clone();
                let question = self.questions.draft(child.as_deref(), &name, topic);
                detail = Detail::Question { id: question.id.clone(), prompt: prompt.clone() };
                self.ask(node, Asker::Operation(address), Question { until, ..question });
            }
            (Kind::Event, _) => self.emit(node, EventKind::Expecting { name, until }),
            (Kind::Timer, Some(until)) => self.emit(node, EventKind::TimerSet { name, until }),
            (Kind::Sleep, _) => detail = Detail::Sleep,
            _ => {}
        }
        self.track(node, address, operation, detail);
        self.start_waiting(node, address);
    }

    fn start_waiting(&mut self, node: NodeId, address: Address) {
        let tracked = self.at(node, address);
        tracked.state = State::Open;
        let (turn, until, identity) = (tracked.begun, tracked.until, tracked.identity.clone());
        self.deadlines.extend(until.map(|until| (until, turn, node, address)));
        if identity.family == Family::Event {
            let receivers = self.mailbox.receivers.entry(identity.name.clone()).or_default();
            receivers.insert((turn, node, address));
            self.deliver(&identity.name);
        }
        // A sleep keeps its node running, so the node is not told that it may be set aside.
        if identity.family != Family::Sleep && self.at(node, address).state == State::Open {
            self.outputs.push((node, Output::Waiting(address)));
        }
    }

    /// Takes the operation off every list by which a deadline, an answer or an event could find it.
    pub(super) fn stop_waiting(&mut self, node: NodeId, address: Address) {
        let Some(tracked) = self.trees.get(&node).and_then(|it| it.operations.get(&address)) else {
            return;
        };
        let turn = tracked.begun;
        if let Some(until) = tracked.until {
            self.deadlines.remove(&(until, turn, node, address));
        }
        if let (State::Asking(id), _) | (_, Detail::Question { id, .. }) =
            (&tracked.state, &tracked.detail)
        {
            self.questions.close(id);
        }
        if let Some(receivers) = self.mailbox.receivers.get_mut(&tracked.identity.name) {
            receivers.remove(&(turn, node, address));
            if receivers.is_empty() {
                self.mailbox.receivers.remove(&tracked.identity.name);
            }
        }
    }

    /// Ends the waiting of an operation, and gives it no outcome.
    pub(super) fn withdraw(&mut self, node: NodeId, address: Address) {
        self.stop_waiting(node, address);
        let tracked = self.at(node, address);
        let was = match tracked.state {
            State::Open => std::mem::replace(&mut tracked.state, State::Again),
            State::Asking(_) => std::mem::replace(&mut tracked.state, State::InDoubt(None)),
            _ => return,
        };
        if let (State::Asking(id), _) | (_, Detail::Question { id, .. }) = (&was, &tracked.detail) {
            let question = id.clone();
            self.emit(node, EventKind::Withdrawn { question });
        }
    }

    /// Gives an operation its value: a scope its output, a question its answer, a wait its event.
    pub(crate) fn give(
        &mut self,
        node: NodeId,
        address: Address,
        value: &Payload,
        by: Option<&str>,
    ) {
        let tracked = self.at(node, address);
        let event = match &tracked.detail {
            Detail::Scope(_) => return self.close_scope(node, address, value),
            Detail::Question { id, .. } => EventKind::Answered {
                question: id.clone(),
                answer: value.clone(),
                by: by.map(str::to_owned),
            },
            _ => {
                EventKind::Received { name: tracked.identity.name.clone(), payload: value.clone() }
            }
        };
        self.emit(node, event);
        self.end(node, address, Outcome::Returned(value.clone()));
    }

    pub(crate) fn is_sleep(&self, node: NodeId, address: Address) -> bool {
        self.get(node, address).is_some_and(|it| matches!(it.detail, Detail::Sleep))
    }

    /// When the next deadline is, and whose.
    pub(crate) fn next_deadline(&self) -> Option<(Timestamp, NodeId, Address)> {
        self.deadlines.first().map(|&(until, _, node, address)| (until, node, address))
    }

    pub(super) fn expire(&mut self, node: NodeId, address: Address) {
        let identity = &self.at(node, address).identity;
        if identity.family != Family::Sleep {
            let name = identity.name.clone();
            self.emit(node, EventKind::Expired { name });
        }
        self.end(node, address, Outcome::Expired);
    }

    pub(crate) fn ask(&mut self, node: NodeId, asker: Asker, question: Question) {
        self.emit(node, EventKind::Asked { question: question.clone() });
        self.questions.open(OpenQuestion { node, asker, question });
    }

    /// Asks again, because the answer was not of the type that the node expects.
    pub(super) fn reject(&mut self, node: NodeId, address: Address, reason: &str) {
        let child = self.tree(node).child.as_deref().map(str::to_owned);
        let tracked = self.at(node, address);
        let Detail::Question { id, prompt } = &tracked.detail else {
            return self.doubt_again(node, address, reason);
        };
        let topic =
            Topic::Asked { name: tracked.identity.name.to_string(), prompt: prompt.clone() };
        let (id, refusal, until) = (id.clone(), Some(reason.to_owned()), tracked.until);
        self.ask(node, Asker::Operation(address), Question { id, child, topic, refusal, until });
        self.start_waiting(node, address);
    }

    pub(crate) fn has_seen(&self, name: &str, id: &str) -> bool {
        self.mailbox.seen.contains(&(name.to_owned(), id.to_owned()))
    }

    /// Takes an event from outside, unless one with its name and id has come before.
    pub(crate) fn post(&mut self, name: &str, id: &str, payload: &Payload) {
        if self.mailbox.seen.insert((name.to_owned(), id.to_owned())) {
            self.mailbox.unread.entry(name.into()).or_default().push_back(payload.clone());
            self.deliver(name);
        }
    }

    /// An event that its receiver dropped unread goes to the next receiver.
    pub(super) fn put_back(&mut self, node: NodeId, address: Address) {
        let tracked = self.at(node, address);
        if tracked.identity.family == Family::Event
            && let State::Ended(_, Outcome::Returned(payload)) = &tracked.state
        {
            let (name, payload) = (tracked.identity.name.clone(), payload.clone());
            tracked.state = State::Again;
            self.mailbox.unread.entry(name.clone()).or_default().push_front(payload);
            self.deliver(&name);
        }
    }

    fn deliver(&mut self, name: &str) {
        while let Some(&(_, node, address)) =
            self.mailbox.receivers.get(name).and_then(BTreeSet::first)
            && let Some(payload) = self.mailbox.unread.get_mut(name).and_then(VecDeque::pop_front)
        {
            self.give(node, address, &payload, None);
        }
    }
}
