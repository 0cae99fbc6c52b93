//! What a recording's calls returned and its questions were answered with, by where they were made.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use flyball_contracts::{Payload, Spend};

use crate::machine::Machine;
use crate::machine::record::{Exit, Fact, LaneId, Record, Slot};
use crate::{CallResult, Event, EventKind, Question, Recording, Result, Status, Topic};

/// One node run, named so that another execution of the same run has the same name for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) lane: LaneId,
    pub(super) child: Option<Arc<str>>,
    pub(super) step: Arc<str>,
    pub(super) attempt: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Call,
    Question,
}

#[derive(Debug, Default)]
pub(super) struct Tape {
    pub(super) nodes: HashMap<Place, NodeTape>,
    /// The rulings on each chain's escalations, in order.
    pub(super) decisions: HashMap<Option<String>, VecDeque<Payload>>,
    /// How often the main chain halted and was resumed.
    pub(super) resumes: usize,
    /// How many records a fork shares with its original, its own first included.
    pub(super) shared: usize,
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

#[derive(Default)]
struct Reader {
    tape: Tape,
    position: usize,
    is_halted: bool,
    places: HashMap<LaneId, Place>,
    asked: HashMap<String, (Place, Slot)>,
    escalated: HashMap<String, Question>,
}

impl Tape {
    pub(super) fn of(recording: &Recording) -> Result<Self> {
        let mut reader = Reader { position: 1, ..Reader::default() };
        Machine::fold(recording.records().iter().cloned().map(Ok), |Record(_, fact), events| {
            reader.position += 1;
            events.iter().for_each(|event| reader.read_event(event, fact));
            reader.read_fact(fact);
        })?;
        Ok(reader.tape)
    }
}

impl Reader {
    fn read_event(&mut self, event: &Event, fact: &Fact) {
        match (event.kind(), fact) {
            (EventKind::Started { step, attempt, .. }, Fact::Started(lane)) => {
                let place = Place {
                    lane: *lane,
                    child: event.child.clone(),
                    step: step.clone(),
                    attempt: *attempt,
                };
                self.tape.nodes.entry(place.clone()).or_default().executions += 1;
                self.places.insert(*lane, place);
            }
            (EventKind::Asked { question }, Fact::Asked { lane, slot, .. }) => {
                self.asked.extend(
                    self.places
                        .get(lane)
                        .map(|at| (question.id().into(), (at.clone(), slot.clone()))),
                );
            }
            (EventKind::Asked { question }, _)
                if matches!(question.topic(), Topic::Escalated { .. }) =>
            {
                self.escalated.insert(question.id().into(), question.clone());
            }
            (EventKind::Answered { question, answer }, _) => _ = self.read_answer(question, answer),
            (EventKind::Stopped { status }, _) => self.is_halted = *status == Status::Escalated,
            (EventKind::Opened { .. }, _) => {
                self.tape.resumes += usize::from(std::mem::take(&mut self.is_halted))
            }
            (EventKind::Forked { .. }, _) => {
                let shared =
                    self.tape.nodes.values_mut().flat_map(|node| node.entries.values_mut());
                shared.for_each(|taped| taped.is_replayed = true);
                (self.tape.decisions, self.tape.resumes, self.tape.shared) =
                    (HashMap::new(), 0, self.position);
            }
            _ => {}
        }
    }

    fn read_answer(&mut self, id: &str, answer: &Payload) -> Option<()> {
        if let Some(question) = self.escalated.remove(id) {
            self.tape.decisions.entry(question.child).or_default().push_back(answer.clone());
        }
        let (place, slot) = self.asked.get(id)?;
        let ask =
            self.tape.nodes.get_mut(place)?.entries.get_mut(&(Subject::Question, slot.clone()))?;
        ask.ending = Some((None, CallResult::Returned(answer.clone())));
        Some(())
    }

    fn read_fact(&mut self, fact: &Fact) -> Option<()> {
        let (Fact::Reserved { lane, .. }
        | Fact::Settled { lane, .. }
        | Fact::Asked { lane, .. }
        | Fact::Exited(lane, _)) = fact
        else {
            return None;
        };
        let node = self.tape.nodes.get_mut(self.places.get(lane)?)?;
        let (position, execution) = (self.position, node.executions);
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
