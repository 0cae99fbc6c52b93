//! What a node that runs again is told of its past, and what of that it tries again after failing.

use std::collections::BTreeSet;
use std::time::Duration;

use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Address, Change, Detail, Family, Identity, Kernel, Need, NodeId, Outcome, State, Tracked, Turn,
};

/// The operations that an earlier execution of a node began, outside scopes that have closed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
    /// The turn of the latest outcome.
    pub(crate) last_ended: Turn,
    /// The turn at which the latest operation began.
    pub(crate) last_begun: Turn,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) address: Address,
    pub(crate) identity: Identity,
    pub(crate) begun: Turn,
    pub(crate) past: Past,
    /// Whether it is a call that was made, a refusal that was not dropped, or a scope that closed. If the
    /// code leaves such a record out, a new call could be a repeat of it.
    pub(crate) is_effect: bool,
    pub(crate) need: Need,
    /// Whether it gave the node no value before, and so is to be tried again.
    pub(crate) was_reopened: bool,
    /// How long its execution ran before it began, or before it was dropped. A replay may take as long.
    pub(crate) reached_after: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Past {
    /// It has no outcome yet. If it is open and has a deadline, this is it.
    Unfinished(Option<Timestamp>),
    Ended(Turn, Outcome),
    /// The node dropped it.
    Abandoned(Turn),
}

impl History {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.last_ended == 0
    }
}

impl Entry {
    /// Its two places in the order of a replay: where the node must have come to it, and its outcome.
    pub(crate) fn places(&self) -> [(Turn, Address); 2] {
        [(self.begun, self.address), (self.past.turn(), self.address)]
    }
}

impl Past {
    /// What is unfinished comes last.
    pub(crate) fn turn(&self) -> Turn {
        match self {
            Self::Unfinished(_) => Turn::MAX,
            Self::Ended(turn, _) | Self::Abandoned(turn) => *turn,
        }
    }
}

impl Kernel {
    pub(crate) fn history(&self, node: NodeId) -> History {
        let Some(tree) = self.trees.get(&node) else { return History::default() };
        let entries = tree.operations.iter().filter_map(|(address, it)| it.entry(*address));
        let last_begun = tree.operations.values().map(|it| it.begun).max().unwrap_or(0);
        History { entries: entries.collect(), last_ended: tree.last_ended, last_begun }
    }

    /// Whether an operation of the node has ended after this turn.
    pub(crate) fn has_news(&self, node: NodeId, heard: Turn) -> bool {
        self.trees.get(&node).is_some_and(|tree| tree.last_ended > heard)
    }

    /// What to record for a node that has failed, so that its next execution tries again.
    ///
    /// That is every operation which gave it no value and which nothing was built on, and `blamed`,
    /// whose error it returned. It went on from any other, and must take the same path again.
    pub(crate) fn retry(&self, node: NodeId, blamed: Option<Address>) -> Vec<(Address, Change)> {
        let Some(tree) = self.trees.get(&node) else { return Vec::new() };
        let all: Vec<_> = tree.operations.iter().map(|(address, it)| (*address, &**it)).collect();
        let built_until =
            all.iter().filter(|it| it.1.builds_on_the_past()).map(|it| it.1.begun).max();
        let ended = |it: &Tracked| it.ended_without_value().unwrap_or(0);
        let mut again: Vec<_> =
            all.iter().filter(|it| ended(it.1) > built_until.unwrap_or(0)).collect();

        // A timer that fired beside these, or between them, is set again. An earlier one stays.
        let first_begun = again.iter().filter(|it| !it.1.is_timer()).map(|it| it.1.begun).min();
        again.retain(|it| {
            it.1.dropped.is_some() || first_begun.is_some_and(|first| ended(it.1) > first)
        });
        again.extend(all.iter().filter(|it| Some(it.0) == blamed && ended(it.1) > 0));
        let first_ended = again.iter().map(|it| ended(it.1)).min().unwrap_or(Turn::MAX);
        let again: BTreeSet<_> = again.iter().map(|it| it.0).collect();

        // With another outcome there, the node may not come to what it began afterwards.
        let mut changes: Vec<_> =
            again.iter().map(|address| (*address, Change::Reopened)).collect();
        for (address, it) in
            all.iter().filter(|it| it.1.begun > first_ended && it.1.need != Need::Optional)
        {
            let need = if again.contains(address) || it.state == State::Again {
                Need::Optional
            } else {
                Need::Tentative
            };
            changes.push((*address, Change::Needed(need)));
        }
        changes
    }

    /// The node has come to an optional outcome after all, which takes a new place in the order.
    pub(super) fn renew(&mut self, node: NodeId, address: Address) {
        let (turn, tracked) = (self.next_turn(), self.at(node, address));
        if let State::Ended(_, outcome) = &tracked.state {
            let outcome = outcome.clone();
            (tracked.begun, tracked.need) = (turn, Need::Required);
            self.end(node, address, outcome);
        }
    }

    pub(super) fn reopen(&mut self, node: NodeId, address: Address) {
        let tracked = self.at(node, address);
        (tracked.dropped, tracked.was_reopened) = (None, true);
        let is_unrepeatable = tracked.identity.is_unrepeatable;
        match (&tracked.state, &mut tracked.detail) {
            // The result came too late for the node the first time, and is not paid for again.
            (State::Ended(_, result @ Outcome::Returned(_)), _) => {
                let result = result.clone();
                self.end(node, address, result);
            }
            (State::InDoubt(_), _) if is_unrepeatable => {}
            // A request that timed out may have arrived all the same.
            (State::Ended(_, Outcome::Failed(why)), _) if is_unrepeatable => {
                tracked.state = State::InDoubt(Some(why.message.clone()));
            }
            (State::Ended(_, Outcome::Failed(why)), Detail::Call(call)) if !why.is_in_doubt => {
                call.generation += 1;
                tracked.state = State::Again;
            }
            _ => tracked.state = State::Again,
        }
    }
}

impl Tracked {
    fn entry(&self, address: Address) -> Option<Entry> {
        let family = self.identity.family;
        let past = match (self.dropped, &self.state) {
            (Some(turn), _) => Past::Abandoned(turn),
            (_, State::Ended(turn, outcome)) => Past::Ended(*turn, outcome.clone()),
            // A call that is tried again is not a new one, and keeps its key if it was renamed.
            (_, State::Again) if family == Family::Call => Past::Unfinished(None),
            (_, State::Again) => return None,
            _ if self.is_open_scope() => return None,
            _ => Past::Unfinished(self.until),
        };
        let is_effect = match self.state {
            State::Again => false,
            State::Ended(_, Outcome::Refused(_)) => self.dropped.is_none(),
            _ => matches!(family, Family::Call | Family::Scope),
        };
        let (identity, need, reached_after) =
            (self.identity.clone(), self.need, self.reached_after);
        Some(Entry {
            address,
            identity,
            begun: self.begun,
            past,
            is_effect,
            need,
            was_reopened: self.was_reopened,
            reached_after,
        })
    }

    /// When it ended, if the node got no value from it.
    pub(super) fn ended_without_value(&self) -> Option<Turn> {
        match (self.dropped, &self.state) {
            (Some(turn), _) => Some(turn),
            (_, State::Ended(_, Outcome::Returned(_))) => None,
            (_, State::Ended(turn, _)) => Some(*turn),
            _ => None,
        }
    }

    /// Whether it will be replayed, so that all that happened before it began has to be as well.
    fn builds_on_the_past(&self) -> bool {
        match self.identity.family {
            _ if self.is_open_scope() || self.state == State::Again => false,
            Family::Sleep => false,
            // It followed what was tried again, and waits in case the node comes to it.
            _ if self.need == Need::Optional && !matches!(self.state, State::Ended(..)) => false,
            Family::Timer => true,
            // A result is replayed even if the node dropped the call before reading it.
            Family::Call | Family::Scope if self.has_result() => true,
            _ => self.ended_without_value().is_none(),
        }
    }

    fn has_result(&self) -> bool {
        matches!(self.state, State::Ended(_, Outcome::Returned(_)))
    }

    fn is_timer(&self) -> bool {
        matches!(self.identity.family, Family::Timer | Family::Sleep)
    }
}
