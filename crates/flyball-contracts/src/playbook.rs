use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Fingerprint, Result};

/// The loop's settings that a playbook may hold. None of them is a budget, and none can swap a gate.
const SETTINGS: &[&str] =
    &["max_replans", "max_retries", "review_drives_iteration", "parsimony_drives_iteration"];
const VOTE_SETTINGS: &str = "gates.vote.";

/// What a project has learned about its work: guidance for each node, and settings for the loop.
///
/// It cannot hold a budget, a check or a protected path. A change to a playbook is a playbook too,
/// of only what is to change; there, blank guidance removes what a node had.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Playbook {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    guidance: BTreeMap<String, String>,
    #[serde(rename = "loop", skip_serializing_if = "BTreeMap::is_empty")]
    settings: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Unchecked {
    guidance: BTreeMap<String, String>,
    r#loop: Map<String, Value>,
}

impl Playbook {
    /// Sets one node's guidance. Fails if the node's name is empty.
    pub fn with_guidance(
        mut self,
        node: impl Into<String>,
        text: impl Into<String>,
    ) -> Result<Self> {
        let node = node.into();
        if node.is_empty() {
            return Err(Error::new("a node's name must not be empty"));
        }
        self.guidance.insert(node, text.into());
        Ok(self)
    }

    /// Sets a setting of the loop by its dotted key, or with an object, each setting in that. Fails
    /// for a key that a playbook may not hold. The value is checked by whoever runs the loop.
    pub fn with_setting(mut self, key: &str, value: Value) -> Result<Self> {
        if let Value::Object(members) = value {
            let add = |it: Self, (name, value)| it.with_setting(&format!("{key}.{name}"), value);
            return members.into_iter().try_fold(self, add);
        }
        let is_of_vote = key.strip_prefix(VOTE_SETTINGS).is_some_and(|name| !name.contains('.'));
        if !SETTINGS.contains(&key) && !is_of_vote {
            return Err(Error::new(format!(
                "a playbook cannot set `{key}`; it can set {} and {VOTE_SETTINGS}*",
                SETTINGS.join(", ")
            )));
        }
        self.settings.insert(key.to_owned(), value);
        Ok(self)
    }

    /// One node's guidance.
    pub fn guidance(&self, node: &str) -> Option<&str> {
        self.guidance.get(node).map(String::as_str)
    }

    /// Each node that has guidance, with it.
    pub fn all_guidance(&self) -> impl Iterator<Item = (&str, &str)> {
        self.guidance.iter().map(|(node, text)| (node.as_str(), text.as_str()))
    }

    /// The settings, by their dotted keys.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.settings.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// This playbook with a change made.
    pub fn changed_by(mut self, change: &Self) -> Self {
        self.guidance.extend(change.guidance.clone());
        self.guidance.retain(|_, text| !text.trim().is_empty());
        self.settings.extend(change.settings.clone());
        self
    }

    /// Whether a change is made already.
    pub fn has(&self, change: &Self) -> bool {
        self.clone().changed_by(change) == self.clone().changed_by(&Self::default())
    }

    /// What this playbook has where a change would write.
    pub fn under(&self, change: &Self) -> Self {
        let mut part = self.clone().changed_by(&Self::default());
        part.guidance.retain(|node, _| change.guidance.contains_key(node));
        part.settings.retain(|key, _| change.settings.contains_key(key));
        part
    }

    /// Twelve hexadecimal digits that depend on its content alone.
    pub fn version(&self) -> String {
        let content = serde_json::json!([self.guidance, self.settings]).to_string();
        Fingerprint::of(content).to_string()[..12].to_owned()
    }
}

impl TryFrom<Unchecked> for Playbook {
    type Error = Error;

    fn try_from(Unchecked { guidance, r#loop }: Unchecked) -> Result<Self> {
        let guide = |it: Self, (node, text)| it.with_guidance(node, text);
        let playbook = guidance.into_iter().try_fold(Self::default(), guide)?;
        r#loop.into_iter().try_fold(playbook, |it, (key, value)| it.with_setting(&key, value))
    }
}
