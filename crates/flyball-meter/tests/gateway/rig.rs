use std::sync::Mutex;

use flyball_contracts::{Budget, Usd};
use flyball_engine::store::MemoryStore;
use flyball_engine::{Context, Engine, Report, ok};
use flyball_meter::{Gateway, Meter, Statement};
use flyball_models::Rates;
use flyball_tests::server::{Answer, Received, Server};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "made-up-key-0123456789";
pub(crate) const CHAT: &str = "/openai/v1/chat/completions";
pub(crate) const MESSAGES: &str = "/anthropic/v1/messages";
pub(crate) const RESPONSES: &str = "/openai/v1/responses";
pub(crate) const GEMINI: &str = "/gemini/v1beta/models/m:generateContent";
pub(crate) const ROUTES: [&str; 4] = [CHAT, MESSAGES, RESPONSES, GEMINI];

/// Model `m` costs $1 for a million tokens of input, and $10 for output.
pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) meter: Meter,
    pub(crate) engine: Engine,
}

/// A program's view of a gateway.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) client: Client,
    pub(crate) url: String,
    pub(crate) token: String,
    pub(crate) proxy: String,
}

impl Rig {
    pub(crate) fn new(script: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        let server = Server::start(script);
        let meter = Meter::new(|name| match name {
            "ANTHROPIC_API_KEY" | "OPENAI_API_KEY" | "GEMINI_API_KEY" => Some(KEY.into()),
            "ANTHROPIC_BASE_URL" | "OPENAI_BASE_URL" | "GOOGLE_GEMINI_BASE_URL" => {
                Some(server.origin())
            }
            _ => None,
        });
        let meter = meter.unwrap().with_price("m", Rates::new(Usd::dollars(1), Usd::dollars(10)));
        Self { server, meter, engine: Engine::new(MemoryStore::new()) }
    }

    /// Runs `program` once under this budget, as run `r`.
    pub(crate) async fn run<Fut: Future<Output = ()> + Send>(
        &self,
        budget: impl Into<Budget>,
        program: impl Fn(Program) -> Fut + Send + Sync,
    ) -> (Report, Statement) {
        let statement = Mutex::new(None);
        let work = async |gateway: Gateway| {
            program(Program::of(&gateway)).await;
            let closed = gateway.close().await;
            *statement.lock().unwrap() = Some(closed);
            ok(())
        };
        let node = async |cx: Context| self.meter.run(&cx, "program", &(), &work).await;
        let report = self.engine.run("r").budget(budget).function(node).await.unwrap();
        let statement =
            statement.into_inner().unwrap().unwrap_or_else(|| panic!("{:?}", report.reason()));
        assert_eq!(report.spend(), statement.spend());
        (report, statement)
    }
}

impl Program {
    pub(crate) fn of(gateway: &Gateway) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self {
            client,
            url: gateway.url(),
            token: gateway.token().into(),
            proxy: gateway.proxy_url(),
        }
    }

    pub(crate) fn post(&self, route: &str, body: impl ToString) -> RequestBuilder {
        self.client
            .post(format!("{}{route}", self.url))
            .bearer_auth(&self.token)
            .body(body.to_string())
    }

    /// A small request for model `m`, with no cap.
    pub(crate) fn ask(&self, route: &str, is_streamed: bool) -> RequestBuilder {
        match (route, is_streamed) {
            (GEMINI, true) => self
                .post(&route.replace(":generateContent", ":streamGenerateContent?alt=sse"), "{}"),
            (GEMINI, false) => self.post(route, "{}"),
            _ => self.post(
                route,
                json!({"model": "m", "stream": is_streamed, "user": "a private prompt"}),
            ),
        }
    }
}

/// The status and the whole body.
pub(crate) async fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub(crate) fn error_in(body: &str) -> Value {
    body.parse::<Value>().unwrap()["error"].clone()
}

/// Millionths of a dollar.
pub(crate) fn micros(count: u64) -> Usd {
    Usd::nanos(count * 1000)
}
