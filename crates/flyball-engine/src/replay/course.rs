//! What a replay of any format takes from its recording: where each node ran, and what people decided.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use flyball_contracts::Payload;

use crate::machine::message::{Job, Ticket};
use crate::machine::record::{Fact, LaneId, Record};
use crate::machine::{Input, Machine, Signal};
use crate::{Event, EventKind, Recording, Result, Status, Topic};

/// One node run, named so that another execution of the same run has the same name for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) lane: LaneId,
    pub(super) child: Option<Arc<str>>,
    pub(super) step: Arc<str>,
    pub(super) attempt: u32,
}

impl Place {
    pub(super) fn of(machine: &Machine, ticket: Ticket, job: &Job) -> Self {
        let child = machine.state.lanes[ticket.lane].child.as_ref().map(|child| child.path.clone());
        Self { lane: ticket.lane, child, step: job.step.clone(), attempt: job.attempt }
    }
}

#[derive(Debug, Default)]
pub(super) struct Course {
    /// The rulings on each chain's escalations, in order.
    decisions: HashMap<Option<String>, VecDeque<Payload>>,
    /// How often the main chain halted and was resumed.
    resumes: usize,
    /// How many records a fork shares with its original, its own first included.
    pub(super) shared: usize,
}

/// One record of a recording, and what is known once it has been applied.
pub(super) struct Moment<'a> {
    /// From 1, for the run's creation.
    pub(super) position: usize,
    pub(super) record: &'a Record,
    pub(super) events: &'a [Event],
    pub(super) machine: &'a Machine,
    /// The latest node run of each chain.
    pub(super) places: &'a HashMap<LaneId, Place>,
}

impl Course {
    /// Reads a recording, and shows `observe` each record after the first.
    pub(super) fn read(recording: &Recording, mut observe: impl FnMut(Moment<'_>)) -> Result<Self> {
        let (mut course, mut places, mut escalated) =
            (Self::default(), HashMap::new(), HashMap::new());
        let mut machine = Machine::restore(recording.records().iter().take(1).cloned())?;
        for (record, position) in recording.records().iter().zip(1..).skip(1) {
            let was_halted = machine.status() == Status::Escalated;
            let events = machine.follow(record)?;
            for event in &events {
                match (event.kind(), &record.1) {
                    (EventKind::Started { step, attempt, .. }, &Fact::Started(lane)) => {
                        let (child, step, attempt) = (event.child.clone(), step.clone(), *attempt);
                        places.insert(lane, Place { lane, child, step, attempt });
                    }
                    (EventKind::Asked { question }, _)
                        if matches!(question.topic(), Topic::Escalated { .. }) =>
                    {
                        escalated.insert(question.id().to_owned(), question.child.clone());
                    }
                    (EventKind::Answered { question, answer, .. }, _) => {
                        if let Some(child) = escalated.remove(question) {
                            course.decisions.entry(child).or_default().push_back(answer.clone());
                        }
                    }
                    (EventKind::Opened { .. }, _) => course.resumes += usize::from(was_halted),
                    (EventKind::Forked { .. }, _) => {
                        course = Self { shared: position, ..Self::default() }
                    }
                    _ => {}
                }
            }
            observe(Moment {
                position,
                record,
                events: &events,
                machine: &machine,
                places: &places,
            });
        }
        Ok(course)
    }

    /// Decides and resumes as the person did. `inputs` is what the machine is to be sent next.
    pub(super) fn react(&mut self, event: &EventKind, inputs: &mut VecDeque<Input>) {
        match event {
            EventKind::Asked { question }
                if matches!(question.topic(), Topic::Escalated { .. }) =>
            {
                let decision =
                    self.decisions.get_mut(&question.child).and_then(VecDeque::pop_front);
                inputs.extend(
                    decision.map(|it| Input::Signal(Signal::Answer(question.id().into(), it))),
                );
            }
            // An answer can come in the very step in which the run stops to wait for it.
            EventKind::Stopped { .. } if !inputs.is_empty() => inputs.push_back(Input::Open(None)),
            EventKind::Stopped { status: Status::Escalated } if self.resumes > 0 => {
                self.resumes -= 1;
                inputs.push_back(Input::Open(None));
            }
            _ => {}
        }
    }
}
