//! The service's own API. Each route is one call of the engine or the pools.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use flyball_engine::contracts::Usd;
use flyball_engine::pools::{Group, Period, Pool, Pools, SpendQuery};
use flyball_engine::{Engine, ErrorKind, Graph};
use futures_util::stream;
use serde::Deserialize;
use tokio::sync::broadcast;

use super::ticket::Ticket;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) engine: Engine,
    pub(crate) pools: Pools,
    /// The pieces of the model's replies in this process, each with its ticket.
    pub(crate) words: broadcast::Sender<(String, String)>,
}

pub(crate) fn router(app: App) -> Router {
    Router::new()
        .route("/customers/{name}/monthly-limit", put(set_limit))
        .route("/customers/{name}/spend", get(spend_this_month))
        .route("/spend", get(spend_by_customer))
        .route("/tickets/{id}", put(open).get(show))
        .route("/tickets/{id}/history", get(history))
        .route("/tickets/{id}/words", get(words))
        .route("/tickets/{id}/approval", post(approve))
        .route("/tickets/{id}/returned", post(returned))
        .with_state(app)
}

type Id = Path<String>;
type Reply<T> = Result<T, Refusal>;

async fn set_limit(State(app): State<App>, Path(name): Id, Json(usd): Json<Usd>) -> Reply<()> {
    Ok(app.pools.set(Pool::new(name, usd)?.per(Period::Month)).await?)
}

async fn spend_this_month(State(app): State<App>, Path(name): Id) -> Reply<impl IntoResponse> {
    let month = app.pools.get(&name).await?.began_at();
    Ok(Json(app.pools.spend(SpendQuery::by(Group::Model).in_pool(name).since(month)).await?))
}

async fn spend_by_customer(State(app): State<App>) -> Reply<impl IntoResponse> {
    Ok(Json(app.pools.spend(SpendQuery::by(Group::Label("customer".into()))).await?))
}

async fn open(
    State(app): State<App>,
    Path(id): Id,
    Json(ticket): Json<Ticket>,
) -> Reply<impl IntoResponse> {
    let run = app.engine.run(id).budget(Usd::dollars(4)).pool(&ticket.customer);
    Ok(Json(run.label("customer", &ticket.customer).enqueue(&Graph::function(), &ticket).await?))
}

async fn show(State(app): State<App>, Path(id): Id) -> Reply<impl IntoResponse> {
    Ok(Json(app.engine.report(&id).await?))
}

async fn history(State(app): State<App>, Path(id): Id) -> Reply<impl IntoResponse> {
    Ok(Json(app.engine.history(&id).await?))
}

async fn words(State(app): State<App>, Path(id): Id) -> impl IntoResponse {
    Sse::new(stream::unfold((app.words.subscribe(), id), async |(mut words, id)| {
        loop {
            let (ticket, text) = words.recv().await.ok()?;
            if ticket == id {
                return Some((Event::default().json_data(text), (words, id)));
            }
        }
    }))
}

#[derive(Deserialize)]
struct Approval {
    by: String,
    approved: bool,
}

async fn approve(State(app): State<App>, Path(id): Id, Json(it): Json<Approval>) -> Reply<()> {
    Ok(app.engine.answer_as(&it.by, &id, "refund:1", &it.approved).await?)
}

/// The carrier's webhook, which may come before the approval, and more than once.
async fn returned(State(app): State<App>, Path(id): Id, Json(parcel): Json<String>) -> Reply<()> {
    Ok(app.engine.send(&id, "returned", &parcel, &parcel).await?)
}

struct Refusal(flyball_engine::Error);

impl<E: Into<flyball_engine::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self.0.kind() {
            // The engine's message would list the other customers.
            ErrorKind::UnknownPool => {
                (StatusCode::NOT_FOUND, "there is no such customer".to_owned())
            }
            ErrorKind::UnknownRun => (StatusCode::NOT_FOUND, self.0.to_string()),
            ErrorKind::QuestionClosed => (StatusCode::GONE, self.0.to_string()),
            ErrorKind::InvalidInput => (StatusCode::BAD_REQUEST, self.0.to_string()),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "try again later".to_owned()),
        }
        .into_response()
    }
}
