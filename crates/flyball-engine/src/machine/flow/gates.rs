//! Where a chain goes when a node run ends: on, back, or to a person.

use std::sync::Arc;

use flyball_contracts::{Finding, Fit, Payload, Ruling, Spend, Verdict};

use super::lane::Phase;
use crate::graph::{Rule, position_of};
use crate::machine::record::{Exit, LaneId, MAIN};
use crate::machine::state::State;
use crate::{Cause, ChildState, Escalation, EventKind, Fault, FaultKind, OnEscalation, Result};

/// A node that takes its worker down must not go on to take all the others.
const MAX_LOSSES: u32 = 3;

/// A ruling that keeps a chain from going on. The chain is at the gate whose retries apply.
pub(crate) struct Objection {
    /// The gate, or the step that reopened the child.
    pub(crate) by: Arc<str>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) can_approve: bool,
}

impl State {
    /// Moves a chain to a position, or past it if the stage there is skipped.
    pub(crate) fn enter(&mut self, lane: LaneId, mut position: usize) -> Result<()> {
        self.drop_node_run(lane);
        while let Some(stage) = self.chain(lane).get(position).filter(|stage| stage.skipped) {
            self.emit(lane, EventKind::Skipped { step: stage.name.clone() });
            position += 1;
        }
        self.lanes[lane].position = position;
        match self.chain(lane).get(position) {
            None => self.end(lane, ChildState::Done),
            Some(stage) if !stage.children().is_empty() => self.fan_out(lane),
            Some(_) => {
                self.set_phase(lane, Phase::Ready);
                Ok(())
            }
        }
    }

    pub(crate) fn advance(&mut self, lane: LaneId) -> Result<()> {
        self.enter(lane, self.lanes[lane].position + 1)
    }

    pub(crate) fn exit(&mut self, lane: LaneId, exit: &Exit) -> Result<()> {
        self.cut_off(lane);
        match exit {
            Exit::Returned(output) => self.finish(lane, output),
            Exit::Failed(kind, message) => self.fail(lane, *kind, message),
            Exit::Escalated(cause) => {
                let escalation = self.escalation(lane, &self.stage(lane).name.clone(), *cause);
                self.halt(lane, escalation)
            }
            Exit::Lost => self.lose(lane),
            Exit::Reopened { child, findings, note } => self.reopen(lane, child, findings, note),
            Exit::Parked(held_back) | Exit::ParkedEarly(held_back) => {
                self.emit(lane, EventKind::Parked { held_back: *held_back });
                let node = self.lanes[lane].node();
                node.was_parked_early = matches!(exit, Exit::ParkedEarly(_));
                let has_news = node.has_news;
                self.set_phase(
                    lane,
                    if has_news { Phase::Ready } else { Phase::Parked(*held_back) },
                );
                Ok(())
            }
        }
    }

    fn finish(&mut self, id: LaneId, output: &Payload) -> Result<()> {
        let (step, rule) = (self.stage(id).name.clone(), self.stage(id).rule());
        let lane = &mut self.lanes[id];
        lane.steps[lane.position].output = Some(output.clone());
        let cost = lane.node().spend;
        self.emit(id, EventKind::Finished { step: step.clone(), output: output.clone(), cost });
        let Some(rule) = rule else { return self.advance(id) };

        let verdict: Verdict = output.parse()?;
        let (ruling, findings) = (verdict.ruling(), verdict.findings().to_vec());
        self.emit(id, EventKind::Ruled { gate: step.clone(), ruling, findings: findings.clone() });
        if rule == Rule::Advisory {
            self.lanes[id].findings.extend(findings);
            return self.advance(id);
        }
        if ruling.clears() {
            return self.advance(id);
        }
        self.lanes[id].findings.extend(findings.iter().cloned());
        let can_approve = ruling == Ruling::Escalate || rule != Rule::Binding;
        let objection = Objection { by: step, findings, can_approve };
        match ruling {
            Ruling::Escalate => self.escalate(id, Cause::Asked, objection),
            _ if verdict.skips_retries() => self.escalate(id, Cause::NoProgress, objection),
            _ => self.block(id, objection),
        }
    }

    pub(crate) fn block(&mut self, lane: LaneId, objection: Objection) -> Result<()> {
        if self.kernel.ledger.fit(self.lanes[lane].account, Spend::ZERO) == Fit::Never {
            let escalation = self.escalation(lane, &objection.by, Cause::OutOfSlice);
            return self.halt(lane, escalation);
        }
        let (from, max) = self.retry_point(lane);
        let retries = &mut self.lanes[lane].steps[from].retries;
        if *retries >= max {
            return self.escalate(lane, Cause::OutOfRetries, objection);
        }
        *retries += 1;
        let (iteration, findings) = (self.lanes[lane].iteration(), self.lanes[lane].findings.len());
        self.emit(lane, EventKind::Retried { gate: objection.by, iteration, findings });
        self.enter(lane, from)
    }

    /// Where the chain's gate sends work back to, and how often. Without a retry it is itself.
    fn retry_point(&self, lane: LaneId) -> (usize, u32) {
        let retry = self.stage(lane).retry();
        let point = retry.and_then(|to| Some((position_of(self.chain(lane), &to.from)?, to.max)));
        point.unwrap_or((self.lanes[lane].position, 0))
    }

    /// Sends the work back with all of the gate's retries restored.
    pub(crate) fn start_over(&mut self, lane: LaneId) -> Result<()> {
        let (from, _) = self.retry_point(lane);
        self.lanes[lane].steps[from].retries = 0;
        self.enter(lane, from)
    }

    /// Resumes a main chain that halted.
    pub(crate) fn go_on_from(&mut self, cause: Cause) -> Result<()> {
        if cause != Cause::Overrun {
            return self.start_over(MAIN);
        }
        self.lanes[MAIN].node().overrun = false;
        self.set_phase(MAIN, Phase::Ready);
        Ok(())
    }

    fn escalate(&mut self, lane: LaneId, cause: Cause, objection: Objection) -> Result<()> {
        self.drop_node_run(lane);
        let escalation = self.escalation(lane, &objection.by, cause);
        match self.graph.0.on_escalation {
            OnEscalation::Halt => self.halt(lane, escalation),
            OnEscalation::GiveUp => self.end(lane, ChildState::Escalated(escalation)),
            OnEscalation::Ask => {
                self.ask_for_ruling(lane, escalation, objection);
                Ok(())
            }
        }
    }

    fn escalation(&mut self, lane: LaneId, step: &str, cause: Cause) -> Escalation {
        let escalation = Escalation { step: step.to_owned(), cause };
        self.emit(lane, EventKind::Escalated { escalation: escalation.clone() });
        escalation
    }

    /// Ends a child, or stops the main chain until a resume.
    fn halt(&mut self, lane: LaneId, escalation: Escalation) -> Result<()> {
        if lane != MAIN {
            return self.end(lane, ChildState::Escalated(escalation));
        }
        self.set_phase(MAIN, Phase::Halted(escalation));
        Ok(())
    }

    fn lose(&mut self, lane: LaneId) -> Result<()> {
        self.emit(lane, EventKind::Lost { step: self.stage(lane).name.clone() });
        let node = self.lanes[lane].node();
        node.losses = (node.losses + 1) % MAX_LOSSES;
        if node.losses == 0 {
            let why = format!("{MAX_LOSSES} workers in a row stopped answering while they ran it");
            return self.fail(lane, FaultKind::Unavailable, &why);
        }
        self.set_phase(lane, Phase::Ready);
        Ok(())
    }

    /// Whether a resume tries the node again after such a fault. Otherwise the fault ends its child.
    pub(crate) fn stalls(&self, lane: LaneId, kind: FaultKind) -> bool {
        lane == MAIN || !matches!(kind, FaultKind::Executor | FaultKind::Contract)
    }

    /// Forgets a node run that is over, and withdraws the questions that it left open.
    pub(crate) fn drop_node_run(&mut self, lane: LaneId) {
        self.kernel.close(lane);
        self.hear_kernel();
        let records = self.lanes[lane].node.take().and_then(|node| node.v1);
        for question in records.iter().flat_map(|records| records.questions()) {
            self.kernel.questions.close(question);
        }
    }

    fn fail(&mut self, lane: LaneId, kind: FaultKind, message: &str) -> Result<()> {
        let fault =
            Fault { step: self.stage(lane).name.to_string(), kind, message: message.into() };
        self.emit(lane, EventKind::Failed { fault: fault.clone() });
        if !self.stalls(lane, kind) {
            return self.end(lane, ChildState::Error(fault));
        }
        if let (FaultKind::Executor | FaultKind::Unavailable, Some(records)) =
            (kind, &mut self.lanes[lane].node().v1)
        {
            records.fail();
        }
        self.set_phase(lane, Phase::Stalled(fault));
        Ok(())
    }
}
