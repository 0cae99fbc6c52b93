use std::fmt;

use flyball_contracts::{Finding, Payload, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Escalation;

/// Something that a run needs a person to say. It takes exactly one
/// [answer](crate::Engine::answer).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub(crate) id: String,
    pub(crate) child: Option<String>,
    pub(crate) topic: Topic,
    pub(crate) refusal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Timestamp>,
}

/// What a [`Question`] is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// A node [asked](crate::Context::ask). The answer is of the type that the node expects.
    #[non_exhaustive]
    Asked {
        /// The name that the node gave the question.
        name: String,
        /// What the node wants looked at.
        prompt: Payload,
    },
    /// A gate escalated. The answer is a [`Decision`].
    #[non_exhaustive]
    Escalated {
        /// Where and why.
        escalation: Escalation,
        /// The findings of the verdict that escalated.
        findings: Vec<Finding>,
        /// Whether [`Decision::Approve`] is allowed: not where a binding gate blocked.
        can_approve: bool,
    },
    /// An [unrepeatable](crate::Call::unrepeatable) call may or may not have happened. The answer
    /// is [`Decision::Retry`], which makes it again, [`Decision::Done`], which supplies its result,
    /// or [`Decision::GiveUp`], which fails it.
    #[non_exhaustive]
    InDoubt {
        /// The call's name.
        call: String,
        /// The error that its work returned, unless it was cut off.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        why: Option<String>,
    },
}

/// A person's ruling on an escalation, or on a call in doubt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Overrule the gate, and go on.
    Approve,
    /// Try again with all retries restored. The note becomes a finding.
    Retry(String),
    /// End the child, or on the main chain the run.
    GiveUp,
    /// A call in doubt did happen, and this is its result.
    Done(Payload),
}

impl Question {
    /// The id to answer, such as `approve:1` or `docs:quality:2`. It is the same on every
    /// execution, whatever order children finish in.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The child that waits, or `None` for the main chain.
    pub fn child(&self) -> Option<&str> {
        self.child.as_deref()
    }

    /// What it is about.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Why an earlier answer was turned down, if one was not of the type that the node expects.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// When it closes unanswered, if it [has a deadline](crate::Context::ask_within).
    pub fn deadline(&self) -> Option<Timestamp> {
        self.until
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked { prompt, .. } => f.write_str(prompt.json()),
            Self::Escalated { escalation, .. } => escalation.fmt(f),
            Self::InDoubt { call, why: Some(why) } => {
                write!(f, "`{call}` may or may not have happened: {why}")
            }
            Self::InDoubt { call, why: None } => {
                write!(f, "`{call}` was cut off, and may or may not have happened")
            }
        }
    }
}
