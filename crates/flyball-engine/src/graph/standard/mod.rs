//! The standard loop: plan, vote, implement and check.

mod config;

pub use config::LoopConfig;
use flyball_contracts::Payload;

use crate::{Contract, FanOut, Gate, Graph, GraphBuilder, Result, Step};

impl Graph {
    /// The standard loop, as a builder to finish. Its input is a [`Task`](flyball_contracts::Task).
    ///
    /// ```text
    /// frame > research > plan > vote > decompose > fanout > integrate > retrospect
    ///                     ^------'
    /// each child:  implement > quality > review > parsimony
    ///                  ^----------'--------'---------'
    /// ```
    ///
    /// | Step | Receives | Returns |
    /// |---|---|---|
    /// | `frame` | the run's `Task` | `Task` |
    /// | `research` | that `Task` | `Brief` |
    /// | `plan` | research's `Brief` | `Brief` |
    /// | `vote` | the plan | `Verdict` |
    /// | `decompose` | the `Verdict` that cleared | `Vec<Task>` |
    /// | `implement` | the child's `Task` | `Outcome` |
    /// | `quality`, `review`, `parsimony` | that `Outcome` | `Verdict` |
    /// | `integrate` | `Vec<Child>` | `Outcome` |
    /// | `retrospect` | integrate's `Outcome` | the run's `Outcome` |
    ///
    /// An executor with the key `task` serves `frame`, `research`, `plan` and `implement` where they
    /// have none of their own. Every node can read `config` through [`Context::config`](crate::Context::config).
    pub fn standard_loop(config: &LoopConfig) -> Result<GraphBuilder> {
        let task =
            |name, contract| Step::new(name).returns(contract).executor(name).executor("task");
        let gate = |name| Gate::new(name).executor(config.gate_executor(name));
        let child_gate = |name, drives| match drives {
            true => gate(name).retry("implement", config.max_retries()),
            false => gate(name).advisory(),
        };
        let children = FanOut::new("fanout")
            .step(task("implement", Contract::Outcome))
            .gate(child_gate("quality", true).binding())
            .gate(child_gate("review", config.review_drives_iteration()))
            .gate(child_gate("parsimony", config.parsimony_drives_iteration()));

        Ok(Self::builder()
            .input(Contract::Task)
            .step(task("frame", Contract::Task))
            .step(task("research", Contract::Brief))
            .step(task("plan", Contract::Brief))
            .gate(gate("vote").retry("plan", config.max_replans()))
            .step(Step::new("decompose").input_from("vote"))
            .fan_out(config.specialists().fold(children, FanOut::specialist))
            .step(Step::new("integrate").returns(Contract::Outcome))
            .step(Step::new("retrospect").returns(Contract::Outcome))
            .headroom(config.headroom())
            .config(Payload::new(config)?))
    }
}
