//! Telling when a loop is getting nowhere.

use std::collections::VecDeque;

use flyball_contracts::Fingerprint;
use flyball_contracts::model::ToolCall;

use crate::tool::Outcome;
use crate::{Error, ErrorKind};

/// How many turns in a row may only repeat earlier ones.
const MAX_REPEATS: u32 = 3;
/// A cycle of more turns than this is not noticed.
const REMEMBERED_TURNS: usize = 8;

pub(crate) struct Progress {
    max_failures: u32,
    failures: u32,
    repeats: u32,
    latest: VecDeque<Fingerprint>,
}

impl Progress {
    pub(crate) fn new(max_failures: u32) -> Self {
        Self { max_failures, failures: 0, repeats: 0, latest: VecDeque::new() }
    }

    /// Notes a turn in which tools were called. Fails if the loop is to stop.
    pub(crate) fn note_calls(
        &mut self,
        calls: &[ToolCall],
        outcomes: &[Outcome],
    ) -> Result<(), Error> {
        if let Some(Err(why)) = outcomes.last().filter(|_| outcomes.iter().all(Result::is_err)) {
            return self.note_failure(why);
        }
        let calls: Vec<_> = calls.iter().map(|call| (call.name(), call.arguments())).collect();
        let turn = Fingerprint::of(serde_json::json!((calls, outcomes)).to_string());
        self.failures = 0;
        self.repeats = if self.latest.contains(&turn) { self.repeats + 1 } else { 0 };
        self.latest.truncate(REMEMBERED_TURNS - 1);
        self.latest.push_front(turn);
        if self.repeats == MAX_REPEATS {
            let why = "the model made the same calls again and again";
            return Err(Error::new(ErrorKind::Repeating, why));
        }
        Ok(())
    }

    /// Notes a turn in which nothing succeeded. Fails if the loop is to stop.
    pub(crate) fn note_failure(&mut self, why: &str) -> Result<(), Error> {
        self.failures += 1;
        if self.failures > self.max_failures {
            let why = format!("the model failed in {} turns in a row: {why}", self.failures);
            return Err(Error::new(ErrorKind::Failing, why));
        }
        Ok(())
    }
}
