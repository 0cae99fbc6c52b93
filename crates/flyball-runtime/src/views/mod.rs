//! Runs as their user sees them. These types are the command line's JSON.
//!
//! They are made from reports and settings. This folder must not know `Project` or any backend.

mod child;
mod labels;
mod listing;
mod preview;
mod run;
mod status;

pub(crate) use child::has_cost_without_limit;
pub use child::{ChildView, WorkerView};
pub(crate) use labels::{BACKLOG_LABEL, REVISES_LABEL};
pub use listing::ListedRun;
pub use preview::{ChildPreview, ModelPreview, Preview};
pub use run::{CheckView, QuestionView, RunView};
pub(crate) use run::{is_new_fork, no_child, outage_in};
pub use status::{ChildStatus, RunStatus};
