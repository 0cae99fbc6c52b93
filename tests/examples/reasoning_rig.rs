//! Guides a `rig` model through reasoning steps: on each turn it is offered the current step's tool.
//!
//! `OPENAI_API_KEY=… cargo run -p flyball-tests --features rig --example reasoning_rig`

#![expect(clippy::print_stdout, reason = "an example")]

use flyball_reasoning::contracts::Timestamp;
use flyball_reasoning::{Step, Steps};
use rig_core::DynModel;
use rig_core::completion::{CompletionRequest, Message, ToolDefinition};
use rig_core::message::{ToolChoice, ToolName, ToolResultContent};
use rig_core::operation::Completion;
use rig_core::providers::openai::OpenAI;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const MAX_TURNS: usize = 8;

async fn reason(model: &DynModel<Completion>, question: &str) -> Result<Steps> {
    let decision = json!({"required": ["ship"], "properties": {"ship": {"type": "boolean"}}});
    let mut steps = Steps::new([
        Step::new("risks", "List what could go wrong.", 1)?,
        Step::new("decide", "Decide whether to ship.", 2)?.with_schema(decision)?,
    ])?;
    let (mut history, mut prompt) = (Vec::new(), Message::user(question));
    for _ in 0..MAX_TURNS {
        let Some(tool) = steps.tool() else { break };
        let spec = tool.spec();
        let offered = ToolDefinition::new(
            ToolName::new(spec.name())?,
            spec.description(),
            spec.parameters().clone(),
        );
        let request = CompletionRequest::new(prompt.clone()).messages(history.clone());
        let response = model.call(request.tool(offered).tool_choice(ToolChoice::Required)).await?;

        // A refusal goes back as the tool's result, and tells the model what to mend.
        let results = response.tool_calls().map(|call| {
            let result =
                tool.run(&mut steps, call.function.arguments.clone().into(), Timestamp::default());
            let text = result
                .map_or_else(|refusal| refusal.to_string(), |advance| json!(advance).to_string());
            call.result(vec![ToolResultContent::text(text)])
        });
        history.push(std::mem::replace(&mut prompt, Message::tool_results(results.collect())));
        history.extend(response.message());
    }
    Ok(steps)
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = OpenAI::from_env()?.chat("gpt-5.4-mini").into();
    for (step, output) in reason(&model, "Should we ship on a Friday?").await?.outputs() {
        println!("{step}: {output}");
    }
    Ok(())
}

#[tokio::test]
async fn the_model_gets_one_tool_at_a_time_and_mends_an_invalid_output() {
    use flyball_tests::server::{Say, Server};

    let scripted = Server::start(|request| {
        request.reply(match request.turn() {
            0 => Say::call("reasoning_risks", json!({"result": {"first": "nobody is in"}})),
            1 => Say::call("reasoning_decide", json!({"ship": "no"})),
            _ => Say::call("reasoning_decide", json!({"ship": false})),
        })
    });
    let config =
        rig_core::providers::openai::OpenAIConfig::new("none").with_base_url(scripted.url());
    let steps = reason(&config.client().chat("scripted").into(), "Ship?").await.unwrap();
    assert_eq!(steps.outputs().last(), Some(("decide", &json!({"ship": false}))));

    let sent = scripted.received();
    let offered: Vec<_> = sent
        .iter()
        .flat_map(|it| it.body["tools"].as_array().unwrap())
        .map(|it| &it["function"]["name"])
        .collect();
    assert_eq!(offered, ["reasoning_risks", "reasoning_decide", "reasoning_decide"]);
    assert!(sent[2].has(r#"at $/ship: value is not of type "boolean""#));
}
