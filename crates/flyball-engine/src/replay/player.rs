//! Stands between the machine and the workers, and plays the provider and the person.

use std::collections::{HashMap, VecDeque};

use flyball_contracts::{Budget, Payload, Spend};

use super::Divergence;
use super::tape::{Place, Subject, Tape};
use crate::machine::message::{Action, Body, Message, Order, Reply, Request, Ticket};
use crate::machine::record::{Exit, Slot};
use crate::machine::{Input, Signal};
use crate::{CallFailure, CallResult, EventKind, Status, Topic};

pub(super) struct Player {
    tape: Tape,
    /// Whether the recording runs to the end, so that anything that it lacks is new.
    is_whole: bool,
    places: HashMap<Ticket, Place>,
    reserving: HashMap<(Ticket, u64), (Slot, Payload)>,
    /// For the question that a node has just asked, whose id the machine is about to give.
    answer: Option<Payload>,
    /// Whether a call has been left to hang, as it did until the node or a time limit dropped it.
    pub(super) has_hung: bool,
    pub(super) inputs: VecDeque<Input>,
    pub(super) divergence: Option<Divergence>,
}

impl Player {
    pub(super) fn new(tape: Tape, is_whole: bool, budget: Budget) -> Self {
        let (places, reserving, answer, has_hung, divergence) = Default::default();
        Self {
            tape,
            is_whole,
            places,
            reserving,
            answer,
            has_hung,
            inputs: [Input::Open(Some(budget))].into(),
            divergence,
        }
    }

    /// Takes note of what a node says to the machine.
    pub(super) fn hear(&mut self, message: Message) -> Message {
        let ticket = message.ticket;
        match &message.body {
            Body::Request(number, Request::Reserve(wanted)) => {
                self.reserving
                    .insert((ticket, *number), (wanted.slot.clone(), wanted.request.clone()));
            }
            Body::Request(_, Request::Ask { slot, prompt }) => {
                self.answer = match self.look_up(ticket, Subject::Question, slot, prompt) {
                    Some((_, CallResult::Returned(answer))) => Some(answer),
                    _ => None,
                };
            }
            Body::Exit(Exit::Returned(_)) => self.check_all_made(self.places.get(&ticket).cloned()),
            _ => {}
        }
        message
    }

    /// Answers and resumes as the person did.
    pub(super) fn react(&mut self, event: &EventKind) {
        match event {
            EventKind::Asked { question } if question.refusal().is_none() => {
                let answer = match question.topic() {
                    Topic::Asked { .. } => self.answer.take(),
                    _ => self.tape.decisions.get_mut(&question.child).and_then(VecDeque::pop_front),
                };
                self.inputs.extend(
                    answer
                        .map(|answer| Input::Signal(Signal::Answer(question.id().into(), answer))),
                );
            }
            // An answer can come in the very step in which the run stops to wait for it.
            EventKind::Stopped { .. } if !self.inputs.is_empty() => {
                self.inputs.push_back(Input::Open(None))
            }
            EventKind::Stopped { status: Status::Escalated } if self.tape.resumes > 0 => {
                self.tape.resumes -= 1;
                self.inputs.push_back(Input::Open(None));
            }
            _ => {}
        }
    }

    /// Turns leave to do a call's work into that call's recorded ending. Other orders pass.
    pub(super) fn intercept(&mut self, order: Order) -> Option<Order> {
        let ticket = order.ticket;
        match &order.action {
            Action::Start(job) => {
                let child = job.task.as_ref().map(|task| task.id().into());
                let (lane, step, attempt) = (ticket.lane, job.step.clone(), job.attempt);
                self.places.insert(ticket, Place { lane, child, step, attempt });
            }
            Action::Reply(number, Reply::Go(_)) => {
                let (slot, request) = self.reserving.remove(&(ticket, *number))?;
                let taped = self.look_up(ticket, Subject::Call, &slot, &request);
                if matches!(taped, Some((_, CallResult::InDoubt))) {
                    self.has_hung = true;
                    return None;
                }
                let (cost, result) = taped.unwrap_or((Some(Spend::ZERO), CallResult::InDoubt));
                let body = Body::Request(*number, Request::Settle { slot, cost, result });
                self.inputs.push_back(Input::Message(Message { ticket, body }));
                return None;
            }
            _ => {}
        }
        Some(order)
    }

    /// How the call or question ended, if the recording says.
    fn look_up(
        &mut self,
        ticket: Ticket,
        subject: Subject,
        slot: &Slot,
        request: &Payload,
    ) -> Option<(Option<Spend>, CallResult)> {
        let place = self.places.get(&ticket)?.clone();
        let node = self.tape.nodes.entry(place.clone()).or_default();
        let is_complete = self.is_whole || node.has_returned;
        if let Some(taped) = node.entries.get_mut(&(subject, slot.clone())) {
            taped.is_replayed = true;
            let given_up = || {
                is_complete
                    .then(|| (None, CallResult::Failed(CallFailure::lasting("it was cut off"))))
            };
            return taped.ending.clone().or_else(given_up);
        }
        let namesakes = node.entries.iter().filter(|((kind, it), taped)| {
            (*kind, &it.0) == (subject, &slot.0) && !taped.is_replayed
        });
        let recorded = namesakes
            .min_by_key(|(_, taped)| taped.position)
            .map(|(_, taped)| taped.request.clone());
        if recorded.is_some() || is_complete {
            let (name, replayed) = (slot.0.clone(), Some(request.clone()));
            self.divergence.get_or_insert(Divergence { place, subject, name, recorded, replayed });
        }
        None
    }

    /// Looks for a recorded result that was not asked for, in one node run or in all.
    pub(super) fn check_all_made(&mut self, only: Option<Place>) {
        let nodes: Vec<_> = match &only {
            Some(place) => self.tape.nodes.get_key_value(place).into_iter().collect(),
            None => self.tape.nodes.iter().collect(),
        };
        let missed = nodes
            .into_iter()
            .flat_map(|(place, node)| node.missed().map(move |entry| (place, entry)));
        if let Some((place, ((subject, slot), taped))) =
            missed.min_by_key(|(_, (_, taped))| taped.position)
        {
            let (place, name, recorded) =
                (place.clone(), slot.0.clone(), Some(taped.request.clone()));
            self.divergence.get_or_insert(Divergence {
                place,
                subject: *subject,
                name,
                recorded,
                replayed: None,
            });
        }
    }
}
