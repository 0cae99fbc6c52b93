use std::sync::Arc;

use flyball_contracts::{Payload, Spend, Task};
use serde::{Deserialize, Serialize};

use super::flow::contract::{check_feed, conform};
use super::record::Format;
use crate::report::Tags;
use crate::{Contract, Error, Graph, Result};

/// What is the same for every node of a run. [`Workers`](super::Workers) are given it once, so that
/// no order need repeat it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(alias = "RunInfo")]
pub struct Charter {
    pub(super) run: Arc<str>,
    /// The id of the run's task, or of the run if its input is no task.
    pub(crate) root_id: Arc<str>,
    pub(super) graph: Graph,
    pub(super) input: Payload,
    #[serde(default, skip_serializing_if = "Format::is_first")]
    pub(crate) format: Format,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub(crate) tags: Tags,
}

impl Charter {
    /// That of a new run. It fails as [`Machine::new`](super::Machine::new) does.
    #[doc(hidden)]
    pub fn new(
        id: &str,
        graph: &Graph,
        input: &(impl Serialize + ?Sized),
        tags: Tags,
    ) -> Result<Self> {
        check_id(id)?;
        tags.check()?;
        let checked = || {
            let input = conform(graph.0.input, Payload::canonical(input)?, Spend::ZERO)?;
            check_feed(&graph.0.stages, None, &input, None).map(|()| input)
        };
        let input = checked().map_err(|error| error.within("the run's input"))?;
        let root_id = match graph.0.input {
            Contract::Task => input.parse::<Task>()?.id().into(),
            _ => id.into(),
        };
        Ok(Self {
            run: id.into(),
            root_id,
            graph: graph.clone(),
            input,
            format: Format::LATEST,
            tags,
        })
    }

    /// The value of one of the run's [labels](crate::Run::label).
    pub fn label(&self, key: &str) -> Option<&str> {
        self.tags.label(key)
    }

    /// The [version](crate::Run::version) of the code that started the run.
    pub fn version(&self) -> u32 {
        self.tags.version
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run
    }

    /// The graph that the run stores.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The run's input.
    pub fn input(&self) -> &Payload {
        &self.input
    }

    /// Fails unless a caller who would have started the run as `wanted` may resume this one.
    #[doc(hidden)]
    pub fn check_same_input(&self, wanted: &Self) -> Result<()> {
        if self.input == wanted.input {
            return self.check_is_in_pools(&wanted.tags);
        }
        Err(Error::invalid(format!(
            "run `{}` was started with another input; resume it, or choose a new id",
            self.run
        )))
    }

    /// A caller who names a pool counts on its limit, so the run must be in it.
    #[doc(hidden)]
    pub fn check_is_in_pools(&self, wanted: &Tags) -> Result<()> {
        let Some(pool) = wanted.pools.difference(&self.tags.pools).next() else { return Ok(()) };
        Err(Error::invalid(format!(
            "run `{}` was not started in pool `{pool}`, and cannot join it; \
             resume it without the pool, or choose a new id",
            self.run
        )))
    }
}

pub(super) fn check_id(id: &str) -> Result<()> {
    if !(1..=200).contains(&id.chars().count()) || id.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{id:?} cannot be a run's id; use 1 to 200 characters, and no control character"
        )));
    }
    Ok(())
}
