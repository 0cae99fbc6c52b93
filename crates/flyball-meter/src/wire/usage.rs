//! Reading what a reply cost, from its bytes as they pass.

use std::num::NonZeroUsize;

use flyball_contracts::Spend;
use flyball_contracts::model::Usage;
use flyball_models::metering::{Assembler, Tariff, error_in};
use hyper::body::Bytes;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::{Wire, list};

/// The usage in a larger body or event is not read, and the bound is charged.
const MAX_BYTES: NonZeroUsize = NonZeroUsize::new(32 << 20).unwrap();

pub(crate) struct Reader {
    wire: Wire,
    form: Form,
}

enum Form {
    Whole(Vec<u8>),
    Stream(Box<Stream>),
}

struct Stream {
    decoder: SseDecoder,
    events: Events,
    /// The start of an event that may turn out to be the usage that the program did not ask for.
    /// It is `None` if every event is passed on.
    held: Option<Vec<u8>>,
}

enum Events {
    Assembled(Assembler),
    Gemini(GeminiChunks),
}

/// Each chunk has the counts so far, and only those of a reply that has finished are final.
#[derive(Default)]
struct GeminiChunks {
    counts: Value,
    has_finished: bool,
    error: Option<Value>,
}

/// What came of a request that was forwarded.
#[derive(Default)]
pub(crate) struct Billed {
    pub(crate) usage: Option<Usage>,
    /// `None` if it is unknown.
    pub(crate) cost: Option<Spend>,
    /// The JSON of an error that the reply holds, or what else is wrong with it.
    pub(crate) error: Option<String>,
}

impl Reader {
    pub(crate) fn whole(wire: Wire) -> Self {
        Self { wire, form: Form::Whole(Vec::new()) }
    }

    pub(crate) fn stream(wire: Wire, hides_usage: bool) -> Self {
        let events = match wire {
            Wire::Gemini => Events::Gemini(GeminiChunks::default()),
            _ => Events::Assembled(Assembler::new(wire.api())),
        };
        let (decoder, held) = (SseDecoder::with_limit(MAX_BYTES), hides_usage.then(Vec::new));
        Self { wire, form: Form::Stream(Box::new(Stream { decoder, events, held })) }
    }

    /// Takes the next bytes, and returns those for the program.
    pub(crate) fn push(&mut self, bytes: Bytes) -> Bytes {
        match &mut self.form {
            Form::Stream(stream) => return stream.push(&bytes).map_or(bytes, Bytes::from),
            Form::Whole(body) if body.len() < MAX_BYTES.get() => body.extend_from_slice(&bytes),
            Form::Whole(_) => {}
        }
        bytes
    }

    /// Returns the last bytes for the program too. `cap` is that of all the output.
    pub(crate) fn finish(self, tariff: &Tariff, cap: u32) -> (Bytes, Billed) {
        let (events, rest) = match self.form {
            Form::Whole(body) => {
                let body = serde_json::from_slice(&body).unwrap_or_default();
                if self.wire != Wire::Gemini {
                    return (Bytes::new(), billed(self.wire, &body, tariff));
                }
                let mut chunks = GeminiChunks::default();
                list(&body).iter().for_each(|chunk| chunks.push(chunk));
                (Events::Gemini(chunks), Vec::new())
            }
            Form::Stream(mut stream) => {
                let rest = stream.held.take().unwrap_or_default();
                // Some servers leave out the blank line after their last event.
                stream.push(b"\n\n");
                (stream.events, rest)
            }
        };
        let billed = match events {
            Events::Gemini(chunks) => chunks.billed(tariff),
            Events::Assembled(assembler) => match assembler.finish() {
                stream if stream.is_whole => billed(self.wire, &stream.body, tariff),
                stream => {
                    let cost = tariff.cost_of_broken_stream(&stream, cap);
                    Billed { usage: None, cost, error: unfinished(error_in(&stream.body)) }
                }
            },
        };
        (rest.into(), billed)
    }
}

fn billed(wire: Wire, body: &Value, tariff: &Tariff) -> Billed {
    let usage = wire.api().usage(&body["usage"]);
    let cost = usage.and_then(|usage| tariff.cost(usage, &body["usage"]));
    Billed { usage, cost, error: error_in(body).map(as_body) }
}

fn as_body(error: &Value) -> String {
    serde_json::json!({"error": error}).to_string()
}

fn unfinished(error: Option<&Value>) -> Option<String> {
    Some(error.map_or("the reply ended before the model did".to_owned(), as_body))
}

impl Stream {
    /// Returns the bytes for the program, unless those are the ones that it was given.
    fn push(&mut self, mut bytes: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::new();
        loop {
            let before = bytes;
            let event = self.decoder.next(&mut bytes);
            self.held.iter_mut().for_each(|it| it.extend(&before[..before.len() - bytes.len()]));
            let Some(event) = event else { break };
            let mut is_only_usage = false;
            if let Ok(SseEvent::Message(event)) = event {
                match &mut self.events {
                    Events::Assembled(assembler) => _ = assembler.push(&event.data, &mut |_| ()),
                    Events::Gemini(chunks) => chunks.push(&event.data.parse().unwrap_or_default()),
                }
                is_only_usage = self.held.is_some() && has_only_usage(&event.data);
            }
            let raw = self.held.iter_mut().flat_map(|held| held.drain(..));
            passed.extend(raw.filter(|_| !is_only_usage));
        }
        let held = self.held.as_mut()?;
        // This is a comment, which keeps the connection alive and must not wait.
        if held.ends_with(b"\n\n") || held.ends_with(b"\r\n\r\n") || held.len() > MAX_BYTES.get() {
            passed.append(held);
        }
        Some(passed)
    }
}

/// A program that has not asked for it may take the first choice of a chunk that has none.
fn has_only_usage(data: &str) -> bool {
    data.contains("prompt_tokens")
        && data
            .parse::<Value>()
            .is_ok_and(|it| it["usage"].is_object() && it["choices"][0].is_null())
}

impl GeminiChunks {
    fn push(&mut self, chunk: &Value) {
        self.has_finished |= chunk["promptFeedback"]["blockReason"].is_string()
            || list(&chunk["candidates"]).iter().any(|it| it["finishReason"].is_string());
        if chunk["usageMetadata"]["promptTokenCount"].is_u64() {
            self.counts = chunk["usageMetadata"].clone();
        }
        self.error = error_in(chunk).cloned().or(self.error.take());
    }

    fn billed(self, tariff: &Tariff) -> Billed {
        if !self.has_finished {
            return Billed { error: unfinished(self.error.as_ref()), ..Billed::default() };
        }
        let count = |name: &str| self.counts[name].as_u64().unwrap_or(0);
        let input = count("promptTokenCount").saturating_add(count("toolUsePromptTokenCount"));
        let thoughts = count("thoughtsTokenCount");
        let usage = Usage::new(input, count("candidatesTokenCount").saturating_add(thoughts))
            .with_cache_read(count("cachedContentTokenCount"))
            .with_reasoning(thoughts);
        let usage = (input > 0).then_some(usage);
        let cost = usage.and_then(|usage| tariff.cost(usage, &Value::Null));
        Billed { usage, cost, error: self.error.as_ref().map(as_body) }
    }
}
