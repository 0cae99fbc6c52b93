//! The HTTP client, against scripted servers on loopback.

mod bodies;
mod bounds;
mod compatible;
mod failures;
mod official_clients;
mod patience;
mod streams;

use std::time::Duration;

use flyball_contracts::Usd;
use flyball_models::{Api, Endpoint, HttpModel, Rates};
use flyball_tests::server::Server;

const APIS: [Api; 3] = [Api::OpenAi, Api::Anthropic, Api::Responses];
const KEY: &str = "sk-a-secret-key";

/// A dollar for a million tokens in, and two for a million out.
fn endpoint(api: Api, server: &Server) -> Endpoint {
    (Endpoint::new(api, &server.url(), "scripted").unwrap().with_key_env("KEY").unwrap())
        .with_rates(Rates::new(Usd::dollars(1), Usd::dollars(2)))
        .with_timeout(Duration::from_secs(30))
}

fn connect(endpoint: Endpoint) -> HttpModel {
    HttpModel::new(endpoint, |name| (name == "KEY").then(|| format!("{KEY}\n"))).unwrap()
}
