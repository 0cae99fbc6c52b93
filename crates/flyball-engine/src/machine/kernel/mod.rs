//! The kernel: every wait of a node is an operation with an address and one recorded outcome.
//!
//! Operations sit in a tree of scopes, and each scope has an account in the [`Ledger`]. The kernel
//! knows nothing of graphs. A client [opens](Kernel::open) a tree for each node run, passes on what
//! the journal holds with [`Kernel::apply`], and reads what came of it from [`Kernel::outputs`].
//!
//! Read `operation` first, for the words, then this file. Methods that take `&self` decide what to
//! record. Those that take `&mut self` apply a record, and so are part of the stored format.

mod calls;
mod history;
mod ledger;
mod operation;
mod questions;
mod scopes;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use calls::Shortage;
pub(crate) use calls::{Admission, Hold, KeySource};
use flyball_contracts::{Payload, Timestamp};
pub(crate) use history::{Entry, History, Past};
pub(crate) use ledger::{AccountId, Bound, Ledger, RUN, Room};
pub(crate) use operation::{
    Address, Change, Digest, Family, Identity, Instead, Kind, Need, Operation, Outcome, Terms,
};
pub(crate) use questions::{Asker, OpenQuestion, Questions};
use serde::{Deserialize, Serialize};

use crate::{Error, EventKind, Result};

/// The client's number for a node run.
pub(crate) type NodeId = usize;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Kernel {
    pub(crate) ledger: Ledger,
    pub(crate) questions: Questions,
    trees: BTreeMap<NodeId, Tree>,
    /// The open operations that have a deadline, in the order in which they expire.
    deadlines: BTreeSet<(Timestamp, Turn, NodeId, Address)>,
    mailbox: waits::Mailbox,
    /// The unrepeatable calls with keys that have been made, each with its result once it has one.
    effects: BTreeMap<String, calls::Effect>,
    turns: Turn,
    /// The time of the record that is being applied.
    pub(crate) now: Timestamp,
    #[serde(skip)]
    pub(crate) outputs: Vec<(NodeId, Output)>,
}

/// Counts the beginnings and endings of a run's operations. A node hears of endings in this order.
pub(crate) type Turn = u64;

/// What applying a record has to tell the client.
#[derive(Debug)]
pub(crate) enum Output {
    Event(EventKind),
    /// The operation now waits for something outside its node.
    Waiting(Address),
    Ended(Address, Turn, Outcome),
    /// The node must run again from the top to get further.
    Rerun,
}

/// The operations of one node run, without those of scopes that have closed.
#[derive(Debug, Serialize, Deserialize)]
struct Tree {
    account: AccountId,
    /// The child that the node runs for, which the ids of its questions begin with.
    child: Option<Arc<str>>,
    operations: BTreeMap<Address, Box<Tracked>>,
    last_ended: Turn,
    /// When its latest execution began.
    started: Timestamp,
}

/// An operation, and how it stands.
#[derive(Debug, Serialize, Deserialize)]
struct Tracked {
    identity: Identity,
    detail: Detail,
    state: State,
    begun: Turn,
    /// How long its execution ran before it began, or before it was dropped.
    reached_after: Duration,
    until: Option<Timestamp>,
    /// When the node dropped it without having read an outcome.
    dropped: Option<Turn>,
    need: Need,
    was_reopened: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Detail {
    Call(calls::Call),
    Question {
        id: String,
        prompt: Payload,
    },
    Scope(scopes::Scope),
    /// A sleep that does not outlast its execution.
    Sleep,
    None,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum State {
    /// A call is in flight, a scope is running, or a wait goes on.
    Open,
    /// A call may or may not have happened. The text is what its work said, if anything.
    InDoubt(Option<String>),
    /// A person has been asked about such a call, under this id.
    Asking(String),
    /// It is to be begun again, if the node comes to it.
    Again,
    Ended(Turn, Outcome),
}

/// What to do about a node's wish to begin an operation.
#[derive(Debug, PartialEq)]
pub(crate) enum Beginning {
    Record,
    /// It is a call, which must first [fit](Kernel::admit) its budgets.
    Admit,
    /// It is a call that may have happened, and must not happen twice: ask a person.
    Doubt,
    /// It is a call that another has made already, or may have.
    Instead(Instead),
    /// It has been begun, and still waits.
    Waiting,
    /// There is nothing to record or to say.
    Ignore,
    /// Its scope has closed.
    Orphan,
}

impl Kernel {
    pub(crate) fn new(ledger: Ledger) -> Self {
        let (questions, trees, deadlines, mailbox, effects, now, outputs) = Default::default();
        Self { ledger, questions, trees, deadlines, mailbox, effects, turns: 0, now, outputs }
    }

    /// An execution of a node begins. The first gives the node run its root scope.
    pub(crate) fn open(&mut self, node: NodeId, account: AccountId, child: Option<Arc<str>>) {
        let tree =
            Tree { account, child, operations: BTreeMap::new(), last_ended: 0, started: self.now };
        self.trees.entry(node).or_insert(tree).started = self.now;
    }

    pub(crate) fn beginning(&self, node: NodeId, address: Address, new: &Operation) -> Beginning {
        if new.scope.is_some_and(|scope| self.scope(node, scope).is_none()) {
            return Beginning::Orphan;
        }
        let Some(old) = self.get(node, address) else {
            return match self.earlier_effect(node, address, new) {
                Some(instead) => Beginning::Instead(instead),
                None if new.terms().is_some() => Beginning::Admit,
                None => Beginning::Record,
            };
        };
        let is_unrepeatable = old.identity.is_unrepeatable || new.is_unrepeatable();
        match (&new.kind, &old.state) {
            _ if !old.can_become(new) => Beginning::Ignore,
            (Kind::Scope(budget), _) => match self.scope(node, address) {
                Some(scope) if self.ledger.budget(scope.account) != *budget => Beginning::Record,
                _ => Beginning::Ignore,
            },
            (Kind::Call(terms), State::Ended(..)) if terms.replaces == Some(address) => {
                Beginning::Admit
            }
            // The outcome came while the node was asking, and is on its way.
            (_, State::Ended(..)) if old.dropped.is_none() => Beginning::Ignore,
            (Kind::Sleep | Kind::Backoff, State::Open) => Beginning::Ignore,
            (_, State::Open | State::Asking(_)) => Beginning::Waiting,
            (Kind::Call(_), state) => match self.earlier_effect(node, address, new) {
                Some(result @ Instead::Returned(_)) => Beginning::Instead(result),
                _ if is_unrepeatable && matches!(state, State::InDoubt(_)) => Beginning::Doubt,
                _ => Beginning::Admit,
            },
            _ => Beginning::Record,
        }
    }

    /// Whether the change makes sense now. One that a node sends may have been overtaken.
    pub(crate) fn allows(&self, node: NodeId, address: Address, change: &Change) -> bool {
        let old = self.get(node, address);
        match (change, old) {
            (Change::Begun(new) | Change::Unreserved(new, _), _) => {
                self.trees.contains_key(&node)
                    && new.scope.is_none_or(|scope| self.scope(node, scope).is_some())
                    && old.is_none_or(|old| old.can_become(new))
                    && (new.terms().is_some() || matches!(change, Change::Begun(_)))
            }
            (_, None) => false,
            (Change::Charged(_) | Change::Settled { .. } | Change::Unmade, Some(old)) => {
                old.is_in_flight()
            }
            (Change::Returned(_), Some(old)) => old.state == State::Open && !old.is_in_flight(),
            (Change::Expired, Some(old)) => old.state == State::Open && old.until.is_some(),
            (Change::Doubted, Some(old)) => matches!(old.state, State::InDoubt(_)),
            (Change::Rejected(_), Some(old)) => old.was_answered(),
            (Change::Withdrawn, Some(old)) => old.state == State::Open && old.is_wait(),
            (Change::Dropped, Some(old)) => old.dropped.is_none() && !old.is_open_scope(),
            (Change::Reopened, Some(old)) => old.ended_without_value().is_some(),
            (Change::Needed(_), Some(_)) => true,
        }
    }

    /// Fails only for a change that is not [allowed](Kernel::allows).
    pub(crate) fn apply(&mut self, node: NodeId, address: Address, change: &Change) -> Result<()> {
        if !self.allows(node, address, change) {
            return Err(Error::corrupt("an operation changes out of turn"));
        }
        match change {
            Change::Begun(operation) => self.begin(node, address, operation),
            Change::Unreserved(operation, instead) => self.skip(node, address, operation, instead),
            Change::Charged(cost) => self.charge(node, address, *cost),
            Change::Settled { cost, result, ignored_key } => {
                self.settle(node, address, *cost, result.clone(), *ignored_key);
            }
            Change::Unmade => self.release(node, address),
            Change::Doubted => self.doubt(node, address),
            Change::Returned(value) => self.give(node, address, value, None),
            Change::Expired => self.expire(node, address),
            Change::Rejected(reason) => self.reject(node, address, reason),
            Change::Withdrawn => self.withdraw(node, address),
            Change::Dropped => self.abandon(node, address),
            Change::Reopened => self.reopen(node, address),
            Change::Needed(Need::Required) => self.renew(node, address),
            Change::Needed(need) => self.at(node, address).need = *need,
        }
        Ok(())
    }

    fn begin(&mut self, node: NodeId, address: Address, operation: &Operation) {
        if let Kind::Scope(budget) = operation.kind {
            return self.begin_scope(node, address, operation, budget);
        }
        // An earlier attempt at this address may still be waiting.
        self.stop_waiting(node, address);
        match operation.terms() {
            Some(terms) => self.reserve(node, address, operation, terms),
            None => self.begin_wait(node, address, operation),
        }
    }

    /// Adds an open operation, in place of any earlier attempt at its address.
    fn track(&mut self, node: NodeId, address: Address, operation: &Operation, detail: Detail) {
        let tracked = Box::new(Tracked {
            identity: operation.identity(),
            detail,
            state: State::Open,
            begun: self.next_turn(),
            reached_after: self.now.since(self.tree(node).started),
            until: operation.until,
            dropped: None,
            need: Need::Required,
            was_reopened: false,
        });
        if self.tree(node).operations.insert(address, tracked).is_none()
            && let Some(scope) = operation.scope
            && let Detail::Scope(scope) = &mut self.at(node, scope).detail
        {
            scope.members.push(address);
        }
    }

    fn end(&mut self, node: NodeId, address: Address, outcome: Outcome) {
        self.stop_waiting(node, address);
        let turn = self.next_turn();
        self.tree(node).last_ended = turn;
        self.at(node, address).state = State::Ended(turn, outcome.clone());
        self.outputs.push((node, Output::Ended(address, turn, outcome)));
    }

    /// The node has dropped the operation. A replay must not give it an outcome either.
    fn abandon(&mut self, node: NodeId, address: Address) {
        let (turn, after) = (self.next_turn(), self.now.since(self.tree(node).started));
        let tracked = self.at(node, address);
        (tracked.dropped, tracked.reached_after) = (Some(turn), after);
        if tracked.is_in_flight() {
            return self.presume(node, address);
        }
        self.withdraw(node, address);
        self.put_back(node, address);
    }

    fn next_turn(&mut self) -> Turn {
        self.turns += 1;
        self.turns
    }

    fn emit(&mut self, node: NodeId, event: EventKind) {
        self.outputs.push((node, Output::Event(event)));
    }

    fn get(&self, node: NodeId, address: Address) -> Option<&Tracked> {
        self.trees.get(&node)?.operations.get(&address).map(Box::as_ref)
    }

    fn tree(&mut self, node: NodeId) -> &mut Tree {
        self.trees.get_mut(&node).expect("`allows` has seen the node run")
    }

    fn at(&mut self, node: NodeId, address: Address) -> &mut Tracked {
        self.tree(node).operations.get_mut(&address).expect("`allows` has seen the operation")
    }
}

impl Tracked {
    fn can_become(&self, new: &Operation) -> bool {
        let is_closed = self.identity.family == Family::Scope && !self.is_open_scope();
        (self.identity.family, self.identity.scope) == (new.family(), new.scope)
            && !self.is_in_flight()
            && !is_closed
    }

    fn is_in_flight(&self) -> bool {
        self.identity.family == Family::Call && self.state == State::Open
    }

    fn is_open_scope(&self) -> bool {
        matches!(self.detail, Detail::Scope(_))
    }

    fn is_wait(&self) -> bool {
        !matches!(self.identity.family, Family::Call | Family::Scope)
    }

    /// Whether its value came from a person.
    fn was_answered(&self) -> bool {
        matches!(self.state, State::Ended(_, Outcome::Returned(_)))
            && match &self.detail {
                Detail::Call(call) => call.is_attested,
                detail => matches!(detail, Detail::Question { .. }),
            }
    }
}
