use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::model::Delta;

pub(crate) type OnActivity = Arc<dyn Fn(&Activity<'_>) + Send + Sync>;

/// What a call to a model is doing just now. Unlike an [`Event`](crate::Event) it is not recorded,
/// so a call that is replayed has none.
#[derive(Debug, Clone, Copy)]
pub struct Activity<'a> {
    pub(super) child: Option<&'a str>,
    pub(super) call: &'a str,
    pub(super) attempt: u32,
    pub(super) kind: ActivityKind<'a>,
}

/// What an [`Activity`] tells of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ActivityKind<'a> {
    /// A piece of the reply has arrived.
    Delta(Delta<'a>),
    /// The attempt has failed, so its pieces are void, and another follows after a wait.
    #[non_exhaustive]
    Waiting {
        /// Why it failed.
        why: &'a str,
        /// How long it is until the next attempt.
        wait: Duration,
        /// How much of the call's [patience](crate::Call::patience) is left before this wait.
        patience: Duration,
        /// How many attempts are left, if this failure cost money. Free ones are not counted.
        attempts: Option<u32>,
    },
}

impl<'a> Activity<'a> {
    /// The child that makes the call, or `None` on the main chain.
    pub fn child(&self) -> Option<&'a str> {
        self.child
    }

    /// The call's name.
    pub fn call(&self) -> &'a str {
        self.call
    }

    /// Which attempt at the call this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// What is happening.
    pub fn kind(&self) -> ActivityKind<'a> {
        self.kind
    }
}
