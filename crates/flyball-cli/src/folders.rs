//! The user's folders for what all of their repositories share.

use std::path::PathBuf;

use etcetera::{BaseStrategy, choose_base_strategy};

pub(crate) fn user_state() -> Option<PathBuf> {
    Some(choose_base_strategy().ok()?.state_dir()?.join("flyball"))
}

pub(crate) fn user_cache() -> Option<PathBuf> {
    Some(choose_base_strategy().ok()?.cache_dir().join("flyball"))
}
