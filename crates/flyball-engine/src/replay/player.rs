//! Stands between the machine and the workers, and plays the provider and the person.

use std::collections::{HashMap, VecDeque};

use flyball_contracts::{Payload, Spend};

use super::Divergence;
use super::tape::{NodeTape, Place, Tape, Taped};
use crate::machine::message::{Action, Body, Message, Order, Reply, Request, Ticket};
use crate::machine::record::{Exit, Slot};
use crate::machine::{Input, Signal};
use crate::{CallResult, EventKind, Status, Topic};

pub(super) struct Player {
    tape: Tape,
    /// Whether the recording runs to the end, so that anything that it lacks is new.
    is_whole: bool,
    places: HashMap<Ticket, Place>,
    reserving: HashMap<(Ticket, u64), (Slot, Payload)>,
    /// For the question that a node has just asked, whose id the machine is about to give.
    answer: Option<Payload>,
    pub(super) inputs: VecDeque<Input>,
    pub(super) divergence: Option<Divergence>,
}

#[derive(Clone, Copy)]
enum Subject {
    Call,
    Question,
}

impl Player {
    pub(super) fn new(tape: Tape, is_whole: bool) -> Self {
        let (places, reserving, answer, divergence) = Default::default();
        Self {
            tape,
            is_whole,
            places,
            reserving,
            answer,
            inputs: [Input::Open(None)].into(),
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
            Body::Exit(Exit::Returned(_)) => self.check_all_made(ticket),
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
                    _ => self.tape.decisions.remove(question.id()),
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
                let (cost, result) = taped.unwrap_or((Some(Spend::ZERO), CallResult::InDoubt));
                let body = Body::Request(*number, Request::Settle { slot, cost, result });
                self.inputs.push_back(Input::Message(Message { ticket, body }));
                return None;
            }
            _ => {}
        }
        Some(order)
    }

    fn look_up(
        &mut self,
        ticket: Ticket,
        subject: Subject,
        slot: &Slot,
        request: &Payload,
    ) -> Option<(Option<Spend>, CallResult)> {
        let node = self.tape.nodes.entry(self.places.get(&ticket)?.clone()).or_default();
        let is_complete = self.is_whole || node.has_returned;
        let recorded = subject.of(node);
        if let Some(taped) = recorded.get_mut(slot) {
            taped.is_replayed = true;
            let result = match &taped.result {
                CallResult::InDoubt if is_complete => CallResult::Failed("it was cut off".into()),
                result => result.clone(),
            };
            return Some((taped.cost, result));
        }
        let namesakes = recorded.iter().filter(|(it, taped)| it.0 == slot.0 && !taped.is_replayed);
        let changed = namesakes.map(|(_, taped)| taped).min_by_key(|taped| taped.order);
        let recorded = changed.map(|taped| taped.request.clone());
        if recorded.is_none() && !is_complete {
            return None;
        }
        self.diverge(ticket, subject, slot, recorded, Some(request.clone()));
        None
    }

    fn check_all_made(&mut self, ticket: Ticket) {
        for subject in [Subject::Call, Subject::Question] {
            let node = self.places.get(&ticket).and_then(|place| self.tape.nodes.get_mut(place));
            let was_used = |taped: &Taped| matches!(taped.result, CallResult::Returned(_));
            let missed = node.and_then(|node| {
                subject.of(node).iter().find(|(_, it)| was_used(it) && !it.is_replayed)
            });
            if let Some((slot, request)) =
                missed.map(|(slot, taped)| (slot.clone(), taped.request.clone()))
            {
                self.diverge(ticket, subject, &slot, Some(request), None);
            }
        }
    }

    fn diverge(
        &mut self,
        ticket: Ticket,
        subject: Subject,
        Slot(name, _): &Slot,
        recorded: Option<Payload>,
        replayed: Option<Payload>,
    ) {
        let subject = match subject {
            Subject::Call => format!("call `{name}`"),
            Subject::Question => format!("question `{name}`"),
        };
        let found = self.places.get(&ticket).map(|place| Divergence {
            place: place.clone(),
            subject,
            recorded,
            replayed,
        });
        self.divergence = self.divergence.take().or(found);
    }
}

impl Subject {
    fn of(self, node: &mut NodeTape) -> &mut std::collections::BTreeMap<Slot, Taped> {
        match self {
            Self::Call => &mut node.calls,
            Self::Question => &mut node.asks,
        }
    }
}
