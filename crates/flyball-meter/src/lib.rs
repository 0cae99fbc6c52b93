//! A hard budget for a program that you did not write.
//!
//! The program is given a loopback address and a token, and never the provider's API key. For each of its
//! requests, a [`Gateway`] computes the most that the request can cost, reserves that amount in the run's
//! budget and pools, forwards the request, streams the reply back, and charges the usage that the provider
//! reports. It supports Anthropic's Messages, OpenAI's Chat Completions and Responses, and Gemini's
//! generateContent. It refuses any request whose cost it cannot bound.
//!
//! ```no_run
//! use flyball_engine::contracts::Usd;
//! use flyball_engine::store::MemoryStore;
//! use flyball_engine::{BoxError, Context, Engine};
//! use flyball_meter::Meter;
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! let meter = Meter::new(|name| std::env::var(name).ok())?;
//! let agent = async |cx: Context| {
//!     meter
//!         .run(&cx, "agent", "mend the test", async |gateway| {
//!             let mut program = tokio::process::Command::new("my-agent");
//!             program.env_clear().envs(gateway.variables()).status().await?;
//!             Ok::<_, BoxError>(gateway.close().await.spend())
//!         })
//!         .await
//! };
//! let report = Engine::new(MemoryStore::new()).run("night").budget(Usd::dollars(5)).function(agent).await?;
//! # Ok(()) }
//! ```
//!
//! It needs a tokio runtime with I/O and timers.

mod admission;
mod counts;
mod error;
mod exchange;
mod gateway;
mod meter;
mod provider;
mod proxy;
mod reach;
mod refusal;
mod relay;
mod route;
mod server;
mod session;
mod statement;
mod upstream;
mod wire;

pub use error::Error;
pub use gateway::Gateway;
pub use meter::Meter;
#[doc(hidden)]
pub use reach::AllowedHost;
pub use statement::{ModelSpend, Obstacle, Statement};
