//! The most tokens of input that a request can have.
//!
//! A token has at least a byte, but usually about four. So where a request extends a conversation that the
//! provider has counted, that count stands for the old part, and only the new part goes by its bytes.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use flyball_contracts::model::Usage;
use flyball_models::metering::{MARGIN_TOKENS, MAX_BYTES_A_TOKEN};
use serde_json::Value;

use crate::wire::Request;

/// Enough for the latest turns of many subagents.
const REMEMBERED: usize = 256;
/// These decide how much of a conversation the provider counts.
const COUNTING_SETTINGS: &[&str] = &["context_management", "thinking", "transforms", "truncation"];

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A request, as fingerprints of its parts.
pub(crate) struct Outline {
    /// One for each start of its conversation: with no message, with one, and so on.
    starts: Vec<u64>,
    /// Its other members, and the items of those that are lists, such as its tools. They are sorted.
    settings: Vec<u64>,
    bytes: u64,
}

struct Counted {
    messages: usize,
    conversation: u64,
    settings: Vec<u64>,
    bytes: u64,
    usage: Usage,
}

/// What the provider has counted of one model's requests.
pub(crate) struct Counts {
    latest: VecDeque<Counted>,
    context_tokens: u64,
}

impl Outline {
    pub(crate) fn of(request: &Request<'_>) -> Self {
        let mut hasher = HASHER.build_hasher();
        COUNTING_SETTINGS.iter().for_each(|name| feed(&request.body[name], &mut hasher));
        let mut starts = vec![hasher.finish()];
        for message in request.messages() {
            feed(message, &mut hasher);
            starts.push(hasher.finish());
        }
        let mut settings: Vec<_> = request.settings().map(fingerprint).collect();
        settings.sort_unstable();
        Self { starts, settings, bytes: request.bytes }
    }
}

impl Counts {
    pub(crate) fn new(context_tokens: u32) -> Self {
        Self { latest: VecDeque::new(), context_tokens: context_tokens.into() }
    }

    pub(crate) fn input_bound(&self, request: &Request<'_>, outline: &Outline) -> u64 {
        let is_extended = |it: &&Counted| outline.starts.get(it.messages) == Some(&it.conversation);
        let extended = self.latest.iter().filter(is_extended).max_by_key(|it| it.messages);
        let from_count = extended.map(|old| {
            let mut known = old.settings.clone();
            // Each setting that was counted stands for only one that is like it.
            let is_new = |it: &&Value| {
                known.binary_search(&fingerprint(it)).map(|at| known.remove(at)).is_err()
            };
            let new =
                request.messages()[old.messages..].iter().chain(request.settings().filter(is_new));
            let new: u64 = new.map(|it| it.to_string().len() as u64).sum();
            // A fingerprint ignores brackets, so the old part may have grown without changing its own.
            let growth = new.max(request.bytes.saturating_sub(old.bytes));
            // Reasoning goes back in a sealed form, which the provider may expand to all that was written.
            old.usage.total().saturating_add(growth)
        });
        // Reasoning that the provider has stored may be of any length that fits the context.
        let stored = if request.shape.cites_reasoning { self.context_tokens } else { 0 };
        let from_bytes = request.bytes.saturating_add(stored);
        let visible = from_count.map_or(from_bytes, |count| count.min(from_bytes));
        visible.saturating_add(request.shape.hidden_tokens + MARGIN_TOKENS)
    }

    pub(crate) fn note(&mut self, Outline { starts, settings, bytes }: Outline, usage: Usage) {
        if let Some(&conversation) =
            starts.last().filter(|_| usage.input() >= bytes / MAX_BYTES_A_TOKEN)
        {
            self.latest.drain(..self.latest.len().saturating_sub(REMEMBERED - 1));
            self.latest.push_back(Counted {
                messages: starts.len() - 1,
                conversation,
                settings,
                bytes,
                usage,
            });
        }
    }
}

fn fingerprint(value: &Value) -> u64 {
    let mut hasher = HASHER.build_hasher();
    feed(value, &mut hasher);
    hasher.finish()
}

/// Clients move a mark for the cache from message to message, and put plain text in a block to carry it.
/// Neither changes the tokens, so neither changes the hash.
fn feed(value: &Value, hasher: &mut impl Hasher) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                match name.as_str() {
                    "cache_control"
                        if member["type"] == "ephemeral" && member.to_string().len() < 64 => {}
                    "type" if member == "text" => {}
                    "text" => feed(member, hasher),
                    name => {
                        name.hash(hasher);
                        feed(member, hasher);
                    }
                }
            }
        }
        Value::Array(items) => items.iter().for_each(|item| feed(item, hasher)),
        Value::String(text) => text.hash(hasher),
        other => other.to_string().hash(hasher),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::Wire;

    /// The bound on `next`, after the provider has counted 100 tokens in `first`.
    fn bound_after(first: Value, next: Value) -> u64 {
        let [first, next] = [first, next].map(|it| json!({"model": "m", "input": it}).to_string());
        let [first, next] =
            [&first, &next].map(|it| Request::read(Wire::Responses, None, it.as_bytes()).unwrap());
        let mut counts = Counts::new(400_000);
        counts.note(Outline::of(&first), Usage::new(100, 0));
        counts.input_bound(&next, &Outline::of(&next)) - MARGIN_TOKENS
    }

    #[test]
    fn a_count_stands_only_for_the_conversation_and_the_settings_that_it_counted() {
        let long = "word ".repeat(2000);
        let mark = json!({"type": "ephemeral"});
        let first = json!({"system": long, "messages": [{"role": "user", "content": [{"type": "text", "text": long, "cache_control": mark}]}]});
        let (first, mut counts) = (first.to_string(), Counts::new(200_000));
        counts.note(
            Outline::of(&Request::read(Wire::Messages, Some("m"), first.as_bytes()).unwrap()),
            Usage::new(4000, 100),
        );
        let bound = |body: Value| {
            let json = body.to_string();
            let request = Request::read(Wire::Messages, Some("m"), json.as_bytes()).unwrap();
            counts.input_bound(&request, &Outline::of(&request)) - MARGIN_TOKENS
        };
        let (old, new) =
            (json!({"role": "user", "content": long}), json!({"role": "user", "content": "More"}));
        assert_eq!(bound(json!({"system": long, "messages": [old, new]})), 4100 + 32);
        assert_eq!(bound(json!({"system": [long, long], "messages": [old]})), 4100 + 10_002);
        assert!(bound(json!({"system": long, "messages": [new, old]})) > 20_000);
        assert!(
            bound(json!({"system": long, "messages": [old], "thinking": {"type": "adaptive"}}))
                > 20_000
        );
    }

    #[test]
    fn an_old_message_that_has_grown_is_not_taken_as_counted() {
        let call = |arguments: Value| json!([{"type": "function_call", "arguments": arguments}]);
        assert!(bound_after(call(json!([])), call(json!([]))) <= 100);
        assert!(bound_after(call(json!([])), call(json!(vec![json!([]); 10_000]))) > 30_000);
    }

    #[test]
    fn stored_reasoning_of_an_unknown_conversation_may_fill_the_context() {
        let (hello, cited) = (json!({"role": "user"}), json!({"type": "reasoning", "id": "rs_1"}));
        assert!(bound_after(json!([hello]), json!([cited])) > 400_000);
        assert!(bound_after(json!([hello]), json!([hello, cited])) < 200);
    }
}
