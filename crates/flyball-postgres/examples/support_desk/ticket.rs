//! What happens to one ticket. None of this knows of a store, a host or a pool.

use std::time::Duration;

use flyball_engine::contracts::Usd;
use flyball_engine::contracts::model::{Model, Request};
use flyball_engine::{Call, Context, ErrorKind, Result, ok};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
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

pub(crate) async fn handle(cx: Context, model: &dyn Model, ticket: Ticket) -> Result<String> {
    let facts = research(cx.clone(), model, ticket.question.clone(), 2).await?;
    let prompt = format!("Answer this customer.\n\n{}\n\nWhat we know:\n{facts}", ticket.question);
    let reply = say(&cx, model, "reply", prompt).await?;

    let deadline = Duration::from_secs(ticket.approval_seconds);
    if cx.ask_within("refund", &reply, deadline).await? != Some(true) {
        return Ok(format!("{reply}\nNo refund was approved."));
    }
    let parcel: String = cx.receive("returned").await?;
    let refund = Call::new("refund").key(cx.run_id()).unrepeatable();
    // A real service gives this key to its bank.
    let receipt = cx.call(refund, &parcel, Usd::ZERO, async |permit| ok(permit.key().to_owned()));
    Ok(format!("{reply}\nRefunded for {parcel}, with receipt {}.", receipt.await?))
}

/// The model chooses the subtopics. Each gets a cap inside its parent's, and is left out if that is too low.
fn research(
    cx: Context,
    model: &dyn Model,
    topic: String,
    depth: u64,
) -> BoxFuture<'_, Result<String>> {
    async move {
        if depth == 0 {
            return say(&cx, model, "look up", format!("Say in brief what matters about: {topic}"))
                .await;
        }
        let prompt = format!("List up to three subtopics, one on each line, of: {topic}");
        let subtopics = say(&cx, model, "split", prompt).await?;
        let each = subtopics.lines().take(3).map(async |subtopic| {
            let body = |cx| research(cx, model, subtopic.to_owned(), depth - 1);
            match cx.scope(subtopic, Usd::cents(25 * depth * depth), body).await {
                Err(error) if error.kind() == ErrorKind::OverBudget => Ok(String::new()),
                found => found,
            }
        });
        Ok(try_join_all(each.collect::<Vec<_>>()).await?.join("\n"))
    }
    .boxed()
}

async fn say(cx: &Context, model: &dyn Model, name: &str, prompt: String) -> Result<String> {
    let request = Request::new(prompt, model.profile().cap_for(300));
    Ok(cx.complete(name, model, &request).await?.text().to_owned())
}
