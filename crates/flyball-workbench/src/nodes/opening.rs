//! The steps before the children: frame, research, plan and decompose.

use flyball_contracts::{Brief, Payload, Section, Task};
use flyball_engine::Context;

use super::Job;
use crate::assignment::Order;
use crate::{CheckResult, Error, Result, Workbench};

const BASELINE: &str = "baseline";

/// Pins the commit, and leaves the list of children out of what every child is handed.
pub(super) async fn frame(workbench: &Workbench, cx: &Context, task: Task) -> Result<Task> {
    let Order { frame, .. } = task.payload()?;
    let run = cx.run_id().parse()?;
    workbench.repository.pin(&run, &frame.base).await?;
    // Any that are there belong to an earlier run of this name, and were set up by its rules.
    workbench.remove_checkouts(&run).await?;
    Ok(task.with_payload(&frame)?)
}

/// Runs setup and the checks before anything is changed or paid for.
pub(super) async fn research(job: Job<'_>, task: Task) -> Result<Brief> {
    let pool = job.pool();
    let checkout = pool.reused(&job.frame.base).await?;
    if let Some(why) = &checkout.setup_failure {
        return Err(Error::system(format!("setup failed, so no work was started: {why}")));
    }
    let baseline = checkout.check(&job.task_checks(), |_| true).await?;
    if let Some(why) =
        baseline.iter().filter(|check| check.could_not_run).find_map(CheckResult::failure)
    {
        return Err(Error::system(format!(
            "a check cannot run, so no work was started (a run sees only what was committed when it began): {why}"
        )));
    }
    let baseline =
        Section::new(BASELINE, Payload::new(&baseline)?.json())?.with_source(&job.frame.base)?;
    Ok(Brief::new(task.id())?
        .with_section(Section::new("goal", task.goal())?)
        .with_section(baseline))
}

pub(crate) fn baseline_in(brief: &Brief) -> Result<Vec<CheckResult>> {
    let section =
        brief.section(BASELINE).ok_or_else(|| Error::invalid("the brief has no baseline"))?;
    serde_json::from_str(section.content()).map_err(Error::invalid)
}

/// Without a model, the plan is the list of children.
pub(super) async fn plan(job: Job<'_>, _research: Brief) -> Result<Brief> {
    let ids: Vec<_> = listed_children(&job)?.iter().map(|child| child.id().to_owned()).collect();
    Ok(Brief::new(job.root.id())?.with_section(Section::new("children", ids.join("\n"))?))
}

pub(super) async fn decompose(job: Job<'_>, _cleared: Payload) -> Result<Vec<Task>> {
    listed_children(&job)
}

fn listed_children(job: &Job<'_>) -> Result<Vec<Task>> {
    Ok(job.cx.run_input::<Task>()?.payload::<Order>()?.children)
}
