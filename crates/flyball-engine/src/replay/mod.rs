//! Running today's nodes against what a run has recorded, with no effect.

mod check;
mod course;
mod player;
mod tape;
mod v1;

use std::fmt;
use std::sync::Arc;

pub use check::IncompatibleRun;
use course::{Course, Place};
use flyball_contracts::{Clock, Payload};
use player::Player;
use tape::Tape;

use crate::machine::kernel::Family;
use crate::machine::{Input, Machine, Workers};
use crate::{Nodes, Recording, Result, Status};

/// What came of a [replay](Recording::replay).
#[derive(Debug, Clone)]
#[expect(clippy::exhaustive_enums, reason = "a replay matches or it does not")]
pub enum Replayed {
    /// The nodes made exactly the recorded requests. This holds the recording of the replayed run.
    Same(Box<Recording>),
    /// The nodes did something that differs from the recording.
    Diverged(Divergence),
}

/// The first operation in which a replay differs from its recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Divergence {
    place: Place,
    family: Family,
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
        write!(f, "{} `{}` in {child}{step}:{attempt} {what}", self.family, self.name)
    }
}

impl Recording {
    /// Runs the recorded graph and input again with these nodes, at no cost: no call's work is run.
    ///
    /// Each operation gets its last recorded outcome, in the recorded order, and the body of every
    /// scope runs. The run's crashes, and its limit on time, are left out. Where the recording stops
    /// short, so does the replay, and that of a fork begins where it left its original. Code outside
    /// calls does run, so give the nodes nothing that they could harm.
    pub async fn replay(&self, nodes: &Nodes<'_>, clock: impl Clock + 'static) -> Result<Replayed> {
        let (report, clock): (_, Arc<dyn Clock>) = (self.report(), Arc::new(clock));
        let (mut tape, mut v1_tape) = (Tape::default(), v1::Tape::default());
        let origin = Machine::restore(self.records().iter().take(1).cloned())?.charter();
        let is_v1 = origin.format.is_first();
        let course =
            Course::read(
                self,
                |moment| if is_v1 { v1_tape.read(moment) } else { tape.read(moment) },
            )?;

        let budget = Some(report.budget().without_time());
        let mut records = self.records()[..course.shared].to_vec();
        let mut machine = match course.shared {
            0 => {
                Machine::create(origin, budget, if is_v1 { clock.now() } else { report.created() })?
            }
            _ => Machine::restore(records.iter().cloned())?,
        };
        let mut workers = Workers::new(machine.charter(), nodes, clock.clone())?;
        let (machine, workers, opening) = (&mut machine, &mut workers, Input::Open(budget));
        let is_whole = report.status() == Status::Completed;
        let divergence = match is_v1 {
            true => {
                v1::Player::new(v1_tape, course, report)
                    .play(machine, workers, &mut records, opening, &*clock)
                    .await?
            }
            false => {
                Player { machine, workers, records: &mut records, tape, course, is_whole }
                    .play(opening)
                    .await?
            }
        };
        Ok(match divergence {
            Some(divergence) => Replayed::Diverged(divergence),
            None => Replayed::Same(Box::new(Self::new(records)?)),
        })
    }
}
