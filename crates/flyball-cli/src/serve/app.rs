//! The state that all pages and actions share.

use std::sync::Arc;

use flyball::runtime::Project;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::drivers::Drivers;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What every request is served from.
pub(super) struct App {
    pub(super) project: Project,
    /// The first part of every path. A cookie would go to every other server on this machine too.
    pub(super) token: String,
    pub(super) drivers: Drivers,
    /// Held for each action on a run.
    pub(super) acting: tokio::sync::Mutex<()>,
}

pub(super) type State = axum::extract::State<Arc<App>>;

impl App {
    pub(super) fn escape(text: &str) -> String {
        utf8_percent_encode(text, ESCAPED).to_string()
    }

    /// The path of a page or an action.
    pub(super) fn path(&self, parts: &[&str]) -> String {
        let parts: Vec<_> = parts.iter().map(|it| Self::escape(it)).collect();
        format!("/{}/{}", self.token, parts.join("/"))
    }
}
