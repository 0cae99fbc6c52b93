//! Changing a few members of a JSON object, and leaving every byte of the others as it is.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Flaw, Result};

/// Of two members with one name it keeps the last, so the provider reads what the meter has read.
#[derive(Default)]
pub(super) struct Members<'a>(IndexMap<String, Cow<'a, RawValue>>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        let members = IndexMap::<String, &RawValue>::deserialize(input)?;
        Ok(Self(members.into_iter().map(|(name, it)| (name, Cow::Borrowed(it))).collect()))
    }
}

impl Members<'_> {
    /// Makes the objects on the way, if they are missing or null.
    pub(super) fn set(&mut self, path: &[&str], value: Value) -> Result<()> {
        let Some((name, rest)) = path.split_first() else { return Ok(()) };
        let unreadable = |_| Flaw::Unreadable(format!("`{name}` must be an object"));
        let member = if rest.is_empty() {
            to_raw_value(&value)
        } else {
            let old = self.0.get(*name).map_or("null", |it| it.get());
            let mut inner = serde_json::from_str::<Option<Members<'_>>>(old)
                .map_err(unreadable)?
                .unwrap_or_default();
            inner.set(rest, value)?;
            to_raw_value(&inner.0)
        };
        self.0.insert((*name).to_owned(), Cow::Owned(member.map_err(unreadable)?));
        Ok(())
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("its keys are text, and its values are JSON")
    }
}
