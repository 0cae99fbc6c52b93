//! The messages so far, and asking the model for the next.
//!
//! A conversation only grows at its end, so each request starts with the one before and a provider can
//! cache it. When it is full it is not trimmed, which would spoil that on every turn. The model sums it
//! up, and a new one starts from the summary.

use std::time::Duration;

use flyball_contracts::model::{Finish, Message, Model, Reply, Request};
use flyball_contracts::{Spend, ToolSpec};
use flyball_engine::{Call, Context, OnChange, ok};
use serde::{Deserialize, Serialize};

use crate::text::clip;
use crate::{Error, ErrorKind};

const LOW_ON_MONEY: &str = "The budget is nearly used up, and this may be your last turn but one. \
    Finish with what you have, and say what is left undone.";
const MORE_MONEY: &str = "The budget has been raised, so there is no longer any need to hurry.";
const SUM_UP: &str = "This conversation is about to be replaced by your summary of it. Call no tool. \
    Write what you have found out, what you have done, what failed and why, and what is left to do. \
    Keep exact names, paths and numbers.";

/// Code takes about this many bytes for a token, and prose more.
const BYTES_A_TOKEN: u64 = 3;
/// A count of fewer tokens than this allows has left something out, as Ollama's does.
const MAX_BYTES_A_TOKEN: u64 = 12;
/// Summing up fewer turns than this would gain less than it costs.
const MIN_TURNS_TO_SUM_UP: u32 = 3;
const MIN_ROOM_TOKENS: u64 = 500;
const MIN_LINE_BYTES: usize = 200;

/// How the model is asked.
#[derive(Clone)]
pub(crate) struct Settings<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) instructions: Option<String>,
    pub(crate) answer_tokens: u32,
    pub(crate) compact_at: u32,
    pub(crate) on_change: OnChange,
    pub(crate) patience: Option<Duration>,
}

/// What the model can take. It is recorded, so that a resume with another model, or a newer list of
/// models, sums the conversation up at the same turns.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Limits {
    /// How many tokens a conversation may have before it is summed up.
    room: u64,
    /// The cap on a reply.
    cap: u32,
}

pub(crate) struct Conversation<'a> {
    settings: &'a Settings<'a>,
    cx: &'a Context,
    /// What the names of its calls start with.
    prefix: &'a str,
    prompt: &'a str,
    tools: Vec<ToolSpec>,
    limits: Limits,
    request: Request,
    /// The size of its messages.
    bytes: u64,
    /// How many of the messages were in the last request that was answered.
    answered: usize,
    /// The size of that request and its reply.
    tokens: u64,
    /// How many requests have been answered since the last summary.
    turns: u32,
    summary: String,
    knows_money_is_low: bool,
}

impl<'a> Conversation<'a> {
    pub(crate) async fn open(
        settings: &'a Settings<'a>,
        cx: &'a Context,
        prefix: &'a str,
        prompt: &'a str,
        tools: Vec<ToolSpec>,
    ) -> Result<Self, Error> {
        let profile = settings.model.profile();
        // A quarter is kept for the results of one turn.
        let fits = profile.context_tokens().saturating_sub(profile.max_output_tokens()) / 4 * 3;
        let limits = Limits {
            room: u64::from(fits.min(settings.compact_at)).max(MIN_ROOM_TOKENS),
            cap: profile.cap_for(settings.answer_tokens),
        };
        let call = Call::new(format!("{prefix}limits")).on_change(settings.on_change);
        let limits = cx.call(call, &(), Spend::ZERO, async |permit| {
            permit.charge(Spend::ZERO);
            ok(limits)
        });
        let mut conversation = Self {
            settings,
            cx,
            prefix,
            prompt,
            tools,
            limits: limits.await?,
            request: Request::new("", 1),
            bytes: 0,
            answered: 0,
            tokens: 0,
            turns: 0,
            summary: String::new(),
            knows_money_is_low: false,
        };
        conversation.restart(prompt.to_owned());
        Ok(conversation)
    }

    /// How many bytes the results of one turn may have in all.
    pub(crate) fn room_for_results(&self) -> usize {
        usize::try_from(self.limits.room / 3 * BYTES_A_TOKEN).unwrap_or(usize::MAX)
    }

    pub(crate) fn push(&mut self, message: Message) {
        self.bytes += as_text(&message).len() as u64;
        self.change(|request| request.with_message(message));
    }

    /// The model's next reply, which is not yet part of the conversation. `None` says that the request
    /// was too long, and has been made shorter.
    pub(crate) async fn ask(&mut self, turn: u32) -> Result<Option<Reply>, Error> {
        if self.tokens > self.limits.room && self.turns >= MIN_TURNS_TO_SUM_UP {
            self.compact(turn).await?;
        }
        let cap = self.limits.cap.min(self.settings.model.profile().max_output_tokens());
        self.change(|request| request.with_max_output_tokens(cap));
        let reply = self.complete(&format!("turn {turn}")).await?;
        match reply.finish() {
            Finish::ContextFull => return self.shrink(turn).await.map(|()| None),
            Finish::CutOff => self.limits.cap = self.limits.cap.saturating_mul(2),
            _ => {}
        }
        let counted = reply.usage().filter(|it| it.input() >= self.bytes / MAX_BYTES_A_TOKEN);
        self.tokens = counted.map_or(self.bytes / BYTES_A_TOKEN, |usage| usage.total());
        (self.answered, self.turns) = (self.request.messages().len(), self.turns + 1);
        Ok(Some(reply))
    }

    /// Tells the model when the money is nearly gone, and again if more has come.
    async fn complete(&mut self, name: &str) -> Result<Reply, Error> {
        let (cx, model) = (self.cx, self.settings.model);
        let usual = self.call(name).with_room_for(if self.knows_money_is_low { 0 } else { 1 });
        if let Some(reply) = cx.try_complete(usual, model, &self.request).await? {
            return Ok(reply);
        }
        if std::mem::take(&mut self.knows_money_is_low) {
            self.push(Message::User(MORE_MONEY.to_owned()));
        } else {
            let warned = self.request.clone().with_message(Message::User(LOW_ON_MONEY.to_owned()));
            let call = self.call(&format!("{name}, low on money"));
            if let Some(reply) = cx.try_complete(call, model, &warned).await? {
                (self.request, self.knows_money_is_low) = (warned, true);
                return Ok(reply);
            }
        }
        // No request fits. So this one stops the run, and is sent only once the budget has been raised.
        let call = self.call(&format!("{name}, at the limit"));
        Ok(cx.complete(call, model, &self.request).await?)
    }

    /// The server has less room than was thought.
    async fn shrink(&mut self, turn: u32) -> Result<(), Error> {
        if self.turns == 0 && self.bytes <= self.prompt.len() as u64 {
            let why = "the model has too small a context for this prompt; shorten it";
            return Err(Error::new(ErrorKind::ContextFull, why));
        }
        let sent = self.bytes / BYTES_A_TOKEN;
        self.limits.room = (self.limits.room.min(sent) / 2).max(MIN_ROOM_TOKENS);
        if self.turns > 0 {
            return self.compact(turn).await;
        }
        self.summary.clear();
        self.restart(self.prompt.to_owned());
        Ok(())
    }

    /// Sums up all that the model has answered. The latest turn is carried over as it is, but as text,
    /// since a provider may refuse signed reasoning in another conversation.
    async fn compact(&mut self, turn: u32) -> Result<(), Error> {
        let (old, latest) = self.request.messages().split_at(self.answered);
        let room = self.room_for_results();
        let latest = clip(latest.iter().map(as_text).collect::<Vec<_>>().join("\n"), room);
        if let [Message::User(first), rest @ ..] = old
            && !rest.is_empty()
        {
            let messages = rest.iter().cloned().chain([Message::User(SUM_UP.to_owned())]);
            let request = messages.fold(self.opening(first.clone()), Request::with_message);
            let call = self.call(&format!("summary before turn {turn}"));
            let reply = self.cx.complete(call, self.settings.model, &request).await?;
            let has_answered = matches!(reply.finish(), Finish::Complete | Finish::CutOff);
            self.summary = match has_answered && !reply.text().trim().is_empty() {
                true => clip(reply.text().to_owned(), room),
                // The model must not forget what it has done, so an abridged record stands in.
                false => {
                    let lines = rest
                        .iter()
                        .map(|it| clip(as_text(it), (room / rest.len()).max(MIN_LINE_BYTES)));
                    clip(lines.fold(self.summary.clone(), |all, line| all + "\n" + &line), room)
                }
            };
        }
        let (prompt, summary) = (self.prompt, &self.summary);
        self.restart(format!(
            "{prompt}\n\n## Your summary of the work so far\n{summary}\n\n## Your last turn, and its results\n{latest}"
        ));
        Ok(())
    }

    fn restart(&mut self, first: String) {
        (self.answered, self.tokens, self.turns, self.knows_money_is_low) = Default::default();
        self.bytes = first.len() as u64;
        self.request = self.opening(first);
    }

    fn opening(&self, first: String) -> Request {
        let request = Request::new(first, self.request.max_output_tokens());
        let request = self.tools.iter().cloned().fold(request, Request::with_tool);
        match &self.settings.instructions {
            Some(instructions) => request.with_system(instructions),
            None => request,
        }
    }

    fn change(&mut self, change: impl FnOnce(Request) -> Request) {
        self.request = change(std::mem::replace(&mut self.request, Request::new("", 1)));
    }

    fn call(&self, name: &str) -> Call {
        let call = Call::new(format!("{}{name}", self.prefix)).on_change(self.settings.on_change);
        match self.settings.patience {
            Some(patience) => call.patience(patience),
            None => call,
        }
    }
}

fn as_text(message: &Message) -> String {
    match message {
        Message::Assistant(reply) => {
            let calls = reply.tool_calls().iter();
            let calls =
                calls.map(|call| format!("\nYou called {} {}", call.name(), call.arguments()));
            calls.fold(reply.text().to_owned(), |text, call| text + &call)
        }
        Message::User(text) | Message::ToolResult { content: text, .. } => text.clone(),
        _ => String::new(),
    }
}
