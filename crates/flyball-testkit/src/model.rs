use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use flyball_contracts::Spend;
use flyball_contracts::model::{Message, Model, ModelError, Reply, Request};
use flyball_engine::Permit;

/// A scripted [`Model`]. It picks its reply by what it is asked, so that parallel callers get the
/// same replies in whatever order they come. Under a [`CrashTest`](crate::CrashTest), a call that is
/// made again, after a crash or in the next rerun, gets the reply that it got the first time.
///
/// ```
/// use flyball_contracts::Usd;
/// use flyball_contracts::model::{Model, Reply, Request};
/// use flyball_testkit::{ScriptedModel, block_on};
///
/// let model = ScriptedModel::new(Usd::cents(10))
///     .on("refund", [Ok(Reply::new("billing").with_cost(Usd::cents(1)))]);
/// let reply = block_on(model.complete(&Request::new("I want a refund", 100))).unwrap();
/// assert_eq!(reply.text(), "billing");
/// ```
#[derive(Debug)]
#[must_use]
pub struct ScriptedModel {
    bound: Spend,
    rules: Vec<(String, Vec<Result<Reply, ModelError>>)>,
    log: Mutex<Log>,
}

#[derive(Debug, Default)]
struct Log {
    requests: Vec<Request>,
    /// How many replies each rule has given.
    turns: HashMap<Option<usize>, usize>,
    /// The turn that each call of a crash test was given, by its idempotency key.
    given: HashMap<String, usize>,
}

impl ScriptedModel {
    /// A model with this bound on every request, and no replies yet.
    pub fn new(bound: impl Into<Spend>) -> Self {
        Self { bound: bound.into(), rules: Vec::new(), log: Mutex::default() }
    }

    /// Answers requests whose last message contains `text` with these in turn, and then with the
    /// last of them. The first rule that matches applies; with none, the request fails at no cost.
    pub fn on(
        mut self,
        text: impl Into<String>,
        replies: impl IntoIterator<Item = Result<Reply, ModelError>>,
    ) -> Self {
        self.rules.push((text.into(), replies.into_iter().collect()));
        self
    }

    /// The requests that have reached it.
    pub fn requests(&self) -> Vec<Request> {
        self.log().requests.clone()
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn bound(&self, _: &Request) -> Result<Spend, ModelError> {
        Ok(self.bound)
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        let last = match request.messages().last() {
            Some(Message::User(text) | Message::ToolResult { content: text, .. }) => text.as_str(),
            _ => "",
        };
        let rule = self.rules.iter().position(|(text, _)| last.contains(text));
        let Log { requests, turns, given } = &mut *self.log();
        requests.push(request.clone());
        let mut next_turn = || {
            let turns = turns.entry(rule).or_default();
            std::mem::replace(turns, *turns + 1)
        };
        let turn = match Permit::current_key().filter(|_| crate::crash::is_under_way()) {
            Some(key) => *given.entry(key).or_insert_with(next_turn),
            None => next_turn(),
        };
        let replies = rule.map_or(&[][..], |rule| &self.rules[rule].1);
        let unscripted = || {
            Err(ModelError::new(format!("the scripted model has no reply to {last:?}"))
                .with_cost(Spend::ZERO))
        };
        replies.get(turn).or(replies.last()).cloned().unwrap_or_else(unscripted)
    }
}
