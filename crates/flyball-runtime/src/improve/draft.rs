//! Drafting proposals from past runs, by the four steps of the improvement cycle.

use flyball_contracts::{Budget, Fingerprint, Playbook, Spend, Usd};
use flyball_engine::Status;
use serde::Serialize;
use serde_json::{Value, json};

use super::idea::Idea;
use super::model::{idea_in, walk};
use super::past::PastTask;
use super::rules;
use super::{ProposalView, Proposals};
use crate::Result;
use crate::backend::Watch;
use crate::config::loop_config;
use crate::views::RunStatus;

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
        let records = records_of(&tasks, &playbook, 300)?;

        let id = Fingerprint::of(json!([records, endpoints]).to_string()).to_string();
        let engine = self.project.apart("drafts")?.engine;
        let think = |cx| walk(cx, &*connected, &records, &playbook);
        let report = watch.follow(engine.run(id).budget(budget), |run| run.function(think)).await?;
        if report.status() != Status::Completed {
            let (status, reason) = (RunStatus::of(report.status(), None), report.reason());
            return Ok(Drafted { status, reason, spend: report.spend(), proposals: Vec::new() });
        }
        let evidence = tasks.into_iter().map(|past| past.view.id).collect();
        let (idea, why_none) = match idea_in(&report, &playbook, evidence)? {
            Ok(idea) => (vec![idea], String::new()),
            Err(flaw) => (Vec::new(), flaw),
        };
        self.record(idea, &playbook, report.spend(), why_none)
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
        for idea in ideas {
            let (proposal, change) = idea.into_proposal(base)?;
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

pub(super) fn trouble_in(past: &PastTask) -> (bool, u32) {
    let retries = past.view.children.iter().map(|child| child.attempts.saturating_sub(1)).sum();
    (past.view.status != RunStatus::Done, retries)
}

/// What a model is shown in order to draft. Each text is cut to `max_chars`.
pub(super) fn records_of(
    tasks: &[PastTask],
    playbook: &Playbook,
    max_chars: usize,
) -> Result<Value> {
    let cut = |text: &str| text.chars().take(max_chars).collect::<String>();
    let record_of = |past: &PastTask| {
        let mut children: Vec<_> = past.view.children.iter().collect();
        children.sort_by_key(|child| std::cmp::Reverse(child.attempts));
        let children = children.iter().take(3).map(|child| {
            let findings: Vec<_> =
                child.findings.iter().take(3).map(|it| cut(&it.to_string())).collect();
            json!({"status": child.status, "attempts": child.attempts, "findings": findings})
        });
        let (view, children) = (&past.view, children.collect::<Value>());
        json!({"goal": cut(&view.goal), "status": view.status, "spend": view.spend, "children": children})
    };
    let retries = loop_config(&Value::Null, playbook)?.max_retries();
    Ok(
        json!({"playbook": playbook, "max_retries": retries, "runs": tasks.iter().map(record_of).collect::<Value>()}),
    )
}
