//! How long to wait after a model has failed, and when to give up.

use std::time::Duration;

use crate::CallFailure;

pub(super) const A_NIGHT: Duration = Duration::from_secs(8 * 3600);
const LONGEST_FREE_WAIT: Duration = Duration::from_secs(120);
/// Failures that cost money get few attempts, so those are spread over a longer time.
const PAID_WAITS: [Duration; 4] = [
    Duration::from_secs(2),
    Duration::from_secs(10),
    Duration::from_secs(5 * 60),
    Duration::from_secs(3600),
];

/// The failures of one call so far.
#[derive(Debug, Clone, Copy)]
pub(super) struct Patience {
    /// How much longer the call may wait in all.
    pub(super) left: Duration,
    free_failures: u32,
    paid_failures: usize,
}

impl Patience {
    pub(super) fn new(limit: Duration) -> Self {
        Self { left: limit, free_failures: 0, paid_failures: 0 }
    }

    /// The wait after this failure, or `None` if there is to be no other attempt.
    pub(super) fn wait_after(&self, failure: &CallFailure) -> Option<Duration> {
        let asked = failure.retry_after?;
        let backoff = match failure.is_free {
            true => LONGEST_FREE_WAIT.min(Duration::from_secs(1 << self.free_failures.min(30))),
            false => *PAID_WAITS.get(self.paid_failures)?,
        };
        (asked <= self.left && !self.left.is_zero()).then(|| backoff.min(self.left).max(asked))
    }

    /// Makes a failure final if no attempt is to follow it, so that its record says so too.
    pub(super) fn amend(&self, failure: &mut CallFailure) {
        let advice = match failure.retry_after.filter(|_| self.wait_after(failure).is_none()) {
            None => return,
            Some(wait) if wait.as_secs() >= 120 => format!("in {} minutes", wait.as_secs() / 60),
            Some(_) => "later".to_owned(),
        };
        failure.message += &format!("; the call may wait no longer, so try again {advice}");
        (failure.may_pass, failure.is_free) = (false, false);
    }

    /// How many more attempts may fail at a cost.
    pub(super) fn paid_attempts_left(&self) -> u32 {
        (PAID_WAITS.len() + 1).saturating_sub(self.paid_failures) as u32
    }

    /// Counts a failure, live or replayed, and says whether another attempt follows it.
    ///
    /// This reads only what is recorded, so that a replay makes the same number of attempts.
    pub(super) fn count(&mut self, failure: &CallFailure) -> bool {
        match failure.is_free {
            true => self.free_failures += 1,
            false => self.paid_failures += 1,
        }
        failure.may_pass && self.paid_failures <= PAID_WAITS.len()
    }
}
