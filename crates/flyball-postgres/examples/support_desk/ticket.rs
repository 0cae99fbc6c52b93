//! What happens to one ticket. None of this knows of a store, a host or a pool.

use std::time::Duration;

use flyball_agent::{Agent, Tool};
use flyball_engine::contracts::Usd;
use flyball_engine::contracts::model::Model;
use flyball_engine::{Call, Context, Result, ok};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) customer: String,
    question: String,
    /// How long a manager has to approve a refund.
    #[serde(default = "two_days")]
    approval_seconds: u64,
}

fn two_days() -> u64 {
    48 * 3600
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// What the manager needs to know in order to approve it.
    reason: String,
}

pub(crate) async fn handle(cx: Context, model: &dyn Model, ticket: Ticket) -> Result<String> {
    let deadline = Duration::from_secs(ticket.approval_seconds);
    let refund = Tool::with_context("refund", "Refunds the order", move |cx, Refund { reason }| {
        refund(cx, reason, deadline)
    });
    let agent = Agent::new(model).instructions("You answer a customer of our shop.");
    let agent = agent.answer_tokens(500).tools([researcher(model, 2), refund]);
    Ok(agent.run(&cx, &ticket.question).await?)
}

/// An agent that may hand subtopics on to others like it. Each has a cap inside its parent's.
fn researcher(model: &dyn Model, depth: u64) -> Tool<'_> {
    let agent = Agent::new(model).instructions("Say in brief what matters about a topic.");
    let agent = agent.answer_tokens(300).tools((depth > 1).then(|| researcher(model, depth - 1)));
    agent.into_tool("research", "Looks a topic up", Usd::cents(25 * depth * depth))
}

/// This has a deadline and waits for a parcel, so it asks for its approval itself.
async fn refund(cx: Context, reason: String, deadline: Duration) -> Result<String> {
    if cx.ask_within("refund", &reason, deadline).await? != Some(true) {
        return Ok("No refund was approved.".to_owned());
    }
    let parcel: String = cx.receive("returned").await?;
    let refund = Call::new("refund").key(cx.run_id()).unrepeatable();
    // A real service gives this key to its bank.
    let receipt = cx.call(refund, &parcel, Usd::ZERO, async |permit| ok(permit.key().to_owned()));
    Ok(format!("Refunded for {parcel}, with receipt {}.", receipt.await?))
}
