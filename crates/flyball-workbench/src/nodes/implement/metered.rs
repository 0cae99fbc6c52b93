//! A coding agent as worker, behind the meter.
//!
//! An attempt is one session of the agent, or several if the money or the provider fails it. Each leaves
//! its files as a commit, and the next goes on from those.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flyball_contracts::{Budget, Spend};
use flyball_engine::{Context, Permit, ok};
use flyball_meter::{Gateway, Meter, Obstacle, Statement};
use flyball_support::network::Network;

use super::agent::ending;
use super::{Attempt, Ending, Work};
use crate::agent::Agent;
use crate::checkout::{BehindMeter, Checkout, Ran, Rights};
use crate::error::At;
use crate::files::{remove_folder, write};
use crate::git::Oid;
use crate::sandbox::why_network_is_open;
use crate::{Error, Result};

/// An agent that has been refused money has this long to save its conversation and exit.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);
const INTERRUPTED: &str =
    "You were interrupted, and the files are as you left them. Go on from there.\n\n";

/// What the sessions of one attempt have in common.
struct Sessions<'a> {
    work: &'a Work<'a>,
    checkout: &'a Checkout<'a>,
    agent: &'a Agent,
    meter: Meter,
    /// It outlasts the driver, and has the agent's private folder with its conversation.
    folder: PathBuf,
}

impl Work<'_> {
    pub(super) async fn by_metered_agent(&self, agent: &Agent) -> Result<Attempt> {
        let (job, pool) = (self.job, self.job.pool());
        let meter = agent.meter(&job.repository().environment, &pool.rules.pass_env)?;
        let reach = pool.confinement.into_iter().flat_map(|it| it.reach.iter().cloned());
        let meter =
            reach.fold(meter.with_price_list(job.models.price_list.clone()), Meter::with_reach);
        let folder = pool.dir.join(format!("agent-{}-{}", self.task.id(), job.cx.attempt()));
        let sessions =
            Sessions { work: self, checkout: &self.checkout(&pool).await?, agent, meter, folder };
        let budget = self.terms.max_usd.map(Budget::from).unwrap_or_default();
        let attempt = job.cx.scope("attempt", budget, |cx| sessions.all(cx)).await?;
        remove_folder(&sessions.folder).await.map(|()| attempt)
    }
}

impl Sessions<'_> {
    async fn all(&self, cx: Context) -> Result<Attempt> {
        let (mut earlier, is_new) = (None, AtomicBool::new(false));
        loop {
            let session = |gateway| {
                is_new.store(true, Ordering::Relaxed);
                self.session(gateway, earlier.as_ref())
            };
            let attempt: Attempt = self.meter.run(&cx, "agent", self.agent.name(), session).await?;
            match (attempt.need, &attempt.obstacle) {
                (None, None) => return Ok(attempt),
                (None, Some(why)) if is_new.load(Ordering::Relaxed) => {
                    return Err(Error::system(why));
                }
                (None, Some(_)) => {}
                // This is where the run stops as out of budget, until there is room for the next request.
                (Some(need), _) => {
                    let nothing = |permit: Permit| {
                        permit.charge(Spend::ZERO);
                        std::future::ready(ok(()))
                    };
                    match cx.call("room for a request", &(), need, nothing).await {
                        Err(error) if error.kind() == flyball_engine::ErrorKind::OverBudget => {
                            return Ok(Attempt {
                                need: None,
                                warning: Some(self.cap_warning()),
                                ..attempt
                            });
                        }
                        waited => waited?,
                    }
                }
            }
            self.work.go_on_from(&attempt, self.checkout).await?;
            earlier = Some(attempt.commit);
        }
    }

    async fn session(&self, gateway: Gateway, earlier: Option<&Oid>) -> Result<Attempt> {
        let Self { work, checkout, agent, .. } = *self;
        let open = why_network_is_open(checkout.pool.confinement);
        let network = open.is_none().then(|| own_network(&gateway)).transpose()?;
        let behind = BehindMeter { meter: &self.meter, home: &self.home(), network };
        let rights = Rights::Agent(agent, Some(&behind));
        let ran = self.run(&gateway, rights, earlier, open.is_none()).await?;
        let permit = gateway.permit().clone();
        let statement = gateway.close().await;

        let mut left = Ending::default();
        if let Some(ran) = &ran {
            let (text, error) =
                agent.read_words(&String::from_utf8_lossy(&ran.report.0), &ran.output)?;
            left = ending(
                checkout,
                rights,
                agent.name(),
                (&text, error.as_deref()),
                ran.failure(agent.name()),
            );
        }
        // An agent that was refused money has not failed, however it ends.
        left.failure.take_if(|_| statement.shortage().is_some());
        let was_passed_by = statement.models().next().is_none() && statement.obstacle().is_none();
        if let (true, Some(why), Some(ran)) = (was_passed_by, open, &ran) {
            let name = agent.name();
            left.warning = Some(format!(
                "`{name}` made no request through the meter, and can get round it, as {why}"
            ));
            // Nothing was reserved for this, so any such cost stops the child.
            let report = agent.read(&String::from_utf8_lossy(&ran.report.0), &ran.output, true)?;
            permit.charge(report.usd.unwrap_or_default());
        }
        let attempt = work.commit_files(checkout, left).await?;
        // The session is paid for, so nothing after its commit may keep it from being recorded.
        let _ = write(&self.marker(), self.place_of(&attempt.commit).as_bytes());
        let before = earlier.unwrap_or(&work.start);
        let changes = work.job.repository().changes(before, &attempt.commit).await;
        let is_unchanged = changes.is_ok_and(|changes| changes.is_empty());
        let fault = ran.and_then(|ran| checkout.fault_of_machine(&ran));
        Ok(match fault {
            Some(fault) => {
                Attempt { obstacle: Some(format!("the agent failed, as {fault}")), ..attempt }
            }
            None => self.explained(attempt, &statement, is_unchanged),
        })
    }

    /// `None` if the agent had to be ended, because it went on after the money had run out.
    async fn run(
        &self,
        gateway: &Gateway,
        rights: Rights<'_>,
        earlier: Option<&Oid>,
        has_own_network: bool,
    ) -> Result<Option<Ran>> {
        let (Self { work, checkout, agent, .. }, home) = (self, &self.home());
        let goes_on = self.take_conversation(earlier).await?;
        let mut launch = agent.launch(gateway, home, &checkout.pool.repository.environment)?;
        launch.args.extend(agent.resume_args().iter().filter(|_| goes_on).cloned());
        launch.variables.extend(agent.private_variables(home));
        if has_own_network && checkout.pool.confinement.is_some_and(|it| !it.reach.is_empty()) {
            let names = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
            launch.variables.extend(names.map(|name| (name.to_owned(), gateway.proxy_url())));
        }
        let mut variables = work.agent_variables(checkout, agent, gateway.permit());
        variables
            .extend(launch.variables.iter().map(|(name, value)| (&**name, OsString::from(value))));

        let confined = checkout.pool.confined();
        let script = format!("exec {}", agent.command_line_with(&launch.args, confined)?);
        let input = format!(
            "{}{}",
            if earlier.is_some() { INTERRUPTED } else { "" },
            work.agent_briefing(agent)?
        );
        let run = checkout
            .pool
            .overlaps
            .commands
            .shared(checkout.run_with(&script, rights, &input, &variables));
        let too_late = async {
            gateway.exhausted().await;
            tokio::time::sleep(TIME_TO_EXIT).await;
        };
        tokio::select! {
            (ran, _) = run => ran.map(Some),
            () = too_late => Ok(None),
        }
    }

    /// Whether the agent's folder holds the conversation that made these files here. If not, it is emptied.
    async fn take_conversation(&self, earlier: Option<&Oid>) -> Result<bool> {
        let noted = std::fs::read_to_string(self.marker()).ok();
        let is_there = noted.is_some() && noted == earlier.map(|commit| self.place_of(commit));
        if !is_there {
            remove_folder(&self.folder).await?;
            std::fs::create_dir_all(self.home()).at(&self.folder)?;
        }
        // A session that is cut off leaves a conversation that matches no commit.
        write(&self.marker(), b"").map(|()| is_there)
    }

    fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    fn marker(&self) -> PathBuf {
        self.folder.join("last-session")
    }

    /// A conversation is full of its checkout's path, so it is of no use in another.
    fn place_of(&self, commit: &Oid) -> String {
        format!("{commit} {}", self.checkout.dir.display())
    }

    /// Adds what the meter knows of why the agent stopped.
    fn explained(&self, attempt: Attempt, statement: &Statement, is_unchanged: bool) -> Attempt {
        // Some agents exit with 0 after a fatal error.
        let has_failed = attempt.failure.is_some() || is_unchanged;
        match (statement.shortage(), statement.obstacle()) {
            (Some((shortage, need)), _) if shortage.is_in_scope && statement.spend().is_zero() => {
                let (max, need) = (self.work.terms.max_usd.unwrap_or_default(), need.usd());
                let why = format!(
                    "`max_usd` is {max}, and the agent's first request needs {need}; start a new run with more"
                );
                Attempt { obstacle: Some(why), ..attempt }
            }
            // The checks may find that the work is done all the same.
            (Some((shortage, _)), _) if shortage.is_in_scope => {
                Attempt { warning: Some(self.cap_warning()), ..attempt }
            }
            (Some((_, need)), _) => Attempt { need: Some(*need), ..attempt },
            (_, Some((Obstacle::Stopping, _))) => Attempt { need: Some(Spend::ZERO), ..attempt },
            (_, Some((Obstacle::Request, why))) if has_failed => Attempt {
                failure: Some(format!("a request of the agent was refused: {why}")),
                ..attempt
            },
            (_, Some((_, why))) if has_failed => {
                Attempt { obstacle: Some(format!("the agent cannot work: {why}")), ..attempt }
            }
            (_, None) if statement.models().next().is_none() => {
                let obstacle = attempt.failure.as_ref().map(|why| {
                    format!("the agent failed before its first request; check that it is installed, and takes its address from the environment: {why}")
                });
                Attempt { obstacle, ..attempt }
            }
            _ => attempt,
        }
    }

    fn cap_warning(&self) -> String {
        let max = self.work.terms.max_usd.unwrap_or_default();
        format!("`{}` was stopped, as the {max} for one attempt was used up", self.agent.name())
    }
}

fn own_network(gateway: &Gateway) -> Result<Network> {
    let made = Network::new(&gateway.ports()).and_then(|(network, listeners)| {
        listeners.into_iter().try_for_each(|it| gateway.serve(it)).map(|()| network)
    });
    made.map_err(|error| {
        Error::system(format!("cannot give the agent a network of its own: {error}"))
    })
}
