//! A user's command, as a source or as the delivery. No text of an entry or a message is ever part of
//! a command line.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::Fingerprint;
use flyball_coworker::{BoxError, Delivery, Entry, Message, Source, Sources};
use flyball_support::process::{Exit, supervise};
use flyball_workbench::Environment;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use super::records::KINDS;
use crate::runs::Project;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 4 << 20;
const MAX_ERROR_BYTES: usize = 500;

pub(super) struct Shell {
    script: String,
    folder: PathBuf,
    environment: Environment,
    /// Where a source's last good output is kept.
    kept: PathBuf,
}

/// Every member is optional, so that any JSON object will do.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    kind: Option<String>,
    id: Value,
    version: Value,
    #[serde(alias = "text")]
    content: Option<String>,
    tags: Vec<String>,
    score: Option<f64>,
    certainty: Option<f64>,
}

impl Shell {
    pub(super) fn new(project: &Project, script: &str) -> Self {
        let kept = project.state.join(format!("source-{}.jsonl", Fingerprint::of(script)));
        let folder = project.repository().root().to_owned();
        Self { script: script.to_owned(), folder, environment: project.environment().clone(), kept }
    }

    /// Its standard output, if it succeeds.
    pub(super) async fn run(&self, input: &[u8]) -> Result<String, BoxError> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "--", &self.script]);
        command.current_dir(&self.folder).env_clear().envs(self.environment.all());
        let (mut output, flood) = (Vec::new(), Notify::new());
        let keep = |line: &[u8]| {
            output.extend(line);
            if output.len() > MAX_OUTPUT_BYTES {
                flood.notify_one();
            }
        };
        let (mut said, unused_lock) = (Vec::new(), tempfile::tempfile()?);
        let mut keep_start =
            |line: &[u8]| said.extend(line.iter().take(MAX_ERROR_BYTES - said.len()));
        let exit =
            supervise(command, None, input, TIME_LIMIT, &unused_lock, keep, Some(&mut keep_start));
        let exit = tokio::select! {
            exit = exit => Some(exit?),
            () = flood.notified() => None,
        };
        let ending = match exit.filter(|_| output.len() <= MAX_OUTPUT_BYTES) {
            None => "printed over 4 MiB".to_owned(),
            Some(Exit::Status(status)) if status.success() => {
                return Ok(String::from_utf8(output)?);
            }
            Some(Exit::Status(status)) => format!("ended with {status}"),
            Some(Exit::TimedOut) => "took over a minute".to_owned(),
        };
        Err(format!("the command {ending}: {}", String::from_utf8_lossy(&said))
            .trim_end_matches([':', ' ', '\n'])
            .into())
    }

    async fn read_afresh(&self) -> Result<Vec<Entry>, BoxError> {
        let output = self.run(b"").await?;
        let entries = entries_in(&output)?;
        if std::fs::read_to_string(&self.kept).ok().as_ref() != Some(&output) {
            crate::files::replace(&self.kept, Some(&output))?;
        }
        Ok(entries)
    }
}

#[async_trait]
impl Sources for Shell {
    /// A command that fails must not silence the other sources, or make its own entries look gone. So
    /// its last good ones stand, with one more that tells of the failure.
    async fn entries(&self) -> Result<Vec<Entry>, BoxError> {
        let why = match self.read_afresh().await {
            Ok(entries) => return Ok(entries),
            Err(why) => why,
        };
        let mut entries = entries_in(&std::fs::read_to_string(&self.kept).unwrap_or_default())?;
        let source =
            Source::new("source", &Fingerprint::of(&self.script).to_string()[..12], "failing")?;
        let shown: String = self.script.chars().take(100).collect();
        entries.push(
            Entry::new(source, format!("The source `{shown}` cannot be read.\n{why}"))
                .with_score(0.6),
        );
        Ok(entries)
    }
}

#[async_trait]
impl Delivery for Shell {
    async fn deliver(&self, message: &Message) -> Result<(), BoxError> {
        self.run((serde_json::to_string(message)? + "\n").as_bytes()).await.map(drop)
    }
}

fn entries_in(output: &str) -> Result<Vec<Entry>, BoxError> {
    let lines = (1..)
        .zip(output.trim_start_matches('\u{feff}').lines())
        .filter(|(_, line)| !line.trim().is_empty());
    let placed = |(number, line)| {
        entry_in(line).map_err(|why| {
            format!("line {number}: {why}; print one JSON object on each line").into()
        })
    };
    lines.map(placed).collect()
}

fn entry_in(line: &str) -> Result<Entry, BoxError> {
    let mut object = serde_json::from_str::<Value>(line)
        .map_err(|error| format!("it is not JSON at column {}", error.column()))?;
    if !object.is_object() {
        return Err("it is not an object".into());
    }
    object.sort_all_objects();
    let Line { kind, id, version, content, tags, score, certainty } =
        serde_path_to_error::deserialize(&object)
            .map_err(|error| format!("`{}` is of the wrong type", error.path()))?;
    if [score, certainty].iter().flatten().any(|share| !(0.0..=1.0).contains(share)) {
        return Err("`score` and `certainty` are from 0 to 1".into());
    }
    let (kind, content) =
        (kind.unwrap_or("command".into()), content.unwrap_or_else(|| object.to_string()));
    if KINDS.contains(&kind.as_str()) {
        return Err(format!("the kind `{kind}` is Flyball's own").into());
    }
    let name = |value: Value| match value {
        Value::Null => Fingerprint::of(&content).to_string()[..12].to_owned(),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let entry = Entry::new(Source::new(kind, name(id), name(version))?, &content);
    let mut entry = tags.iter().fold(entry, Entry::with_tag);
    if let Some(score) = score {
        entry = entry.with_score(score);
    }
    if let Some(certainty) = certainty {
        entry = entry.with_certainty(certainty);
    }
    Ok(entry)
}

#[cfg(test)]
#[test]
fn no_output_makes_a_panic() {
    let sample = r#"{"kind": "host", "id": 7, "version": "é", "content": "Full", "tags": ["a"], "score": 0.8}
{"text": "Maybe", "certainty": 1}"#;
    flyball_tests::fuzz::fuzz(&[sample], |text| entries_in(text).is_ok());
}
