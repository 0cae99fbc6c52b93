//! Asking a model in one of its roles, with a prompt that fits its context.
//!
//! This folder must not know git or checkouts, nor what any node asks.

mod client;
mod prompt;

pub(crate) use client::{MIN_ROOM_BYTES, Question, RoleClient, UNTRUSTED};
pub(crate) use prompt::{Prompt, bullets, clip};
