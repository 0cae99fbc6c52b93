//! The workbench's executors, and what they all need to know of their run.

mod gates;
mod implement;
mod integrate;
mod opening;
mod retrospect;

use flyball_contracts::{Brief, Finding, Severity, Task};
use flyball_engine::{Context, Nodes};
pub(crate) use implement::Attempt;
pub(crate) use integrate::Integration;
pub(crate) use opening::baseline_in;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::assignment::Frame;
use crate::checkout::Checkout;
use crate::pool::Pool;
use crate::{CheckResult, Error, Name, Repository, Result, Workbench};

pub(crate) fn all(workbench: &Workbench) -> Nodes<'_> {
    let nodes = Nodes::new().add("frame", move |cx: Context, task| async move {
        opening::frame(workbench, &cx, task).await.map_err(|error| cx.unavailable(error))
    });
    let nodes = add(nodes, workbench, "research", opening::research);
    let nodes = add(nodes, workbench, "plan", opening::plan);
    let nodes = add(nodes, workbench, "decompose", opening::decompose);
    let nodes = add(nodes, workbench, "implement", implement::implement);
    let nodes = add(nodes, workbench, "quality", gates::quality);
    let nodes = add(nodes, workbench, "parsimony", gates::parsimony);
    let nodes = add(nodes, workbench, "integrate", integrate::integrate);
    add(nodes, workbench, "retrospect", retrospect::retrospect)
}

/// Bad work is a verdict, never an error. So any error is git's or the disk's, and stops the run
/// without using a retry.
fn add<'a, I, O, Fut>(
    nodes: Nodes<'a>,
    workbench: &'a Workbench,
    key: &str,
    node: fn(Job<'a>, I) -> Fut,
) -> Nodes<'a>
where
    I: DeserializeOwned + Send + 'static,
    O: Serialize,
    Fut: Future<Output = Result<O>> + Send + 'a,
{
    nodes.add(key, move |cx: Context, input| async move {
        let job = Job::new(workbench, cx.clone()).map_err(|error| cx.unavailable(error))?;
        node(job, input).await.map_err(|error| cx.unavailable(error))
    })
}

/// One node run, after `frame`.
struct Job<'a> {
    workbench: &'a Workbench,
    repository: &'a Repository,
    cx: Context,
    run: Name,
    root: Task,
    frame: Frame,
}

impl<'a> Job<'a> {
    fn new(workbench: &'a Workbench, cx: Context) -> Result<Self> {
        let root: Task = earlier(&cx, "frame")?;
        let (run, frame) = (cx.run_id().parse()?, root.payload()?);
        Ok(Self { workbench, repository: &workbench.repository, cx, run, root, frame })
    }

    fn pool(&self) -> Pool<'_> {
        Pool {
            repository: self.repository,
            rules: &self.frame.rules,
            dir: self.workbench.checkouts_of(&self.run),
        }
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
        checkout: Checkout<'_>,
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

    /// The message of a child's commit.
    fn commit_message(&self, child: &Task) -> String {
        let is_shown = |c: &char| *c == '\n' || !c.is_control();
        let goal: String = child.goal().trim().chars().filter(is_shown).take(4000).collect();
        format!("{goal}\n\nFlyball-Run: {}\nFlyball-Child: {}", self.run, child.id())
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
