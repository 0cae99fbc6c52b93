//! What a recording's calls returned and its questions were answered with, by where they were made.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use flyball_contracts::{Payload, Spend};

use crate::machine::Machine;
use crate::machine::record::{Exit, Fact, LaneId, Record, Slot};
use crate::{CallResult, EventKind, Recording, Result, Status};

/// One node run, named so that another execution of the same run has the same name for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) lane: LaneId,
    pub(super) child: Option<Arc<str>>,
    pub(super) step: Arc<str>,
    pub(super) attempt: u32,
}

#[derive(Debug, Default)]
pub(super) struct Tape {
    pub(super) nodes: HashMap<Place, NodeTape>,
    /// By the question's id, for escalations.
    pub(super) decisions: HashMap<String, Payload>,
    /// How often the main chain halted and was resumed.
    pub(super) resumes: usize,
}

#[derive(Debug, Default)]
pub(super) struct NodeTape {
    pub(super) calls: BTreeMap<Slot, Taped>,
    pub(super) asks: BTreeMap<Slot, Taped>,
    pub(super) has_returned: bool,
}

/// The last word on a call or a question. For a question, the result is the answer.
#[derive(Debug)]
pub(super) struct Taped {
    pub(super) request: Payload,
    pub(super) cost: Option<Spend>,
    pub(super) result: CallResult,
    pub(super) is_replayed: bool,
    /// Its place among the node run's calls and questions.
    pub(super) order: usize,
}

impl Tape {
    pub(super) fn of(recording: &Recording) -> Result<Self> {
        let (mut tape, mut is_halted) = (Self::default(), false);
        let mut places: HashMap<LaneId, Place> = HashMap::new();
        let mut asked: HashMap<String, (Place, Slot)> = HashMap::new();
        Machine::fold(recording.records().iter().cloned().map(Ok), |Record(_, fact), events| {
            for event in events {
                match (event.kind(), fact) {
                    (EventKind::Started { step, attempt, .. }, Fact::Started(lane)) => {
                        let (child, step) = (event.child.clone(), step.clone());
                        places.insert(*lane, Place { lane: *lane, child, step, attempt: *attempt });
                    }
                    (EventKind::Asked { question }, Fact::Asked { lane, slot, .. }) => {
                        asked.extend(
                            places
                                .get(lane)
                                .map(|at| (question.id().into(), (at.clone(), slot.clone()))),
                        );
                    }
                    (EventKind::Answered { question, answer }, _) => {
                        tape.answer(asked.get(question), question, answer)
                    }
                    (EventKind::Stopped { status }, _) => is_halted = *status == Status::Escalated,
                    (EventKind::Opened, _) => {
                        tape.resumes += usize::from(std::mem::take(&mut is_halted))
                    }
                    _ => {}
                }
            }
            tape.note(fact, &places);
        })?;
        Ok(tape)
    }

    fn answer(&mut self, asked: Option<&(Place, Slot)>, question: &str, answer: &Payload) {
        match asked.and_then(|(place, slot)| self.nodes.get_mut(place)?.asks.get_mut(slot)) {
            Some(ask) => ask.result = CallResult::Returned(answer.clone()),
            None => _ = self.decisions.insert(question.to_owned(), answer.clone()),
        }
    }

    fn note(&mut self, fact: &Fact, places: &HashMap<LaneId, Place>) -> Option<()> {
        let (Fact::Reserved { lane, .. }
        | Fact::Settled { lane, .. }
        | Fact::Asked { lane, .. }
        | Fact::Exited(lane, _)) = fact
        else {
            return None;
        };
        let node = self.nodes.entry(places.get(lane)?.clone()).or_default();
        let order = node.calls.len() + node.asks.len();
        let open = |request: &Payload| Taped {
            request: request.clone(),
            cost: None,
            result: CallResult::InDoubt,
            is_replayed: false,
            order,
        };
        match fact {
            Fact::Reserved { slot, request, .. } => {
                _ = node.calls.insert(slot.clone(), open(request))
            }
            Fact::Asked { slot, prompt, .. } => _ = node.asks.insert(slot.clone(), open(prompt)),
            Fact::Settled { slot, cost, result, .. } => {
                let call = node.calls.get_mut(slot)?;
                (call.cost, call.result) = (*cost, result.clone());
            }
            Fact::Exited(_, Exit::Returned(_)) => node.has_returned = true,
            _ => {}
        }
        Some(())
    }
}
