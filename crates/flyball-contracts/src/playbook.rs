use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::text::Text;

/// What a project has learned about its work: guidance for each node, by the node's name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Playbook {
    guidance: BTreeMap<Text, String>,
}

impl Playbook {
    /// Sets one node's guidance. Fails if the node's name is empty.
    pub fn with_guidance(
        mut self,
        node: impl Into<String>,
        text: impl Into<String>,
    ) -> Result<Self> {
        self.guidance.insert(Text::new("a node's name", node)?, text.into());
        Ok(self)
    }

    /// One node's guidance.
    pub fn guidance(&self, node: &str) -> Option<&str> {
        self.guidance.iter().find(|(name, _)| &***name == node).map(|(_, text)| text.as_str())
    }

    /// The nodes that have guidance.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.guidance.keys().map(|name| &**name)
    }
}
