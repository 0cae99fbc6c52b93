use flyball_contracts::{Brief, Outcome, Payload, Spend};
use flyball_engine::{Child, Report};

use crate::Result;
use crate::checks::CheckResult;
use crate::git::{FileChange, branch};
use crate::nodes::{Attempt, Integration, Recorded, baseline_in, plan_in};
use crate::spec::Order;

/// What a workbench run has made so far, read from its report.
#[derive(Debug, Clone)]
pub struct Progress {
    branch: String,
    order: Order,
    plan: Option<String>,
    baseline: Vec<CheckResult>,
    integration: Option<Integration>,
    is_part: bool,
}

impl Progress {
    /// Fails if the run is not a workbench's.
    pub fn of(report: &Report) -> Result<Self> {
        let order = Order::current(report)?;
        let baseline =
            report.output_of::<Brief>("research")?.as_ref().map(baseline_in).transpose()?;
        let integration =
            report.output_of::<Outcome>("integrate")?.map(|outcome| outcome.payload());
        let plan = report.output_of::<Brief>("plan")?.as_ref().map(plan_in).transpose()?;
        Ok(Self {
            branch: branch(report.id()),
            order,
            plan: plan.filter(|plan| !plan.is_empty()),
            baseline: baseline.unwrap_or_default(),
            integration: integration.transpose()?,
            is_part: false,
        })
    }

    pub(crate) fn with_part(self, integration: Integration) -> Self {
        Self { integration: Some(integration), is_part: true, ..self }
    }

    /// Whether the merged result was made outside the run, of only those children that had passed.
    pub fn is_partial(&self) -> bool {
        self.is_part
    }

    /// What is worth knowing of the merged result, and keeps it from nothing.
    pub fn notes(&self) -> &[String] {
        self.integration.as_ref().map_or(&[], |integration| &integration.notes)
    }

    /// The branch that the run makes when it completes.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    /// What the run was told to do.
    pub fn order(&self) -> &Order {
        &self.order
    }

    /// The latest plan that a model has made, in words.
    pub fn plan(&self) -> Option<&str> {
        self.plan.as_deref()
    }

    /// The task's checks on the commit that it started from; none until they have run.
    pub fn baseline(&self) -> &[CheckResult] {
        &self.baseline
    }

    /// The merged result, once there is one.
    pub fn commit(&self) -> Option<&str> {
        self.integration.as_ref().map(|integration| integration.commit.as_str())
    }

    /// The task's checks on the merged result; none until there is one.
    pub fn checks(&self) -> &[CheckResult] {
        self.integration.as_ref().map_or(&[], |integration| &integration.checks)
    }

    /// What keeps the merged result from being a success, besides failed checks and children.
    pub fn objections(&self) -> &[String] {
        self.integration.as_ref().map_or(&[], |integration| &integration.objections)
    }

    /// The children that were not merged; none until the others are.
    pub fn left_out(&self) -> impl Iterator<Item = &str> {
        let children = self.integration.iter().flat_map(|integration| &integration.children);
        children.filter(|child| !child.is_merged).map(|child| child.id.as_str())
    }

    /// What a worker printed, if this is the result of an attempt in which it succeeded, or of one of
    /// the built-in implementer's commands.
    #[doc(hidden)]
    pub fn output_in(call_result: &Payload) -> Option<String> {
        let of_attempt = call_result.parse::<Attempt>().map(|attempt| attempt.output);
        let output = of_attempt.or_else(|_| call_result.parse().map(Recorded::into_output));
        output.ok().filter(|output| !output.is_empty())
    }

    /// Who made each of a child's finished attempts, and what each cost.
    #[doc(hidden)]
    pub fn workers_of(child: &Child) -> Result<Vec<(String, Spend)>> {
        Attempt::workers_up_to(child.output_of("implement")?)
    }

    /// The files that a child's latest attempt changes, its worker's output, and how it came about.
    #[doc(hidden)]
    pub fn work_of(child: &Child) -> Result<(Vec<FileChange>, String, Vec<String>)> {
        let Attempt { files, output, conflicts, kept_from, .. } =
            Attempt::of_child(child)?.unwrap_or_default();
        let kept = kept_from.map(|run| format!("kept from run {run}"));
        let redone = (!conflicts.is_empty())
            .then(|| format!("done again after a conflict in {}", conflicts.join(", ")));
        Ok((files, output, kept.into_iter().chain(redone).collect()))
    }

    /// The commits before and after a worker's session, if this is the result of one.
    #[doc(hidden)]
    pub fn commits_in(call_result: &Payload) -> Option<(String, String)> {
        call_result.parse::<Attempt>().ok().map(|attempt| (attempt.base, attempt.commit))
    }

    /// The commits before and after a child's latest attempt, if it has made one.
    #[doc(hidden)]
    pub fn attempt_of(child: &Child) -> Result<Option<(String, String)>> {
        Ok(Attempt::of_child(child)?.map(|attempt| (attempt.base, attempt.commit)))
    }
}
