//! Planning, and turning the plan that cleared into children.
//!
//! The plan holds the split and the children's checks, so the panel votes on what will really run,
//! and decompose needs no call of its own.

use flyball_contracts::{Brief, Budget, BudgetMode, Payload, Section, Task, Usd};
use flyball_engine::{LoopConfig, task_order};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::opening::with_survey;
use super::{Job, earlier};
use crate::model::{Prompt, Question, bullets, clip};
use crate::name::Name;
use crate::spec::{Order, Part, Role, Terms, Worker, adopt};
use crate::{Error, Result};

const MAX_CHILDREN: usize = 8;
const MAX_CHECKS: usize = 4;
const MAX_APPROACH_BYTES: usize = 8000;
/// A child's own budget must afford this many of the largest calls, or it would only stop the child
/// early.
const MIN_CALLS_IN_A_SLICE: u64 = 20;

const APPROACH: &str = "approach";
const CHILDREN: &str = "children";

const SPLITTING: &str = r#"You plan a change to a git repository. Others will carry it out with nobody to ask.
Say briefly how to reach the goal. Then split the work into children, each of which becomes one commit. Use one child unless the work has separate parts. Children work at the same time, so they should change different files; one that needs another's work names it in `after`. A child's `checks` are shell commands that pass once that child is done, such as a run of one test; leave them empty if you are not sure.
Reply with only JSON: {"approach": "…", "children": [{"id": "short-name", "goal": "…", "checks": [], "after": []}]}"#;
const ADVISING: &str = r#"You plan a change to a git repository. Others will carry it out with nobody to ask. The work is split into children already. Say briefly how they should go about it.
Reply with only JSON: {"approach": "…"}"#;

#[derive(Deserialize)]
struct Plan {
    approach: String,
    #[serde(default)]
    children: Vec<Planned>,
}

#[derive(Serialize, Deserialize)]
struct Planned {
    id: Name,
    goal: String,
    #[serde(default)]
    checks: Vec<String>,
    #[serde(default)]
    after: Vec<Name>,
}

pub(super) async fn plan(job: Job, research: Brief) -> Result<Brief> {
    let brief = Brief::new(job.root.id())?;
    let Some(client) = job.client(Role::Plan, 0)? else { return Ok(brief) };
    let listed = job.listed_children()?;
    let last: Option<Brief> = job.cx.output_of("plan")?;
    let prompt = job
        .task_prompt(Role::Plan)?
        .with("Children", bullets(listed.iter().map(describe)))
        .with("Your last plan", last.as_ref().map(plan_in).transpose()?.unwrap_or_default())
        .with("Objections to mend", bullets(job.cx.findings()));
    let is_splitting = listed.is_empty();
    let question = Question {
        call: "plan",
        instructions: if is_splitting { SPLITTING } else { ADVISING },
        prompt: &with_survey(prompt, &research),
        schema: schema(is_splitting),
    };
    let accept = |plan: Plan| match is_splitting {
        true => parts(&plan.children).map(|_| plan).map_err(|error| error.to_string()),
        false => Ok(Plan { children: Vec::new(), ..plan }),
    };
    let plan = client.consult(&job.cx, question, accept).await?.value.unwrap_or_else(|flaw| Plan {
        approach: format!("The model gave no usable plan ({flaw}), so the task is taken as it is."),
        children: Vec::new(),
    });
    Ok(brief
        .with_section(Section::new(APPROACH, clip(&plan.approach, MAX_APPROACH_BYTES))?)
        .with_section(Section::new(CHILDREN, Payload::new(&plan.children)?.json())?))
}

fn schema(is_splitting: bool) -> Value {
    let object = |properties: Value| {
        let required: Vec<_> =
            properties.as_object().into_iter().flat_map(|it| it.keys()).collect();
        json!({"type": "object", "required": required, "properties": properties})
    };
    let (text, texts) =
        (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
    let child = object(json!({"id": text, "goal": text, "checks": texts, "after": texts}));
    match is_splitting {
        true => object(json!({"approach": text, "children": {"type": "array", "items": child}})),
        false => object(json!({"approach": text})),
    }
}

fn parts(children: &[Planned]) -> Result<Vec<Part>> {
    if !(1..=MAX_CHILDREN).contains(&children.len()) {
        return Err(Error::invalid(format!("give from 1 to {MAX_CHILDREN} children")));
    }
    let part = |child: &Planned| {
        // A planned child's id may not hold a dot, which is reserved for the ids of specialists.
        if child.checks.len() > MAX_CHECKS || child.id.as_str().contains('.') {
            return Err(Error::invalid(format!(
                "a child has at most {MAX_CHECKS} checks, and no dot in its id"
            )));
        }
        let part = Part::new(child.id.clone(), &child.goal)?;
        let part = child.checks.iter().try_fold(part, Part::with_check)?;
        child.after.iter().try_fold(part, Part::with_after)
    };
    let parts = children.iter().map(part).collect::<Result<Vec<_>>>()?;
    task_order(parts.iter().map(Part::task))?;
    Ok(parts)
}

/// The children that a plan made up; none if they were listed, or it was of no use.
fn planned_in(plan: &Brief) -> Result<Vec<Part>> {
    let json = plan.section(CHILDREN).map_or("[]", Section::content);
    let children: Vec<Planned> = serde_json::from_str(json).map_err(Error::invalid)?;
    if children.is_empty() { Ok(Vec::new()) } else { parts(&children) }
}

pub(crate) fn approach_in(plan: &Brief) -> Option<&str> {
    plan.section(APPROACH).map(Section::content)
}

/// The plan in words.
pub(crate) fn plan_in(plan: &Brief) -> Result<String> {
    let children = bullets(planned_in(plan)?.iter().map(|part| describe(part.task())));
    Ok(format!("{}\n{children}", approach_in(plan).unwrap_or_default()).trim().to_owned())
}

pub(super) fn describe(child: &Task) -> String {
    let after = child.after().map(|sibling| format!(" (after {sibling})"));
    let checks = child.checks().iter().map(|check| format!(" (check: `{}`)", check.command()));
    format!("{}: {}{}", child.id(), child.goal(), after.chain(checks).collect::<String>())
}

pub(super) async fn decompose(job: Job, _cleared: Payload) -> Result<Vec<Task>> {
    let listed = job.listed_children()?;
    if !listed.is_empty() {
        return Ok(listed);
    }
    let mut parts = planned_in(&earlier(&job.cx, "plan")?)?;
    if parts.is_empty() {
        parts.push(Part::whole(job.root.goal())?);
    }
    let terms =
        Terms { is_only_child: parts.len() == 1, is_planned: true, ..job.frame.staff_terms()? };
    let specialists = job.cx.config::<LoopConfig>()?.specialists().count();
    let slice = job.slice(&terms, parts.len() + specialists)?;
    parts.into_iter().map(|part| adopt(&job.root, part.with_budget(slice).task(), &terms)).collect()
}

impl Job {
    pub(super) fn listed_children(&self) -> Result<Vec<Task>> {
        Ok(self.cx.run_input::<Task>()?.payload::<Order>()?.children)
    }

    /// The goal, how the checks stood at first, and the playbook's guidance for a role.
    pub(super) fn task_prompt(&self, role: Role) -> Result<Prompt> {
        let baseline = self.baseline()?;
        let checks = baseline.iter().map(|check| match check.failure() {
            Some(failure) => format!("before the work, {failure}"),
            None => format!("before the work, `{}` passes", check.command()),
        });
        let workdir = self.frame.rules.workdir.as_ref().map(|folder| folder.display().to_string());
        let tests = self.frame.rules.case.map(|_| "every test file; do not add any either");
        let protected = self.frame.rules.protect.iter().map(String::as_str).chain(tests);
        Ok(Prompt::default()
            .with("Goal", self.root.goal())
            .with("Folder in which commands start", workdir.unwrap_or_default())
            .with("Checks that must pass in the end", bullets(checks))
            .with("Paths that must not change", bullets(protected))
            .with("Guidance", self.guidance(role)))
    }

    /// Twice an equal share, so that one child that runs away cannot starve the rest.
    fn slice(&self, terms: &Terms, children: usize) -> Result<Budget> {
        let budget = self.root.budget();
        let limit = budget.usd().filter(|_| budget.mode() == BudgetMode::Enforce && children > 2);
        let (Some(limit), Worker::Model, Some(model)) =
            (limit, &terms.worker, self.model(Role::Implement, 0)?)
        else {
            return Ok(Budget::new());
        };
        let slice = limit.as_nanos() * 2 / children as u64;
        let call = Role::Implement.largest_bound(model).map_err(Error::system)?.usd().as_nanos();
        let affords_work = call > 0 && slice / call >= MIN_CALLS_IN_A_SLICE;
        Ok(if affords_work { Usd::nanos(slice).into() } else { Budget::new() })
    }
}
