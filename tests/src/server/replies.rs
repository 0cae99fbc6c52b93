//! The bodies of replies in each API. The official Python packages check them, in `official_clients.py`.

use serde_json::{Value, json};

use super::{Answer, Received};

/// What a scripted model says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Say {
    /// Words.
    Text(String),
    /// Calls of tools, each with its arguments.
    Calls(Vec<(&'static str, Value)>),
    /// The same after some thought, which the server signs and wants back.
    Thoughtful(Box<Say>),
}

impl Say {
    /// Words, or a JSON value as words.
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    /// A call of one tool.
    pub fn call(tool: &'static str, arguments: Value) -> Self {
        Self::Calls(vec![(tool, arguments)])
    }

    /// The same after some thought.
    pub fn thoughtfully(self) -> Self {
        Self::Thoughtful(Box::new(self))
    }
}

#[derive(Default)]
struct Parts {
    /// What the model thought, and its signature.
    thought: Option<(&'static str, String)>,
    text: Option<String>,
    /// Each with its id and its tool.
    calls: Vec<(String, &'static str, Value)>,
}

impl Received {
    /// A reply in this request's API, with 100 tokens in and 10 out.
    pub fn reply(&self, say: Say) -> Answer {
        self.reply_using(say, 100, 10)
    }

    /// A reply in this request's API, with this usage.
    pub fn reply_using(&self, say: Say, input: u64, output: u64) -> Answer {
        Answer::Reply(self.body_of(say, input, output))
    }

    /// The body of that reply.
    pub fn body_of(&self, say: Say, input: u64, output: u64) -> Value {
        let write = match (self.is_anthropic(), self.is_responses()) {
            (true, _) => anthropic,
            (_, true) => responses,
            _ if self.is_gemini() => gemini,
            _ => chat,
        };
        write(self.parts(say), input, output)
    }

    /// Whether the signature of each earlier turn's thought has come back.
    pub fn has_all_signatures(&self) -> bool {
        (0..self.turn()).all(|turn| self.has(&signature(turn)))
    }

    fn parts(&self, say: Say) -> Parts {
        let turn = self.turn();
        match say {
            Say::Text(text) => Parts { text: Some(text), ..Parts::default() },
            Say::Calls(calls) => {
                let calls = calls.into_iter().enumerate();
                let calls = calls.map(|(index, (name, it))| (format!("c{turn}-{index}"), name, it));
                Parts { calls: calls.collect(), ..Parts::default() }
            }
            Say::Thoughtful(say) => {
                Parts { thought: Some(("Let me see.", signature(turn))), ..self.parts(*say) }
            }
        }
    }
}

fn signature(turn: usize) -> String {
    format!("sealed-{turn}-thought")
}

/// Its thought is in the place where DeepSeek has it, and its signature where Gemini has that.
fn chat(Parts { thought, text, calls }: Parts, input: u64, output: u64) -> Value {
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    let mut message = json!({"role": "assistant", "content": text, "refusal": null});
    if !calls.is_empty() {
        let calls = calls.into_iter().map(|(id, name, arguments)| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"id": id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
    }
    if let Some((thought, signature)) = thought {
        message["reasoning_content"] = thought.into();
        let signed = if finish == "stop" { &mut message } else { &mut message["tool_calls"][0] };
        signed["extra_content"] = json!({"google": {"thought_signature": signature}});
    }
    json!({
        "id": "r", "object": "chat.completion", "created": 0, "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
    })
}

fn anthropic(Parts { thought, text, calls }: Parts, input: u64, output: u64) -> Value {
    let stop = if calls.is_empty() { "end_turn" } else { "tool_use" };
    let thought =
        thought.map(|(it, sign)| json!({"type": "thinking", "thinking": it, "signature": sign}));
    let text = text.map(|text| json!({"type": "text", "text": text}));
    let calls = calls.into_iter();
    let calls = calls
        .map(|(id, name, it)| json!({"type": "tool_use", "id": id, "name": name, "input": it}));
    json!({
        "id": "r", "type": "message", "role": "assistant", "model": "scripted",
        "content": thought.into_iter().chain(text).chain(calls).collect::<Value>(),
        "stop_reason": stop, "usage": {"input_tokens": input, "output_tokens": output},
    })
}

fn responses(Parts { thought, text, calls }: Parts, input: u64, output: u64) -> Value {
    let thought = thought.map(|(thought, signature)| {
        let summary = json!([{"type": "summary_text", "text": thought}]);
        json!({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": signature})
    });
    let text = text.map(|text| {
        let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
        json!({"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content})
    });
    let calls = calls.into_iter().map(|(id, name, arguments)| {
        json!({
            "type": "function_call", "id": format!("fc-{id}"), "call_id": id, "name": name,
            "arguments": arguments.to_string(), "status": "completed",
        })
    });
    json!({
        "id": "r", "object": "response", "created_at": 0, "model": "scripted", "status": "completed",
        "output": thought.into_iter().chain(text).chain(calls).collect::<Value>(),
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        "usage": {
            "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    })
}

fn gemini(Parts { thought, text, calls }: Parts, input: u64, output: u64) -> Value {
    let text = text.map(|text| json!({"text": text}));
    let calls =
        calls.into_iter().map(|(_, name, it)| json!({"functionCall": {"name": name, "args": it}}));
    let mut parts: Vec<_> = text.into_iter().chain(calls).collect();
    if let (Some((_, signature)), Some(first)) = (thought, parts.first_mut()) {
        first["thoughtSignature"] = signature.into();
    }
    let thoughts = output / 2;
    json!({
        "modelVersion": "scripted",
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": input, "candidatesTokenCount": output - thoughts,
            "thoughtsTokenCount": thoughts, "totalTokenCount": input + output,
        },
    })
}
