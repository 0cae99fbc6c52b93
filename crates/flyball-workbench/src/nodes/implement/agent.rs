//! A coding agent as worker.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use std::time::{Duration, Instant};

use flyball_contracts::{Spend, Usd};
use flyball_engine::{Call, Permit};

use super::{Attempt, Ending, Work};
use crate::agent::{Obstacle, Report};
use crate::checkout::Checkout;
use crate::error::At;
use crate::shell::Rights;
use crate::{Agent, Confined, Result};

const MAX_OUTPUT_BYTES: u64 = 32 << 20;
/// An agent that gives up sooner than this, with nothing to show, was refused at its first request.
const REFUSED_WITHIN: Duration = Duration::from_secs(30);

impl Work<'_> {
    pub(super) async fn by_agent(&self, agent: &Agent) -> Result<Attempt> {
        let pool = self.job.pool();
        let checkout = &self.checkout(&pool).await?;
        let call = || Call::new("agent").payee(agent.name());
        self.attempt(checkout, call, agent.name(), |permit| self.session(checkout, agent, permit))
            .await
    }

    async fn session(
        &self,
        checkout: &Checkout<'_>,
        agent: &Agent,
        permit: Permit,
    ) -> Result<Attempt> {
        let (name, output) = (agent.name(), checkout.agent_output());
        File::create(&output).at(&output)?;
        let confined = Confined::on_this_system(checkout.pool.confinement);
        let script = format!(
            r#"exec {} >"$FLYBALL_OUTPUT""#,
            agent.command_line(self.terms.max_usd, confined)?
        );
        let mut variables = self.variables(&permit);
        variables.push(("FLYBALL_OUTPUT", output.clone().into()));
        let tmp = checkout.tmp().to_string_lossy().into_owned();
        let settings = agent.settings().iter();
        variables
            .extend(settings.map(|(name, value)| (&**name, value.replace("{tmp}", &tmp).into())));

        let (rights, began) = (Rights::Agent(agent), Instant::now());
        let ran = checkout.run_with(&script, rights, &self.agent_briefing()?, &variables).await?;
        let exit_failure = ran.failure(name);
        let (stdout, is_whole) = end_of(&output).at(&output)?;
        let mut report = agent.read(&stdout, &ran.output, exit_failure.is_none())?;
        let was_quick = began.elapsed() < REFUSED_WITHIN;
        // What it had counted so far is not all that it spent.
        let is_partial = !is_whole || report.is_partial || ran.was_killed();
        report.usd.take_if(|usd| is_partial && self.terms.max_usd.is_some_and(|max| *usd <= max));
        if ran.could_not_start() {
            report.obstacle = Some(Obstacle::Start);
        }

        let stated = report
            .error
            .as_ref()
            .map(|error| checkout.excerpt(&format!("`{name}` says: {error}"), rights));
        let output = checkout.excerpt(&report.text, rights);
        let failure = stated
            .or(exit_failure.map(|failure| format!("{failure}\n{output}").trim_end().to_owned()));
        let obstacle = report.obstacle.and(failure.as_ref()).map(|why| {
            format!("the agent cannot work; check that it is installed, logged in and within its quota: {why}")
        });
        let attempt =
            self.commit_files(checkout, Ending { failure, warning: None, output }).await?;

        let is_sure =
            was_quick || (report.obstacle == Some(Obstacle::Start) && report.usd.is_some());
        let has_nothing = report.tokens == 0 && report.usd.is_none_or(|usd| usd == Usd::ZERO);
        let was_refused = obstacle.is_some()
            && is_sure
            && has_nothing
            && self.job.repository().changes(&self.start, &attempt.commit).await?.is_empty();
        let warning = match was_refused {
            true => {
                permit.charge(Spend::ZERO);
                None
            }
            false => self.charge(&permit, agent, &report, attempt.failure.is_some()),
        };
        Ok(Attempt { obstacle, warning, ..attempt })
    }

    /// Returns a warning if the cost had to be presumed.
    fn charge(
        &self,
        permit: &Permit,
        agent: &Agent,
        report: &Report,
        has_failed: bool,
    ) -> Option<String> {
        // An agent that crashes, or does not know its model's price, may report that it cost nothing.
        let usd = report.usd.filter(|usd| *usd > Usd::ZERO || (!has_failed && report.tokens == 0));
        match (usd.filter(|_| !agent.is_on_subscription()), self.terms.max_usd) {
            (Some(usd), _) => permit.charge(Spend::new(usd, report.tokens)),
            (None, None) => permit.charge(Spend::unpriced(report.tokens)),
            (None, Some(max)) => {
                // With no charge at all, the engine presumes the bound.
                if report.tokens > 0 {
                    permit.charge(Spend::new(max, report.tokens));
                }
                return Some(format!("`{}` reported no cost, so {max} was charged", agent.name()));
            }
        }
        None
    }

    /// An agent is also told what a command's author knows already.
    fn agent_briefing(&self) -> Result<String> {
        let rules = "Change the files in this folder to reach the goal of your part. Do not commit, \
                     and do not weaken or skip tests. Nobody is there to answer questions.";
        Ok(format!("{rules}\n\n{}", self.prompt()?.render(200_000)))
    }
}

/// The end of a file, and whether that is all of it.
fn end_of(path: &Path) -> std::io::Result<(String, bool)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES);
    file.seek(SeekFrom::Start(start))?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok((String::from_utf8_lossy(&bytes).into_owned(), start == 0))
}
