use std::path::Path;

use flyball_contracts::Payload;
use flyball_engine::{Nodes, Recording, Replayed};

use crate::{Failure, Transcript, VirtualClock};

/// [Replays](Recording::replay) a recorded run against today's nodes, at no cost.
///
/// Fails with a diff at the first request or prompt that has changed, is new or is gone, and if the
/// recorded run completed and this one does not.
pub async fn replay(recording: &Recording, nodes: &Nodes<'_>) -> Result<Transcript, Failure> {
    match recording.replay(nodes, VirtualClock::new()).await? {
        Replayed::Diverged(at) => {
            let (recorded, today) = (readable(at.recorded()), readable(at.replayed()));
            Err(Failure::with_diff(at, ("recorded", &recorded), ("today", &today)))
        }
        Replayed::Same(replayed) => {
            let (before, now) = (recording.report().status(), replayed.report().status());
            let transcript = Transcript::of_recording(&replayed);
            if before == flyball_engine::Status::Completed && now != before {
                return Err(Failure::new(format!(
                    "the recorded run completed, and today's does not:\n{transcript}"
                )));
            }
            Ok(transcript)
        }
    }
}

/// [`replay`], of a recording in a file.
pub async fn replay_file(path: impl AsRef<Path>, nodes: &Nodes<'_>) -> Result<Transcript, Failure> {
    let unreadable = |error: &dyn std::fmt::Display| {
        Failure::new(format!("{}: {error}", path.as_ref().display()))
    };
    let text = std::fs::read_to_string(&path).map_err(|error| unreadable(&error))?;
    replay(&text.parse().map_err(|error| unreadable(&error))?, nodes).await
}

/// One field on each line, and a prompt's own lines apart, so that a diff shows only what changed.
fn readable(value: Option<&Payload>) -> String {
    let Some(value) = value else { return String::new() };
    let pretty = value.parse::<serde_json::Value>().map(|value| format!("{value:#}"));
    pretty.unwrap_or_else(|_| value.json().to_owned()).replace("\\n", "\\n\n") + "\n"
}
