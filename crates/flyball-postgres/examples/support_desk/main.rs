//! A support service with several customers. Start as many copies as you like on one database.
//!
//! ```sh
//! OPENAI_API_KEY=… DATABASE_URL=postgres://localhost/app \
//!     cargo run -p flyball-postgres --example support_desk -- openai/gpt-6.2-sol 127.0.0.1:8080
//! ```
//!
//! It has no login of its own, so keep it behind one.

mod routes;
mod service;
mod ticket;

use anyhow::{Context, Result};
use flyball_models::{Endpoint, HttpModel};
use flyball_postgres::PostgresStore;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |index| std::env::args().nth(index).context("give a model and an address");
    let model = HttpModel::new(Endpoint::named(&argument(1)?)?, |name| std::env::var(name).ok())?;
    let store =
        PostgresStore::connect(&std::env::var("DATABASE_URL").context("DATABASE_URL")?).await?;
    let (listener, mut term) =
        (TcpListener::bind(argument(2)?).await?, signal(SignalKind::terminate())?);
    service::serve(store, &model, listener, async { _ = term.recv().await }).await
}
