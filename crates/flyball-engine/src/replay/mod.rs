//! Running today's nodes against a recording: a driver whose provider is the journal.

mod player;
mod tape;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Clock, Payload};
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use player::Player;
use tape::{Place, Subject, Tape};

use crate::machine::{Input, Machine, Workers};
use crate::{Nodes, Recording, Result, Status};

/// What came of a [replay](Recording::replay).
#[derive(Debug, Clone)]
#[expect(clippy::exhaustive_enums, reason = "a replay matches or it does not")]
pub enum Replayed {
    /// The nodes asked for just what was recorded. This is the run that they made of it.
    Same(Box<Recording>),
    /// They did not.
    Diverged(Divergence),
}

/// The first call or question in which a replay differs from its recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Divergence {
    place: Place,
    subject: Subject,
    name: String,
    recorded: Option<Payload>,
    replayed: Option<Payload>,
}

impl Divergence {
    /// The recorded request or prompt; `None` if the call or question is new.
    pub fn recorded(&self) -> Option<&Payload> {
        self.recorded.as_ref()
    }

    /// Today's request or prompt; `None` if the call is no longer made.
    pub fn replayed(&self) -> Option<&Payload> {
        self.replayed.as_ref()
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { child, step, attempt, .. } = &self.place;
        let child = child.as_ref().map(|child| format!("{child}:")).unwrap_or_default();
        let what = match (&self.recorded, &self.replayed) {
            (None, _) => "is not in the recording",
            (_, None) => "is no longer made",
            _ => "has changed",
        };
        let subject = if self.subject == Subject::Call { "call" } else { "question" };
        write!(f, "{subject} `{}` in {child}{step}:{attempt} {what}", self.name)
    }
}

impl Recording {
    /// Runs the recorded graph and input again with these nodes, at no cost: no call's work is run.
    ///
    /// Each call gets its last recorded result, and each question its recorded answer. The run's
    /// crashes, and its limit on time, are left out. Where the recording stops short, so does the
    /// replay, and that of a fork begins where it left its original. Code outside calls does run, so give the nodes nothing that they could harm.
    pub async fn replay(&self, nodes: &Nodes<'_>, clock: impl Clock + 'static) -> Result<Replayed> {
        let (report, clock) = (self.report(), Arc::new(clock));
        let (tape, budget) = (Tape::of(self)?, report.budget().without_time());
        let mut records = self.records()[..tape.shared].to_vec();
        let mut machine = match tape.shared {
            0 => {
                Machine::new(report.id(), report.graph(), &report.input, Some(budget), clock.now())?
            }
            _ => Machine::restore(records.iter().cloned())?,
        };
        let mut player = Player::new(tape, report.status() == Status::Completed, budget);
        let mut workers = Workers::new(machine.charter(), nodes, clock.clone())?;
        while player.divergence.is_none() {
            let input = match player.inputs.pop_front() {
                Some(input) => input,
                None if machine.is_at_rest() => break,
                None if !player.has_hung => Input::Message(player.hear(workers.next().await)),
                None => {
                    // Today's node may no longer drop the call, so wait no longer than the run took.
                    let patience = clock.now() + report.elapsed() + Duration::from_secs(1);
                    let (until, due) = machine
                        .deadline()
                        .map_or((patience, Input::Interrupt), |at| (at, Input::Tick));
                    match select(workers.next().boxed(), clock.sleep_until(until)).await {
                        Either::Left((message, _)) => Input::Message(player.hear(message)),
                        Either::Right(_) => due,
                    }
                }
            };
            let commands = machine.handle(clock.now(), input)?;
            records.extend(commands.records);
            commands.events.iter().for_each(|event| player.react(event.kind()));
            commands
                .orders
                .into_iter()
                .filter_map(|order| player.intercept(order))
                .for_each(|order| workers.obey(order));
        }
        if machine.status() == Status::Completed {
            player.check_all_made(None);
        }
        Ok(match player.divergence {
            Some(divergence) => Replayed::Diverged(divergence),
            None => Replayed::Same(Box::new(Self::new(records)?)),
        })
    }
}
