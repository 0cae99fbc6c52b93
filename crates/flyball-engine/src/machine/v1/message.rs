//! What a node asks in format 1, and what it is told.

use flyball_contracts::{Payload, Spend};
use serde::{Deserialize, Serialize};

use crate::machine::kernel::Bound;
use crate::machine::record::Slot;
use crate::{CallFailure, CallResult, OnChange};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    Reserve(Reservation),
    Settle { slot: Slot, cost: Option<Spend>, result: CallResult },
    Ask { slot: Slot, prompt: Payload },
    Refuse { slot: Slot, reason: String },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reservation {
    pub(crate) slot: Slot,
    pub(crate) request: Payload,
    pub(crate) bound: Bound,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) payee: Option<String>,
    pub(crate) on_change: OnChange,
    pub(crate) repeatable: bool,
    /// Whether the rest of the node has had time to claim its own records. See [`Reply::Later`].
    pub(crate) has_waited: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Do the work, under this idempotency key.
    Go(String),
    /// The call's result, or the question's answer.
    Value(Payload),
    Failed(CallFailure),
    Changed,
    /// The call has no record, but this many records are unclaimed, and one has its name. Either its
    /// request has changed, or a call that runs beside it has yet to claim that one: ask again.
    Later(usize),
    /// Nothing more can be said for now.
    Wait,
}
