//! The user's repository: its objects, the refs of runs, and the remote that workers share.
//!
//! This folder must not know tasks, checkouts or models.

mod command;
mod conversion;
mod draft;
mod history;
mod lfs;
mod ref_names;
mod refs;
mod remote;
mod repository;
mod standing;
mod user;

pub(crate) use command::{Git, Oid};
pub(crate) use conversion::Conversion;
pub(crate) use draft::{Answer, Draft, RepoPath};
pub use history::PastCommit;
pub(crate) use lfs::is_lfs_pointer;
pub(crate) use ref_names::branch;
pub(crate) use remote::BRIEFLY;
pub(crate) use repository::Merge;
pub use repository::{FileChange, Repository};
pub use standing::Standing;
pub(crate) use user::Author;
