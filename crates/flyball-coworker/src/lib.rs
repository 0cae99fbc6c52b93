//! A proactive co-worker: it reads what it is given, and decides on one message to the user, or none.
//!
//! It has no tools. Whatever its sources say, the only effect is a bounded message that cites sources
//! which were really offered. [`Review`] is the pure machine that makes one decision:
//!
//! ```
//! use flyball_coworker::contracts::Timestamp;
//! use flyball_coworker::{Context, Entry, History, Method, Next, Review, Source};
//!
//! let now = Timestamp::default();
//! let entry = Entry::new(Source::new("memory", "m1", "1")?, "The certificate runs out on Friday.");
//! let context = Context::new(vec![entry], now)?;
//! let mut review = Review::new("r1", Method::Staged, "my model", context, History::default())?;
//!
//! let mut scripted = [r#"{"sourceRefs": []}"#, r#"{"reconsiderInMinutes": 60}"#].into_iter();
//! let decision = loop {
//!     match review.next(now)? {
//!         // Send `request` to a model, and save `review.progress()` after each reply.
//!         Next::Ask(stage, request) => review.accept(stage, scripted.next().unwrap(), now)?,
//!         Next::Done(decision) => break decision,
//!     }
//! };
//! assert!(decision.draft().is_none() && decision.reconsider_at().is_some());
//! # Ok::<(), flyball_coworker::Error>(())
//! ```
//!
//! With the default feature `bundled`, `Coworker` adds the schedule, the daily caps and the inbox, with
//! SQLite compiled in; `sqlite` links the system's instead. The default feature `tokio` adds `WallClock`.

#[cfg(feature = "tokio")]
mod clock;
mod context;
mod decision;
mod error;
mod history;
mod message;
mod review;
#[cfg(feature = "sqlite")]
mod scheduler;
mod settings;
mod source;
mod text;

/// For implementing [`Sources`] and the other traits.
pub use async_trait::async_trait;
#[cfg(feature = "tokio")]
pub use clock::WallClock;
pub use context::Context;
pub use decision::{Decision, Draft};
pub use error::{Code, Error};
pub use flyball_contracts as contracts;
pub use history::History;
pub use message::{Delivery, Message, MessageStatus};
pub use review::{Method, Next, Progress, Review, Stage};
#[cfg(feature = "sqlite")]
pub use scheduler::{
    Attempt, Counts, Coworker, Inbox, ModelReviewer, Note, Phase, Reviewer, Rules, Silence, Status,
};
pub use settings::{Settings, Window, Zone};
pub use source::{Entry, Source, Sources};

/// Any error of a source's or a delivery's own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
