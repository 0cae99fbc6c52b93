//! The agent of the Rust tutorial. It needs `ANTHROPIC_API_KEY`; its test has a scripted model.

#![expect(clippy::print_stdout, reason = "an example")]

use flyball_agent::{Agent, Tool};
use flyball_engine::contracts::{Usd, model::Model};
use flyball_engine::{BoxError, Context, Engine, Result, ok, store::SqliteStore};
use flyball_models::{Endpoint, HttpModel};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    id: u32,
}

async fn support(cx: Context, model: &dyn Model) -> Result<String> {
    let find = Tool::new("find", "Finds an order", async |_: Order| ok("It was lost."));
    let refund = Tool::new("refund", "Refunds an order", async |order: Order| ok(order.id));
    let agent = Agent::new(model).tool(find.repeatable()).tool(refund.needs_approval());
    Ok(agent.run(&cx, "Where is order 7? If it is lost, refund it.").await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let variable = |name: &str| std::env::var(name).ok();
    let endpoint = Endpoint::named("anthropic/claude-sonnet-5-6")?.redirected(variable)?;
    let model = HttpModel::new(endpoint, variable)?;
    let engine = Engine::new(SqliteStore::open("tickets.db")?);
    let run = engine.run("ticket-7").budget(Usd::dollars(1));
    let report = run.function(|cx| support(cx, &model)).await?;
    println!("{}, after {}", report.status(), report.spend());
    report.reason().inspect(|why| println!("because {why}"));
    report.questions().iter().for_each(|question| println!("asks {}", question.id()));
    Ok(())
}

#[tokio::test]
async fn a_refund_waits_for_a_person() -> Result<(), BoxError> {
    use flyball_engine::contracts::model::{Reply, ToolCall};
    use flyball_testkit::{CrashTest, ScriptedModel, Transcript};

    let say = |text| Reply::new(text).with_cost(Usd::cents(1));
    let call =
        |tool| say("").with_tool_call(ToolCall::new("1", tool, serde_json::json!({"id": 7})));
    let model = ScriptedModel::new(Usd::cents(10))
        .on("Where is", [Ok(call("find"))])
        .on("was lost", [Ok(call("refund"))])
        .on("7", [Ok(say("It is refunded."))]);

    let engine = flyball_testkit::engine();
    engine.run("t").budget(Usd::dollars(1)).function(|cx| support(cx, &model)).await?;
    engine.answer("t", "refund:1", &true).await?; // Any process can, at any time.
    engine.run("t").function(|cx| support(cx, &model)).await?;
    insta::assert_snapshot!(Transcript::of(&engine, "t").await?.in_order(), @r#"
    run t: completed, $0.03

    main chain: $0.03
      main
        call limits: $0.00
        call turn 1: $0.01
        call find: $0.00
        call turn 2: $0.01
        asks refund:1: {"arguments":{"id":7},"tool":"refund"}
        answer to refund:1: true
        call refund: $0.00
        call turn 3: $0.01
    "#);

    let crashes = CrashTest::new().answer("refund:1", &true);
    crashes.check(async |engine| engine.run("t").function(|cx| support(cx, &model)).await).await?;
    Ok(())
}
