//! The forge behind a git remote: GitHub or Gitea, by the routes that they share.
//!
//! This folder must not know runs.

mod address;
mod client;
mod login;
mod routes;

pub(crate) use client::Forge;
pub(crate) use routes::{Issue, PullRequest};

/// The remote that is used unless another is named.
pub(crate) const ORIGIN: &str = "origin";
