use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What whoever starts a run says about it: its labels, and the version of their code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[doc(hidden)]
pub struct Tags {
    pub(crate) version: u32,
    pub(crate) labels: Arc<BTreeMap<String, String>>,
}

impl Tags {
    /// They are copied into every summary, so they have to be small.
    const MAX_BYTES: usize = 4096;

    pub fn with_version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    pub fn with_label(mut self, key: String, value: String) -> Self {
        Arc::make_mut(&mut self.labels).insert(key, value);
        self
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.version == 0 && self.labels.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.labels.iter().map(|(key, value)| key.len() + value.len()).sum() {
            ..=Self::MAX_BYTES => Ok(()),
            bytes => Err(Error::invalid(format!(
                "the labels are {bytes} bytes, and the limit is {}; put the rest in the run's input",
                Self::MAX_BYTES
            ))),
        }
    }
}
