use std::fmt;

use async_trait::async_trait;
use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{BoxError, Draft};

/// Hands a message to the user, beyond putting it in the inbox.
#[async_trait]
pub trait Delivery: Send + Sync {
    /// After an error or a crash, the same message comes again with the same id, until it expires.
    /// Show each id once.
    async fn deliver(&self, message: &Message) -> Result<(), BoxError>;
}

/// A message in an inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// It follows from the review's id, and never changes.
    pub id: String,
    /// How it stands.
    pub status: MessageStatus,
    /// Its title, text, sources and expiry.
    #[serde(flatten)]
    pub draft: Draft,
    /// Why now, if the reviewer said.
    pub reason: Option<String>,
    /// When it was decided on.
    pub created_at: Timestamp,
}

/// How a [`Message`] stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MessageStatus {
    /// It waits for the active hours, for room in the day, or for its delivery to succeed.
    Pending,
    /// It was handed over.
    Delivered,
    /// The user has had enough of it.
    Dismissed,
    /// Its time passed before it was delivered.
    Expired,
    /// One of its sources changed before it was delivered.
    Withdrawn,
}

impl fmt::Display for MessageStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
