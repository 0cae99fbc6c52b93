//! Admitting, reserving and settling calls, and putting those in doubt to a person.

use std::sync::Arc;

use flyball_contracts::{Payload, Spend, Usd};
use serde::{Deserialize, Serialize};

use super::{
    AccountId, Address, Asker, Bound, Detail, Identity, Instead, Kernel, Need, NodeId, Operation,
    Outcome, Output, RUN, Room, State, Terms,
};
use crate::{CallFailure, CallResult, Charge, Decision, EventKind, Shortfall, Topic};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Call {
    bound: Bound,
    /// The bound, or more where the work has reported more.
    reserved: Spend,
    payee: Option<String>,
    hold: Option<u64>,
    /// Part of the idempotency key. It rises when a call that surely failed is tried again.
    pub(super) generation: u32,
    /// Whether a person supplied its result.
    pub(super) is_attested: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_transient: bool,
}

/// How the effect of an unrepeatable call with a key stands, anywhere in the run.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Effect {
    Possible,
    Returned(Payload),
}

impl Identity {
    fn effect(&self) -> Option<String> {
        let key = self.key.as_ref().filter(|_| self.is_unrepeatable)?;
        Some(format!("{} {}{key}", self.name.len(), self.name))
    }
}

/// Whether a call may be made now.
#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    Grant,
    /// It would fit but for the calls in flight in this account.
    Queue(AccountId),
    Refuse(String),
    Hold(Hold),
}

/// Why a call can never be made as things stand.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Hold {
    /// A child's own budget has no room for it.
    Slice,
    /// The run's budget has no room for this bound.
    Budget(Spend),
}

/// A budget or a pool that has too little left for a call, even once those in flight have ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Shortage {
    pub reason: String,
    pub usd_left: Option<Usd>,
    pub tokens_left: Option<u64>,
    /// Whether the budget is a scope's, which no person can raise.
    pub is_in_scope: bool,
}

/// What makes the idempotency key of a call unique, besides its run.
pub(crate) enum KeySource<'a> {
    /// The call's name and the key that its user gave it.
    Given(&'a str, &'a str),
    Generation(u32),
}

impl Kernel {
    /// Every call of a run passes here before its bound is reserved.
    pub(crate) fn admit(&self, node: NodeId, scope: Option<Address>, terms: &Terms) -> Admission {
        // A free call takes nothing, so it fits even a budget that was lowered below the spend.
        if terms.bound == Bound::Full(Spend::ZERO) {
            return Admission::Grant;
        }
        let (account, own) = (self.account_of(node, scope), terms.bound.spend());
        let times = |amount: u64| amount.saturating_mul(terms.spare.into());
        let bound = own + Spend::new(Usd::nanos(times(own.usd().as_nanos())), times(own.tokens()));
        let full = match self.ledger.room(account, bound) {
            Room::Never(full) => full,
            Room::Now => return Admission::Grant,
            // The spare room is not reserved, so the call waits only for its own.
            Room::Later(_) => match self.ledger.room(account, own) {
                Room::Later(account) => return Admission::Queue(account),
                _ => return Admission::Grant,
            },
        };
        let owner = match self.scopes_around(node, scope).find(|scope| scope.account == full) {
            Some(scope) => format!("scope `{}`", scope.path),
            // Only a person can raise these budgets, so the node stops unless it asked not to.
            None if !terms.is_refusable => {
                return Admission::Hold(if full == RUN {
                    Hold::Budget(bound)
                } else {
                    Hold::Slice
                });
            }
            None => if full == RUN { "the run" } else { "the child" }.to_owned(),
        };
        Admission::Refuse(format!("in {owner}, {}", self.shortfall(full, bound)))
    }

    /// Whether this much more would fit every budget around a scope.
    pub(crate) fn has_room(&self, node: NodeId, scope: Option<Address>, bound: Spend) -> bool {
        self.ledger.room(self.account_of(node, scope), bound) == Room::Now
    }

    pub(crate) fn shortfall(&self, account: AccountId, bound: Spend) -> Shortfall {
        let (budget, spent) = (self.ledger.budget(account), self.ledger.account(account).spent());
        Shortfall::Spend {
            reserve: if account == RUN {
                self.ledger.headroom.reserve(&budget, bound)
            } else {
                bound
            },
            usd_left: budget.usd().map(|limit| limit.saturating_sub(spent.usd())),
            tokens_left: budget.tokens().map(|limit| limit.saturating_sub(spent.tokens())),
        }
    }

    /// What is left of the budget that a bound can never fit, if there is one.
    pub(crate) fn shortage(
        &self,
        node: NodeId,
        scope: Option<Address>,
        bound: Spend,
    ) -> Option<Shortage> {
        let Room::Never(full) = self.ledger.room(self.account_of(node, scope), bound) else {
            return None;
        };
        let (budget, spent) = (self.ledger.budget(full), self.ledger.account(full).spent());
        Some(Shortage {
            reason: self.shortfall(full, bound).to_string(),
            usd_left: budget.usd().map(|limit| limit.saturating_sub(spent.usd())),
            tokens_left: budget.tokens().map(|limit| limit.saturating_sub(spent.tokens())),
            is_in_scope: self.scopes_around(node, scope).any(|scope| scope.account == full),
        })
    }

    /// Why an unrepeatable call is not to be made, though the node's own code makes it again.
    pub(super) fn earlier_effect(
        &self,
        node: NodeId,
        address: Address,
        new: &Operation,
    ) -> Option<Instead> {
        if !new.is_unrepeatable() {
            return None;
        }
        match new.identity().effect().and_then(|effect| self.effects.get(&effect)) {
            Some(Effect::Returned(result)) => Some(Instead::Returned(result.clone())),
            Some(Effect::Possible) => Some(Instead::Doubted),
            // With no key, the same effect is the call before it with the same name and request.
            None => (self.get(node, address.plus(-1)))
                .filter(|earlier| earlier.dropped.is_some() && earlier.state != State::Again)
                .map(|_| Instead::Doubted),
        }
    }

    /// `None` says that the call surely had no effect, or that its work says so.
    fn note_effect(&mut self, node: NodeId, address: Address, effect: Option<Effect>) {
        match (self.at(node, address).identity.effect(), effect) {
            (Some(name), Some(effect)) => drop(self.effects.insert(name, effect)),
            (Some(name), None) => drop(self.effects.remove(&name)),
            (None, _) => {}
        }
    }

    pub(crate) fn key_source(&self, node: NodeId, address: Address) -> Option<KeySource<'_>> {
        let tracked = self.get(node, address)?;
        let Detail::Call(call) = &tracked.detail else { return None };
        Some(match &tracked.identity.key {
            Some(key) => KeySource::Given(&tracked.identity.name, key),
            None => KeySource::Generation(call.generation),
        })
    }

    pub(super) fn reserve(
        &mut self,
        node: NodeId,
        address: Address,
        operation: &Operation,
        terms: &Terms,
    ) {
        if let Some(old) = terms.replaces.and_then(|old| self.tree(node).operations.get_mut(&old)) {
            old.need = Need::Optional;
        }
        self.track_call(node, address, operation, terms);
        self.note_effect(node, address, Some(Effect::Possible));
        let (call, bound) = (operation.name.to_string(), terms.bound.spend());
        self.ledger.reserve(self.account_of(node, operation.scope), bound);
        let (request, scope) = (terms.request.clone(), self.path_of(node, operation.scope));
        self.emit(node, EventKind::Reserved { call, scope, request, bound });
    }

    fn track_call(&mut self, node: NodeId, address: Address, operation: &Operation, terms: &Terms) {
        let generation = match self.get(node, address).map(|old| &old.detail) {
            Some(Detail::Call(old)) => old.generation,
            _ => 0,
        };
        let (&Terms { bound, hold, is_transient, .. }, payee) = (terms, terms.payee.clone());
        let call = Call {
            bound,
            reserved: bound.spend(),
            payee,
            hold,
            generation,
            is_attested: false,
            is_transient,
        };
        self.track(node, address, operation, Detail::Call(call));
    }

    /// Deals with a call that is not to be reserved.
    pub(super) fn skip(
        &mut self,
        node: NodeId,
        address: Address,
        operation: &Operation,
        instead: &Instead,
    ) {
        let Some(terms) = operation.terms() else { return };
        self.stop_waiting(node, address);
        self.track_call(node, address, operation, terms);
        self.at(node, address).state = State::Again;
        match instead.clone() {
            Instead::Dropped => self.abandon(node, address),
            Instead::Returned(result) => self.end(node, address, Outcome::Returned(result)),
            Instead::Doubted => {
                self.at(node, address).state = State::InDoubt(None);
                self.doubt(node, address);
            }
            Instead::Refused(why) => {
                let (call, scope) =
                    (operation.name.to_string(), self.path_of(node, operation.scope));
                let (bound, reason) = (terms.bound.spend(), why.clone());
                self.emit(node, EventKind::CallRefused { call, scope, bound, reason });
                self.end(node, address, Outcome::Refused(why));
            }
        }
    }

    pub(super) fn charge(&mut self, node: NodeId, address: Address, cost: Spend) {
        let tracked = self.at(node, address);
        let Detail::Call(call) = &mut tracked.detail else { return };
        let (scope, more) = (tracked.identity.scope, cost.saturating_sub(call.reserved));
        call.reserved += more;
        self.ledger.raise(self.account_of(node, scope), more);
    }

    pub(super) fn settle(
        &mut self,
        node: NodeId,
        address: Address,
        cost: Option<Spend>,
        result: CallResult,
        ignored_key: bool,
    ) {
        self.book(node, address, cost, result.clone(), ignored_key);
        if matches!(self.at(node, address).detail, Detail::Call(Call { is_transient: true, .. })) {
            return self.remove(node, address);
        }
        let effect = match &result {
            CallResult::Returned(value) => Some(Effect::Returned(value.clone())),
            CallResult::Failed(CallFailure { is_in_doubt: true, .. }) | CallResult::InDoubt => {
                Some(Effect::Possible)
            }
            CallResult::Failed(_) | CallResult::Unmade => None,
        };
        self.note_effect(node, address, effect);
        let tracked = self.at(node, address);
        match result {
            CallResult::Returned(value) => self.end(node, address, Outcome::Returned(value)),
            CallResult::Failed(why) if why.is_in_doubt && tracked.identity.is_unrepeatable => {
                tracked.state = State::InDoubt(Some(why.message));
                self.doubt(node, address);
            }
            CallResult::Failed(failure) => self.end(node, address, Outcome::Failed(failure)),
            CallResult::InDoubt => tracked.state = State::InDoubt(None),
            CallResult::Unmade => tracked.state = State::Again,
        }
    }

    /// Charges a call that was cut off, and leaves it in doubt.
    pub(super) fn presume(&mut self, node: NodeId, address: Address) {
        self.settle(node, address, None, CallResult::InDoubt, false);
    }

    pub(super) fn release(&mut self, node: NodeId, address: Address) {
        self.settle(node, address, Some(Spend::ZERO), CallResult::Unmade, false);
    }

    fn book(
        &mut self,
        node: NodeId,
        address: Address,
        reported: Option<Spend>,
        result: CallResult,
        ignored_key: bool,
    ) {
        let tracked = self.at(node, address);
        let Detail::Call(call) = &mut tracked.detail else { return };
        let (bound, reserved, payee, hold) =
            (call.bound, call.reserved, call.payee.take(), call.hold);
        let (call, scope) = (tracked.identity.name.to_string(), tracked.identity.scope);
        let account = self.account_of(node, scope);
        let (cost, charge) = match reported {
            None => (reserved, Charge::Presumed),
            // Dollars that are not known are not zero, or a loop of such calls would be free.
            Some(cost)
                if !cost.is_priced() && reserved.is_priced() && reserved.usd() > cost.usd() =>
            {
                (Spend::new(reserved.usd(), cost.tokens()), Charge::Presumed)
            }
            Some(cost) => (cost, Charge::Reported),
        };
        let charge =
            if self.ledger.is_overrun(account, bound, cost) { Charge::Overrun } else { charge };
        self.ledger.settle(account, reserved, cost, charge);
        let (scope, bound) = (self.path_of(node, scope), bound.spend());
        self.emit(
            node,
            EventKind::Settled {
                call,
                scope,
                payee,
                bound,
                cost,
                charge,
                result,
                ignored_key,
                hold,
            },
        );
    }

    pub(super) fn doubt(&mut self, node: NodeId, address: Address) {
        let (child, tracked) = (self.tree(node).child.clone(), self.at(node, address));
        let State::InDoubt(why) = &tracked.state else { return };
        let name = tracked.identity.name.clone();
        let topic = Topic::InDoubt { call: name.to_string(), why: why.clone() };
        let question = self.questions.draft(child.as_deref(), &name, topic);
        // The node has come to the call anew, as it has when one is reserved.
        let (turn, tracked) = (self.next_turn(), self.at(node, address));
        (tracked.state, tracked.begun, tracked.need) =
            (State::Asking(question.id.clone()), turn, Need::Required);
        self.ask(node, Asker::Operation(address), question);
        self.outputs.push((node, Output::Waiting(address)));
    }

    /// Asks again, because the result that a person gave is not of the type that the node expects.
    pub(super) fn doubt_again(&mut self, node: NodeId, address: Address, reason: &str) {
        let why = format!("the result that was given for it was turned down: {reason}");
        self.at(node, address).state = State::InDoubt(Some(why));
        self.note_effect(node, address, Some(Effect::Possible));
        self.doubt(node, address);
    }

    /// Takes a person's word on a call in doubt.
    pub(crate) fn decide(&mut self, node: NodeId, address: Address, decision: Decision) {
        let tracked = self.at(node, address);
        match (decision, &mut tracked.detail) {
            (Decision::Done(value), Detail::Call(call)) => {
                call.is_attested = true;
                self.note_effect(node, address, Some(Effect::Returned(value.clone())));
                self.end(node, address, Outcome::Returned(value));
            }
            (Decision::GiveUp, _) => {
                self.end(node, address, Outcome::Failed(CallFailure::given_up()))
            }
            _ => {
                tracked.state = State::Again;
                self.outputs.push((node, Output::Rerun));
            }
        }
    }

    fn path_of(&self, node: NodeId, scope: Option<Address>) -> Option<Arc<str>> {
        self.scopes_around(node, scope).next().map(|scope| scope.path.clone())
    }
}
