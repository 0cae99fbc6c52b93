//! Running a task's checks in a checkout, and making sure that their results are about the work.
//!
//! This folder must not know workers or models, nor what a node makes of a result.

mod hook;
mod links;
mod missing_files;
mod own_code;
mod run;

pub(crate) use hook::hook_in;
pub use run::CheckResult;
