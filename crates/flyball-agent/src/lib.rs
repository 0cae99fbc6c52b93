//! A loop of model replies and tool calls that survives a crash and never spends more than its budget.
//!
//! An [`Agent`] asks a model, runs the [`Tool`]s that it calls, and repeats until the model answers.
//! Each reply and each result is recorded, so a run that is resumed goes on at the same turn.
//!
//! ```
//! use flyball_agent::{Agent, Tool};
//! use flyball_engine::contracts::model::Model;
//! use flyball_engine::{Context, Result, ok};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     /// The number on the receipt.
//!     id: u32,
//! }
//!
//! async fn support(cx: Context, model: &dyn Model) -> Result<String> {
//!     let find = Tool::new("find", "Looks an order up", async |_: Order| ok("It was lost."));
//!     let refund = Tool::new("refund", "Refunds an order", async |_: Order| ok("Refunded."));
//!     let agent = Agent::new(model).tool(find.repeatable()).tool(refund.needs_approval());
//!     Ok(agent.run(&cx, "Where is order 7?").await?)
//! }
//! ```
//!
//! The feature `mcp` adds `McpServer`, for the tools of a server that speaks the Model Context Protocol.

mod agent;
mod conversation;
mod error;
#[cfg(feature = "mcp")]
mod mcp;
mod progress;
mod text;
mod tool;

pub use agent::Agent;
pub use error::{Error, ErrorKind};
#[cfg(feature = "mcp")]
pub use mcp::McpServer;
pub use tool::Tool;
