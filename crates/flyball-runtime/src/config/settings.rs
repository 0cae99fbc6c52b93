//! The loop's settings, from the playbook, the task file and the command line.

use flyball_contracts::Playbook;
use flyball_engine::LoopConfig;
use serde_json::{Value, json};

use crate::Result;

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
