//! A real model. `cargo xtask services model` starts one and runs this.

use flyball_agent::{Agent, McpServer};
use flyball_contracts::Usd;
use flyball_engine::store::MemoryStore;
use flyball_engine::{Engine, ok};
use flyball_models::{Api, Endpoint, HttpModel, Rates};
use flyball_testkit::Transcript;

#[tokio::test]
#[ignore = "needs a real model: cargo xtask services model"]
#[expect(clippy::print_stdout, reason = "the transcript is for a person to read")]
async fn an_agent_calls_a_tool_of_a_real_mcp_server() {
    let variable = |name| std::env::var(name).unwrap();
    let endpoint =
        Endpoint::new(Api::OpenAi, &variable("FLYBALL_TEST_URL"), variable("FLYBALL_TEST_MODEL"));
    let endpoint = endpoint.unwrap().with_key_env("FLYBALL_TEST_KEY").unwrap();
    let endpoint = endpoint.with_rates(Rates::new(Usd::dollars(1), Usd::dollars(5)));
    let model = HttpModel::new(endpoint, |name| std::env::var(name).ok()).unwrap();
    let server = McpServer::start("depot", crate::mcp::depot()).await.unwrap();

    let work = async |cx| {
        let tools = server.tools(&cx).await?.into_iter().filter(|tool| tool.name() == "get_stock");
        let agent = Agent::new(&model).tools(tools).answer_tokens(100).max_turns(3);
        // A small model may go on calling the tool, and never answer.
        ok(agent.run(&cx, "How many nails are in stock?").await.ok())
    };
    // It samples its words, and does not always keep to the form of a call.
    for run in ["first", "second", "third"] {
        let engine = Engine::new(MemoryStore::new());
        let report = engine.run(run).budget(Usd::cents(10)).function(&work).await.unwrap();
        let transcript =
            Transcript::of(&engine, run).await.unwrap().in_order().with_values().to_string();
        println!("{transcript}");
        assert!(report.presumed().is_zero());
        if transcript.contains("call get_stock") {
            return assert!(transcript.contains("There are 4711 of"));
        }
    }
    panic!("the model never called the tool");
}
