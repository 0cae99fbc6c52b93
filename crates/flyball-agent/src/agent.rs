//! The loop: ask the model, run the tools that it calls, and repeat.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::model::{Finish, Message, Model, Reply, ToolCall};
use flyball_contracts::{Budget, ToolSpec};
use flyball_engine::{Context, OnChange};
use futures_util::FutureExt;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::conversation::{Conversation, Settings};
use crate::progress::Progress;
use crate::text::clip;
use crate::tool::{Outcome, Tool, parse};
use crate::{Error, ErrorKind};

const FINAL_ANSWER: &str = "final_answer";
const CUT_OFF: &str = "the reply was cut off, so nothing was done; work in smaller steps";
const MAX_CALLS_IN_A_TURN: usize = 32;
const MIN_RESULT_BYTES: usize = 200;
const MAX_QUOTED_BYTES: usize = 500;

/// A model with tools. It holds nothing of a conversation, so one can serve any number of runs.
#[derive(Clone)]
#[must_use]
pub struct Agent<'a> {
    settings: Settings<'a>,
    tools: Vec<Tool<'a>>,
    max_turns: u32,
    max_failures: u32,
    max_parallel: usize,
    max_result_bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
struct FinalAnswer<T> {
    answer: T,
}

#[derive(Deserialize, JsonSchema)]
struct Delegation {
    /// What is to be done, with all that is needed for it. Nothing else is passed on.
    task: String,
}

impl<'a> Agent<'a> {
    /// An agent with no instructions and no tools yet.
    pub fn new(model: &'a dyn Model) -> Self {
        Self {
            settings: Settings {
                model,
                instructions: None,
                answer_tokens: 8192,
                compact_at: 100_000,
                on_change: OnChange::Stop,
                patience: None,
            },
            tools: Vec::new(),
            max_turns: 100,
            max_failures: 4,
            max_parallel: 8,
            max_result_bytes: 20_000,
        }
    }

    /// Sets the system prompt.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.settings.instructions = Some(instructions.into());
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool<'a>) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool<'a>>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Sets the maximum number of requests to the model, not counting those that summarize the
    /// conversation. The default is 100.
    pub fn max_turns(self, max_turns: u32) -> Self {
        Self { max_turns, ..self }
    }

    /// Sets how many turns in a row may consist only of failures before the agent gives up. Each failure is
    /// reported to the model. The default is 4.
    pub fn max_failures(self, max_failures: u32) -> Self {
        Self { max_failures, ..self }
    }

    /// Sets how many calls of one turn run at once. With 1 they run in the model's order. The default is 8.
    pub fn max_parallel(self, calls: usize) -> Self {
        Self { max_parallel: calls.max(1), ..self }
    }

    /// Sets how much of one result the model is shown. The default is 20,000 bytes. It is less where
    /// the results of a turn would not otherwise fit the model's context.
    pub fn max_result_bytes(self, max_result_bytes: usize) -> Self {
        Self { max_result_bytes, ..self }
    }

    /// Sets how long a reply is expected to be, and so what each turn reserves. The default is 8,192
    /// tokens. Room is added for a model that thinks, and the cap doubles whenever a reply is cut off.
    pub fn answer_tokens(mut self, tokens: u32) -> Self {
        self.settings.answer_tokens = tokens.max(1);
        self
    }

    /// Sets how many tokens the conversation may have before the model sums it up. The default is
    /// 100,000. It is less for a model whose context is too small for that.
    pub fn compact_at(mut self, tokens: u32) -> Self {
        self.settings.compact_at = tokens;
        self
    }

    /// Says what to do with a recorded reply if its request has changed, as when a run is resumed by code
    /// with other instructions. By default the run stops.
    pub fn on_change(mut self, on_change: OnChange) -> Self {
        self.settings.on_change = on_change;
        self
    }

    /// Says how long a turn may [wait](flyball_engine::Call::patience) for an outage of the model to end.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = Some(patience);
        self
    }

    /// Works on the prompt until the model calls no tool, and returns what it says then.
    ///
    /// If the next turn does not fit the run's budget, or a person must answer a question, this does not
    /// return. The run stops instead, and continues from that point when it is resumed. If several agents
    /// run concurrently, give each its own [scope](Context::scope).
    pub async fn run(&self, cx: &Context, prompt: impl AsRef<str>) -> Result<String, Error> {
        self.run_as(cx, "", prompt.as_ref()).await
    }

    /// Like [`Agent::run`], but returns a `T`, which the model supplies by calling a tool named `final_answer`.
    pub async fn run_typed<T: DeserializeOwned + JsonSchema>(
        &self,
        cx: &Context,
        prompt: impl AsRef<str>,
    ) -> Result<T, Error> {
        // A sound answer ends the loop, so this tool runs only if it is called beside others.
        let description = "Gives your answer, and ends the work.";
        let tool = Tool::typed::<FinalAnswer<T>>(FINAL_ANSWER.into(), description.into(), |_| {
            async { Ok(Err("call this alone, once you have read the other results".into())) }
                .boxed()
        });
        let answer_in = |reply: &Reply| match reply.tool_calls() {
            [call] if call.name() == FINAL_ANSWER => {
                parse::<FinalAnswer<T>>(call.arguments()).ok().map(|it| it.answer)
            }
            _ => None,
        };
        self.clone().tool(tool).converse(cx, "", prompt.as_ref(), answer_in).await
    }

    /// Turns this agent into a tool for another agent, which passes it a task as text and receives its answer.
    ///
    /// Each task has a conversation of its own, in a [scope](Context::scope) with this budget. If this
    /// agent exhausts that budget or stops making progress, the calling agent is told so.
    pub fn into_tool(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        budget: impl Into<Budget>,
    ) -> Tool<'a> {
        let (agent, budget) = (Arc::new(self), budget.into());
        Tool::typed::<Delegation>(name.into(), description.into(), move |invocation| {
            let agent = agent.clone();
            async move {
                let task = match parse(&invocation.arguments) {
                    Ok(Delegation { task }) => task,
                    Err(flaw) => return Ok(Err(flaw)),
                };
                let (agent, task, prefix) = (&agent, &task, &format!("{}: ", invocation.label));
                let work = |cx: Context| async move {
                    match agent.run_as(&cx, prefix, task).await {
                        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
                        ended => Ok(ended.map_err(|error| error.to_string())),
                    }
                };
                Ok(invocation.cx.scope(&invocation.label, budget, work).await?)
            }
            .boxed()
        })
    }

    async fn run_as(&self, cx: &Context, prefix: &str, prompt: &str) -> Result<String, Error> {
        let answer_in =
            |reply: &Reply| reply.tool_calls().is_empty().then(|| reply.text().to_owned());
        self.converse(cx, prefix, prompt, answer_in).await
    }

    async fn converse<T>(
        &self,
        cx: &Context,
        prefix: &str,
        prompt: &str,
        answer_in: impl Fn(&Reply) -> Option<T>,
    ) -> Result<T, Error> {
        let tools = self.specs()?;
        let mut conversation =
            Conversation::open(&self.settings, cx, prefix, prompt, tools).await?;
        let mut progress = Progress::new(self.max_failures);
        for turn in 1..=self.max_turns {
            let Some(reply) = conversation.ask(turn).await? else {
                progress.note_failure("the request did not fit its context")?;
                continue;
            };
            let said = || clip(reply.text().to_owned(), MAX_QUOTED_BYTES);
            let flaw = match reply.finish() {
                Finish::Complete => match answer_in(&reply) {
                    Some(answer) => return Ok(answer),
                    None if reply.tool_calls().is_empty() => {
                        Some("there is no answer until you call `final_answer`")
                    }
                    None => None,
                },
                Finish::CutOff => Some(CUT_OFF),
                _ => {
                    let why = format!("the model declined: {}", said());
                    return Err(Error::new(ErrorKind::Refused, why));
                }
            };
            if let Some(flaw) = flaw {
                progress.note_failure(flaw)?;
                conversation.push(Message::Assistant(Reply::new(said())));
                conversation.push(Message::User(format!("Error: {flaw}")));
                continue;
            }

            let (calls, room) = (reply.tool_calls(), conversation.room_for_results());
            let outcomes = self.call_tools(cx, turn, calls, room).await?;
            progress.note_calls(calls, &outcomes)?;
            conversation.push(Message::Assistant(reply.clone()));
            for (call, outcome) in calls.iter().zip(outcomes) {
                let result = outcome.unwrap_or_else(|why| format!("Error: {why}"));
                conversation.push(Message::tool_result(call.id(), result));
            }
        }
        let why = format!("the model used all of its {} turns", self.max_turns);
        Err(Error::new(ErrorKind::TooManyTurns, why))
    }

    /// An outcome for each call. Together they take about `room` bytes at most.
    async fn call_tools(
        &self,
        cx: &Context,
        turn: u32,
        calls: &[ToolCall],
        room: usize,
    ) -> Result<Vec<Outcome>, Error> {
        let made = &calls[..calls.len().min(MAX_CALLS_IN_A_TURN)];
        let max_bytes = self.max_result_bytes.min(room / made.len()).max(MIN_RESULT_BYTES);
        let mut outcomes = Vec::new();
        for batch in made.chunks(self.max_parallel) {
            let mut running = Vec::new();
            for call in batch {
                let place = format!("{turn}.{}", outcomes.len() + running.len() + 1);
                running.push(self.call_tool(cx, call, place, max_bytes));
            }
            // Each call is let finish, since one that was dropped would be in doubt.
            for outcome in join_all(running).await {
                outcomes.push(outcome?);
            }
        }
        let skipped = format!("this was not run, as a turn may have {MAX_CALLS_IN_A_TURN} calls");
        outcomes.resize(calls.len(), Err(skipped));
        Ok(outcomes)
    }

    async fn call_tool(
        &self,
        cx: &Context,
        call: &ToolCall,
        place: String,
        max_bytes: usize,
    ) -> Result<Outcome, Error> {
        let outcome = match self.tools.iter().find(|tool| tool.name() == call.name()) {
            Some(tool) => tool.invoke(cx, call, &place, max_bytes).await?,
            None => {
                let names: Vec<_> = self.tools.iter().map(Tool::name).collect();
                Err(format!("there is no tool `{}`; use one of: {}", call.name(), names.join(", ")))
            }
        };
        Ok(outcome.map(|text| clip(text, max_bytes)).map_err(|why| clip(why, max_bytes)))
    }

    fn specs(&self) -> Result<Vec<ToolSpec>, Error> {
        let mut names = BTreeSet::new();
        if let Some(twin) = self.tools.iter().find(|tool| !names.insert(tool.name())) {
            let why = format!("two tools are named `{}`; rename one, or leave it out", twin.name());
            return Err(Error::new(ErrorKind::InvalidTool, why));
        }
        self.tools.iter().map(Tool::spec).collect()
    }
}

impl fmt::Debug for Agent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("tools", &self.tools).finish_non_exhaustive()
    }
}
