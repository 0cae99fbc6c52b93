//! The closing record, and the branch.

use flyball_contracts::{Authority, Outcome, Signal};

use super::{Integration, Job};
use crate::Result;

/// The branch is made here, once its commit is in the journal, so that a crash cannot leave a
/// branch that a resume would have to move. With a remote, this repository is only a worker's, and
/// the branch is [delivered](crate::Workbench::deliver) to the user's.
pub(super) async fn retrospect(job: Job, integrated: Outcome) -> Result<Outcome> {
    let Integration { commit, children, .. } = integrated.payload()?;
    if job.root.authority() >= Authority::Suggest && job.repository().remote.is_none() {
        job.repository().publish(&job.run, &commit).await?;
    }
    let mut outcome =
        job.cx.outcome(integrated.status()).with_signals(integrated.signals().to_vec());
    for child in children {
        let signal = Signal::new(format!("child {}", child.id), child.is_merged)?;
        outcome =
            outcome.with_signals([signal.with_detail(format!("attempts: {}", child.attempts))?]);
    }
    Ok(outcome.with_trace_ref(commit)?)
}
