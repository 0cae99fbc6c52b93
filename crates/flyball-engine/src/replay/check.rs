//! Checking that new code can go on with a run that is under way.

use std::fmt;
use std::sync::Arc;

use flyball_contracts::Clock;

use crate::machine::message::Body;
use crate::machine::record::{Exit, LaneId};
use crate::machine::{Machine, Workers};
use crate::node::Mode;
use crate::{Fault, FaultKind, Nodes, Recording, Result};

/// A run that some code would break. It displays as the run, the place and the reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IncompatibleRun {
    run: String,
    step: Option<String>,
    reason: String,
}

impl IncompatibleRun {
    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run
    }

    /// The step that could not go on, as `step` or `child:step`. `None` if no step could begin.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// What differs, and the cure.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The first way in which `nodes` break a run. One that cannot be read is broken too.
    pub(crate) async fn find(
        run: &str,
        machine: Result<Machine>,
        nodes: &Nodes<'_>,
        clock: Arc<dyn Clock>,
    ) -> Option<Self> {
        let found = async {
            let mut machine = machine?;
            drop(machine.catch_up(Vec::new(), false)?);
            let mut workers = Workers::new(machine.charter(), nodes, clock)?;
            workers.mode = Mode::Check;
            for (lane, fault) in machine.unfinished() {
                if let Some(reason) = try_node(&mut machine, &mut workers, lane, fault).await? {
                    let (child, step) =
                        (&machine.state.lanes[lane].child, &machine.state.stage(lane).name);
                    let step =
                        child.as_ref().map_or(step.to_string(), |it| format!("{}:{step}", it.path));
                    return Ok(Some((Some(step), reason)));
                }
            }
            Result::<_>::Ok(None)
        };
        let (step, reason) = found.await.unwrap_or_else(|error| Some((None, error.to_string())))?;
        Some(Self { run: run.to_owned(), step, reason })
    }
}

/// Why a node could not go on, if it could not. `fault` is what has stopped it already.
async fn try_node(
    machine: &mut Machine,
    workers: &mut Workers<'_>,
    lane: LaneId,
    fault: Option<Fault>,
) -> Result<Option<String>> {
    machine.start_dry(lane)?.orders.into_iter().for_each(|order| workers.obey(order));
    let (ticket, exit) = loop {
        let message = workers.next().await;
        match message.body {
            Body::Exit(exit) => break (message.ticket, exit),
            _ => machine.v1_reply_dry(message)?.into_iter().for_each(|order| workers.obey(order)),
        }
    };
    if let Some(mismatch) = workers.take_findings(ticket).0 {
        return Ok(Some(mismatch.why));
    }
    let gone = |what, name| format!("{what} `{name}` is recorded, and is no longer made");
    Ok(match (exit, machine.v1_left_out(ticket)) {
        // It fails as it did under the old code, which is no fault of the new.
        (Exit::Failed(kind, _), _) if kind != FaultKind::ChangedCall && fault.is_some() => None,
        (Exit::Failed(_, why), _) => Some(why),
        (_, (Some(call), _)) => Some(gone("call", call)),
        (_, (_, question)) => question.map(|question| gone("question", question)),
    })
}

impl fmt::Display for IncompatibleRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.step.as_ref().map(|step| format!(", at {step}")).unwrap_or_default();
        write!(f, "run `{}`{step}: {}", self.run, self.reason)
    }
}

impl Recording {
    /// Says why these nodes could not go on with the run, as [`Engine::check`](crate::Engine::check)
    /// does. A run that is over cannot be broken.
    pub async fn check(
        &self,
        nodes: &Nodes<'_>,
        clock: impl Clock + 'static,
    ) -> Option<IncompatibleRun> {
        if self.report().status().is_final() {
            return None;
        }
        let machine = Machine::restore(self.records().iter().cloned());
        IncompatibleRun::find(self.report().id(), machine, nodes, Arc::new(clock)).await
    }
}
