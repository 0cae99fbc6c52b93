//! A graph as data: a chain of steps, gates and fan-outs.

mod builder;
mod check;
mod stage;
mod standard;
mod task_order;
pub mod vote;

use std::sync::Arc;

pub use builder::GraphBuilder;
use flyball_contracts::{Headroom, Payload};
use serde::{Deserialize, Serialize};
pub use stage::{Contract, FanOut, Gate, Step};
pub(crate) use stage::{Kind, Rule, Stage};
pub use standard::LoopConfig;
pub(crate) use task_order::dependencies;
pub use task_order::task_order;
pub(crate) use vote::some;

/// The only step of a run that is a plain function.
pub(crate) const FUNCTION_STEP: &str = "main";

/// The shape of a run: which steps it takes, and where its gates send work back.
///
/// A graph names its steps and holds no code; [`Nodes`](crate::Nodes) supplies that. A run stores
/// its graph, and resumes with the stored one.
///
/// ```
/// use flyball_engine::{FanOut, Gate, Graph};
///
/// let graph = Graph::builder()
///     .step("outline")
///     .fan_out(FanOut::new("chapters").step("write").gate(Gate::new("edit").retry("write", 2)))
///     .step("bind")
///     .build()?;
/// assert_eq!(graph.steps().collect::<Vec<_>>(), ["outline", "bind", "write", "edit"]);
/// # Ok::<(), flyball_engine::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Shape")]
pub struct Graph(pub(crate) Arc<Shape>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shape {
    pub(crate) input: Contract,
    pub(crate) stages: Vec<Stage>,
    pub(crate) parallel: usize,
    pub(crate) headroom: Headroom,
    pub(crate) on_escalation: OnEscalation,
    pub(crate) config: Payload,
}

/// What happens when a gate asks for a person, or blocks with no retry left.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnEscalation {
    /// A child ends as escalated. The main chain halts, and a resume gives it its retries again.
    #[default]
    Halt,
    /// A [`Question`](crate::Question) is opened, which takes a [`Decision`](crate::Decision).
    Ask,
    /// A child ends as escalated. The main chain ends for good.
    GiveUp,
}

impl Graph {
    /// The most children that one fan-out can have.
    pub const MAX_CHILDREN: usize = 100_000;

    /// The most fan-outs that can be one inside another.
    pub const MAX_DEPTH: usize = 16;

    /// An empty graph to add to.
    pub fn builder() -> GraphBuilder {
        GraphBuilder::new()
    }

    /// The graph of a run that is a [plain function](crate::Nodes::function): one step, `main`.
    pub fn function() -> Self {
        Self(Arc::new(Self::builder().step(FUNCTION_STEP).0))
    }

    /// The steps and gates that need an executor: the main chain's, then those of each fan-out.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.executed().map(|stage| &*stage.name)
    }

    /// The steps and gates that are [skipped](GraphBuilder::skip).
    pub fn skipped(&self) -> impl Iterator<Item = &str> {
        self.0.all_stages().filter(|stage| stage.skipped).map(|stage| &*stage.name)
    }

    /// What a step or gate must return.
    pub fn contract_of(&self, step: &str) -> Option<Contract> {
        self.executed().find(|stage| &*stage.name == step).map(Stage::contract)
    }

    /// The key under which a step or gate first looks for its executor.
    pub fn executor_of(&self, step: &str) -> Option<&str> {
        self.executed().find(|stage| &*stage.name == step)?.executors().next()
    }

    /// How many children run at once.
    pub fn parallel(&self) -> usize {
        self.0.parallel
    }

    /// What an escalation does.
    pub fn on_escalation(&self) -> OnEscalation {
        self.0.on_escalation
    }

    /// The [settings](GraphBuilder::config) that every node can read.
    pub fn config(&self) -> &Payload {
        &self.0.config
    }

    pub(crate) fn executed(&self) -> impl Iterator<Item = &Stage> {
        self.0.all_stages().filter(|stage| !stage.skipped && stage.children().is_empty())
    }

    /// Whether a history made with this graph can go on with `other`.
    pub(crate) fn has_same_steps(&self, other: &Self) -> bool {
        fn outline(stage: &Stage) -> (&str, bool, Contract, usize) {
            (&stage.name, stage.skipped, stage.contract(), stage.children().len())
        }
        self.0.all_stages().map(outline).eq(other.0.all_stages().map(outline))
    }
}

impl Shape {
    /// The main chain's stages, then those of its fan-outs, then those of theirs.
    fn all_stages(&self) -> impl Iterator<Item = &Stage> {
        let mut all: Vec<_> = self.stages.iter().collect();
        let mut index = 0;
        while let Some(stage) = all.get(index) {
            all.extend(stage.children());
            index += 1;
        }
        all.into_iter()
    }
}

pub(crate) fn position_of(chain: &[Stage], name: &str) -> Option<usize> {
    chain.iter().position(|stage| &*stage.name == name)
}

/// The stage whose output the stage at `position` receives; `None` is the chain's own input.
/// A position past the end gives the stage whose output is the chain's.
pub(crate) fn source_of(chain: &[Stage], position: usize) -> Option<usize> {
    let named = chain.get(position).and_then(|stage| stage.input.as_deref());
    let named = named.and_then(|name| position_of(chain, name));
    named.filter(|source| !chain[*source].skipped).or_else(|| {
        chain[..position].iter().rposition(|stage| !stage.skipped && stage.rule().is_none())
    })
}
