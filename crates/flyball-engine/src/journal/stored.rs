//! The text of summaries and signals: the number of their format, a space, and JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::machine::Signal;
use crate::machine::record::Format;
use crate::{Error, Result, Summary};

pub(crate) fn summary(summary: &Summary) -> Result<String> {
    encode(if summary.signals.is_some() { Format::TWO } else { Format::ONE }, summary)
}

pub(crate) fn signal(signal: &Signal) -> Result<String> {
    encode(signal.format(), signal)
}

fn encode(Format(format): Format, value: &impl Serialize) -> Result<String> {
    Ok(format!("{format} {}", serde_json::to_string(value)?))
}

pub(crate) fn decode<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    let damaged = || Error::corrupt(format!("{what} is damaged"));
    let (format, json) = text.split_once(' ').ok_or_else(damaged)?;
    Format(format.parse().map_err(|_| damaged())?).check()?;
    serde_json::from_str(json).map_err(|_| damaged())
}
