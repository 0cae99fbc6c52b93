//! What a gateway has seen, which says why a program stopped better than the program's own words do.

use std::collections::BTreeMap;

use flyball_contracts::Spend;
use flyball_engine::Shortage;
use serde::Serialize;

/// The requests of one [`Gateway`](crate::Gateway).
#[derive(Debug, Clone, Default)]
pub struct Statement {
    pub(crate) models: BTreeMap<String, ModelSpend>,
    pub(crate) lowered: u32,
    pub(crate) refused: u32,
    /// The first refusal for money, with the least that its request needed.
    pub(crate) shortage: Option<(Shortage, Spend)>,
    /// The shortage behind the latest lowered cap, if the reply then used all of that cap.
    pub(crate) cut_short: Option<(Shortage, Spend)>,
    pub(crate) is_stopping: bool,
    /// A reply that cost more than its bound, in words.
    pub(crate) overrun: Option<String>,
    /// For each model whose latest request failed, why. A request with no model has an empty name.
    pub(crate) failures: BTreeMap<String, (Obstacle, String)>,
}

/// What was spent on one model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct ModelSpend {
    pub(crate) requests: u32,
    pub(crate) spend: Spend,
    pub(crate) presumed: Spend,
}

/// What kept a program's requests from being answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// A budget or a pool had too little left.
    Budget,
    /// The run is draining, or a reply has cost more than its bound.
    Stopping,
    /// A key or a price is missing or wrong, a quota is used up, or the provider is down. Another attempt
    /// would fail too, until that is fixed.
    Service,
    /// The request itself was refused, for example because it was too long or had an image. Another attempt
    /// may succeed with a different request.
    Request,
}

impl ModelSpend {
    /// How many requests were forwarded.
    pub fn requests(&self) -> u32 {
        self.requests
    }

    /// All that they were charged.
    pub fn spend(&self) -> Spend {
        self.spend
    }

    /// The part of the spend that comes from requests whose true cost is unknown, each of which was charged
    /// its bound.
    pub fn presumed(&self) -> Spend {
        self.presumed
    }
}

impl Statement {
    /// What was spent on each model, in the order of their names.
    pub fn models(&self) -> impl Iterator<Item = (&str, ModelSpend)> {
        self.models.iter().map(|(name, spend)| (name.as_str(), *spend))
    }

    /// All that was charged.
    pub fn spend(&self) -> Spend {
        self.models.values().map(ModelSpend::spend).sum()
    }

    /// How many requests were given a lower cap on output, to fit the money that was left.
    pub fn lowered(&self) -> u32 {
        self.lowered
    }

    /// How many requests were refused for want of money.
    pub fn refused(&self) -> u32 {
        self.refused
    }

    /// The most serious problem that the program ran into and did not recover from, with a message that
    /// gives its cause and how to fix it.
    pub fn obstacle(&self) -> Option<(Obstacle, String)> {
        let short = self.shortage.as_ref().map(|(it, _)| (Obstacle::Budget, it.reason.clone()));
        let overrun = self.overrun.clone().map(|why| (Obstacle::Stopping, why));
        let stopping =
            self.is_stopping.then(|| (Obstacle::Stopping, "the run is stopping".to_owned()));
        let gravest = self.failures.values().min_by_key(|(it, _)| *it == Obstacle::Request);
        overrun.or(short).or(stopping).or_else(|| gravest.cloned())
    }

    /// The budget that refused a request or cut a reply short, and the least that would have been needed.
    #[doc(hidden)]
    pub fn shortage(&self) -> Option<&(Shortage, Spend)> {
        self.shortage.as_ref().or(self.cut_short.as_ref())
    }
}
