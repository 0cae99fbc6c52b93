//! Putting an escalation to a person, and passing each answer to whoever asked.

use flyball_contracts::{Finding, Payload, Severity};

use super::gates::Objection;
use super::lane::Phase;
use crate::machine::kernel::{Asker, OpenQuestion};
use crate::machine::record::LaneId;
use crate::machine::state::State;
use crate::{ChildState, Decision, Error, ErrorKind, Escalation, EventKind, Result, Topic};

impl State {
    /// Opens a question that belongs to no operation, and returns its id.
    pub(crate) fn ask(&mut self, lane: LaneId, name: &str, topic: Topic) -> String {
        let child = self.lanes[lane].child.as_ref().map(|child| &*child.path);
        let question = self.kernel.questions.draft(child, name, topic);
        let id = question.id.clone();
        self.kernel.ask(lane, Asker::Client, question);
        self.hear_kernel();
        id
    }

    pub(super) fn ask_for_ruling(&mut self, lane: LaneId, escalation: Escalation, by: Objection) {
        let Objection { by, findings, can_approve } = by;
        self.ask(lane, &by, Topic::Escalated { escalation, findings, can_approve });
        self.set_phase(lane, Phase::Asking);
    }

    pub(crate) fn check_answer(&self, id: &str, answer: &Payload) -> Result<()> {
        let Some(open) = self.kernel.questions.get(id) else {
            let open: Vec<_> =
                self.kernel.questions.iter().take(10).map(|it| it.question.id()).collect();
            let open = if open.is_empty() { "none".to_owned() } else { open.join(", ") };
            let why = format!(
                "run `{}` has no open question `{id}`; it may have been answered (open: {open})",
                self.run
            );
            return Err(Error::new(self.kind_of_late_answer(id), why));
        };
        let refuse = |why: &str| Err(Error::invalid(format!("question `{id}` {why}")));
        match (&open.question.topic, answer.parse()) {
            (Topic::Asked { .. }, _) => Ok(()),
            (_, Err(error)) => refuse(&format!("takes a Decision: {error}")),
            (
                Topic::Escalated { can_approve: false, .. } | Topic::InDoubt { .. },
                Ok(Decision::Approve),
            ) => refuse(
                "is about a fact, not a judgement, so it cannot be approved; retry or give up",
            ),
            (Topic::Escalated { .. }, Ok(Decision::Done(_))) => refuse(
                "is about a gate, not a call, so it takes no result; approve, retry or give up",
            ),
            _ => Ok(()),
        }
    }

    /// Tells an answer that lost a race from one with a wrong id.
    pub(crate) fn kind_of_late_answer(&self, id: &str) -> ErrorKind {
        if self.kernel.questions.was_asked(id) {
            ErrorKind::QuestionClosed
        } else {
            ErrorKind::InvalidInput
        }
    }

    pub(crate) fn answer(&mut self, id: &str, answer: &Payload, by: Option<&str>) -> Result<()> {
        let Some(OpenQuestion { node: lane, asker, question }) = self.kernel.questions.close(id)
        else {
            return Ok(());
        };
        if let (Asker::Operation(address), Topic::Asked { .. }) = (asker, &question.topic) {
            self.kernel.give(lane, address, answer, by);
            return Ok(());
        }
        let by = by.map(str::to_owned);
        self.emit(lane, EventKind::Answered { question: question.id, answer: answer.clone(), by });
        match (asker, question.topic) {
            (Asker::Operation(address), _) => self.kernel.decide(lane, address, answer.parse()?),
            (_, Topic::Escalated { escalation, .. }) => {
                self.decide(lane, escalation, answer.parse()?)?
            }
            _ => self.v1_answer(lane, id, answer)?,
        }
        Ok(())
    }

    fn decide(&mut self, lane: LaneId, escalation: Escalation, decision: Decision) -> Result<()> {
        match decision {
            Decision::Approve => self.advance(lane),
            Decision::GiveUp | Decision::Done(_) => {
                self.end(lane, ChildState::Escalated(escalation))
            }
            Decision::Retry(note) => {
                // An empty note makes no finding.
                self.lanes[lane].findings.extend(Finding::new(Severity::Info, note).ok());
                self.start_over(lane)
            }
        }
    }
}
