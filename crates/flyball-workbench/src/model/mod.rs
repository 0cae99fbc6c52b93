//! Asking a model in one of its roles, with a prompt that fits its context.
//!
//! This folder must not know git or checkouts, nor what any node asks.

mod client;
mod prompt;

pub(crate) use client::{Question, RoleClient, size_of_message};
pub(crate) use prompt::{Prompt, bullets, clip};
