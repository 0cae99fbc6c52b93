//! How often each voter has been right, by the project's own runs.

use std::collections::BTreeMap;

use flyball_contracts::Verdict;
use flyball_engine::Engine;
use flyball_engine::vote::{TrackRecord, label_votes};
use flyball_workbench::Staff;

use crate::Result;

const RECENT_RUNS: usize = 50;

/// A run that cannot be read is passed over, and so is a vote that a person overruled or that a
/// fork shares with its original.
pub(crate) async fn with_track_records(staff: Staff, engine: &Engine) -> Result<Staff> {
    let runs = engine.list().await?.into_iter().rev();
    let completed = runs.filter_map(|(id, summary)| Some((id, summary.ok()?.outcome()?)));
    let mut labels = BTreeMap::<String, Vec<bool>>::new();
    for (id, outcome) in completed.take(RECENT_RUNS) {
        let report = engine.report(&id).await.ok().filter(|report| report.forked_from().is_none());
        let vote = report.and_then(|report| report.output_of::<Verdict>("vote").ok()?);
        let Some(cleared) = vote.filter(|verdict| verdict.ruling().clears()) else { continue };
        for (voter, was_right) in label_votes(&cleared, outcome) {
            labels.entry(voter.to_owned()).or_default().push(was_right);
        }
    }
    Ok(labels.into_iter().fold(staff, |staff, (voter, labels)| {
        staff.with_track_record(voter, TrackRecord::from_labels(labels))
    }))
}
