use std::sync::Arc;

use flyball_contracts::Payload;
use serde::{Deserialize, Serialize};

use super::Machine;
use crate::{Error, Graph, Result};

/// What is the same for every node of a run. [`Workers`](super::Workers) are given it once, so that
/// no order need repeat it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Charter {
    run: Arc<str>,
    /// The id of the run's task, or of the run if its input is no task.
    pub(crate) root_id: Arc<str>,
    graph: Graph,
    input: Payload,
}

impl Charter {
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
            return Ok(());
        }
        Err(Error::invalid(format!(
            "run `{}` was started with another input; resume it, or choose a new id",
            self.run
        )))
    }
}

impl Machine {
    /// The run's id, graph and input.
    pub fn charter(&self) -> Charter {
        let state = &self.state;
        Charter {
            run: state.run.clone(),
            root_id: state.root.as_ref().map_or_else(|| state.run.clone(), |root| root.id().into()),
            graph: state.graph.clone(),
            input: state.input.clone(),
        }
    }
}
