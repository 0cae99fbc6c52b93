//! The loop's settings, from the playbook, the task file and the command line.

use flyball_contracts::Playbook;
use flyball_engine::LoopConfig;
use serde_json::{Value, json};

use crate::{Error, Result};

/// Reads `key=value`. A value that is not JSON is text.
pub(crate) fn parse(setting: &str) -> Result<(String, Value)> {
    let (key, value) = setting.split_once('=').ok_or_else(|| {
        Error::input(format!("`{setting}` is not a setting"))
            .with_hint("write it like max_retries=5")
    })?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.trim().into());
    Ok((key.trim().trim_start_matches("loop.").to_owned(), value))
}

/// The place of a dotted key, which is made if it is not there.
pub(crate) fn entry<'a>(settings: &'a mut Value, key: &str) -> &'a mut Value {
    key.split('.').take(8).fold(settings, |entry, part| {
        if !entry.is_object() {
            *entry = Value::Null;
        }
        &mut entry[part]
    })
}

/// A task's own settings, and the playbook's wherever the task has none.
pub(crate) fn loop_config(own: &Value, playbook: &Playbook) -> Result<LoopConfig> {
    let mut settings = if own.is_null() { json!({}) } else { own.clone() };
    for (key, value) in playbook.settings() {
        let entry = entry(&mut settings, key);
        if entry.is_null() {
            *entry = value.clone();
        }
    }
    Ok(LoopConfig::from_json(&settings)?)
}
