//! Opening, answering and withdrawing questions.

use flyball_contracts::{Finding, Payload, Severity};

use super::flow::gates::Objection;
use super::flow::lane::{AskRecord, CallState, Doubt, Phase};
use super::flow::state::State;
use super::record::{LaneId, Slot};
use crate::{ChildState, Decision, Error, Escalation, EventKind, Question, Result, Topic};

#[derive(Debug)]
pub(crate) struct OpenQuestion {
    pub(crate) lane: LaneId,
    /// The node's question or call; none for an escalation.
    slot: Option<Slot>,
    pub(crate) question: Question,
}

impl State {
    fn new_question_id(&mut self, lane: LaneId, name: &str) -> String {
        let stem = match &self.lanes[lane].child {
            Some(child) => format!("{}:{name}", child.id),
            None => name.to_owned(),
        };
        let count = self.question_counts.entry(stem.clone()).or_default();
        *count += 1;
        format!("{stem}:{count}")
    }

    fn open_question(&mut self, lane: LaneId, slot: Option<&Slot>, question: Question) {
        self.emit(lane, EventKind::Asked { question: question.clone() });
        let open = OpenQuestion { lane, slot: slot.cloned(), question };
        self.questions.insert(open.question.id.clone(), open);
    }

    fn question(&self, lane: LaneId, id: &str, topic: Topic) -> Question {
        let child = self.lanes[lane].child.as_ref().map(|child| child.id.to_string());
        Question { id: id.to_owned(), child, topic, refusal: None }
    }

    pub(crate) fn ask(&mut self, lane: LaneId, slot: &Slot, prompt: &Payload) {
        let id = self.new_question_id(lane, &slot.0);
        let topic = Topic::Asked { name: slot.0.clone(), prompt: prompt.clone() };
        self.open_question(lane, Some(slot), self.question(lane, &id, topic));
        let node = self.lanes[lane].node();
        node.progress = self.position;
        let ask = AskRecord { question: id, prompt: prompt.clone(), answer: None };
        node.asks.insert(slot.clone(), ask);
    }

    pub(crate) fn withdraw(&mut self, lane: LaneId, slot: &Slot) {
        if let Some(ask) = self.lanes[lane].node().asks.remove(slot) {
            self.questions.remove(&ask.question);
        }
    }

    pub(crate) fn refuse(&mut self, lane: LaneId, slot: &Slot, reason: &str) {
        let Some(ask) = self.lanes[lane].node().asks.get_mut(slot) else { return };
        ask.answer = None;
        let id = ask.question.clone();
        let topic = Topic::Asked { name: slot.0.clone(), prompt: ask.prompt.clone() };
        let question = Question { refusal: Some(reason.into()), ..self.question(lane, &id, topic) };
        self.open_question(lane, Some(slot), question);
    }

    pub(crate) fn doubt(&mut self, lane: LaneId, slot: &Slot) {
        let id = self.new_question_id(lane, &slot.0);
        let question = self.question(lane, &id, Topic::InDoubt { call: slot.0.clone() });
        self.open_question(lane, Some(slot), question);
        self.lanes[lane].node().progress = self.position;
        self.set_doubt(lane, slot, Doubt::Asked(id));
    }

    fn set_doubt(&mut self, lane: LaneId, slot: &Slot, doubt: Doubt) {
        if let Some(call) = self.lanes[lane].node().calls.get_mut(slot) {
            call.state = CallState::InDoubt(doubt);
        }
    }

    pub(crate) fn ask_for_ruling(&mut self, lane: LaneId, escalation: Escalation, by: Objection) {
        let id = self.new_question_id(lane, &by.by);
        let Objection { findings, can_approve, .. } = by;
        let topic = Topic::Escalated { escalation, findings, can_approve };
        self.open_question(lane, None, self.question(lane, &id, topic));
        self.set_phase(lane, Phase::Asking);
    }

    pub(crate) fn check_answer(&self, id: &str, answer: &Payload) -> Result<()> {
        let Some(open) = self.questions.get(id) else {
            let open: Vec<_> = self.questions.keys().take(10).map(String::as_str).collect();
            let open = if open.is_empty() { "none".to_owned() } else { open.join(", ") };
            return Err(Error::invalid(format!(
                "run `{}` has no open question `{id}`; it may have been answered (open: {open})",
                self.run
            )));
        };
        let can_approve = match open.question.topic {
            Topic::Asked { .. } => return Ok(()),
            Topic::Escalated { can_approve, .. } => can_approve,
            Topic::InDoubt { .. } => false,
        };
        match answer.parse() {
            Ok(Decision::Approve) if !can_approve => Err(Error::invalid(format!(
                "question `{id}` is about a fact, not a judgement, so it cannot be approved; \
                 retry or give up"
            ))),
            Ok(_) => Ok(()),
            Err(error) => Err(Error::invalid(format!("question `{id}` takes a Decision: {error}"))),
        }
    }

    pub(crate) fn answer(&mut self, id: &str, answer: &Payload) -> Result<()> {
        let Some(OpenQuestion { lane, slot, question }) = self.questions.remove(id) else {
            return Ok(());
        };
        self.emit(lane, EventKind::Answered { question: question.id, answer: answer.clone() });
        match (question.topic, slot) {
            (Topic::Escalated { escalation, .. }, _) => {
                return self.decide(lane, escalation, answer.parse()?);
            }
            (Topic::InDoubt { .. }, Some(slot)) => {
                let gives_up = answer.parse::<Decision>()? == Decision::GiveUp;
                self.set_doubt(lane, &slot, if gives_up { Doubt::GiveUp } else { Doubt::Retry });
            }
            (_, slot) => {
                if let Some(ask) = slot.and_then(|slot| self.lanes[lane].node().asks.get_mut(&slot))
                {
                    ask.answer = Some(answer.clone());
                }
            }
        }
        self.wake(lane);
        Ok(())
    }

    fn decide(&mut self, lane: LaneId, escalation: Escalation, decision: Decision) -> Result<()> {
        match decision {
            Decision::Approve => self.advance(lane),
            Decision::GiveUp => self.end(lane, ChildState::Escalated(escalation)),
            Decision::Retry(note) => {
                // An empty note makes no finding.
                self.lanes[lane].findings.extend(Finding::new(Severity::Info, note).ok());
                self.start_over(lane)
            }
        }
    }

    /// Forgets a node run that is over, and withdraws the questions that it left open.
    pub(crate) fn drop_node_run(&mut self, lane: LaneId) {
        let Some(node) = self.lanes[lane].node.take() else { return };
        for ask in node.asks.values() {
            self.questions.remove(&ask.question);
        }
        for call in node.calls.values() {
            if let CallState::InDoubt(Doubt::Asked(question)) = &call.state {
                self.questions.remove(question);
            }
        }
    }
}
