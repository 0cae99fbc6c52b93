//! A command as worker.

use std::io::Read;
use std::path::Path;

use flyball_contracts::{Spend, Usd};
use flyball_engine::{Call, Permit};
use serde::Deserialize;

use super::{Attempt, Ending, Work};
use crate::Result;
use crate::checkout::{Checkout, Rights};

const MAX_USAGE_BYTES: u64 = 64 << 10;

impl Work<'_> {
    pub(super) async fn by_command(&self, script: &str) -> Result<Attempt> {
        let pool = self.job.pool();
        let checkout = &self.checkout(&pool).await?;
        let work = |permit| self.run_command(checkout, script, permit);
        self.attempt(checkout, || Call::new("command"), script, work).await
    }

    async fn run_command(
        &self,
        checkout: &Checkout<'_>,
        script: &str,
        permit: Permit,
    ) -> Result<Attempt> {
        let usage = checkout.dir.join("usage.json");
        let _ = std::fs::remove_file(&usage);
        let mut variables = self.variables(&permit);
        variables.push(("FLYBALL_USAGE", usage.clone().into()));
        let (input, commands) = (self.briefing()?, &checkout.pool.overlaps.commands);
        let run = || Box::pin(checkout.run_with(script, Rights::User, &input, &variables));
        let (ran, met_another) = commands.shared(run()).await;
        let mut ran = ran?;
        let is_free = permit.bound().is_zero() && !usage.exists();
        if met_another && is_free && ran.found_port_taken() {
            checkout.switch_to(&self.start).await?;
            ran = commands.alone(run()).await?;
        }
        let (warning, failure) = (charge(&permit, &usage).err(), ran.failure(script));
        let (could_not_start, fault) = (ran.could_not_start(), checkout.fault_of_machine(&ran));
        let attempt =
            self.commit_files(checkout, Ending { failure, warning, output: ran.output }).await?;

        // If the command cannot start and no file has changed, every retry would fail alike and be
        // charged.
        let is_hopeless = could_not_start
            && self.job.repository().changes(&self.base, &attempt.commit).await?.is_empty();
        let obstacle = attempt.failure.as_ref().filter(|_| is_hopeless).map(|why| {
            format!("the worker cannot start; install what it needs, or if it is mistyped or was not committed, start a new run: {why}")
        });
        let fault = fault.map(|fault| format!("the worker failed, as {fault}"));
        Ok(Attempt { obstacle: fault.or(obstacle), ..attempt })
    }
}

/// Charges what the worker reported. With no usable report the engine charges the bound.
fn charge(permit: &Permit, usage: &Path) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Usage {
        usd: Option<Usd>,
        /// A float, as some languages write every number.
        tokens: Option<f64>,
    }

    let bound = permit.bound().usd();
    let unreadable = |why: &dyn std::fmt::Display| {
        format!("the usage report is unreadable ({why}), so {bound} was charged")
    };
    let mut text = String::new();
    if usage.is_file() {
        let read = std::fs::File::open(usage)
            .and_then(|file| file.take(MAX_USAGE_BYTES).read_to_string(&mut text));
        read.map_err(|error| unreadable(&error))?;
    }
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        if bound == Usd::ZERO {
            permit.charge(Spend::ZERO);
        }
        return Ok(());
    }
    let Usage { usd, tokens } = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
    if usd.is_none() && tokens.is_none() {
        return Err(unreadable(&"it has neither `usd` nor `tokens`"));
    }
    permit.charge(Spend::new(usd.unwrap_or(bound), tokens.unwrap_or(0.0).ceil() as u64));
    Ok(())
}
