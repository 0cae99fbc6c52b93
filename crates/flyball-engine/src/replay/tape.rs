//! The last word on each operation of a recording, by node run, with its crashes left out.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use flyball_contracts::{Payload, Timestamp};

use super::course::{Moment, Place};
use crate::machine::kernel::{
    Address, Change, Digest, Entry, Family, History, Instead, Kind, Need, Operation, Outcome, Past,
    Turn,
};
use crate::machine::message::Notice;
use crate::machine::record::{Exit, Fact, Record};
use crate::{CallFailure, CallResult};

#[derive(Debug, Default)]
pub(super) struct Tape {
    pub(super) nodes: HashMap<Place, NodeTape>,
    moments: Turn,
}

#[derive(Debug, Default)]
pub(super) struct NodeTape {
    operations: BTreeMap<Address, Taped>,
    /// How its last execution ended, if it did.
    pub(super) exit: Option<Exit>,
    /// The position of the last record about it.
    pub(super) position: usize,
    /// When its last execution began.
    started: Timestamp,
}

/// The place of a change among all others, and the position of its record.
type When = (Turn, usize);

#[derive(Debug)]
struct Taped {
    operation: Box<Operation>,
    begun: When,
    reached_after: Duration,
    /// The changes that followed, as a machine can be told them.
    changes: Vec<(When, Change)>,
    past: Past,
    is_optional: bool,
}

impl Tape {
    pub(super) fn read(
        &mut self,
        Moment { position, record: Record(at, fact), machine, places, .. }: Moment<'_>,
    ) {
        let Self { nodes, moments } = self;
        let mut when = || {
            *moments += 1;
            (*moments, position)
        };
        if let Fact::Started(lane) | Fact::Exited(lane, _) | Fact::Changed(lane, ..) = fact
            && let Some(place) = places.get(lane)
        {
            let node = nodes.entry(place.clone()).or_default();
            node.position = position;
            match fact {
                Fact::Changed(_, address, change) => node.change(*address, change, when(), *at),
                Fact::Exited(_, exit) => node.exit = Some(exit.clone()),
                _ => (node.exit, node.started) = (None, *at),
            }
        }
        for (lane, address, notice) in &machine.state.notices {
            let node = places.get(lane).and_then(|place| nodes.get_mut(place));
            if let (Some(taped), Notice::Ended(_, outcome)) =
                (node.and_then(|it| it.operations.get_mut(address)), notice)
                && *outcome != Outcome::Failed(CallFailure::orphaned())
            {
                taped.end(outcome, when());
            }
        }
    }
}

impl NodeTape {
    fn change(&mut self, address: Address, change: &Change, when: When, at: Timestamp) {
        let (old, reached_after) = (self.operations.get_mut(&address), at.since(self.started));
        match (change, old) {
            (Change::Begun(new), Some(_)) if matches!(new.kind, Kind::Scope(_)) => {}
            (Change::Begun(new) | Change::Unreserved(new, _), _) => {
                if let Some(old) = new.terms().and_then(|it| self.operations.get_mut(&it.replaces?))
                {
                    old.is_optional = true;
                }
                let past = match change {
                    Change::Unreserved(_, Instead::Dropped) => Past::Abandoned(when.0),
                    _ => Past::Unfinished(None),
                };
                let (operation, changes) = (new.clone(), vec![(when, change.clone())]);
                let taped = Taped {
                    operation,
                    begun: when,
                    reached_after,
                    changes,
                    past,
                    is_optional: false,
                };
                self.operations.insert(address, taped);
            }
            (Change::Charged(_) | Change::Settled { .. } | Change::Unmade, Some(old)) => {
                old.changes.push((when, change.clone()));
            }
            (Change::Dropped, Some(old)) => {
                (old.past, old.reached_after) = (Past::Abandoned(when.0), reached_after);
                old.changes.push((when, Change::Dropped));
            }
            (Change::Rejected(_), Some(old)) => {
                old.past = Past::Unfinished(None);
                old.changes.truncate(1);
            }
            (Change::Reopened | Change::Needed(Need::Optional), Some(old)) => {
                old.is_optional = true;
            }
            (Change::Needed(Need::Required), Some(old)) => {
                (old.is_optional, old.begun) = (false, when)
            }
            (Change::Withdrawn, Some(_)) => drop(self.operations.remove(&address)),
            _ => {}
        }
    }

    /// The history in which every scope is open, but for the outputs of those that closed.
    pub(super) fn history(&self) -> History {
        let entries = self.operations.iter().filter_map(|(address, taped)| taped.entry(*address));
        History { entries: entries.collect(), ..History::default() }
    }

    /// What a diff shows of an operation.
    pub(super) fn request(&self, address: Address) -> Option<Payload> {
        let taped = self.operations.get(&address)?;
        Some(match (&taped.operation.kind, &taped.past) {
            (Kind::Call(terms), _) => terms.request.clone(),
            (Kind::Question(prompt), _) => prompt.clone(),
            (Kind::Scope(_), Past::Ended(_, Outcome::Returned(output))) => output.clone(),
            _ => Payload::default(),
        })
    }

    /// The first call or question that returned something.
    pub(super) fn first_result(&self) -> Option<(Address, Family, &str)> {
        let results = self.operations.iter().filter(|(_, taped)| {
            matches!(taped.past, Past::Ended(_, Outcome::Returned(_))) && !taped.is_optional
        });
        let (address, taped) = results.min_by_key(|(_, taped)| taped.begun)?;
        Some((*address, taped.operation.identity().family, &taped.operation.name))
    }

    /// What to record, in order, for the operations that today's node came to.
    pub(super) fn changes(&self, left_out: &[Address], shared: usize) -> Vec<(Address, Change)> {
        let made =
            self.operations.iter().filter(|(address, _)| left_out.binary_search(address).is_err());
        let all =
            made.flat_map(|(address, taped)| taped.changes.iter().map(move |it| (address, it)));
        let mut all: Vec<_> = all.filter(|(_, ((_, position), _))| *position > shared).collect();
        all.sort_by_key(|(_, (when, _))| *when);
        all.into_iter().map(|(address, (_, change))| (*address, change.clone())).collect()
    }
}

impl Taped {
    fn end(&mut self, outcome: &Outcome, when: When) {
        // A result that came too late for the node is given to it when it is resumed.
        self.changes.retain(|(_, change)| !matches!(change, Change::Dropped | Change::Returned(_)));
        self.past = Past::Ended(when.0, outcome.clone());
        let settled = self.changes.iter_mut().find_map(|(_, change)| match change {
            Change::Settled { result, .. } => Some(result),
            _ => None,
        });
        let result = match (outcome, self.operation.terms()) {
            (Outcome::Refused(_), _) => return,
            (Outcome::Expired, _) => return self.changes.push((when, Change::Expired)),
            (Outcome::Returned(value), None) => {
                return self.changes.push((when, Change::Returned(value.clone())));
            }
            (Outcome::Returned(value), Some(_)) => CallResult::Returned(value.clone()),
            (Outcome::Failed(failure), _) => CallResult::Failed(failure.clone()),
        };
        // A person may have said how a call in doubt ended.
        match settled {
            Some(settled) => *settled = result,
            None => self
                .changes
                .push((when, Change::Settled { cost: None, result, ignored_key: false })),
        }
    }

    fn entry(&self, address: Address) -> Option<Entry> {
        let mut identity = self.operation.identity();
        if matches!((&self.past, identity.family), (Past::Unfinished(_), Family::Scope))
            || self.operation.is_transient()
        {
            return None;
        }
        let output = self.changes.iter().find_map(|(_, change)| match change {
            Change::Returned(output) if identity.family == Family::Scope => Some(output),
            _ => None,
        });
        identity.request = output.map(|output| Digest::of(output.json())).or(identity.request);
        let is_effect = matches!(self.past, Past::Ended(_, Outcome::Returned(_)));
        let need = if self.is_optional { Need::Optional } else { Need::Required };
        let (past, reached_after) = (self.past.clone(), self.reached_after);
        // The body of a scope runs again here, so the node comes to the scope's record only at its end.
        let begun = if identity.family == Family::Scope { past.turn() } else { self.begun.0 };
        Some(Entry {
            address,
            identity,
            begun,
            past,
            is_effect,
            need,
            was_reopened: false,
            reached_after,
        })
    }
}
