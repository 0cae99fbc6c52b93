use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use flyball_contracts::model::Model;
use flyball_engine::vote::TrackRecord;
use flyball_models::PriceList;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::part::check_command;
use crate::Result;
use crate::agent::Agent;

/// A node that a model can serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Plans the work, and splits it into children.
    Plan,
    /// Votes on the plan.
    Vote,
    /// Changes the files, with the built-in tools.
    Implement,
    /// Reads each child's diff for faults.
    Review,
    /// Asks what each child's diff could do without.
    Parsimony,
}

impl Role {
    /// Every role, in the order of the loop.
    pub const ALL: &[Self] =
        &[Self::Plan, Self::Vote, Self::Implement, Self::Review, Self::Parsimony];
}

/// The name of its node.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Who works on a run: a model for each role, by its name in [`Models`], and perhaps an agent.
/// A run stores this. A node with no model does what it can without one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[doc(alias = "Roles")]
pub struct Staff {
    models: BTreeMap<Role, Vec<String>>,
    agent: Option<Agent>,
    track_records: BTreeMap<String, TrackRecord>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) escalation: Vec<Successor>,
}

/// Who takes a child over after an attempt that was sent back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Successor {
    Model(String),
    Agent(Agent),
    Command(String),
}

impl Staff {
    /// A staff with no model and no agent.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives every role to one model.
    pub fn with_model(self, name: &str) -> Self {
        Role::ALL.iter().fold(self, |staff, role| staff.with_role(*role, [name]))
    }

    /// Gives a role to these models, or with none, to nobody. A panel's voters take them in turn;
    /// in any other role the first one serves.
    pub fn with_role(
        mut self,
        role: Role,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.models.insert(role, names.into_iter().map(Into::into).collect());
        self
    }

    /// Has an agent, and not a model, implement the children that have no worker of their own.
    pub fn with_agent(self, agent: Agent) -> Self {
        Self { agent: Some(agent), ..self }
    }

    /// Adds a model to those that take a child over. The first of them makes every child's second attempt,
    /// the next its third, and the last all that follow. Each starts from the files and the findings so far.
    pub fn with_escalation_to_model(mut self, name: impl Into<String>) -> Self {
        self.escalation.push(Successor::Model(name.into()));
        self
    }

    /// Like [`with_escalation_to_model`](Self::with_escalation_to_model), but for an agent.
    pub fn with_escalation_to_agent(mut self, agent: Agent) -> Self {
        self.escalation.push(Successor::Agent(agent));
        self
    }

    /// Like [`with_escalation_to_agent`](Self::with_escalation_to_agent), but for a command, one attempt of which may cost the assignment's
    /// [`max_usd`](crate::Assignment::with_max_usd). Fails if it is blank.
    pub fn with_escalation_to_command(mut self, command: impl Into<String>) -> Result<Self> {
        self.escalation.push(Successor::Command(check_command(command.into())?));
        Ok(self)
    }

    /// Says how often a voter, such as `security`, has been right.
    pub fn with_track_record(mut self, voter: impl Into<String>, record: TrackRecord) -> Self {
        self.track_records.insert(voter.into(), record);
        self
    }

    /// The names of the models that have a role.
    pub fn models(&self, role: Role) -> &[String] {
        self.models.get(&role).map_or(&[], Vec::as_slice)
    }

    /// The agent for children that have no worker of their own.
    pub fn agent(&self) -> Option<&Agent> {
        self.agent.as_ref()
    }

    /// The name of every model that it may ask, perhaps more than once.
    #[doc(hidden)]
    pub fn all_models(&self) -> impl Iterator<Item = &String> {
        let successors = self.escalation.iter().filter_map(|it| match it {
            Successor::Model(name) => Some(name),
            Successor::Agent(_) | Successor::Command(_) => None,
        });
        self.models.values().flatten().chain(successors)
    }

    pub(super) fn models_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let successors = self.escalation.iter_mut().filter_map(|it| match it {
            Successor::Model(name) => Some(name),
            Successor::Agent(_) | Successor::Command(_) => None,
        });
        self.models.values_mut().flatten().chain(successors)
    }

    pub(super) fn agents_mut(&mut self) -> impl Iterator<Item = &mut Agent> {
        let successors = self.escalation.iter_mut().filter_map(|it| match it {
            Successor::Model(_) | Successor::Command(_) => None,
            Successor::Agent(agent) => Some(agent),
        });
        self.agent.iter_mut().chain(successors)
    }

    /// The same staff for children that are settled, so that nobody plans or votes.
    #[doc(hidden)]
    pub fn without_planning(mut self) -> Self {
        self.models.retain(|role, _| !matches!(role, Role::Plan | Role::Vote));
        self
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        !self.models(role).is_empty()
    }

    /// Whether it has an agent or a model for children that have no worker of their own.
    #[doc(hidden)]
    pub fn can_implement(&self) -> bool {
        self.agent.is_some() || self.has(Role::Implement)
    }

    pub(crate) fn track_record(&self, voter: &str) -> Option<TrackRecord> {
        self.track_records.get(voter).copied()
    }
}

/// The live models behind the names in a [`Staff`].
#[derive(Clone, Default)]
pub struct Models {
    live: BTreeMap<String, Arc<dyn Model>>,
    pub(crate) price_list: PriceList,
    pub(super) connect: Option<Connect>,
}

/// Makes the models that a run's attachment describes.
type Connect = Arc<dyn Fn(&Value) -> Result<Models, String> + Send + Sync>;

impl Models {
    /// An empty set of models.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model, in place of any with the same name.
    pub fn with_model(mut self, name: impl Into<String>, model: Arc<dyn Model>) -> Self {
        self.live.insert(name.into(), model);
        self
    }

    /// Has the meter look the prices of agents' models up in this list, and not in the built-in one.
    pub fn with_price_list(self, price_list: PriceList) -> Self {
        Self { price_list, ..self }
    }

    /// Says how to get the models of a run whose [overrides](crate::Overrides) name one that is not here.
    #[doc(hidden)]
    pub fn with_connect(
        self,
        connect: impl Fn(&Value) -> Result<Self, String> + Send + Sync + 'static,
    ) -> Self {
        Self { connect: Some(Arc::new(connect)), ..self }
    }

    /// The model of this name.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Model>> {
        self.live.get(name)
    }
}

impl fmt::Debug for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.live.keys()).finish()
    }
}
