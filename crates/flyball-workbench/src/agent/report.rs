//! Reading what an agent says of its own work and its cost.

use flyball_contracts::Usd;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::{Error, Result};

const MAX_VALUE_BYTES: usize = 4 << 20;
const START: &str = r"(?i)(unknown|unexpected|unrecognized) (option|argument)|not logged in|/login|log ?in (again|required|first)|unauthorized|authenticat|auth ?(error|method)|(invalid|incorrect|missing|no) (x-)?api.?key|api.?key (is )?(not valid|missing|invalid)|token (has )?expired|\b401\b";
const SERVICE: &str = r"(?i)quota|credit balance|billing|(usage|rate|spend|session|weekly).?limit|hit your limit|too many requests|request (rejected|timed out)|overloaded|resource.exhausted|(unable to|cannot|failed to) connect|connection ?(error|refused)|stream disconnected|(error|status):? (402|429|5\d\d)\b";

/// Where things are in an agent's output. Each JSON value that starts a line is put alone in a list,
/// and the paths are JSONPath queries of that list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Layout {
    counts: Counts,
    text: Option<String>,
    error: Vec<String>,
    usd: Option<String>,
    tokens: Option<String>,
    usd_pattern: Option<String>,
    error_pattern: Option<String>,
}

/// What the dollars and tokens in one value are of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Counts {
    /// All the work so far.
    #[default]
    Totals,
    Steps,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub(crate) text: String,
    pub(crate) error: Option<String>,
    pub(crate) obstacle: Option<Obstacle>,
    pub(crate) usd: Option<Usd>,
    pub(crate) tokens: u64,
    /// A value was too large to read, and may have held a cost.
    pub(crate) is_partial: bool,
}

/// A failure that is not the work's fault.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Obstacle {
    /// A login that fails, or a program that cannot be started as the preset says.
    Start,
    /// A quota, or an outage.
    Service,
}

impl Layout {
    /// Exit codes mislead in both directions, so an error that the agent states counts too.
    pub(super) fn words(&self, stdout: &str, stderr: &str) -> Result<(String, Option<String>)> {
        let mut errors = Vec::new();
        for path in &self.error {
            // Some agents write their last error to standard error.
            errors.extend(last_text(path, stdout)?.or(last_text(path, stderr)?));
        }
        let text = match &self.text {
            Some(path) if json_values(stdout).next().is_some() => {
                last_text(path, stdout)?.unwrap_or_default()
            }
            _ => stdout.to_owned(),
        };
        Ok((text, errors.into_iter().next()))
    }

    pub(super) fn read(&self, stdout: &str, stderr: &str, has_succeeded: bool) -> Result<Report> {
        let ((text, error), has_values) =
            (self.words(stdout, stderr)?, json_values(stdout).next().is_some());
        let printed = self.usd_pattern.as_deref().map(pattern).transpose()?;
        let printed = printed.and_then(|it| it.captures_iter(stdout).last()?.get(1));
        let usd = self
            .count(self.usd.as_deref(), stdout)?
            .or(printed.and_then(|it| it.as_str().parse().ok()));
        // An error that a cost follows is one that the agent got past.
        let rest = &stdout[printed.map_or(0, |it| it.end())..];
        let stated = self.error_pattern.as_deref().map(pattern).transpose()?;
        let error =
            error.or(stated.and_then(|it| Some(it.find_iter(rest).last()?.as_str().to_owned())));
        // Only its last words are searched, as the rest may quote the code that it worked on.
        let complaint = error.clone().or_else(|| {
            let unparsed = if has_values { "" } else { stdout };
            (!has_succeeded).then(|| [last_lines(unparsed), last_lines(stderr)].join("\n"))
        });
        Ok(Report {
            text,
            error,
            obstacle: complaint.as_deref().map(obstacle_in).transpose()?.flatten(),
            usd: usd.and_then(|usd| Usd::try_from(usd).ok()),
            tokens: self.count(self.tokens.as_deref(), stdout)?.unwrap_or(0.0).ceil() as u64,
            is_partial: candidates(stdout).any(is_too_large),
        })
    }

    fn count(&self, path: Option<&str>, output: &str) -> Result<Option<f64>> {
        let Some(path) = path.map(query).transpose()? else { return Ok(None) };
        let in_each = json_values(output).filter_map(|value| {
            path.query(&value).iter().filter_map(|found| found.as_f64()).reduce(|a, b| a + b)
        });
        Ok(in_each.reduce(|a, b| if self.counts == Counts::Steps { a + b } else { a.max(b) }))
    }
}

fn obstacle_in(complaint: &str) -> Result<Option<Obstacle>> {
    let is_service = pattern(SERVICE)?.is_match(complaint).then_some(Obstacle::Service);
    Ok(is_service.or(pattern(START)?.is_match(complaint).then_some(Obstacle::Start)))
}

fn last_lines(text: &str) -> String {
    text.lines().rev().filter(|line| !line.trim().is_empty()).take(5).collect::<Vec<_>>().join("\n")
}

/// What follows each `{` that starts a line, as far as a value may reach.
fn candidates(output: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
    let bytes = output.as_bytes();
    let starts = output.match_indices('{').map(|(at, _)| at);
    let starts = starts.filter(|at| *at == 0 || bytes[at - 1] == b'\n');
    starts.map(|at| &bytes[at..bytes.len().min(at + MAX_VALUE_BYTES)])
}

fn first_value(text: &[u8]) -> serde_json::Result<Value> {
    Value::deserialize(&mut serde_json::Deserializer::from_slice(text))
}

fn is_too_large(text: &[u8]) -> bool {
    text.len() == MAX_VALUE_BYTES && first_value(text).is_err_and(|error| error.is_eof())
}

/// Parses the values one at a time, since a parsed value takes many times the memory of its text.
fn json_values(output: &str) -> impl DoubleEndedIterator<Item = Value> {
    candidates(output).filter_map(|text| Some(Value::Array(vec![first_value(text).ok()?])))
}

fn last_text(path: &str, output: &str) -> Result<Option<String>> {
    let path = query(path)?;
    let text_in = |value| Some(path.query(&value).last()?.as_str()?.to_owned());
    Ok(json_values(output).rev().find_map(text_in))
}

fn query(path: &str) -> Result<JsonPath> {
    JsonPath::parse(path).map_err(|error| Error::invalid(format!("JSONPath {path:?}: {error}")))
}

fn pattern(text: &str) -> Result<Regex> {
    Regex::new(text).map_err(|error| Error::invalid(format!("pattern {text:?}: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Agent, AgentSpec};

    fn read(preset: &str, stdout: &str, has_succeeded: bool) -> Report {
        Agent::new(preset, AgentSpec::default()).unwrap().read(stdout, "", has_succeeded).unwrap()
    }

    #[test]
    fn each_preset_counts_each_token_and_dollar_once() {
        let cases = [
            (
                "claude",
                r#"{"is_error":false,"result":"ok","total_cost_usd":0.25,"usage":{"input_tokens":1},"modelUsage":{"a":{"inputTokens":10,"outputTokens":5,"cacheReadInputTokens":100},"b":{"inputTokens":1,"cacheCreationInputTokens":2}}}"#,
                (Some(25), 118),
            ),
            (
                "codex",
                r#"starting {
{"type":"turn.completed","usage":{"input_tokens":50,"cached_input_tokens":40,"output_tokens":5}}
{"type":"item.completed","item":{"type":"agent_message","text":"ok"}}
{"type":"turn.completed","usage":{"input_tokens":100,"cached_input_tokens":90,"output_tokens":10,"reasoning_output_tokens":4}}"#,
                (None, 110),
            ),
            (
                "gemini",
                "{\n  \"response\": \"ok\",\n  \"stats\": {\"models\": {\"m\": {\"tokens\":\n  {\"prompt\": 100, \"cached\": 60, \"candidates\": 10, \"thoughts\": 7, \"tool\": 3, \"total\": 120}}}}\n}",
                (None, 120),
            ),
            (
                "opencode",
                r#"{"type":"step_finish","part":{"cost":0.01,"tokens":{"total":17,"input":10,"output":2,"cache":{"read":5,"write":0}}}}
{"type":"text","part":{"text":"ok"}}
{"type":"step_finish","part":{"cost":0.02,"tokens":{"input":1,"output":1,"reasoning":1}}}"#,
                (Some(3), 20),
            ),
            (
                "aider",
                "Cost: $0.01 message, $0.01 session.\nCost: $0.03 message, $0.04 session.\nok",
                (Some(4), 0),
            ),
        ];
        // The other preset is `mini-swe-agent`, which prints no total.
        assert_eq!(cases.len() + 1, Agent::presets().count());
        for (preset, output, (cents, tokens)) in cases {
            let report = read(preset, output, true);
            assert_eq!((report.usd, report.tokens), (cents.map(Usd::cents), tokens), "{preset}");
            assert!(report.text.ends_with("ok") && report.error.is_none(), "{preset}");
        }
    }

    #[test]
    fn only_a_failure_of_the_login_or_the_service_is_an_obstacle() {
        let cases = [
            (
                "claude",
                r#"{"is_error":true,"result":"Not logged in · Please run /login"}"#,
                Some(Obstacle::Start),
            ),
            (
                "claude",
                r#"{"is_error":true,"result":"Credit balance is too low"}"#,
                Some(Obstacle::Service),
            ),
            ("claude", r#"{"is_error":true,"subtype":"error_max_budget_usd"}"#, None),
            ("claude", r#"{"is_error":false,"result":"I fixed the rate limit and the 401"}"#, None),
            (
                "codex",
                r#"{"type":"turn.failed","error":{"message":"You've hit your usage limit."}}"#,
                Some(Obstacle::Service),
            ),
            (
                "claude",
                r#"{"is_error":true,"result":"API Error: Request rejected (429)"}"#,
                Some(Obstacle::Service),
            ),
            (
                "claude",
                r#"{"is_error":true,"result":"Request timed out"}"#,
                Some(Obstacle::Service),
            ),
            ("aider", "litellm.RateLimitError: wait\nCost: $0.01 message, $0.01 session.", None),
            ("aider", "litellm.AuthenticationError: bad key", Some(Obstacle::Start)),
            (
                "opencode",
                r#"{"type":"error","error":{"name":"ProviderAuthError"}}"#,
                Some(Obstacle::Start),
            ),
        ];
        for (preset, output, obstacle) in cases {
            assert_eq!(read(preset, output, true).obstacle, obstacle, "{output}");
        }
        assert_eq!(
            read("gemini", "Please set an Auth method", false).obstacle,
            Some(Obstacle::Start)
        );
    }

    #[test]
    fn a_value_over_the_limit_makes_the_report_partial() {
        let output = |padding| {
            let text = "x".repeat(padding);
            format!("{{\"total_cost_usd\":1}}\n{{\"total_cost_usd\":2,\"result\":\"{text}\"}}")
        };
        let [within, over] = [MAX_VALUE_BYTES - 100, MAX_VALUE_BYTES]
            .map(|padding| read("claude", &output(padding), true));
        assert_eq!((within.usd, within.is_partial), (Some(Usd::dollars(2)), false));
        assert_eq!((over.usd, over.is_partial), (Some(Usd::dollars(1)), true));
    }

    #[test]
    fn no_output_makes_a_panic() {
        let sample = "é\n{\"is_error\":false,\"result\":\"ok\",\"total_cost_usd\":0.25,\"modelUsage\":{\"a\":{\"inputTokens\":10}}}\n{\"type\":\"turn.completed\",\"usage\":{\"input_tokens\":50}}";
        flyball_tests::fuzz::fuzz(&[sample], |text| {
            read(["claude", "codex"][text.len() % 2], text, true).tokens > 0
        });
    }
}
