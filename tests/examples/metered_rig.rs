//! Meters a `rig` agent turn by turn. Wrapping its whole run in one call would need one bound for
//! all turns, and a crash would lose them all, so this drives rig's own `AgentRun`.
//!
//! `OPENAI_API_KEY=… cargo run -p flyball-tests --features rig --example metered_rig`

#![expect(clippy::print_stdout, reason = "an example")]

use flyball_contracts::model::Usage;
use flyball_contracts::{Spend, Usd};
use flyball_engine::store::SqliteStore;
use flyball_engine::{BoxError, Context, Engine, Permit, ok};
use flyball_models::Price;
use rig_agent::run::{AgentRun, AgentRunStep, ModelTurn, RunSpec, prepare_request};
use rig_core::DynModel;
use rig_core::completion::{CompletionRequest, CompletionResponse, ToolDefinition};
use rig_core::message::{ToolName, ToolResultContent, UserContent};
use rig_core::operation::Completion;
use rig_core::providers::openai::OpenAI;
use serde_json::json;

const MODEL: &str = "gpt-5.4-mini";
const CAP: u32 = 1000;

/// A rig model makes one attempt for each `call`, so there are no retries to turn off.
async fn metered(
    cx: &Context,
    model: &DynModel<Completion>,
    request: CompletionRequest,
) -> Result<CompletionResponse, BoxError> {
    let price = Price::listed("openai", MODEL)?;
    // A call that charges nothing is charged its bound, which is right whenever the cost is unknown.
    let work = async |permit: Permit| {
        let response = model.call(request.clone()).await.inspect_err(|error| {
            if error.provider_response_status().is_some_and(|status| status.is_client_error()) {
                permit.charge(Spend::ZERO);
            }
        })?;
        let counted = response.usage;
        if let Some((input, output)) = counted.input_tokens.zip(counted.output_tokens) {
            let usage = Usage::new(input, output)
                .with_cache_read(counted.cached_input_tokens.unwrap_or(0))
                .with_cache_write(counted.cache_creation_input_tokens.unwrap_or(0))
                .with_reasoning(counted.reasoning_tokens.unwrap_or(0));
            permit.charge(price.cost(usage)?);
        }
        ok(response)
    };
    Ok(cx.call("turn", &request, price.bound(&request, CAP)?, work).await?)
}

async fn agent(cx: Context, model: &DynModel<Completion>) -> Result<String, BoxError> {
    let spec = RunSpec { max_tokens: Some(CAP.into()), max_turns: Some(5), ..RunSpec::default() };
    let parameters = json!({"type": "object", "properties": {}});
    let gauge = ToolDefinition::new(ToolName::new("gauge")?, "Reads the pressure", parameters);
    let mut run = AgentRun::from_spec(&spec, "Is the boiler safe?", None);
    loop {
        match run.next_step()? {
            AgentRunStep::CallModel { prompt, history, .. } => {
                let tools = vec![gauge.clone()];
                let prepared =
                    prepare_request(&spec, &Default::default(), &history, tools, None, None)?;
                let request = prepared.clone().apply(CompletionRequest::new(prompt));
                let response = metered(&cx, model, request).await?;
                run.model_response(ModelTurn::from_response(&response, &prepared))?;
            }
            // A tool whose result can change belongs in a call too.
            AgentRunStep::CallTools { calls } => {
                let results = calls.iter().map(|call| {
                    UserContent::ToolResult(
                        call.tool_call.result(vec![ToolResultContent::text("4 bar")]),
                    )
                });
                run.tool_results(results.collect())?;
            }
            AgentRunStep::Done(response) => return Ok(response.output().to_owned()),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (engine, model) =
        (Engine::new(SqliteStore::open("runs.db")?), OpenAI::from_env()?.chat(MODEL).into());
    let report =
        engine.run("boiler").budget(Usd::cents(5)).function(|cx| agent(cx, &model)).await?;
    println!("{} ({})", report.output::<String>()?, report.spend());
    Ok(())
}

#[tokio::test]
async fn each_turn_is_one_request_and_is_paid_for_once() {
    use flyball_tests::server::{Answer, Say, Server};

    let count = std::sync::atomic::AtomicUsize::new(0);
    let scripted = Server::start(move |request| {
        match count.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0 => request.reply_using(Say::call("gauge", json!({})), 1000, 100),
            1 => Answer::new(429, r#"{"error": {"message": "Slow down"}}"#),
            _ => request.reply_using(Say::text("Yes"), 1000, 100),
        }
    });
    let config =
        rig_core::providers::openai::OpenAIConfig::new("none").with_base_url(scripted.url());
    let (engine, model) = (flyball_testkit::engine(), config.client().chat(MODEL).into());
    let run = async |budget: Usd| {
        let report = engine.run("boiler").budget(budget).function(|cx| agent(cx, &model)).await;
        (report.unwrap().spend().to_string(), scripted.received().len())
    };
    assert_eq!(run(Usd::nanos(1000)).await, ("$0.00".into(), 0));
    assert_eq!(run(Usd::cents(5)).await, ("$0.0012 and 1100 tokens".into(), 2));
    assert_eq!(run(Usd::cents(5)).await, ("$0.0024 and 2200 tokens".into(), 3));
    assert!(scripted.received()[2].has("4 bar") && scripted.received()[2].cap() == 1000);
}
