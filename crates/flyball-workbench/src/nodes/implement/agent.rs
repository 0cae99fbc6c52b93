//! A coding agent as worker, on its own word as to what it cost.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use flyball_contracts::{Spend, Usd};
use flyball_engine::{Call, Permit};

use super::{Attempt, Ending, Work};
use crate::Result;
use crate::agent::{Agent, Obstacle, Report};
use crate::checkout::{Checkout, Rights};

/// An agent that gives up later than this has probably had some of its requests answered.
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
        let (name, confined) = (agent.name(), checkout.pool.confined());
        let script = format!("exec {}", agent.command_line(self.terms.max_usd, confined)?);
        let variables = self.agent_variables(checkout, agent, &permit);
        let (rights, began) = (Rights::Agent(agent, None), Instant::now());
        let input = self.agent_briefing(agent)?;
        let run = checkout.run_with(&script, rights, &input, &variables);
        let ran = checkout.pool.overlaps.commands.shared(run).await.0?;
        let (exit_failure, fault) = (ran.failure(name), checkout.fault_of_machine(&ran));
        let (stdout, is_whole) = (String::from_utf8_lossy(&ran.report.0), ran.report.1);
        let mut report = agent.read(&stdout, &ran.output, exit_failure.is_none())?;
        let was_quick = began.elapsed() < REFUSED_WITHIN;
        // What it had counted so far is not all that it spent.
        let is_partial = !is_whole || report.is_partial || ran.was_killed();
        report.usd.take_if(|usd| is_partial && self.terms.max_usd.is_some_and(|max| *usd <= max));
        if ran.could_not_start() {
            report.obstacle = Some(Obstacle::Start);
        }

        let Ending { failure, output, .. } =
            ending(checkout, rights, name, (&report.text, report.error.as_deref()), exit_failure);
        let obstacle = report.obstacle.and(failure.as_ref()).map(|why| {
            format!("the agent cannot work; check that it is installed, logged in and within its quota: {why}")
        });
        let may_be_free = obstacle.is_some() && suggests_no_spend(agent, &report, was_quick);
        let has_failed = failure.is_some();
        let charge = || self.charge(&permit, agent, &report, has_failed);
        // A cost is charged before the commit, which may fail or be interrupted.
        let mut warning = if may_be_free { None } else { charge() };
        let attempt =
            self.commit_files(checkout, Ending { failure, warning: None, output }).await?;
        if may_be_free {
            match self.job.repository().changes(&self.start, &attempt.commit).await?.is_empty() {
                true => permit.charge(Spend::ZERO),
                false => warning = charge(),
            }
        }
        let fault = fault.map(|fault| format!("the agent failed, as {fault}"));
        Ok(Attempt { obstacle: fault.or(obstacle), warning, ..attempt })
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

    /// What an agent reads on its standard input: the ground rules, and then the task.
    pub(super) fn agent_briefing(&self, agent: &Agent) -> Result<String> {
        let rules = "Change the files in this folder to reach the goal of your part. Do not commit, \
                     and do not weaken or skip tests. Nobody is there to answer questions.";
        Ok(format!("{rules}\n\n{}", self.prompt()?.render(agent.max_task_bytes())))
    }

    pub(super) fn agent_variables<'a>(
        &'a self,
        checkout: &Checkout<'_>,
        agent: &'a Agent,
        permit: &Permit,
    ) -> Vec<(&'a str, OsString)> {
        let (mut variables, tmp) =
            (self.variables(permit), checkout.tmp().to_string_lossy().into_owned());
        let settings = agent.settings().iter();
        variables
            .extend(settings.map(|(name, value)| (&**name, value.replace("{tmp}", &tmp).into())));
        variables
    }
}

/// How an agent left off, by its last words, the error that it states, and its exit.
pub(super) fn ending(
    checkout: &Checkout<'_>,
    rights: Rights<'_>,
    name: &str,
    (text, error): (&str, Option<&str>),
    exit_failure: Option<String>,
) -> Ending {
    let stated = error.map(|error| checkout.excerpt(&format!("`{name}` says: {error}"), rights));
    let output = checkout.excerpt(text, rights);
    let failure =
        stated.or(exit_failure.map(|failure| format!("{failure}\n{output}").trim_end().to_owned()));
    Ending { failure, warning: None, output }
}

/// Whether an agent that met an obstacle was, by its report, refused at its very first request.
fn suggests_no_spend(agent: &Agent, report: &Report, was_quick: bool) -> bool {
    if report.tokens > 0 || report.usd.is_some_and(|usd| usd > Usd::ZERO) {
        return false;
    }
    let reports_zero = report.usd.is_some();
    match report.obstacle {
        Some(Obstacle::Start) => was_quick || reports_zero,
        // A rate limit can follow billed requests at once, and some agents count only when they finish.
        Some(Obstacle::Service) => was_quick && (reports_zero || agent.is_on_subscription()),
        None => false,
    }
}
