//! Reading the replies of a staged review.

use std::time::Duration;

use flyball_contracts::Timestamp;
use serde_json::Value;

use crate::decision::{ahead, cited_twice, json_in, list_in, not_offered, wording};
use crate::text::is_bounded;
use crate::{Code, Context, Entry, Result};

const MAX_OBJECTIVE_CHARS: usize = 1000;
const MAX_EXACT_INTEGER: f64 = 9_007_199_254_740_991.0;

fn object_in(reply: &str, members: &[&str]) -> Result<Value> {
    let value = json_in(reply)?;
    match value.as_object() {
        None => Code::StagedOutputInvalid.because("the reply is not an object"),
        Some(object) if object.keys().any(|key| !members.contains(&key.as_str())) => {
            Code::StagedOutputFieldsInvalid.because("the reply has a member that was not asked for")
        }
        Some(_) => Ok(value),
    }
}

pub(super) fn chosen<'a>(reply: &str, context: &'a Context) -> Result<Vec<&'a Entry>> {
    let mut chosen = Vec::<&Entry>::new();
    for alias in list_in(&object_in(reply, &["sourceRefs"])?["sourceRefs"])? {
        let is_named =
            |entry: &&Entry| context.alias_of(entry.source()).is_some_and(|it| *alias == it);
        match context.entries().iter().find(is_named) {
            None => return not_offered(),
            Some(entry) if chosen.contains(&entry) => return cited_twice(),
            Some(entry) => chosen.push(entry),
        }
    }
    Ok(chosen)
}

pub(super) fn objective(reply: &str) -> Result<Option<String>> {
    match object_in(reply, &["objective"])?.get("objective") {
        Some(Value::Null) => Ok(None),
        Some(Value::String(aim)) if is_bounded(aim, MAX_OBJECTIVE_CHARS) => Ok(Some(aim.clone())),
        _ => Code::ObjectiveInvalid
            .because("the objective is missing, blank, or over 1,000 characters"),
    }
}

pub(super) fn message(reply: &str) -> Result<(String, String)> {
    let reply = object_in(reply, &["title", "message"])?;
    wording(reply["title"].as_str(), reply["message"].as_str())
}

/// The expiry, if there is a message, and when to reconsider.
pub(super) fn timing(
    reply: &str,
    has_message: bool,
    accepted_at: Timestamp,
) -> Result<[Option<Timestamp>; 2]> {
    let members = ["reconsiderInMinutes", "expiresInMinutes"];
    let reply = object_in(reply, &members[..if has_message { 2 } else { 1 }])?;
    let time = |member: &str| match reply[member].as_f64() {
        Some(minutes) if minutes.fract() == 0.0 && minutes.abs() <= MAX_EXACT_INTEGER => {
            ahead(accepted_at + Duration::from_secs(minutes as u64 * 60), accepted_at)
        }
        _ => Code::TimeInvalid.because("a time is not a whole number of minutes"),
    };
    let expires_at = has_message.then(|| time(members[1])).transpose()?;
    let waits_for_news = reply.get(members[0]).is_some_and(Value::is_null);
    Ok([expires_at, (!waits_for_news).then(|| time(members[0])).transpose()?])
}
