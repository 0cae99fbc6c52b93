use std::marker::PhantomData;
use std::num::NonZeroU32;

use flyball_contracts::Headroom;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer, Serialize};

use crate::graph::vote::{VoteConfig, some};
use crate::{Error, Result};

/// The settings of the [standard loop](crate::Graph::standard_loop).
///
/// It deserializes from a table whose keys are all optional. An unknown key, or a value out of
/// range, is refused.
///
/// ```
/// use flyball_engine::LoopConfig;
/// use serde_json::json;
///
/// let config = LoopConfig::from_json(&json!({"max_retries": 5, "gates": {"vote": {"panel": 7}}}))?;
/// assert_eq!((config.max_retries(), config.max_replans()), (5, 3));
///
/// let error = LoopConfig::from_json(&json!({"gates": {"vote": {"panel": 5}}})).unwrap_err();
/// assert_eq!(error.subject(), Some("gates.vote.panel"));
/// # Ok::<(), flyball_engine::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LoopConfig {
    #[serde(deserialize_with = "at_least_one")]
    max_replans: NonZeroU32,
    #[serde(deserialize_with = "at_least_one")]
    max_retries: NonZeroU32,
    review_drives_iteration: bool,
    parsimony_drives_iteration: bool,
    budget_headroom_fraction: Headroom,
    #[serde(deserialize_with = "table", skip_serializing_if = "is_default")]
    node_overrides: Overrides,
    #[serde(deserialize_with = "table", skip_serializing_if = "is_default")]
    gates: Gates,
}

impl Default for LoopConfig {
    fn default() -> Self {
        const THREE: NonZeroU32 = NonZeroU32::new(3).unwrap();
        Self {
            max_replans: THREE,
            max_retries: THREE,
            review_drives_iteration: false,
            parsimony_drives_iteration: false,
            budget_headroom_fraction: Headroom::NONE,
            node_overrides: Overrides::default(),
            gates: Gates::default(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Gates {
    #[serde(deserialize_with = "table")]
    vote: VoteConfig,
}

/// A field for each node, so that serde refuses an override that the node cannot take.
macro_rules! overrides {
    ($($node:ident: $kind:ty,)*) => {
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, default)]
        struct Overrides {
            $(#[serde(deserialize_with = "table", skip_serializing_if = "is_default")] $node: $kind,)*
        }
    };
}

overrides! {
    frame: Fixed,
    research: Fixed,
    plan: Fixed,
    vote: Swap,
    decompose: Fixed,
    fanout: Specialists,
    integrate: Fixed,
    retrospect: Fixed,
    implement: Fixed,
    quality: Swap,
    review: Swap,
    parsimony: Swap,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixed {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Swap {
    #[serde(deserialize_with = "some")]
    gate: Option<Name>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Specialists {
    specialists: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        if name.is_empty() {
            Err(Error::config("a name must not be empty"))
        } else {
            Ok(Self(name))
        }
    }
}

impl LoopConfig {
    /// Reads settings. The error's [subject](Error::subject) is the dotted key that is wrong.
    pub fn from_json(json: &serde_json::Value) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Table(#[serde(deserialize_with = "table")] LoopConfig);

        serde_path_to_error::deserialize(json).map(|Table(config)| config).map_err(|error| {
            let key = error.path().to_string();
            Error::config(format!("setting `{key}`: {}", error.inner())).about(&key)
        })
    }

    /// Sets how often a blocked plan is made again. Fails for 0.
    pub fn with_max_replans(self, max: u32) -> Result<Self> {
        Ok(Self { max_replans: bound(max)?, ..self })
    }

    /// Sets how often a blocked child is implemented again. Fails for 0.
    pub fn with_max_retries(self, max: u32) -> Result<Self> {
        Ok(Self { max_retries: bound(max)?, ..self })
    }

    /// Says whether review's block sends a child back. By default its findings are only kept.
    pub fn with_review_drives_iteration(self, drives: bool) -> Self {
        Self { review_drives_iteration: drives, ..self }
    }

    /// Says whether parsimony's block sends a child back. By default its findings are only kept.
    pub fn with_parsimony_drives_iteration(self, drives: bool) -> Self {
        Self { parsimony_drives_iteration: drives, ..self }
    }

    /// Holds back a share of the run's budget.
    pub fn with_headroom(self, headroom: Headroom) -> Self {
        Self { budget_headroom_fraction: headroom, ..self }
    }

    /// Sets how votes are counted.
    pub fn with_vote(self, vote: VoteConfig) -> Self {
        Self { gates: Gates { vote }, ..self }
    }

    /// Has a gate served by the executor under `key`. Fails if there is no such gate.
    pub fn with_gate_executor(mut self, gate: &str, key: impl Into<String>) -> Result<Self> {
        let overrides = &mut self.node_overrides;
        let swap = match gate {
            "vote" => &mut overrides.vote,
            "quality" => &mut overrides.quality,
            "review" => &mut overrides.review,
            "parsimony" => &mut overrides.parsimony,
            _ => return Err(Error::config(format!("the standard loop has no gate `{gate}`"))),
        };
        swap.gate = Some(key.into().try_into()?);
        Ok(self)
    }

    /// Adds a child `<root id>.<name>` to every run. Fails if the name is empty.
    pub fn with_specialist(mut self, name: impl Into<String>) -> Result<Self> {
        self.node_overrides.fanout.specialists.push(name.into().try_into()?);
        Ok(self)
    }

    /// How often a blocked plan is made again. The default is 3.
    pub fn max_replans(&self) -> u32 {
        self.max_replans.get()
    }

    /// How often a blocked child is implemented again. The default is 3.
    pub fn max_retries(&self) -> u32 {
        self.max_retries.get()
    }

    /// Whether review's block sends a child back.
    pub fn review_drives_iteration(&self) -> bool {
        self.review_drives_iteration
    }

    /// Whether parsimony's block sends a child back.
    pub fn parsimony_drives_iteration(&self) -> bool {
        self.parsimony_drives_iteration
    }

    /// The share of the run's budget that is held back.
    pub fn headroom(&self) -> Headroom {
        self.budget_headroom_fraction
    }

    /// How votes are counted.
    pub fn vote(&self) -> &VoteConfig {
        &self.gates.vote
    }

    /// The key of the executor that serves a gate.
    pub fn gate_executor<'a>(&'a self, gate: &'a str) -> &'a str {
        let Overrides { vote, quality, review, parsimony, .. } = &self.node_overrides;
        let swaps =
            [("vote", vote), ("quality", quality), ("review", review), ("parsimony", parsimony)];
        let swap = swaps.into_iter().find(|(name, _)| *name == gate);
        swap.and_then(|(_, swap)| swap.gate.as_ref()).map_or(gate, |key| &key.0)
    }

    /// The specialists, in order.
    pub fn specialists(&self) -> impl Iterator<Item = &str> {
        self.node_overrides.fanout.specialists.iter().map(|name| name.0.as_str())
    }
}

fn bound(max: u32) -> Result<NonZeroU32> {
    NonZeroU32::new(max).ok_or_else(|| Error::config("a number of retries must be at least 1"))
}

fn at_least_one<'de, D: Deserializer<'de>>(input: D) -> Result<NonZeroU32, D::Error> {
    bound(u32::deserialize(input)?).map_err(de::Error::custom)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Refuses a list, which serde would otherwise read as a struct's fields in order.
fn table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    struct Table<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Table<T> {
        type Value = T;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a table")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map))
        }
    }

    input.deserialize_map(Table(PhantomData))
}
