//! Operations and their changes, as nodes send them and as the journal stores them.

use std::fmt;
use std::sync::Arc;

use flyball_contracts::{Budget, Fingerprint, Payload, Spend, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Bound;
use crate::{CallFailure, CallResult};

/// Names an operation within its node run, whatever order parallel work begins in.
///
/// It is a hash of the operation's scope, family, name and request or key, plus the number of
/// operations with all of those in common that came before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address([u64; 2]);

impl Address {
    /// The address of the first such operation.
    pub(crate) fn of(scope: Option<Self>, family: Family, name: &str, request: &str) -> Self {
        let scope = scope.map_or(0, Self::number).to_be_bytes();
        let (family, length) = ([family as u8], (name.len() as u64).to_be_bytes());
        let parts = [&scope[..], &family, &length, name.as_bytes(), request.as_bytes()];
        Self::from_number(Fingerprint::of_parts(parts).as_number())
    }

    /// The address of the one that comes this many later, or earlier if it is negative.
    pub(crate) fn plus(self, count: i64) -> Self {
        Self::from_number(self.number().wrapping_add_signed(count.into()))
    }

    /// Whether it is `first`, or one that comes later.
    pub(crate) fn follows(self, first: Self) -> bool {
        self.number().wrapping_sub(first.number()) <= u64::MAX.into()
    }

    fn number(self) -> u128 {
        u128::from(self.0[0]) << 64 | u128::from(self.0[1])
    }

    fn from_number(number: u128) -> Self {
        Self([(number >> 64) as u64, number as u64])
    }
}

/// A fingerprint of a request. It is stored in the same short form as an address.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Digest(Address);

impl Digest {
    pub(crate) fn of(request: impl AsRef<[u8]>) -> Self {
        Self(Address::from_number(Fingerprint::of(request).as_number()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{self:?}"))
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let number = u128::from_str_radix(&String::deserialize(input)?, 16);
        number.map(Self::from_number).map_err(serde::de::Error::custom)
    }
}

/// Something that a node begins, and then waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Operation {
    /// `None` is the node's root scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) scope: Option<Address>,
    pub(crate) name: Arc<str>,
    pub(crate) kind: Kind,
    /// When it expires, unless it has ended by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Timestamp>,
    /// A fingerprint of its request, where the address does not hold one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Call(Terms),
    /// With its prompt.
    Question(Payload),
    Event,
    /// A wait for its deadline, for which the node is set aside.
    Timer,
    /// A wait for its deadline, during which the node keeps running. If the node is cut off, it begins
    /// again from nothing, so that it times out no call that had no driver.
    Sleep,
    /// A sleep that keeps its deadline, since a provider asked for it.
    Backoff,
    Scope(Budget),
}

/// The numbers are part of every address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Family {
    Call = 1,
    Question = 2,
    Event = 3,
    Timer = 4,
    Sleep = 5,
    Scope = 6,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Call => "call",
            Self::Question => "question",
            Self::Event => "event",
            Self::Timer | Self::Sleep => "timer",
            Self::Scope => "scope",
        })
    }
}

/// What a call asks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Terms {
    pub(crate) request: Payload,
    pub(crate) bound: Bound,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) payee: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_unrepeatable: bool,
    /// Whether the node would rather be refused than wait for a larger budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_refusable: bool,
    /// How many more calls of its bound must fit besides, or else it is refused.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) spare: u32,
    /// Whether it is a [spender's](crate::Spender), and so is forgotten once it is settled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_transient: bool,
    /// The call with another request that this one is made in place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replaces: Option<Address>,
    /// The number of its hold in the run's pools. The machine fills this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<u64>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// What a replay needs to know of an operation to tell whether the code still makes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) scope: Option<Address>,
    pub(crate) family: Family,
    pub(crate) name: Arc<str>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) request: Option<Digest>,
    pub(crate) is_unrepeatable: bool,
}

impl Operation {
    pub(crate) fn terms(&self) -> Option<&Terms> {
        match &self.kind {
            Kind::Call(terms) => Some(terms),
            _ => None,
        }
    }

    pub(super) fn is_unrepeatable(&self) -> bool {
        self.terms().is_some_and(|terms| terms.is_unrepeatable)
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.terms().is_some_and(|terms| terms.is_transient)
    }

    pub(super) fn family(&self) -> Family {
        match self.kind {
            Kind::Call(_) => Family::Call,
            Kind::Question(_) => Family::Question,
            Kind::Event => Family::Event,
            Kind::Timer => Family::Timer,
            Kind::Sleep | Kind::Backoff => Family::Sleep,
            Kind::Scope(_) => Family::Scope,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            scope: self.scope,
            family: self.family(),
            name: self.name.clone(),
            key: self.terms().and_then(|terms| terms.key.clone()),
            request: self.request,
            is_unrepeatable: self.is_unrepeatable(),
        }
    }
}

/// What a node is told when an operation ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// A call's result, an answer, an event or a scope's output.
    Returned(Payload),
    Failed(CallFailure),
    /// The call did not fit a budget. The text says which.
    Refused(String),
    /// Its deadline came.
    Expired,
}

/// One step in the life of an operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Change {
    /// For a call, this is the reservation of its bound.
    Begun(Box<Operation>),
    /// A call is dealt with in this way, and is not reserved.
    Unreserved(Box<Operation>, Instead),
    /// A call that is still in flight has reported more than its bound.
    Charged(Spend),
    /// A call's work ended.
    Settled {
        cost: Option<Spend>,
        result: CallResult,
        /// Whether it returned nothing, and so was made for its effect, and never read its key.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ignored_key: bool,
    },
    /// A call was reserved, and its work never began.
    Unmade,
    /// A person is asked about a call that is in doubt.
    Doubted,
    /// A scope closed. An answer or an event comes as a signal, except in a replay of a recording.
    Returned(Payload),
    Expired,
    /// A person's answer was not of the type that the node expects.
    Rejected(String),
    /// The code no longer makes a wait that is open.
    Withdrawn,
    /// The node dropped it without having read an outcome.
    Dropped,
    /// It is to be tried again: the node has failed, or waits for what it once dropped.
    Reopened,
    Needed(Need),
}

/// What happens to a call in place of its being made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Instead {
    /// It does not fit a budget. The text says which.
    Refused(String),
    /// The node dropped it while it queued.
    Dropped,
    /// It is unrepeatable, and an earlier call for the same effect may have happened.
    Doubted,
    /// It is unrepeatable, and an earlier call with its key returned this.
    Returned(Payload),
}

/// Whether the node has to come to an operation when it runs again.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Need {
    Required,
    /// It began after a failure that is being tried again, and may have been the node's answer to that.
    Tentative,
    /// It was replaced, or the node has taken another path.
    Optional,
}
