//! Drafting proposals from past runs, by the four steps of the improvement cycle.

use flyball_contracts::{Budget, Fingerprint, Playbook, Spend, Usd};
use flyball_engine::Status;
use flyball_proposals::Change;
use flyball_reasoning::Cycle;
use serde::Serialize;
use serde_json::{Value, json};

use super::model::{change_in, walk};
use super::past::PastTask;
use super::rules::{self, Idea};
use super::{ProposalView, Proposals};
use crate::backend::Watch;
use crate::clock::now;
use crate::config::loop_config;
use crate::views::RunStatus;
use crate::{Error, Result};

const RECENT_TASKS: usize = 100;
const MAX_TASKS_SHOWN: usize = 8;

/// What came of drafting.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Drafted {
    /// `done`, unless a model's run has stopped short. Drafting again goes on with it.
    pub status: RunStatus,
    /// Why there is no proposal.
    pub reason: Option<String>,
    /// What the model has cost.
    pub spend: Spend,
    /// The new proposals.
    pub proposals: Vec<ProposalView>,
}

impl Proposals<'_> {
    /// Drafts what the records of the latest 100 tasks support, by fixed rules and at no cost. A
    /// change that has been proposed before is not proposed again.
    pub async fn draft(&self) -> Result<Drafted> {
        let tasks = self.project.past_tasks(RECENT_TASKS, |_| Ok(true)).await?;
        let playbook = self.project.playbook()?;
        let ideas = rules::ideas(&tasks, &playbook)?;
        let none =
            format!("the records show no pattern that a rule knows (tasks read: {})", tasks.len());
        self.record(ideas, &playbook, Spend::ZERO, none)
    }

    /// Has a model draft one proposal, as a run under `budget`. `model` is `provider/model`, or a name
    /// under `[models]` in the repository's task file.
    ///
    /// The model sees at most half of the tasks, so that the rest are left for the trial. While the
    /// records and the playbook stay the same, calling this again pays for nothing twice.
    pub async fn draft_with(
        &self,
        model: &str,
        budget: Option<Usd>,
        watch: Watch<'_>,
    ) -> Result<Drafted> {
        let budget = budget.map_or_else(Budget::new, Budget::from);
        let (endpoints, connected) = self.project.model(model, budget, "pass --budget")?;

        let mut tasks = self.project.past_tasks(RECENT_TASKS, |_| Ok(true)).await?;
        let playbook = self.project.playbook()?;
        tasks.sort_by_key(|past| std::cmp::Reverse(trouble_in(past)));
        let room = (connected.profile().context_tokens() as usize / 2000).max(1);
        tasks.truncate(tasks.len().div_ceil(2).min(MAX_TASKS_SHOWN).min(room));
        if tasks.is_empty() {
            return self.record(
                Vec::new(),
                &playbook,
                Spend::ZERO,
                "there are no past runs to learn from".into(),
            );
        }
        let retries = loop_config(&Value::Null, &playbook)?.max_retries();
        let records = json!({"playbook": playbook, "max_retries": retries, "runs": tasks.iter().map(record_of).collect::<Value>()});

        let id = Fingerprint::of(json!([records, endpoints]).to_string()).to_string();
        let engine = self.project.apart("drafts")?.engine;
        let think = |cx| walk(cx, &*connected, &records, &playbook);
        let report = watch.follow(engine.run(id).budget(budget), |run| run.function(think)).await?;
        if report.status() != Status::Completed {
            let (status, reason) = (RunStatus::of(report.status(), None), report.reason());
            return Ok(Drafted { status, reason, spend: report.spend(), proposals: Vec::new() });
        }
        let evidence = tasks.into_iter().map(|past| past.view.id).collect();
        let (idea, why_none) = match report.output::<Result<[Value; 4], String>>()? {
            Ok(outputs) => (
                Some(Idea {
                    change: change_in(&outputs[2], &playbook).map_err(Error::input)?,
                    outputs,
                    evidence,
                }),
                String::new(),
            ),
            Err(flaw) => (None, format!("the model gave no usable draft: {flaw}")),
        };
        self.record(idea.into_iter().collect(), &playbook, report.spend(), why_none)
    }

    fn record(
        &self,
        ideas: Vec<Idea>,
        base: &Playbook,
        spend: Spend,
        why_none: String,
    ) -> Result<Drafted> {
        let reason = if ideas.is_empty() {
            why_none
        } else {
            "all that was found has been proposed before".into()
        };
        let mut proposals = Vec::new();
        for Idea { outputs, change, evidence } in ideas {
            let mut cycle = Cycle::start();
            for (step, output) in Cycle::steps().iter().zip(outputs) {
                cycle.complete(step.name(), Some(output), now()).map_err(Error::input)?;
            }
            let mut change = Change::new(change, base);
            change.evidence = evidence;
            let Some(proposal) = Cycle::proposal(&cycle, now()) else { continue };
            if let Some(id) = self.store.record_if_new(
                &proposal,
                &change,
                &self.note(Some("drafted from past runs")),
            )? {
                proposals.push(self.view(id)?);
            }
        }
        Ok(Drafted {
            status: RunStatus::Done,
            reason: proposals.is_empty().then_some(reason),
            spend,
            proposals,
        })
    }
}

fn trouble_in(past: &PastTask) -> (bool, u32) {
    let retries = past.view.children.iter().map(|child| child.attempts.saturating_sub(1)).sum();
    (past.view.status != RunStatus::Done, retries)
}

fn record_of(past: &PastTask) -> Value {
    let cut = |text: &str| text.chars().take(300).collect::<String>();
    let mut children: Vec<_> = past.view.children.iter().collect();
    children.sort_by_key(|child| std::cmp::Reverse(child.attempts));
    let children = children.iter().take(3).map(|child| {
        let findings: Vec<_> =
            child.findings.iter().take(3).map(|it| cut(&it.to_string())).collect();
        json!({"status": child.status, "attempts": child.attempts, "findings": findings})
    });
    let (view, children) = (&past.view, children.collect::<Value>());
    json!({"goal": cut(&view.goal), "status": view.status, "spend": view.spend, "children": children})
}
