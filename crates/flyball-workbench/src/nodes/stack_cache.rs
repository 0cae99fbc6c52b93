//! Remembering the result of putting a child's commit on top of another, so that reopening one child
//! does not mean merging all those before it again.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::git::Oid;

/// Room for ten runs of a thousand children each.
const MAX_ENTRIES: usize = 10_000;

/// The tip of a stack, and the commit that is put on it.
type Key = (Oid, Oid);

#[derive(Debug, Default)]
pub(super) struct StackCache(Mutex<HashMap<Key, Oid>>);

impl StackCache {
    pub(super) fn get(&self, key: &Key) -> Option<Oid> {
        self.entries().get(key).cloned()
    }

    /// A full cache is emptied. That costs only time, since stacking again gives the same commits.
    pub(super) fn insert(&self, key: Key, result: Oid) {
        let mut entries = self.entries();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(key, result);
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<Key, Oid>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_bounded_and_has_the_latest_result() {
        let cache = StackCache::default();
        for number in 0..2 * MAX_ENTRIES {
            let key = (number.to_string(), "child".to_owned());
            cache.insert(key.clone(), format!("result {number}"));
            assert_eq!(cache.get(&key), Some(format!("result {number}")));
            assert!(cache.entries().len() <= MAX_ENTRIES);
        }
    }
}
