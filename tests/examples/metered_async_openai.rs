//! Meters a conversation held with `async-openai`: every turn is reserved, charged and recorded.
//!
//! `OPENAI_API_KEY=… cargo run -p flyball-tests --features async-openai --example metered_async_openai`

#![expect(clippy::print_stdout, reason = "an example")]

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::error::OpenAIError;
use async_openai::middleware::ReqwestService;
use async_openai::types::chat::{
    ChatCompletionRequestAssistantMessage as Assistant, ChatCompletionRequestUserMessage as User,
    CreateChatCompletionRequest, CreateChatCompletionRequestArgs, CreateChatCompletionResponse,
    ServiceTier,
};
use flyball_contracts::{Spend, Usd};
use flyball_engine::store::SqliteStore;
use flyball_engine::{BoxError, Context, Engine, Permit, ok};
use flyball_models::{Api, Price};

const MODEL: &str = "gpt-5.4-mini";
const CAP: u32 = 1000;

/// By default the client tries a request four times, and one reservation would not cover that. This
/// service has no layer that retries.
fn client(config: OpenAIConfig) -> Client<OpenAIConfig> {
    Client::with_config(config).with_http_service(ReqwestService::new(Default::default()))
}

async fn metered(
    cx: &Context,
    client: &Client<OpenAIConfig>,
    request: CreateChatCompletionRequest,
) -> Result<CreateChatCompletionResponse, BoxError> {
    let price = Price::listed("openai", MODEL)?;
    // A call that charges nothing is charged its bound, which is right whenever the cost is unknown.
    let work = async |permit: Permit| {
        let result = client.chat().create(request.clone()).await;
        match &result {
            Ok(response) => {
                if let Some(usage) = Api::OpenAi.usage(&serde_json::to_value(&response.usage)?) {
                    permit.charge(price.cost(usage)?);
                }
            }
            Err(OpenAIError::ApiError(error)) if error.status_code.is_client_error() => {
                permit.charge(Spend::ZERO);
            }
            Err(_) => {}
        }
        ok(result?)
    };
    Ok(cx.call("chat", &request, price.bound(&request, CAP)?, work).await?)
}

async fn converse(cx: Context, client: &Client<OpenAIConfig>) -> Result<String, BoxError> {
    let (mut messages, mut answer) = (Vec::new(), String::new());
    for question in ["Write a slogan for a steam engine.", "Make it shorter."] {
        messages.push(User::from(question).into());
        let request = CreateChatCompletionRequestArgs::default()
            .model(MODEL)
            .messages(messages.clone())
            .max_completion_tokens(CAP)
            .service_tier(ServiceTier::Default)
            .build()?;
        let choice = metered(&cx, client, request).await?.choices.into_iter().next();
        answer = choice.and_then(|choice| choice.message.content).ok_or("there is no answer")?;
        messages.push(Assistant::from(answer.as_str()).into());
    }
    Ok(answer)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (engine, client) =
        (Engine::new(SqliteStore::open("runs.db")?), client(OpenAIConfig::new()));
    let run = engine.run("slogan").budget(Usd::cents(5));
    let report = run.function(|cx| converse(cx, &client)).await?;
    println!("{} ({})", report.output::<String>()?, report.spend());
    Ok(())
}

#[tokio::test]
async fn each_turn_is_one_request_and_is_paid_for_once() {
    use flyball_tests::server::{Answer, Say, Server};

    let count = std::sync::atomic::AtomicUsize::new(0);
    let scripted = Server::start(move |request| {
        match count.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            1 => Answer::new(
                429,
                r#"{"error": {"message": "Slow down", "type": "rate_limit_error"}}"#,
            ),
            _ => request.reply_using(Say::text("Steam on"), 1000, 100),
        }
    });
    let client = client(OpenAIConfig::new().with_api_base(scripted.url()).with_api_key("none"));
    let engine = flyball_testkit::engine();
    let run = async |budget: Usd| {
        let report = engine.run("slogan").budget(budget).function(|cx| converse(cx, &client)).await;
        (report.unwrap().spend().to_string(), scripted.received().len())
    };
    assert_eq!(run(Usd::nanos(1000)).await, ("$0.00".into(), 0));
    assert_eq!(run(Usd::cents(5)).await, ("$0.0012 and 1100 tokens".into(), 2));
    assert_eq!(run(Usd::cents(5)).await, ("$0.0024 and 2200 tokens".into(), 3));
}
