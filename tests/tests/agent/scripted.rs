//! A scripted model that is a function of its request, and a few tools.

use std::sync::Mutex;

use flyball_agent::{Agent, Error, Tool};
use flyball_contracts::model::{Message, Model, ModelError, Profile, Reply, Request, ToolCall};
use flyball_contracts::{Spend, Usd};
use flyball_engine::{async_trait, ok};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// Each request is bounded at ten cents. A reply costs one, unless it says otherwise.
pub(crate) struct Scripted {
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    pub(crate) context_tokens: u32,
    requests: Mutex<Vec<Request>>,
}

impl Scripted {
    pub(crate) fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { script: Box::new(script), context_tokens: 128_000, requests: Mutex::default() }
    }

    /// Gives these replies in turn, and then says what it was told last.
    pub(crate) fn of(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Vec::from_iter(replies);
        Self::new(move |it| replies.get(turn(it)).cloned().unwrap_or(Reply::new(last(it))))
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

#[async_trait]
impl Model for Scripted {
    fn profile(&self) -> Profile {
        Profile::new("test", "scripted").with_context_tokens(self.context_tokens)
    }

    fn bound(&self, _: &Request) -> Result<Spend, ModelError> {
        Ok(Usd::cents(10).into())
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        self.requests.lock().unwrap().push(request.clone());
        let reply = (self.script)(request);
        let cost = reply.cost().unwrap_or(Usd::cents(1).into());
        Ok(reply.with_cost(cost))
    }
}

pub(crate) fn calls<const N: usize>(calls: [(&str, Value); N]) -> Reply {
    let calls = calls.into_iter().enumerate();
    let calls = calls.map(|(at, (name, arguments))| ToolCall::new(at.to_string(), name, arguments));
    calls.fold(Reply::new(""), Reply::with_tool_call)
}

/// How many replies a request holds.
pub(crate) fn turn(request: &Request) -> usize {
    request.messages().iter().filter(|it| matches!(it, Message::Assistant(_))).count()
}

pub(crate) fn text_of(message: &Message) -> &str {
    match message {
        Message::User(text) | Message::ToolResult { content: text, .. } => text,
        _ => "",
    }
}

/// All that a request says after its last reply, a line for each message.
pub(crate) fn last(request: &Request) -> String {
    let new = request.messages().rsplit(|it| matches!(it, Message::Assistant(_))).next().unwrap();
    new.iter().map(text_of).collect::<Vec<_>>().join("\n")
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Number {
    /// Any whole number.
    pub(crate) n: u32,
}

pub(crate) fn double() -> Tool<'static> {
    Tool::new("double", "Doubles a number", async |Number { n }| ok(2 * n)).repeatable()
}

/// What an agent says, or how it stops, in a run with no budget.
pub(crate) async fn answer_of(agent: &Agent<'_>) -> Result<String, Error> {
    let ending = Mutex::new(None);
    let run = async |cx| {
        let ended = agent.run(&cx, "Go").await;
        *ending.lock().unwrap() = Some(ended);
        ok(())
    };
    flyball_testkit::engine().run("r").function(run).await.unwrap();
    ending.into_inner().unwrap().expect("the run did not wait")
}
