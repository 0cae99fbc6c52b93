//! The executors of the standard loop's steps, and what they all need to know of their run.
//!
//! They may use every other folder. They must not know `Workbench`, which only hands them out.

mod attempt;
mod changed_tests;
mod implement;
mod integrate;
mod message;
mod opening;
mod plan;
mod quality;
mod retrospect;
mod review;
mod stack;
mod stack_cache;
mod vote;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use attempt::Attempt;
use flyball_contracts::model::Model;
use flyball_contracts::{Brief, Finding, Outcome, Severity, Task};
use flyball_engine::{Child, Context, Nodes};
use flyball_support::bubblewrap::Bubblewrap;
pub(crate) use implement::Recorded;
pub(crate) use message::ITEM_TRAILER;
pub(crate) use opening::baseline_in;
pub(crate) use plan::plan_in;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use stack::{Integration, Stack};
pub(crate) use workspace::Workspace;

use crate::checkout::{Checkout, Pool};
use crate::checks::CheckResult;
use crate::git::Repository;
use crate::model::RoleClient;
use crate::name::Name;
use crate::spec::{Frame, Models, Overrides, Role, Terms};
use crate::{Error, Result};

pub(crate) fn all(workspace: &Workspace, models: &Models) -> Nodes<'static> {
    let own = workspace.clone();
    let nodes = Nodes::new().add("frame", move |cx: Context, task| {
        let workspace = own.clone();
        async move { opening::frame(&workspace, &cx, task).await.map_err(|e| cx.unavailable(e)) }
    });
    let means = (workspace, models);
    let nodes = add(nodes, means, "research", opening::research);
    let nodes = add(nodes, means, "plan", plan::plan);
    let nodes = add(nodes, means, "vote", vote::vote);
    let nodes = add(nodes, means, "decompose", plan::decompose);
    let nodes = add(nodes, means, "implement", implement::implement);
    let nodes = add(nodes, means, "quality", quality::quality);
    let nodes = add(nodes, means, "review", review::review);
    let nodes = add(nodes, means, "parsimony", review::parsimony);
    let nodes = add(nodes, means, "integrate", integrate::integrate);
    add(nodes, means, "retrospect", retrospect::retrospect)
}

/// Bad work is a verdict, never an error. So any error is git's, the disk's or a provider's, and
/// stops the run without using a retry.
fn add<I, O, Fut>(
    nodes: Nodes<'static>,
    (workspace, models): (&Workspace, &Models),
    key: &str,
    node: fn(Job, I) -> Fut,
) -> Nodes<'static>
where
    I: DeserializeOwned + Send + 'static,
    O: Serialize,
    Fut: Future<Output = Result<O>> + Send + 'static,
{
    let (workspace, models) = (workspace.clone(), models.clone());
    nodes.add(key, move |cx: Context, input| {
        let job = Job::new(workspace.clone(), models.clone(), cx.clone());
        let run = async move { node(job.await?, input).await };
        async move { run.await.map_err(|error| cx.unavailable(error)) }
    })
}

/// One node run, after `frame`.
struct Job {
    workspace: Workspace,
    models: Models,
    cx: Context,
    run: Name,
    root: Task,
    frame: Frame,
    bubblewrap: Option<Bubblewrap>,
    hidden: Vec<PathBuf>,
}

impl Job {
    async fn new(workspace: Workspace, mut models: Models, cx: Context) -> Result<Self> {
        let root: Task = earlier(&cx, "frame")?;
        let (run, mut frame): (_, Frame) = (cx.run_id().parse()?, root.payload()?);
        if let Some(overrides) = cx.overrides::<Overrides>()? {
            overrides.apply_to(&mut frame);
            models = overrides.models_from(models)?;
        }
        let bubblewrap = frame.bubblewrap(&workspace.repository.environment)?;
        workspace.repository.obtain(&run, [&frame.base]).await?;
        let hidden = workspace.hidden(&frame.rules).await?;
        Ok(Self { workspace, models, cx, run, root, frame, bubblewrap, hidden })
    }

    fn repository(&self) -> &Repository {
        &self.workspace.repository
    }

    /// Reads the attempt in an outcome of `implement`, and fetches its commit if need be.
    async fn attempt_in(&self, outcome: Option<Outcome>) -> Result<Option<Attempt>> {
        let attempt = Attempt::of(outcome)?;
        self.repository().obtain(&self.run, attempt.iter().flat_map(Attempt::commits)).await?;
        Ok(attempt)
    }

    /// Like `attempt_in`, unless it is kept from an earlier run, where it has been judged already.
    async fn new_attempt_in(&self, outcome: Outcome) -> Result<Option<Attempt>> {
        Ok(self.attempt_in(Some(outcome)).await?.filter(|attempt| attempt.kept_from.is_none()))
    }

    /// Fetches the commits of these children's attempts, if they are not here yet.
    async fn obtain_work_of(&self, children: &[Child]) -> Result<()> {
        let attempts = children.iter().map(Attempt::of_child).collect::<Result<Vec<_>>>()?;
        self.repository()
            .obtain(&self.run, attempts.iter().flatten().flat_map(Attempt::commits))
            .await
    }

    fn pool(&self) -> Pool<'_> {
        self.workspace.pool(&self.run, &self.frame, self.bubblewrap.as_ref(), &self.hidden)
    }

    /// The model for a role, if it has any. A panel's voters take the role's models in turn, each by
    /// its `index`; every other node passes 0.
    fn model(&self, role: Role, index: usize) -> Result<Option<&Arc<dyn Model>>> {
        let name = self.frame.staff.models(role).iter().cycle().nth(index);
        name.map(|name| self.model_named(name)).transpose()
    }

    fn model_named(&self, name: &str) -> Result<&Arc<dyn Model>> {
        let missing = || Error::invalid(format!("the workbench was given no model `{name}`"));
        self.models.get(name).ok_or_else(missing)
    }

    fn client(&self, role: Role, index: usize) -> Result<Option<RoleClient>> {
        let patience = self.frame.rules.patience;
        Ok(self.model(role, index)?.map(|model| RoleClient::new(role, model.clone(), patience)))
    }

    fn guidance(&self, role: Role) -> &str {
        self.frame.rules.playbook.guidance(&role.to_string()).unwrap_or_default()
    }

    fn terms_of(&self, child: &Task) -> Result<Terms> {
        self.frame.terms_of(child)
    }

    fn task_checks(&self) -> Vec<&str> {
        self.root.checks().iter().map(|check| check.command()).collect()
    }

    fn baseline(&self) -> Result<Vec<CheckResult>> {
        baseline_in(&earlier::<Brief>(&self.cx, "research")?)
    }

    /// Runs checks. If setup failed, that is the commit's fault only if it works at the base.
    async fn check(
        &self,
        checkout: &Checkout<'_>,
        commands: &[&str],
        is_expected: impl Fn(&str) -> bool,
    ) -> Result<Vec<CheckResult>> {
        if checkout.setup_failure.is_some() {
            self.require_setup().await?;
        }
        checkout.check(commands, is_expected).await
    }

    /// Fails if setup fails on the commit that the run started from.
    async fn require_setup(&self) -> Result<()> {
        let failure = self.pool().fresh(&self.frame.base).await?.setup_failure;
        failure.map_or(Ok(()), |why| Err(Error::system(format!("setup failed: {why}"))))
    }
}

fn earlier<T: DeserializeOwned>(cx: &Context, step: &str) -> Result<T> {
    cx.output_of(step)?
        .ok_or_else(|| Error::invalid(format!("the workbench needs its own `{step}` step first")))
}

fn findings(
    severity: Severity,
    messages: impl IntoIterator<Item = impl Into<String>>,
) -> Result<Vec<Finding>> {
    messages.into_iter().map(|message| Ok(Finding::new(severity, message)?)).collect()
}
