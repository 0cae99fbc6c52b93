//! Stands between the machine and the workers, and plays the provider and the person.

use std::collections::{HashMap, VecDeque};

use std::time::Duration;

use flyball_contracts::{Clock, Payload, Spend};
use futures_util::FutureExt;
use futures_util::future::{Either, select};

use super::tape::{Subject, Tape};
use crate::machine::kernel::Family;
use crate::machine::message::{Action, Body, Message, Order, Ticket};
use crate::machine::record::{Exit, Slot};
use crate::machine::v1::message::{Reply, Request};
use crate::machine::{Input, Machine, Record, Signal, Workers};
use crate::replay::Divergence;
use crate::replay::course::{Course, Place};
use crate::{CallFailure, CallResult, EventKind, Report, Result, Status, Topic};

pub(crate) struct Player<'a> {
    tape: Tape,
    course: Course,
    recorded: &'a Report,
    places: HashMap<Ticket, Place>,
    reserving: HashMap<(Ticket, u64), (Slot, Payload)>,
    /// For the question that a node has just asked, whose id the machine is about to give.
    answer: Option<Payload>,
    /// Whether a call has been left to hang, as it did until the node or a time limit dropped it.
    has_hung: bool,
    inputs: VecDeque<Input>,
    divergence: Option<Divergence>,
}

impl Subject {
    fn family(self) -> Family {
        if self == Self::Call { Family::Call } else { Family::Question }
    }
}

impl<'a> Player<'a> {
    pub(crate) fn new(tape: Tape, course: Course, recorded: &'a Report) -> Self {
        let (places, reserving, answer, has_hung, inputs, divergence) = Default::default();
        Self { tape, course, recorded, places, reserving, answer, has_hung, inputs, divergence }
    }

    pub(crate) async fn play(
        mut self,
        machine: &mut Machine,
        workers: &mut Workers<'_>,
        records: &mut Vec<Record>,
        opening: Input,
        clock: &dyn Clock,
    ) -> Result<Option<Divergence>> {
        self.inputs.push_back(opening);
        while self.divergence.is_none() {
            let input = match self.inputs.pop_front() {
                Some(input) => input,
                None if machine.is_at_rest() => break,
                None if !self.has_hung => Input::Message(self.hear(workers.next().await)),
                None => {
                    // Today's node may no longer drop the call, so wait no longer than the run took.
                    let patience = clock.now() + self.recorded.elapsed() + Duration::from_secs(1);
                    let (until, due) = machine
                        .deadline()
                        .map_or((patience, Input::Interrupt), |at| (at, Input::Tick));
                    match select(workers.next().boxed(), clock.sleep_until(until)).await {
                        Either::Left((message, _)) => Input::Message(self.hear(message)),
                        Either::Right(_) => due,
                    }
                }
            };
            let commands = machine.handle(clock.now(), input)?;
            records.extend(commands.records);
            commands.events.iter().for_each(|event| self.react(event.kind()));
            for order in commands.orders {
                self.intercept(machine, order).into_iter().for_each(|order| workers.obey(order));
            }
        }
        // A run that waits has made all that it recorded, so a replay must have come to all of it too.
        if machine.status() == Status::Completed || self.recorded.status() == Status::Waiting {
            self.check_all_made(None);
        }
        Ok(self.divergence)
    }

    /// Takes note of what a node says to the machine.
    fn hear(&mut self, message: Message) -> Message {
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
    fn react(&mut self, event: &EventKind) {
        if let EventKind::Asked { question } = event
            && matches!(question.topic(), Topic::Asked { .. })
            && let Some(answer) = self.answer.take().filter(|_| question.refusal().is_none())
        {
            self.inputs.push_back(Input::Signal(Signal::Answer(question.id().into(), answer)));
        }
        self.course.react(event, &mut self.inputs);
    }

    /// Replaces an order to do a call's work with that call's recorded ending. Other orders pass.
    fn intercept(&mut self, machine: &Machine, order: Order) -> Option<Order> {
        let ticket = order.ticket;
        match &order.action {
            Action::Start(job) => _ = self.places.insert(ticket, Place::of(machine, ticket, job)),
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
        let is_complete = self.recorded.status() == Status::Completed || node.has_returned;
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
            self.divergence.get_or_insert(Divergence {
                place,
                family: subject.family(),
                name,
                recorded,
                replayed,
            });
        }
        None
    }

    /// Looks for a recorded result that was not asked for, in one node run or in all.
    fn check_all_made(&mut self, only: Option<Place>) {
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
                family: subject.family(),
                name,
                recorded,
                replayed: None,
            });
        }
    }
}
