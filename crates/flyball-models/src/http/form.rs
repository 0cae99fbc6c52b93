//! The features that a request asks for, and what to ask for when a server refuses one.

use flyball_contracts::model::Request;

use super::transport::Refusal;
use crate::{Api, Endpoint};

#[derive(Debug, Clone, Copy)]
pub(super) struct Form {
    pub(super) format: Format,
    pub(super) streams: bool,
}

/// How a request's schema is passed, strongest first. A reply is checked against it in every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    /// The server enforces it.
    Schema,
    /// The server enforces JSON, and the schema is in the instructions.
    Object,
    /// It is only in the instructions.
    Plain,
}

impl Form {
    /// The strongest form of request that the server is not known to refuse.
    pub(super) fn first(endpoint: &Endpoint) -> Self {
        let is_deepseek = endpoint.provider() == Some("deepseek") && endpoint.api() == Api::OpenAi;
        let format = if is_deepseek { Format::Object } else { Format::Schema };
        Self { format, streams: endpoint.streams.unwrap_or(true) }
    }

    /// What to try after a refusal, if the form may be its cause. Servers word their refusal of a
    /// format in many ways, and a refused request costs nothing, so any bad request counts as one.
    pub(super) fn weaker(self, refusal: &Refusal, request: &Request, api: Api) -> Option<Self> {
        let has_no_host = refusal.status == 404 && refusal.body.contains("requested parameters");
        if !matches!(refusal.status, 400 | 422) && !has_no_host {
            return None;
        }
        let mut words = refusal.body.split(|c: char| !c.is_ascii_alphabetic());
        if self.streams && words.any(|word| matches!(&*word.to_lowercase(), "stream" | "streaming"))
        {
            return Some(Self { streams: false, ..self });
        }
        let is_object = request.schema()?["type"] == "object";
        let format = match self.format {
            Format::Schema if is_object && api != Api::Anthropic => Format::Object,
            Format::Schema | Format::Object => Format::Plain,
            Format::Plain => return None,
        };
        Some(Self { format, ..self })
    }

    /// The request's instructions, with its schema if the server is not given that.
    pub(super) fn instructions(self, request: &Request) -> Option<String> {
        let Some(schema) = request.schema().filter(|_| self.format != Format::Schema) else {
            return request.system().map(str::to_owned);
        };
        let own = request.system().map(|text| format!("{text}\n\n")).unwrap_or_default();
        Some(format!("{own}Reply with only JSON that fits this schema: {schema}"))
    }
}
