use serde::{Deserialize, Serialize};

use crate::Result;
use crate::checkout::{Checkout, Ran};
use crate::sandbox::{Overlaps, Suites};

/// What came of one check, as the workbench itself ran it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckResult {
    command: String,
    failure: Option<String>,
    is_flaky: bool,
    pub(crate) could_not_run: bool,
    pub(crate) could_not_start: bool,
    suites: Suites,
}

impl CheckResult {
    /// A check that was not reached, because the checkout could not be set up.
    pub(crate) fn not_reached(command: &str, why: &str) -> Self {
        let failure = Some(format!("`{command}` could not run, because setup failed: {why}"));
        Self {
            command: command.into(),
            failure,
            is_flaky: false,
            could_not_run: true,
            could_not_start: false,
            suites: Suites::default(),
        }
    }

    /// The check.
    pub fn command(&self) -> &str {
        &self.command
    }

    /// Whether it exited with 0.
    pub fn passed(&self) -> bool {
        self.failure.is_none()
    }

    /// How it failed, with the start and the end of its output.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Whether it passed only when it was run again.
    pub fn is_flaky(&self) -> bool {
        self.is_flaky
    }

    /// How many tests passed, if its output has a summary in a known form.
    pub fn tests_passed(&self) -> Option<u64> {
        self.suites.total().map(|counts| counts.passed)
    }

    pub(crate) fn passes_fewer_than(&self, other: &Self) -> bool {
        self.tests_passed() < other.tests_passed()
    }

    /// How its tests fall short of those at baseline, in words.
    pub(crate) fn lost_tests(&self, baseline: &[Self]) -> Option<String> {
        let before = baseline.iter().find(|before| before.command == self.command)?;
        let shortfall = self.suites.shortfall(self.passed(), &before.suites, before.passed())?;
        Some(format!("in `{}`, {shortfall}", self.command))
    }
}

impl Checkout<'_> {
    /// Runs checks in order. One that `is_expected` to pass is run again if it fails, as often as
    /// the rules allow.
    pub(crate) async fn check(
        &self,
        commands: &[&str],
        is_expected: impl Fn(&str) -> bool,
    ) -> Result<Vec<CheckResult>> {
        let mut results = Vec::new();
        for &command in commands {
            if let Some(why) = &self.setup_failure {
                results.push(CheckResult::not_reached(command, why));
                continue;
            }
            let reruns = if is_expected(command) { self.pool.rules.reruns } else { 0 };
            let (mut ran, mut repeats) = (self.run_check(command).await?, 0);
            while ran.failure(command).is_some() && repeats < reruns {
                (ran, repeats) = (self.run_check(command).await?, repeats + 1);
            }
            let failure = ran.failure(command);
            let (is_flaky, could_not_run) = (repeats > 0 && failure.is_none(), ran.could_not_run());
            results.push(CheckResult {
                command: command.into(),
                failure,
                is_flaky,
                could_not_run,
                could_not_start: ran.could_not_start(),
                suites: ran.suites,
            });
        }
        Ok(results)
    }

    /// A check that fails beside another check is run again with no other. It waits for workers
    /// too, which can take long, only if it says that a port was taken.
    async fn run_check(&self, command: &str) -> Result<Ran> {
        let Overlaps { commands, checks } = self.pool.overlaps;
        let run = || Box::pin(self.run_hook_or_command(command));
        // A check that mends the files as it fails, as a formatter may, must not pass on those.
        let undo = async || self.git(&["checkout-index", "--all", "--force", "-u"])?.bytes().await;
        let ((ran, met_check), mut met_command) = commands.shared(checks.shared(run())).await;
        let mut ran = ran?;
        if met_check && !ran.has_succeeded() {
            undo().await?;
            let (again, met_another) = commands.shared(checks.alone(run())).await;
            (ran, met_command) = (again?, met_another);
        }
        if met_command && ran.found_port_taken() {
            undo().await?;
            ran = commands.alone(run()).await?;
        }
        Ok(ran)
    }
}
