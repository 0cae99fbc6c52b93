//! Replaying a recording: each node is given its whole history, and the machine then records that.

use std::collections::{HashMap, VecDeque};

use super::Divergence;
use super::course::{Course, Place};
use super::tape::{NodeTape, Tape};
use crate::machine::message::{Action, Body, Message, Order, Ticket};
use crate::machine::record::Exit;
use crate::machine::{Input, Machine, Record, Workers};
use crate::node::{Mismatch, Mode};
use crate::{Result, Status};

pub(super) struct Player<'a, 'n> {
    pub(super) machine: &'a mut Machine,
    pub(super) workers: &'a mut Workers<'n>,
    pub(super) records: &'a mut Vec<Record>,
    pub(super) tape: Tape,
    pub(super) course: Course,
    /// Whether the recording runs to the end, so that any node run that it lacks is new.
    pub(super) is_whole: bool,
}

impl Player<'_, '_> {
    pub(super) async fn play(mut self, opening: Input) -> Result<Option<Divergence>> {
        let (mut inputs, mut places) = (VecDeque::from([opening]), HashMap::new());
        let mut played = HashMap::new();
        loop {
            let input = match inputs.pop_front() {
                Some(input) => input,
                None if self.machine.is_at_rest() => return Ok(self.first_unplayed()),
                None => {
                    let Message { ticket, body: Body::Exit(exit) } = self.workers.next().await
                    else {
                        continue;
                    };
                    let Some(place) = places.remove(&ticket) else { continue };
                    // A node that runs again has had its operations recorded already.
                    let fresh = self.tape.nodes.remove(&place);
                    let is_fresh = fresh.is_some();
                    let node = played.entry(place.clone()).or_insert(fresh.unwrap_or_default());
                    match self.workers.take_findings(ticket) {
                        (Some(mismatch), _) => return Ok(Some(diverge(place, node, mismatch))),
                        (None, left_out) if is_fresh => {
                            for (address, change) in node.changes(&left_out, self.course.shared) {
                                self.machine.adopt(ticket.lane, address, change)?;
                            }
                        }
                        (None, _) => {}
                    }
                    Input::Message(Message { ticket, body: Body::Exit(as_recorded(exit, node)) })
                }
            };
            // No time passes, so no deadline comes that the recording does not hold.
            let commands = self.machine.handle(self.machine.state.now, input)?;
            self.records.extend(commands.records);
            commands.events.iter().for_each(|event| self.course.react(event.kind(), &mut inputs));
            for order in commands.orders {
                self.start(order, &played, &mut places);
            }
        }
    }

    fn start(
        &mut self,
        mut order: Order,
        played: &HashMap<Place, NodeTape>,
        places: &mut HashMap<Ticket, Place>,
    ) {
        let Action::Start(job) = &mut order.action else { return };
        let place = Place::of(self.machine, order.ticket, job);
        let node = self.tape.nodes.get(&place).or(played.get(&place));
        job.history = node.map(NodeTape::history).unwrap_or_default();
        let has_ended = |node: &NodeTape| {
            matches!(node.exit, Some(Exit::Returned(_) | Exit::Failed(..) | Exit::Reopened { .. }))
        };
        self.workers.mode = Mode::Replay { is_whole: node.map_or(self.is_whole, has_ended) };
        places.insert(order.ticket, place);
        self.workers.obey(order);
    }

    /// In a run that completed, the first result of a node run that no longer happens.
    fn first_unplayed(&self) -> Option<Divergence> {
        let unplayed =
            self.tape.nodes.iter().filter(|(_, node)| node.position > self.course.shared);
        let results =
            unplayed.filter_map(|(place, node)| Some((place, node, node.first_result()?)));
        let (place, node, (address, family, name)) =
            results.min_by_key(|(_, node, _)| node.position)?;
        let (place, name, recorded) = (place.clone(), name.to_owned(), node.request(address));
        let divergence = Divergence { place, family, name, recorded, replayed: None };
        (self.machine.status() == Status::Completed).then_some(divergence)
    }
}

/// A node that can get no further stops as it did in the recording: for want of money or time, say.
fn as_recorded(exit: Exit, node: &NodeTape) -> Exit {
    match (exit, &node.exit) {
        (Exit::Parked(_), Some(recorded @ (Exit::Parked(_) | Exit::Escalated(_)))) => {
            recorded.clone()
        }
        (exit, _) => exit,
    }
}

fn diverge(place: Place, node: &NodeTape, mismatch: Mismatch) -> Divergence {
    let Mismatch { family, name, recorded, request, .. } = mismatch;
    let recorded = recorded.and_then(|address| node.request(address));
    Divergence { place, family, name: name.to_string(), recorded, replayed: request }
}
