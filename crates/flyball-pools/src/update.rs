//! What the driver of a run tells the pools, and what they answer.

#![expect(missing_docs, reason = "hidden")]

use std::collections::BTreeMap;
use std::time::Duration;

use flyball_contracts::{Spend, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Refusal;

/// A run, as the pools and the index know it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spender {
    /// Tells it from every other run, in any store and at any time.
    pub key: String,
    pub id: String,
    pub labels: BTreeMap<String, String>,
    pub pools: Vec<String>,
}

/// One message of a driver. Sending it again changes nothing, and one that was overtaken is refused.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Update {
    pub run: Spender,
    /// That of the driver's lease. The holds of an earlier one are given back, once `charges` are booked.
    pub epoch: u64,
    /// Rises with each update of one driver.
    pub serial: u64,
    /// In the order of the run's journal. Each must be durable there.
    pub charges: Vec<Charge>,
    /// The holds whose calls will not be made.
    pub releases: Vec<u64>,
    /// The number and the bound of each hold that is wanted, the oldest first.
    pub wants: Vec<(u64, Spend)>,
    /// If no update follows within this time, the run's holds count as spent. `None` gives them back.
    pub keep_for: Option<Duration>,
}

/// What one call cost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// The place in the run's journal of the record that settled the call.
    pub position: u64,
    pub at: Timestamp,
    pub hold: Option<u64>,
    pub payee: Option<String>,
    pub cost: Spend,
}

/// The answer to a want.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::exhaustive_enums, reason = "hidden")]
pub enum Grant {
    Held,
    /// It would fit but for other holds.
    Later,
    Refused(Box<Refusal>),
}
