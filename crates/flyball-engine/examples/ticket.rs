//! A support agent as a plain function: it branches, pays for calls, and asks before a refund.

use flyball_engine::contracts::Usd;
use flyball_engine::store::MemoryStore;
use flyball_engine::{Context, Engine, Permit, Result, ok};

/// Stands in for your own client. The permit has an idempotency key, and takes the real cost.
async fn model(prompt: &str, permit: Permit) -> Result<String, std::io::Error> {
    permit.charge(Usd::cents(1));
    let is_refund = prompt.starts_with("Classify") && prompt.contains("charged twice");
    Ok(if is_refund { "refund".into() } else { format!("About \"{prompt}\": we are on it.") })
}

async fn handle(cx: Context, ticket: &str) -> Result<String> {
    let bound = Usd::cents(5);
    let prompt = format!("Classify: {ticket}");
    let kind = cx.call("classify", &prompt, bound, |permit| model(&prompt, permit)).await?;
    if kind == "refund" && cx.ask::<bool>("refund", ticket).await? {
        return cx.call("pay", ticket, Usd::ZERO, async |_| ok("Refunded.".to_owned())).await;
    }
    cx.call("reply", ticket, bound, |permit| model(ticket, permit)).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let engine = Engine::new(MemoryStore::new());
    let agent = |cx| handle(cx, "I was charged twice");
    let waiting = engine.run("ticket-7").budget(Usd::cents(50)).function(agent).await?;
    engine.answer("ticket-7", waiting.questions()[0].id(), &true).await?;
    let report = engine.run("ticket-7").function(agent).await?;
    assert_eq!(
        (report.output::<String>()?.as_str(), report.spend().usd()),
        ("Refunded.", Usd::cents(1))
    );
    Ok(())
}
