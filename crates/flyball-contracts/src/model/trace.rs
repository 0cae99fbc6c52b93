use std::future::Future;

use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::{Finish, Message, Model, ModelError, OnDelta, Profile, Reply, Request};

/// What the span of a model's call shows. Its names are those of OpenTelemetry's conventions for
/// generative AI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trace {
    /// The model, the tokens and how the call ended, and nothing that was said.
    #[default]
    Usage,
    /// Also the instructions, the messages and the reply, which may hold code and secrets.
    Content,
}

impl Trace {
    /// Makes one attempt, inside a span named `chat`.
    pub async fn complete(
        self,
        model: &(impl Model + ?Sized),
        request: &Request,
    ) -> Result<Reply, ModelError> {
        self.record(&model.profile(), request, model.complete(request)).await
    }

    /// Like [`complete`](Self::complete), but for [`Model::stream`].
    pub async fn stream(
        self,
        model: &(impl Model + ?Sized),
        request: &Request,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ModelError> {
        self.record(&model.profile(), request, model.stream(request, on_delta)).await
    }

    async fn record(
        self,
        profile: &Profile,
        request: &Request,
        attempt: impl Future<Output = Result<Reply, ModelError>>,
    ) -> Result<Reply, ModelError> {
        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {}", profile.name()),
            otel.kind = "client",
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = registered_name(profile.provider()),
            gen_ai.request.model = profile.name(),
            gen_ai.request.max_tokens = i64::from(request.max_output_tokens()),
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
        );
        let result = attempt.instrument(span.clone()).await;
        if !span.is_disabled() {
            record_ending(&span, &result);
            if self == Self::Content {
                record_content(&span, request, result.as_ref().ok());
            }
        }
        result
    }
}

/// OpenTelemetry's name for a provider, where it differs from the one in the price list.
fn registered_name(provider: &str) -> &str {
    match provider {
        "aws" => "aws.bedrock",
        "azure" => "azure.ai.openai",
        "google" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "x-ai" => "x_ai",
        same => same,
    }
}

fn record_ending(span: &Span, result: &Result<Reply, ModelError>) {
    let reply = match result {
        Ok(reply) => reply,
        // Its message may quote the request.
        Err(error) => {
            let kind = if error.retry_after().is_some() { "unavailable" } else { "_OTHER" };
            span.record("error.type", kind).record("otel.status_code", "ERROR");
            return;
        }
    };
    span.record("gen_ai.response.finish_reasons", json!([finish(reply)]).to_string());
    let Some(usage) = reply.usage() else { return };
    for (name, tokens) in [
        ("gen_ai.usage.input_tokens", usage.input()),
        ("gen_ai.usage.output_tokens", usage.output()),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read()),
        ("gen_ai.usage.cache_write.input_tokens", usage.cache_write()),
        ("gen_ai.usage.reasoning.output_tokens", usage.reasoning()),
    ] {
        // OpenTelemetry has no unsigned numbers, and would get one as text.
        span.record(name, i64::try_from(tokens).unwrap_or(i64::MAX));
    }
}

fn record_content(span: &Span, request: &Request, reply: Option<&Reply>) {
    let message = |message: &Message| match message {
        Message::User(said) => json!({"role": "user", "parts": [text(said)]}),
        Message::Assistant(reply) => assistant(reply),
        Message::ToolResult { call, content } => {
            let part = json!({"type": "tool_call_response", "id": call, "response": content});
            json!({"role": "tool", "parts": [part]})
        }
    };
    let messages: Value = request.messages().iter().map(message).collect();
    span.record("gen_ai.input.messages", messages.to_string());
    span.record(
        "gen_ai.system_instructions",
        request.system().map(|it| json!([text(it)]).to_string()),
    );
    span.record("gen_ai.output.messages", reply.map(|reply| json!([assistant(reply)]).to_string()));
}

fn assistant(reply: &Reply) -> Value {
    let calls = reply.tool_calls().iter().map(|call| {
        json!({"type": "tool_call", "id": call.id(), "name": call.name(), "arguments": call.arguments()})
    });
    let said = Some(reply.text()).filter(|said| !said.is_empty()).map(text);
    let parts: Value = said.into_iter().chain(calls).collect();
    json!({"role": "assistant", "parts": parts, "finish_reason": finish(reply)})
}

fn text(content: &str) -> Value {
    json!({"type": "text", "content": content})
}

fn finish(reply: &Reply) -> &'static str {
    match reply.finish() {
        Finish::Complete if reply.tool_calls().is_empty() => "stop",
        Finish::Complete => "tool_call",
        Finish::CutOff | Finish::ContextFull => "length",
        Finish::Refused => "content_filter",
    }
}
