//! One review, as a pure machine.

mod progress;
mod prompts;
mod replies;

use flyball_contracts::model::Request;
use flyball_contracts::{Fingerprint, Timestamp};
pub use progress::Progress;
use progress::Saved;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::is_bounded;
use crate::{Code, Context, Decision, Draft, History, Result};

const MAX_ID_CHARS: usize = 160;

/// How a model is asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// In one call.
    Direct,
    /// In two to four calls that are each simple, which suits small models.
    #[default]
    Staged,
}

/// One call of a review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The whole of a direct review.
    Direct,
    /// Which entries back a message.
    Sources,
    /// What it is for, if it is worth sending.
    Objective,
    /// Its wording.
    Message,
    /// When it expires, and when to look again.
    Timing,
}

/// What a review needs next.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::exhaustive_enums, reason = "a driver must handle both")]
pub enum Next {
    /// Send this to a model, and [accept](Review::accept) its reply.
    Ask(Stage, Request),
    /// The decision, which has passed every check.
    Done(Decision),
}

/// A review in the making. It has no clock and does no I/O, and an invalid reply is never repaired.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    method: Method,
    context: Context,
    history: History,
    progress: Progress,
    /// The stages that have been given a reply since it began or resumed.
    run: Vec<Stage>,
}

/// Why a walk through the stages has not reached a decision.
enum Stop {
    /// A stage needs a reply. The number says how many of the saved stages are still valid.
    Unanswered(usize, Stage, Box<Request>),
    Invalid(crate::Error),
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Self {
        Self::Invalid(error)
    }
}

impl Review {
    /// `model_settings` is any text that changes when the model or its settings do.
    ///
    /// Fails if the id is blank or has over 160 characters, or the context is too large.
    pub fn new(
        id: &str,
        method: Method,
        model_settings: &str,
        context: Context,
        history: History,
    ) -> Result<Self> {
        if !is_bounded(id, MAX_ID_CHARS) {
            return Code::ReviewIdInvalid.because("a review's id needs 1 to 160 characters");
        }
        context.check()?;
        let sources: Vec<_> = context.sources().collect();
        let binding = fingerprint(json!([
            id,
            method,
            model_settings,
            sources,
            context.knowledge_revision(),
            history
        ]));
        let progress = Progress::new(binding, context.reference_time);
        Ok(Self { method, context, history, progress, run: Vec::new() })
    }

    /// Goes on from saved progress, and reckons from its time. Progress that has expired, or is of
    /// another review, settings, knowledge or history, is passed over. Fails if it is malformed.
    pub fn resume(mut self, saved: Progress, now: Timestamp) -> Result<Self> {
        saved.check()?;
        if saved.binding == self.progress.binding && now < saved.expires_at {
            (self.context.reference_time, self.progress) = (saved.reference_time, saved);
        }
        Ok(self)
    }

    /// What to save after each reply.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The next call to make, or the decision. Fails once the progress has expired.
    pub fn next(&self, now: Timestamp) -> Result<Next> {
        match self.walk(now) {
            Ok(decision) => Ok(Next::Done(decision)),
            Err(Stop::Unanswered(_, stage, _)) if self.run.contains(&stage) => out_of_turn(),
            Err(Stop::Unanswered(_, stage, request)) => Ok(Next::Ask(stage, *request)),
            Err(Stop::Invalid(error)) => Err(error),
        }
    }

    /// Takes the text of the reply to the stage that was asked for. If that is invalid, this fails
    /// with the reason, and nothing is changed.
    pub fn accept(&mut self, stage: Stage, reply: &str, now: Timestamp) -> Result<()> {
        let (kept, request) = match self.walk(now) {
            Err(Stop::Unanswered(kept, due, request))
                if due == stage && !self.run.contains(&stage) =>
            {
                (kept, request)
            }
            Err(Stop::Invalid(error)) => return Err(error),
            _ => return out_of_turn(),
        };
        let (mut after, fingerprint) = (self.clone(), self.fingerprint_of(&request));
        after.progress.stages.truncate(kept);
        after.progress.stages.push(Saved {
            key: stage,
            fingerprint,
            reply: reply.to_owned(),
            accepted_at: now,
        });
        after.run.push(stage);
        if let Err(Stop::Invalid(error)) = after.walk(now) {
            return Err(error);
        }
        after.progress.check().map(|()| *self = after)
    }

    /// Decodes the saved replies from the first, which costs nothing, as far as they go.
    fn walk(&self, now: Timestamp) -> Result<Decision, Stop> {
        let Self { context, history, progress, .. } = self;
        if progress.expires_at <= now {
            Code::ProgressExpired.because::<()>("the review has taken over 24 hours")?;
        }
        let mut position = 0;
        let mut reply = |stage, request| {
            let holds = |saved: &&Saved| {
                saved.key == stage && saved.fingerprint == self.fingerprint_of(&request)
            };
            let saved = progress.stages.get(position).filter(holds);
            position += 1;
            saved.ok_or(Stop::Unanswered(position - 1, stage, Box::new(request)))
        };
        if self.method == Method::Direct {
            return Ok(Decision::parse(
                &reply(Stage::Direct, prompts::direct(context, history))?.reply,
                context,
            )?);
        }

        let chosen =
            replies::chosen(&reply(Stage::Sources, prompts::sources(context))?.reply, context)?;
        let objective = match chosen.is_empty() {
            true => None,
            false => replies::objective(
                &reply(Stage::Objective, prompts::objective(context, &chosen, history))?.reply,
            )?,
        };
        let wording = match objective {
            None => None,
            Some(aim) => Some(replies::message(
                &reply(Stage::Message, prompts::message(context, &chosen, &aim))?.reply,
            )?),
        };
        let request = prompts::timing(context, &chosen, wording.as_ref());
        let saved = reply(Stage::Timing, request.clone())?;
        let times @ [expires_at, reconsider_at] =
            replies::timing(&saved.reply, wording.is_some(), saved.accepted_at)?;
        if times.into_iter().flatten().any(|at| at <= now) {
            return Err(Stop::Unanswered(position - 1, Stage::Timing, Box::new(request)));
        }
        let sources = chosen.iter().map(|entry| entry.source().clone()).collect();
        let draft = wording.zip(expires_at).map(|((title, message), expires_at)| Draft {
            title,
            message,
            sources,
            expires_at,
        });
        let decision = Decision { draft, reason: None, reconsider_at };
        Ok(decision.check(context, now).map(|()| decision)?)
    }

    fn fingerprint_of(&self, request: &Request) -> String {
        fingerprint(json!([self.progress.binding, request]))
    }
}

fn fingerprint(mut value: Value) -> String {
    value.sort_all_objects();
    Fingerprint::of(value.to_string()).to_string()
}

fn out_of_turn<T>() -> Result<T> {
    Code::StageOrderInvalid.because("a stage is out of turn, or would run a second time")
}
