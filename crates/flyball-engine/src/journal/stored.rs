//! The text of summaries and signals: the journal's format number, a space, and JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::journal::{FORMAT, check_format};
use crate::{Error, Result};

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    Ok(format!("{FORMAT} {}", serde_json::to_string(value).map_err(Error::invalid)?))
}

pub(crate) fn decode<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    let damaged = || Error::corrupt(format!("{what} is damaged"));
    let (format, json) = text.split_once(' ').ok_or_else(damaged)?;
    check_format(format.parse().map_err(|_| damaged())?)?;
    serde_json::from_str(json).map_err(|_| damaged())
}
