//! The panel: each voter judges the plan from one angle, at the same time as the others.

use flyball_contracts::{Brief, Ruling, Severity, Verdict};
use flyball_engine::LoopConfig;
use flyball_engine::vote::{Ballot, Vote, VoteConfig};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::json;

use super::opening::with_survey;
use super::plan::{describe, plan_in};
use super::{Job, earlier, findings};
use crate::model::{Prompt, Question, bullets, clip};
use crate::spec::Role;
use crate::{Error, Result};

const MAX_REASONING_BYTES: usize = 2000;

#[derive(Deserialize)]
struct Cast {
    reasoning: String,
    vote: Vote,
}

pub(super) async fn vote(job: Job, plan: Brief) -> Result<Verdict> {
    let config: LoopConfig = job.cx.config()?;
    let (config, roles) = (config.vote(), config.vote().panel().roles());
    let prompt = job
        .task_prompt(Role::Vote)?
        .with("Plan", plan_in(&plan)?)
        .with("Children", bullets(job.listed_children()?.iter().map(describe)));
    let prompt = with_survey(prompt, &earlier(&job.cx, "research")?);

    let voters = roles.iter().enumerate();
    let cast = join_all(voters.map(|(index, role)| job.ballot(config, index, role, &prompt))).await;
    // When no voter can be reached, the plan is not at fault.
    if let Some(Err(error)) = cast.first().filter(|_| cast.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    let ballots = roles.iter().zip(cast).map(|(role, ballot)| {
        let ballot = ballot.unwrap_or_else(|error| Ballot::failed(*role, error.to_string()));
        match job.frame.staff.track_record(role) {
            Some(record) => ballot.with_track_record(record),
            None => ballot,
        }
    });
    let verdict =
        config.count(&ballots.collect::<Vec<_>>()).verdict(job.cx.task_id(), job.cx.step())?;
    if verdict.ruling() != Ruling::Abstain {
        return Ok(verdict);
    }
    // With no vote for it or against it, another plan would fare no better.
    let advice = "no voter took a side; approve the plan yourself, or start a new run with another \
                  model under `vote`, a lower `effort` or a higher `max_output_tokens`";
    let asking = job.cx.verdict(Ruling::Escalate).with_voters(verdict.voters().to_vec());
    let reasons = verdict.voters().iter().map(|it| format!("{}: {}", it.name(), it.reasoning()));
    Ok(asking.with_findings(findings(Severity::Warn, reasons.chain([advice.to_owned()]))?))
}

impl Job {
    async fn ballot(
        &self,
        config: &VoteConfig,
        index: usize,
        role: &str,
        prompt: &Prompt,
    ) -> Result<Ballot> {
        let instructions = format!(
            "You vote on a plan for a change to a git repository. You are the {role} voter: {} \
             Reject only for a fault that matters, and say first what to change. Approve a plan \
             that is good enough.\n\
             Reply with only JSON: {{\"reasoning\": \"one or two sentences\", \"vote\": \"approve\" or \"reject\" or \"abstain\"}}",
            concern(role)
        );
        let schema = json!({
            "type": "object",
            "required": ["reasoning", "vote"],
            "properties": {
                "reasoning": {"type": "string"},
                "vote": {"type": "string", "enum": ["approve", "reject", "abstain"]},
            },
        });
        let call = &format!("{role} ballot");
        let question = Question { call, instructions: &instructions, prompt, schema };
        let client =
            self.client(Role::Vote, index)?.ok_or_else(|| Error::invalid("no model votes"))?;
        let opinion = client.consult(&self.cx, question, Ok::<Cast, _>).await?;
        let ballot = match opinion.value {
            Ok(cast) => Ballot::new(role, cast.vote, clip(&cast.reasoning, MAX_REASONING_BYTES)),
            Err(flaw) => Ballot::failed(role, flaw),
        };
        match opinion.served {
            Some(served) if config.provider_diverse() => Ok(ballot.with_served(served)),
            _ => Ok(ballot),
        }
    }
}

fn concern(role: &str) -> &'static str {
    match role {
        "architecture" => "does the plan reach the goal, and does it fit how the code is built?",
        "security" => {
            "does the plan, or a command in it, put data, secrets or the machine at risk?"
        }
        "scope" => "does the plan do all that the goal asks and no more, without weakening a test?",
        "developer_experience" => "will the result be easy to read, test and maintain?",
        "machine_learning" => {
            "can a model carry out each child alone, and would its checks catch a mistake?"
        }
        "product" => "does the result give users what the goal was meant to give them?",
        _ => "look for the strongest reason that the plan will fail, and weigh it fairly.",
    }
}
