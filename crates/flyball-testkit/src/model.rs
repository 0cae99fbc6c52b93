use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use flyball_contracts::Spend;
use flyball_contracts::model::{Message, Model, ModelError, Reply, Request};

/// A scripted [`Model`]. It picks its reply by what it is asked, so that parallel callers get the
/// same replies in whatever order they come.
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
    /// Each with the rule that it matched.
    requests: Mutex<Vec<(Option<usize>, Request)>>,
}

impl ScriptedModel {
    /// A model with this bound on every request, and no replies yet.
    pub fn new(bound: impl Into<Spend>) -> Self {
        Self { bound: bound.into(), rules: Vec::new(), requests: Mutex::default() }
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
        self.log().iter().map(|(_, request)| request.clone()).collect()
    }

    fn log(&self) -> MutexGuard<'_, Vec<(Option<usize>, Request)>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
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
        let mut log = self.log();
        let turn = log.iter().filter(|(matched, _)| *matched == rule).count();
        log.push((rule, request.clone()));
        let replies = rule.map_or(&[][..], |rule| &self.rules[rule].1);
        let unscripted = || {
            Err(ModelError::new(format!("the scripted model has no reply to {last:?}"))
                .with_cost(Spend::ZERO))
        };
        replies.get(turn).or(replies.last()).cloned().unwrap_or_else(unscripted)
    }
}
