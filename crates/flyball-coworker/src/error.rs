use std::fmt;

use serde::{Deserialize, Serialize};

/// Why something was refused, or why a review ended with no decision. It never quotes a source or a
/// reply, though it may quote a provider's error.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    code: Code,
    message: String,
}

impl Error {
    /// An error for a reviewer of your own to return.
    pub fn new(code: Code, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string() }
    }

    /// What it is about.
    pub fn code(&self) -> Code {
        self.code
    }
}

/// The reason for an error or for a silence. It is shown and stored as text like `proactive_too_soon`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Code {
    // Invalid input.
    /// The review's id is blank or too long.
    #[serde(rename = "proactive_review_id_invalid")]
    ReviewIdInvalid,
    /// The time of the review is no date.
    #[serde(rename = "proactive_reference_time_invalid")]
    ReferenceTimeInvalid,
    /// The context has over 12 entries or 24,000 characters.
    #[serde(rename = "proactive_knowledge_context_too_large")]
    KnowledgeContextTooLarge,
    /// A setting is malformed or out of range.
    #[serde(rename = "proactive_setting_invalid")]
    SettingInvalid,

    // Invalid replies.
    /// The reply is not plain JSON.
    #[serde(rename = "proactive_output_invalid_json")]
    OutputInvalidJson,
    /// The reply was cut off, or the model declined.
    #[serde(rename = "output_incomplete")]
    OutputIncomplete,
    /// It is not an object of kind `none` or `proposal`.
    #[serde(rename = "proactive_decision_invalid")]
    DecisionInvalid,
    /// Its sources are not a list of at most 12.
    #[serde(rename = "proactive_sources_invalid")]
    SourcesInvalid,
    /// A source is malformed.
    #[serde(rename = "proactive_source_invalid")]
    SourceInvalid,
    /// A source was not offered.
    #[serde(rename = "proactive_source_stale_or_unknown")]
    SourceStaleOrUnknown,
    /// A source is cited twice.
    #[serde(rename = "proactive_source_duplicate")]
    SourceDuplicate,
    /// A message cites no source.
    #[serde(rename = "proactive_sources_required")]
    SourcesRequired,
    /// Silence comes with a message's parts.
    #[serde(rename = "proactive_none_payload_invalid")]
    NonePayloadInvalid,
    /// The title is blank, or over 160 characters.
    #[serde(rename = "proactive_title_invalid")]
    TitleInvalid,
    /// The message is blank, or over 4,000 characters.
    #[serde(rename = "proactive_message_invalid")]
    MessageInvalid,
    /// A stored reason is blank, or over 1,000 characters.
    #[serde(rename = "proactive_reason_invalid")]
    ReasonInvalid,
    /// The objective is blank, or over 1,000 characters.
    #[serde(rename = "proactive_objective_invalid")]
    ObjectiveInvalid,
    /// A message has no expiry.
    #[serde(rename = "proactive_expiry_required")]
    ExpiryRequired,
    /// A time is malformed.
    #[serde(rename = "proactive_time_invalid")]
    TimeInvalid,
    /// A time has passed.
    #[serde(rename = "proactive_time_not_future")]
    TimeNotFuture,
    /// A time is more than 30 days away.
    #[serde(rename = "proactive_time_too_distant")]
    TimeTooDistant,
    /// A stage's reply is not an object.
    #[serde(rename = "proactive_staged_output_invalid")]
    StagedOutputInvalid,
    /// A stage's reply has a member that was not asked for.
    #[serde(rename = "proactive_staged_output_fields_invalid")]
    StagedOutputFieldsInvalid,

    // Other failures.
    /// Saved progress is malformed, or over 256 KiB.
    #[serde(rename = "learning_review_progress_invalid")]
    ProgressInvalid,
    /// A stage is out of turn, or would run twice.
    #[serde(rename = "co_worker_review_stage_order_invalid")]
    StageOrderInvalid,
    /// A call took too long. This may pass.
    #[serde(rename = "proactive_review_timeout")]
    ReviewTimeout,
    /// A rate limit or an outage. This may pass.
    #[serde(rename = "proactive_model_unavailable")]
    ModelUnavailable,
    /// The model cannot be used, with a bad key for example.
    #[serde(rename = "proactive_model_failed")]
    ModelFailed,
    /// The sources cannot be read. This may pass.
    #[serde(rename = "proactive_source_failed")]
    SourceFailed,
    /// The message could not be handed over, and will be tried again.
    #[serde(rename = "proactive_delivery_failed")]
    DeliveryFailed,
    /// No message or note has this id.
    #[serde(rename = "proactive_unknown_id")]
    UnknownId,
    /// The inbox cannot be read or written.
    #[serde(rename = "proactive_storage")]
    Storage,

    // Interruptions.
    /// The review was stopped before its end.
    #[serde(rename = "proactive_stopped")]
    Stopped,
    /// The reviewer's settings changed during a review.
    #[serde(rename = "proactive_settings_changed")]
    SettingsChanged,
    /// The co-worker is off.
    #[serde(rename = "proactive_disabled")]
    Disabled,
    /// It is outside the active hours.
    #[serde(rename = "proactive_outside_window")]
    OutsideWindow,
    /// The day's calls, dollars or messages are used up.
    #[serde(rename = "proactive_daily_budget_used")]
    DailyBudgetUsed,
    /// A source changed during a review.
    #[serde(rename = "proactive_superseded")]
    Superseded,
    /// The inbox has changed since it was read.
    #[serde(rename = "proactive_revision_conflict")]
    RevisionConflict,
    /// Another review is under way.
    #[serde(rename = "proactive_review_attempt_conflict")]
    ReviewAttemptConflict,
    /// Saved progress is over 24 hours old.
    #[serde(rename = "learning_review_progress_expired")]
    ProgressExpired,

    // Silences.
    /// The host says that the user is busy.
    #[serde(rename = "proactive_user_busy")]
    UserBusy,
    /// The sources have nothing.
    #[serde(rename = "proactive_no_knowledge")]
    NoKnowledge,
    /// An earlier message is yet to be delivered.
    #[serde(rename = "proactive_pending_proposal_exists")]
    PendingProposalExists,
    /// The interval since the last review has not passed.
    #[serde(rename = "proactive_too_soon")]
    TooSoon,
    /// Nothing has changed, and nothing is due.
    #[serde(rename = "proactive_nothing_changed")]
    NothingChanged,
    /// The reviewer chose silence.
    #[serde(rename = "proactive_nothing_to_say")]
    NothingToSay,
    /// The reviewer cited only what the user has been told of.
    #[serde(rename = "proactive_repeat")]
    Repeat,
    /// A source changed before the message was delivered.
    #[serde(rename = "proactive_withdrawn")]
    Withdrawn,
    /// The message was not delivered in time.
    #[serde(rename = "proactive_expired")]
    Expired,

    // No silence.
    /// A message was delivered.
    #[serde(rename = "proactive_delivered")]
    Delivered,
    /// A review or a delivery is due.
    #[serde(rename = "proactive_due")]
    Due,
}

impl Code {
    /// Whether it only interrupts a review, which is no failure.
    pub fn is_interruption(self) -> bool {
        matches!(
            self,
            Self::Stopped
                | Self::SettingsChanged
                | Self::Disabled
                | Self::OutsideWindow
                | Self::DailyBudgetUsed
                | Self::Superseded
                | Self::RevisionConflict
                | Self::ReviewAttemptConflict
                | Self::ProgressExpired
        )
    }

    /// Whether it is a failure that is worth another try after a while.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::ReviewTimeout | Self::ModelUnavailable | Self::SourceFailed)
    }

    pub(crate) fn because<T>(self, message: impl fmt::Display) -> Result<T, Error> {
        Err(Error::new(self, message))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
