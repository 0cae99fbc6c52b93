use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::{chars_as_json, in_words};
use crate::{Context, Message, MessageStatus};

const MAX_MESSAGES: usize = 20;
const MAX_CHARS: usize = 12_000;

/// What a reviewer is shown of earlier messages, so that it does not repeat itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    messages: Vec<Message>,
    omitted: usize,
}

impl History {
    /// The delivered and dismissed ones of these messages, which come newest first: at most 20, and
    /// 12,000 characters. `stored` is the number of all messages, to say how many are left out.
    pub fn new(newest_first: impl IntoIterator<Item = Message>, stored: usize) -> Self {
        let is_told =
            |it: &Message| matches!(it.status, MessageStatus::Delivered | MessageStatus::Dismissed);
        let mut history = Self { messages: Vec::new(), omitted: stored };
        for message in newest_first.into_iter().filter(is_told) {
            history.messages.push(message);
            if chars_as_json(&history.shown(None)) > MAX_CHARS {
                history.messages.pop();
            } else if history.messages.len() == MAX_MESSAGES {
                break;
            }
        }
        Self { omitted: stored.saturating_sub(history.messages.len()), ..history }
    }

    /// The messages, newest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// For a model, without the messages' bodies. With a context, sources go by their aliases in it,
    /// and the others are only counted.
    pub(crate) fn shown(&self, aliases: Option<&Context>) -> Value {
        let shown = |Message { id, status, draft, reason, created_at }: &Message| {
            let created_at = in_words(*created_at);
            let mut shown = json!({"id": id, "title": draft.title, "reason": reason, "status": status, "createdAt": created_at});
            shown["sources"] = json!(draft.sources);
            if let Some(context) = aliases {
                let present: Vec<_> =
                    draft.sources.iter().filter_map(|it| context.alias_of(it)).collect();
                (shown["otherSources"], shown["sources"]) =
                    (json!(draft.sources.len() - present.len()), json!(present));
            }
            shown
        };
        json!({"earlier": self.messages.iter().map(shown).collect::<Value>(), "omitted": self.omitted})
    }
}
