//! A step machine that walks a model through its reasoning, one tool at a time.
//!
//! It is synchronous, does no I/O and reads no clock, so it fits any agent framework: offer the
//! model [`Steps::tool`], and pass what it sends to [`StepTool::run`]. A refusal changes nothing, and
//! its message tells the model what to do instead. [`Steps`] serializes at any point.
//!
//! ```
//! use flyball_reasoning::contracts::Timestamp;
//! use flyball_reasoning::{ErrorKind, Step, Steps};
//! use serde_json::json;
//!
//! let mut steps = Steps::new([
//!     Step::new("read", "Read the report.", 1)?,
//!     Step::new("decide", "Say what to do.", 2)?,
//! ])?;
//! let tool = steps.tool().unwrap();
//! assert_eq!(tool.spec().name(), "reasoning_read");
//!
//! let now = Timestamp::default();
//! let advance = tool.run(&mut steps, json!({"result": {"pages": 3}}), now)?;
//! assert_eq!((advance.next_step(), advance.progress().percentage()), (Some("decide"), 50));
//! assert_eq!(tool.run(&mut steps, json!({}), now).unwrap_err().kind(), ErrorKind::NotAvailable);
//! # Ok::<(), flyball_reasoning::Error>(())
//! ```
//!
//! The default feature `schema` lets a step hold its output to a JSON Schema.

mod cycle;
mod error;
mod schema;
mod step;
mod steps;
mod tool;

pub use cycle::Cycle;
pub use error::{Error, ErrorKind};
pub use flyball_contracts as contracts;
pub use step::Step;
pub use steps::{Progress, StepStatus, Steps};
pub use tool::{Advance, Permission, StepTool};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
