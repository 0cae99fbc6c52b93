use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What whoever starts a run says about it: its labels, its pools, and the version of their code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[doc(hidden)]
pub struct Tags {
    pub(crate) version: u32,
    pub(crate) labels: Arc<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) pools: Arc<BTreeSet<String>>,
    /// Tells the pools this run from one in another store that has the same id and time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) nonce: Option<u32>,
}

impl Tags {
    /// They are copied into every summary, so they have to be small.
    const MAX_BYTES: usize = 4096;
    const MAX_POOLS: usize = 16;

    pub fn with_version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    pub fn with_label(mut self, key: String, value: String) -> Self {
        Arc::make_mut(&mut self.labels).insert(key, value);
        self
    }

    pub fn with_pool(mut self, pool: String) -> Self {
        Arc::make_mut(&mut self.pools).insert(pool);
        Self { nonce: Some(RandomState::new().hash_one(()) as u32), ..self }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.version == 0 && self.labels.is_empty() && self.pools.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.pools.len() > Self::MAX_POOLS {
            let (count, limit) = (self.pools.len(), Self::MAX_POOLS);
            return Err(Error::invalid(format!(
                "a run can be in {limit} pools, and not in {count}"
            )));
        }
        match self.labels.iter().map(|(key, value)| key.len() + value.len()).sum() {
            ..=Self::MAX_BYTES => Ok(()),
            bytes => Err(Error::invalid(format!(
                "the labels are {bytes} bytes, and the limit is {}; put the rest in the run's input",
                Self::MAX_BYTES
            ))),
        }
    }
}
