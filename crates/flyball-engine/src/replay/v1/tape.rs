//! What a recording's calls returned and its questions were answered with, by where they were made.

use std::collections::{BTreeMap, HashMap};

use flyball_contracts::{Payload, Spend};

use crate::machine::record::{Exit, Fact, Slot};
use crate::replay::course::{Moment, Place};
use crate::{CallResult, EventKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Call,
    Question,
}

#[derive(Debug, Default)]
pub(crate) struct Tape {
    pub(super) nodes: HashMap<Place, NodeTape>,
    /// Where each question was asked, by its id.
    asked: HashMap<String, (Place, Slot)>,
}

#[derive(Debug, Default)]
pub(super) struct NodeTape {
    pub(super) entries: BTreeMap<(Subject, Slot), Taped>,
    pub(super) has_returned: bool,
    executions: u32,
}

/// The last word on a call or a question. For a question, the result is the answer.
#[derive(Debug)]
pub(super) struct Taped {
    pub(super) request: Payload,
    /// `None` if the driver stopped first. In doubt means that the node itself dropped the call.
    pub(super) ending: Option<(Option<Spend>, CallResult)>,
    pub(super) is_replayed: bool,
    pub(super) position: usize,
    execution: u32,
}

impl NodeTape {
    /// The results that the node used and today's does not. One that a later execution replaced
    /// with another of the same name does not count.
    pub(super) fn missed(&self) -> impl Iterator<Item = (&(Subject, Slot), &Taped)> {
        let is_replaced = |name: &str, old: &Taped| {
            self.entries.iter().any(|((_, slot), new)| {
                slot.0 == name && new.is_replayed && new.execution > old.execution
            })
        };
        self.entries.iter().filter(move |((_, slot), taped)| {
            let was_used = matches!(taped.ending, Some((_, CallResult::Returned(_))));
            was_used && !taped.is_replayed && !is_replaced(&slot.0, taped)
        })
    }
}

impl Tape {
    pub(crate) fn read(&mut self, moment: Moment<'_>) {
        for event in moment.events {
            match (event.kind(), &moment.record.1) {
                (EventKind::Asked { question }, Fact::Asked { lane, slot, .. }) => {
                    let place = moment.places.get(lane);
                    self.asked
                        .extend(place.map(|at| (question.id().into(), (at.clone(), slot.clone()))));
                }
                (EventKind::Answered { question, answer, .. }, _) => {
                    _ = self.read_answer(question, answer)
                }
                (EventKind::Forked { .. }, _) => {
                    let shared = self.nodes.values_mut().flat_map(|node| node.entries.values_mut());
                    shared.for_each(|taped| taped.is_replayed = true);
                }
                _ => {}
            }
        }
        self.read_fact(&moment);
    }

    fn read_answer(&mut self, id: &str, answer: &Payload) -> Option<()> {
        let (place, slot) = self.asked.get(id)?;
        let ask = self.nodes.get_mut(place)?.entries.get_mut(&(Subject::Question, slot.clone()))?;
        ask.ending = Some((None, CallResult::Returned(answer.clone())));
        Some(())
    }

    fn read_fact(&mut self, moment: &Moment<'_>) -> Option<()> {
        let fact = &moment.record.1;
        let (Fact::Started(lane)
        | Fact::Reserved { lane, .. }
        | Fact::Settled { lane, .. }
        | Fact::Asked { lane, .. }
        | Fact::Exited(lane, _)) = fact
        else {
            return None;
        };
        let node = self.nodes.entry(moment.places.get(lane)?.clone()).or_default();
        node.executions += u32::from(matches!(fact, Fact::Started(_)));
        let (position, execution) = (moment.position, node.executions);
        let open = |request: &Payload| Taped {
            request: request.clone(),
            ending: None,
            is_replayed: false,
            position,
            execution,
        };
        match fact {
            Fact::Reserved { slot, request, .. } => {
                _ = node.entries.insert((Subject::Call, slot.clone()), open(request))
            }
            Fact::Asked { slot, prompt, .. } => {
                _ = node.entries.insert((Subject::Question, slot.clone()), open(prompt))
            }
            Fact::Settled { slot, cost, result, .. } => {
                node.entries.get_mut(&(Subject::Call, slot.clone()))?.ending =
                    Some((*cost, result.clone()));
            }
            Fact::Exited(_, Exit::Returned(_)) => node.has_returned = true,
            _ => {}
        }
        Some(())
    }
}
