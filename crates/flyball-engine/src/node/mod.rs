//! The code behind a graph's steps, and what it can do while it runs.

mod activity;
mod alarm;
mod call;
mod context;
mod execution;
mod executor;
mod handle;
mod model;
mod operations;
mod patience;
mod permit;
mod scope;
mod spans;
mod spender;
mod v1;
mod wait;
mod workers;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(crate) use activity::OnActivity;
pub use activity::{Activity, ActivityKind};
use async_trait::async_trait;
pub use call::Call;
pub use context::Context;
pub(crate) use execution::keep_enclosing_node;
use flyball_contracts::Payload;
use flyball_contracts::model::Trace;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub(crate) use operations::{Mismatch, Mode};
pub use permit::Permit;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use spender::{Denial, Reservation, Spender};
pub use workers::Workers;

use crate::graph::FUNCTION_STEP;
use crate::machine::message::JobInput;
use crate::{BoxError, Error, ErrorKind, FaultKind, Graph, Result};

/// `Ok`, with the error type filled in, so that a closure that uses `?` needs no annotation.
pub fn ok<T>(value: T) -> Result<T, BoxError> {
    Ok(value)
}

/// An executor that is a type of its own. A closure is often enough: see [`Nodes::add`].
#[async_trait]
pub trait Node: Send + Sync {
    /// What its step receives.
    type Input: DeserializeOwned + Send + 'static;
    /// What it returns.
    type Output: Serialize;
    /// How it fails.
    type Error: Into<BoxError>;

    /// Runs the step. After a crash or a wait it runs again from the top, and the calls and
    /// questions that it had finished give their recorded results.
    async fn run(&self, cx: Context, input: Self::Input) -> Result<Self::Output, Self::Error>;
}

/// The executors that a run may use, by key. They may borrow for `'a`.
///
/// All nodes of a run are polled by the run's own future, so a node must not block its thread.
#[derive(Clone, Default)]
#[must_use]
pub struct Nodes<'a> {
    executors: BTreeMap<String, Executor<'a>>,
}

type Running<'a> = BoxFuture<'a, Result<Payload, (FaultKind, BoxError)>>;

#[derive(Clone)]
struct Executor<'a> {
    run: Arc<dyn Fn(Context, JobInput) -> Running<'a> + Send + Sync + 'a>,
    is_pure: bool,
    trace: Trace,
}

impl<'a> Nodes<'a> {
    /// No executors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The executor of a run that is a [plain function](crate::Run::function), to resume or replay it.
    pub fn function<O, E, Fut>(function: impl Fn(Context) -> Fut + Send + Sync + 'a) -> Self
    where
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<O, E>> + Send + 'a,
    {
        Self::new().add(FUNCTION_STEP, move |cx, (): ()| function(cx))
    }

    /// Like [`function`](Self::function), but for a function that [takes the run's input](crate::Run::function_with).
    pub fn function_with<I, O, E, Fut>(
        function: impl Fn(Context, I) -> Fut + Send + Sync + 'a,
    ) -> Self
    where
        I: DeserializeOwned + 'static,
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<O, E>> + Send + 'a,
    {
        Self::new().add(FUNCTION_STEP, function)
    }

    /// Adds an async function as an executor, in place of any with the same key.
    ///
    /// After a crash or a wait it runs again from the top, and the calls and questions that it had
    /// finished give their recorded results.
    pub fn add<I, O, E, F, Fut>(mut self, key: impl Into<String>, node: F) -> Self
    where
        I: DeserializeOwned + 'static,
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        F: Fn(Context, I) -> Fut + Send + Sync + 'a,
        Fut: Future<Output = Result<O, E>> + Send + 'a,
    {
        let run = Arc::new(move |cx, input| -> Running<'a> {
            let broken = |side, error| (FaultKind::Contract, format!("its {side}: {error}").into());
            // An async block would hold the node's future twice, as a capture and as what it awaits.
            match read_input(input) {
                Ok(input) => Box::pin(node(cx, input).map(move |returned| match returned {
                    Ok(output) => Payload::new(&output).map_err(|e| broken("output", e.into())),
                    Err(error) => Err((FaultKind::Executor, error.into())),
                })),
                Err(error) => Box::pin(std::future::ready(Err(broken("input", error)))),
            }
        });
        self.executors.insert(key.into(), Executor { run, is_pure: false, trace: Trace::Usage });
        self
    }

    /// Adds a [`Node`] as an executor, in place of any with the same key.
    pub fn add_node(self, key: impl Into<String>, node: impl Node + 'a) -> Self {
        let node = Arc::new(node);
        self.add(key, move |cx, input| {
            let node = node.clone();
            async move { node.run(cx, input).await }
        })
    }

    /// Adds all of `other`'s executors, in place of any with the same keys.
    pub fn merge(mut self, other: Nodes<'a>) -> Self {
        self.executors.extend(other.executors);
        self
    }

    /// Declares that the executors added so far have no effect except inside their calls.
    ///
    /// Such a node need not wait for the disk when it starts or when a call returns, but only
    /// before a call's work begins, so each of its calls takes one commit and not three.
    pub fn pure(mut self) -> Self {
        self.executors.values_mut().for_each(|executor| executor.is_pure = true);
        self
    }

    /// Sets what tracing spans contain when the executors added so far [ask a model](Context::complete). By
    /// default they contain no prompts or replies.
    pub fn trace(mut self, trace: Trace) -> Self {
        self.executors.values_mut().for_each(|executor| executor.trace = trace);
        self
    }

    /// Fails, naming the first step, unless every step of the graph has an executor.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        self.wire(graph).map(drop)
    }

    /// The executor of each step.
    fn wire(&self, graph: &Graph) -> Result<BTreeMap<Arc<str>, Executor<'a>>> {
        let wired = graph.executed().map(|stage| {
            let executor = stage.executors().find_map(|key| self.executors.get(key));
            let executor = executor.ok_or_else(|| {
                let keys = stage.executors().collect::<Vec<_>>().join("` or `");
                let message = format!("step `{}` has no executor; add one as `{keys}`", stage.name);
                Error::new(ErrorKind::UnwiredNode, message).about(&stage.name)
            })?;
            Ok((stage.name.clone(), executor.clone()))
        });
        wired.collect()
    }
}

impl fmt::Debug for Nodes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.executors.keys()).finish()
    }
}

fn read_input<I: DeserializeOwned + 'static>(input: JobInput) -> Result<I> {
    Ok(match input {
        JobInput::Value(value) => value.parse()?,
        JobInput::Task(task) => Payload::new(&task)?.parse()?,
        JobInput::Children(children) => {
            // Handed over as they are where the type allows, which spares a copy of every output.
            let mut children = Some(children);
            match (&mut children as &mut dyn Any).downcast_mut::<Option<I>>().and_then(Option::take)
            {
                Some(children) => children,
                None => (serde_json::to_string(&children))
                    .and_then(|json| serde_json::from_str(&json))
                    .map_err(Error::invalid)?,
            }
        }
    })
}
