//! Lengths and times, as the rules count and show them.

/// Whether text is not blank, and has at most this many characters before it is trimmed.
pub(crate) fn is_bounded(text: &str, max_chars: usize) -> bool {
    !text.trim().is_empty() && text.chars().nth(max_chars).is_none()
}

pub(crate) fn cut(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).collect()
}

pub(crate) fn chars_as_json(value: &impl serde::Serialize) -> usize {
    serde_json::json!(value).to_string().chars().count()
}

/// Formats a time as RFC 3339, in UTC.
pub(crate) fn in_words(at: flyball_contracts::Timestamp) -> String {
    instant(at).to_string()
}

pub(crate) fn instant(at: flyball_contracts::Timestamp) -> jiff::Timestamp {
    let millis = at.as_millis().try_into().ok();
    millis.and_then(|it| jiff::Timestamp::from_millisecond(it).ok()).unwrap_or(jiff::Timestamp::MAX)
}
