//! `Project`: a repository, its state folder, and the actions on its runs.
//!
//! This folder must not know proposals or the co-worker, which add their own methods to `Project`.

mod checkouts_key;
mod clean;
#[cfg(feature = "temporal")]
mod cluster;
mod host;
mod lock;
mod lone_model;
mod naming;
mod project;
mod reading;
mod revise;
mod voters;
#[cfg(feature = "temporal")]
mod worker;

pub use clean::AtRisk;
pub use host::HostEvent;
pub use naming::ReservedName;
pub use project::Project;
pub(crate) use project::TRIALS;
pub(crate) use reading::PUBLISHED;
