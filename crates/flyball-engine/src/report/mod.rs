//! What a run looks like from outside. These are plain values, and hold no rules.

mod child;
mod event;
mod question;
mod status;
mod summary;
mod tags;

use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Account, Budget, Finding, Payload, Spend, Timestamp};
use flyball_pools::Refusal;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
pub use summary::Summary;
pub use tags::Tags;

use crate::{Error, Graph, Result};
pub(crate) use child::Outputs;
pub use child::{Child, ChildState};
pub use event::{CallResult, Charge, Event, EventKind};
pub use question::{Decision, Question, Topic};
pub use status::{Cause, Escalation, Fault, FaultKind, Shortfall, Status};

/// A host sets a run aside after this many crashes in a row, since each charges its bounds again.
pub(crate) const MAX_CRASHES: u32 = 4;

/// A run as it stands: how it stopped, what it made and what it cost.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub(crate) id: Arc<str>,
    pub(crate) status: Status,
    pub(crate) graph: Graph,
    pub(crate) input: Payload,
    pub(crate) overrides: Option<Payload>,
    pub(crate) output: Option<Payload>,
    pub(crate) outputs: Outputs,
    pub(crate) step: Option<Arc<str>>,
    pub(crate) iteration: u32,
    pub(crate) findings: Vec<Finding>,
    pub(crate) children: Vec<Child>,
    pub(crate) questions: Vec<Question>,
    pub(crate) fault: Option<Fault>,
    pub(crate) escalation: Option<Escalation>,
    pub(crate) shortfall: Option<Shortfall>,
    pub(crate) empty_pool: Option<Refusal>,
    pub(crate) is_crash_looping: bool,
    pub(crate) budget: Budget,
    pub(crate) account: Account,
    pub(crate) main_spend: Spend,
    pub(crate) inherited: Spend,
    pub(crate) forked_from: Option<Arc<str>>,
    pub(crate) created: Timestamp,
    pub(crate) elapsed: Duration,
    pub(crate) tags: Tags,
    pub(crate) is_ready: bool,
    pub(crate) wake_at: Option<Timestamp>,
    /// A step that was set aside while it awaited something that the engine does not record.
    pub(crate) unrecorded_wait: Option<Arc<str>>,
}

impl Report {
    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How the run stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Whether a resume would get further: the run is queued or interrupted, or what it waited for
    /// has come. One that stopped with an error or an escalation is left to a person, and is not.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// When a run that waits can go on even if nobody answers: at a timer, or with its pool's next period.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    /// The value of one of the run's [labels](crate::Run::label).
    pub fn label(&self, key: &str) -> Option<&str> {
        self.tags.label(key)
    }

    /// The names of the run's [pools](crate::Run::pool).
    pub fn pools(&self) -> impl Iterator<Item = &str> {
        self.tags.pools.iter().map(String::as_str)
    }

    /// The [version](crate::Run::version) of the code that started the run.
    pub fn version(&self) -> u32 {
        self.tags.version
    }

    /// The graph that the run stores.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The run's input. Fails if it is not a `T`.
    pub fn input<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(self.input.parse()?)
    }

    /// The run's latest [overrides](crate::Engine::set_overrides). Fails if they are not a `T`.
    pub fn overrides<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(self.overrides.as_ref().map(Payload::parse).transpose()?)
    }

    /// What the run's last step returned. Fails, and says how the run stands, unless it completed.
    pub fn output<T: DeserializeOwned>(&self) -> Result<T> {
        let Some(output) = &self.output else {
            let reason = self.reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
            let (id, status) = (&self.id, self.status);
            return Err(Error::invalid(format!("run `{id}` has no output: {status}{reason}")));
        };
        Ok(output.parse()?)
    }

    /// The latest output of a step or gate of the main chain; `None` if that has not returned.
    /// Fails if the output is not a `T`.
    pub fn output_of<T: DeserializeOwned>(&self, step: &str) -> Result<Option<T>> {
        self.outputs.parse(step)
    }

    /// The step that the main chain is at, unless the run completed.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// The retries that the main chain has used since they were last restored.
    pub fn iteration(&self) -> u32 {
        self.iteration
    }

    /// All that the main chain's gates have found, without repeats.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The children of the main chain, in the order of their tasks.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// The open questions, in the order of the children.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// The first node that failed and that a resume will try again.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// Why the main chain escalated or was given up.
    pub fn escalation(&self) -> Option<&Escalation> {
        self.escalation.as_ref()
    }

    /// What does not fit the budget.
    pub fn shortfall(&self) -> Option<Shortfall> {
        self.shortfall
    }

    /// The pool that had no room for a call, if the run is out of budget for that reason.
    pub fn empty_pool(&self) -> Option<&Refusal> {
        self.empty_pool.as_ref()
    }

    /// Whether a [host](crate::Host) has stopped the run because its process kept dying.
    pub fn is_crash_looping(&self) -> bool {
        self.is_crash_looping
    }

    /// The fault, escalation or shortfall behind the status, in words. For a run that waits, it is a
    /// warning that a node was set aside while it awaited something that is not recorded.
    pub fn reason(&self) -> Option<String> {
        match self.status {
            _ if self.is_crash_looping => Some(format!(
                "it is set aside, because its process died {MAX_CRASHES} times in a row, or lost the \
                 store, before it got any further; resume it once the cause is mended"
            )),
            Status::OutOfBudget if self.shortfall == Some(Shortfall::Pool) => {
                self.empty_pool.as_ref().map(|refusal| match self.is_ready() {
                    true => format!(
                        "pool `{}` had no room for a call; the run can go on now",
                        refusal.pool()
                    ),
                    false => refusal.to_string(),
                })
            }
            Status::Error | Status::Interrupted => self.fault().map(ToString::to_string),
            Status::Escalated | Status::GaveUp => self.escalation().map(ToString::to_string),
            Status::OutOfBudget => self.shortfall.as_ref().map(ToString::to_string),
            Status::Waiting => self.unrecorded_wait.as_ref().map(|step| {
                format!(
                    "{step} also awaits something that is not recorded, such as \
                     `tokio::time::timeout`, which cannot happen while the run waits; \
                     use `ask_within`, `receive_within` or `timer`, or put it in a call"
                )
            }),
            _ => None,
        }
    }

    /// The budget in force.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// All that the run has been charged: [`Report::main_spend`] plus each child's spend, exactly.
    pub fn spend(&self) -> Spend {
        self.account.spent()
    }

    /// What the calls of the main chain cost.
    pub fn main_spend(&self) -> Spend {
        self.main_spend
    }

    /// The part of the spend that comes from calls whose cost was never reported, each of which was charged
    /// its bound.
    pub fn presumed(&self) -> Spend {
        self.account.presumed()
    }

    /// The bounds of the calls in flight.
    pub fn reserved(&self) -> Spend {
        self.account.reserved()
    }

    /// What the shared history of a fork had cost. It is no part of this run's spend.
    pub fn inherited(&self) -> Spend {
        self.inherited
    }

    /// The run that this one was forked from.
    pub fn forked_from(&self) -> Option<&str> {
        self.forked_from.as_deref()
    }

    /// When the run was created.
    pub fn created(&self) -> Timestamp {
        self.created
    }

    /// How long the run has had a driver.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

/// An object with a field for each of its methods but `graph`, `output_of`, `is_crash_looping` and `elapsed`,
/// which is `elapsed_ms`. Only a run in a pool has `pools` and `empty_pool`. Later releases may add fields.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut out = out.serialize_map(None)?;
        macro_rules! fields {
            ($($name:ident),*) => { $(out.serialize_entry(stringify!($name), &self.$name())?;)* };
        }
        fields!(id, status, is_ready, wake_at, reason, version, step, iteration, findings);
        fields!(children, questions, fault, escalation, shortfall, budget, spend, main_spend);
        fields!(presumed, reserved, inherited, forked_from, created);
        out.serialize_entry("labels", &self.tags.labels)?;
        if !self.tags.pools.is_empty() {
            out.serialize_entry("pools", &self.tags.pools)?;
            fields!(empty_pool);
        }
        out.serialize_entry("input", &self.input)?;
        out.serialize_entry("output", &self.output)?;
        out.serialize_entry("elapsed_ms", &u64::try_from(self.elapsed.as_millis()).ok())?;
        out.end()
    }
}
