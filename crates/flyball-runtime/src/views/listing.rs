use flyball_contracts::{Spend, Timestamp};
use flyball_engine::{Status, Summary};
use serde::Serialize;

use super::labels::{BACKLOG_LABEL, REVISES_LABEL};
use super::status::RunStatus;

/// A run in a listing. One that cannot be read has only an id, a status and an error.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ListedRun {
    /// Its id.
    pub id: String,
    /// How it stands.
    pub status: RunStatus,
    /// Whether it has stopped, and a resume would get further now.
    pub is_ready: bool,
    /// Whether it waits for a host to take it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_queued: bool,
    /// When it was created.
    pub created: Option<Timestamp>,
    /// All that it has been charged.
    pub spend: Option<Spend>,
    /// Whether it is a fork that has had no driver yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_new_fork: bool,
    /// The run that it is a revision of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revises: Option<String>,
    #[serde(skip)]
    pub(crate) has_backlog: bool,
    /// Why it cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ListedRun {
    pub(crate) fn new(id: String, summary: flyball_engine::Result<Summary>) -> Self {
        let (error, summary) = (summary.as_ref().err().map(ToString::to_string), summary.ok());
        let status = summary
            .as_ref()
            .map_or(RunStatus::Unreadable, |it| RunStatus::of(it.status(), it.outcome()));
        let is_ready = summary.as_ref().is_some_and(Summary::is_ready);
        let is_queued = summary.as_ref().is_some_and(|it| it.status() == Status::Queued);
        let label = |key| summary.as_ref().and_then(|it| it.label(key)).map(str::to_owned);
        let (revises, has_backlog) = (label(REVISES_LABEL), label(BACKLOG_LABEL).is_some());
        let (created, spend) = summary.map(|it| (it.created(), it.spend())).unzip();
        Self {
            id,
            status,
            is_ready,
            is_queued,
            created,
            spend,
            is_new_fork: false,
            revises,
            has_backlog,
            error,
        }
    }
}
