//! The private checkouts of a run, and running a command in one.
//!
//! `pool` locks the folders, `tree` fills one, `shell` runs a command there, and `setup` joins the three.
//! This folder must not know what a command's result means for the run.

mod copy;
mod hiding;
mod lent_git_dir;
mod pool;
pub(crate) mod python;
mod rights;
mod search_paths;
mod setup;
mod shell;
mod submodules;
mod tree;

pub(crate) use pool::{Pool, UNSAVED};
pub(crate) use rights::{BehindMeter, Rights};
pub(crate) use setup::is_lock_file;
pub(crate) use shell::Ran;
pub(crate) use tree::Checkout;
