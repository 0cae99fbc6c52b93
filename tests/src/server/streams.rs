//! Cutting the body of a reply into each API's events, and sending them.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Ending, Received};

impl Received {
    /// The data of the events in which this request's API streams a body. Each text comes in two.
    pub fn events(&self, body: &Value) -> Vec<String> {
        let as_text = |events: Vec<Value>| events.iter().map(Value::to_string).collect::<Vec<_>>();
        match (self.is_anthropic(), self.is_responses()) {
            (true, _) => as_text(anthropic(body)),
            (_, true) => as_text(responses(body)),
            _ if self.is_gemini() => as_text(gemini(body)),
            _ => {
                let counts = self.body["stream_options"]["include_usage"] == true;
                [as_text(chat(body, counts)), vec!["[DONE]".to_owned()]].concat()
            }
        }
    }
}

pub(super) fn send(
    mut stream: &TcpStream,
    events: &[String],
    ending: Ending,
) -> std::io::Result<()> {
    let headers =
        "content-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close";
    stream.write_all(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n").as_bytes())?;
    for data in events {
        let kind = data.parse::<Value>().unwrap_or_default()["type"].as_str().map(str::to_owned);
        let name = kind.map(|kind| format!("event: {kind}\n")).unwrap_or_default();
        let event = format!("{name}data: {data}\n\n").into_bytes();
        // A chunk may end anywhere, in the middle of a character too.
        for half in event.chunks(event.len().div_ceil(2)) {
            stream
                .write_all(&[format!("{:x}\r\n", half.len()).as_bytes(), half, b"\r\n"].concat())?;
        }
    }
    match ending {
        Ending::Orderly => stream.write_all(b"0\r\n\r\n"),
        Ending::Break => Ok(()),
        Ending::Silence => stream.read(&mut [0]).map(drop),
    }
}

fn halves(text: &Value) -> Vec<String> {
    let letters: Vec<_> = text.as_str().unwrap_or_default().chars().collect();
    letters.chunks(letters.len().div_ceil(2).max(1)).map(String::from_iter).collect()
}

fn list(value: &Value) -> impl Iterator<Item = (usize, &Value)> {
    value.as_array().into_iter().flatten().enumerate()
}

fn with(object: &Value, changes: Value) -> Value {
    let mut object = object.clone();
    changes.as_object().into_iter().flatten().for_each(|(name, it)| object[name] = it.clone());
    object
}

fn chat(body: &Value, counts: bool) -> Vec<Value> {
    let (choice, message) = (&body["choices"][0], &body["choices"][0]["message"]);
    let mut deltas = vec![json!({"role": "assistant"})];
    for key in ["reasoning_content", "content"] {
        deltas.extend(halves(&message[key]).iter().map(|piece| json!({key: piece})));
    }
    deltas.extend(message.get("extra_content").map(|it| json!({"extra_content": it})));
    for (index, call) in list(&message["tool_calls"]) {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        let pieces = halves(&call["function"]["arguments"]).into_iter();
        let pieces = pieces.map(|piece| json!({"index": index, "function": {"arguments": piece}}));
        let first = with(call, json!({"index": index, "function": function}));
        deltas.extend([first].into_iter().chain(pieces).map(|it| json!({"tool_calls": [it]})));
    }
    let chunk = |choices, usage: &Value| {
        with(body, json!({"object": "chat.completion.chunk", "choices": choices, "usage": usage}))
    };
    let choices = deltas.into_iter().map(|delta| json!([{"index": 0, "delta": delta}]));
    let last = json!([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]);
    let chunks = choices.chain([last]).map(|choices| chunk(choices, &Value::Null));
    chunks.chain(counts.then(|| chunk(json!([]), &body["usage"]))).collect()
}

fn anthropic(body: &Value) -> Vec<Value> {
    let usage = with(&body["usage"], json!({"output_tokens": 1}));
    let message = with(body, json!({"content": [], "stop_reason": null, "usage": usage}));
    let mut events =
        vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, block) in list(&body["content"]) {
        let (empty, kind, key, text) = match block["type"].as_str() {
            Some("text") => (json!({"text": ""}), "text_delta", "text", block["text"].clone()),
            Some("thinking") => {
                let empty = json!({"thinking": "", "signature": ""});
                (empty, "thinking_delta", "thinking", block["thinking"].clone())
            }
            _ => (
                json!({"input": {}}),
                "input_json_delta",
                "partial_json",
                block["input"].to_string().into(),
            ),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": with(block, empty)}));
        let signature =
            block.get("signature").map(|it| json!({"type": "signature_delta", "signature": it}));
        let deltas = halves(&text).into_iter().map(|piece| json!({"type": kind, key: piece}));
        let event = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.chain(signature).map(event));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"output_tokens": body["usage"]["output_tokens"]});
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn responses(body: &Value) -> Vec<Value> {
    let begun = with(body, json!({"output": [], "status": "in_progress", "usage": null}));
    let mut events = vec![json!({"type": "response.created", "response": begun})];
    for (index, item) in list(&body["output"]) {
        let (empty, kind, text) = match item["type"].as_str() {
            Some("message") => (json!({"content": []}), "output_text", &item["content"][0]["text"]),
            Some("reasoning") => {
                (json!({"summary": []}), "reasoning_summary_text", &item["summary"][0]["text"])
            }
            _ => (json!({"arguments": ""}), "function_call_arguments", &item["arguments"]),
        };
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": with(item, empty)}));
        let mut place = json!({"item_id": item["id"], "output_index": index});
        if kind == "output_text" {
            place["content_index"] = 0.into();
            let part = with(&item["content"][0], json!({"text": ""}));
            events.push(with(&place, json!({"type": "response.content_part.added", "part": part})));
            place["logprobs"] = json!([]);
        } else if kind == "reasoning_summary_text" {
            place["summary_index"] = 0.into();
        }
        let delta =
            |piece| with(&place, json!({"type": format!("response.{kind}.delta"), "delta": piece}));
        events.extend(halves(text).into_iter().map(delta));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    events.push(
        json!({"type": format!("response.{}", body["status"].as_str().unwrap()), "response": body}),
    );
    let numbered = events.iter().enumerate();
    numbered.map(|(number, event)| with(event, json!({"sequence_number": number}))).collect()
}

/// Each chunk counts the input, and only the last has the true count of output.
fn gemini(body: &Value) -> Vec<Value> {
    let pieces = list(&body["candidates"][0]["content"]["parts"]).flat_map(
        |(_, part)| match &part["text"] {
            Value::Null => vec![part.clone()],
            text => {
                halves(text).into_iter().map(|piece| with(part, json!({"text": piece}))).collect()
            }
        },
    );
    let early = json!({"promptTokenCount": body["usageMetadata"]["promptTokenCount"]});
    let content = |part| json!({"role": "model", "parts": [part]});
    let chunks = pieces.map(|part| json!({"candidates": [{"index": 0, "content": content(part)}], "usageMetadata": early}));
    let mut last = body.clone();
    last["candidates"][0]["content"] = content(json!({"text": ""}));
    chunks.chain([last]).collect()
}
