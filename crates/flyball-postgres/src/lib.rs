//! Flyball's runs and pools in Postgres, so that hosts on several machines can share them.
//!
//! ```no_run
//! use flyball_engine::pools::Pools;
//! use flyball_engine::{Context, Engine, Host, Nodes, ok};
//! use flyball_postgres::PostgresStore;
//!
//! # #[tokio::main] async fn main() -> flyball_engine::Result<()> {
//! let store = PostgresStore::connect("postgres://app@db.example.com/app").await?;
//! let engine = Engine::new(store.clone()).with_pools(Pools::new(store));
//! let nodes = Nodes::function_with(async |_: Context, n: u32| ok(2 * n));
//! Host::new(&engine, &nodes).serve(std::future::pending()).await;
//! # Ok(()) }
//! ```

mod connection;
mod error;
mod pools;
mod runs;
mod schema;
mod session;
mod settings;
mod store;

pub use settings::Settings;
pub use store::PostgresStore;
