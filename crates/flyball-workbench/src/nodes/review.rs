//! The gates that read a child's diff: review and parsimony.

use flyball_contracts::{Finding, Outcome, Ruling, Severity, Verdict};
use serde::Deserialize;
use serde_json::json;

use super::{Attempt, Job, findings};
use crate::model::{Prompt, Question, RoleClient, clip};
use crate::spec::Role;
use crate::{Error, Result};

const MAX_FINDINGS: usize = 10;
const MAX_FINDING_BYTES: usize = 1000;

const REVIEW: &str = "You review a change to a git repository. Its checks pass. Look for what they \
    miss: wrong logic, a test that was weakened or satisfied by a special case, a risk to security, \
    a part of the goal left undone. Reject only for such a fault, not for style.";
const PARSIMONY: &str = "You judge whether a change to a git repository is larger than its goal \
    needs. Name what could be left out: unrelated edits, unused code, a needless dependency. Reject \
    only if much could go.";
const FORM: &str = r#"Reply with only JSON, with no findings if you have none: {"findings": [{"message": "…", "path": "the file, or empty"}], "ruling": "approve" or "reject"}"#;

#[derive(Deserialize)]
struct Judgement {
    findings: Vec<Remark>,
    ruling: Choice,
}

#[derive(Deserialize)]
struct Remark {
    message: String,
    path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Approve,
    Reject,
}

pub(super) async fn review(job: Job, outcome: Outcome) -> Result<Verdict> {
    let client = job.client(Role::Review, 0)?.ok_or_else(|| Error::invalid("no model reviews"))?;
    match job.new_attempt_in(outcome).await? {
        Some(attempt) => job.judge(client, Role::Review, REVIEW, &attempt).await,
        None => Ok(job.cx.verdict(Ruling::Pass)),
    }
}

pub(super) async fn parsimony(job: Job, outcome: Outcome) -> Result<Verdict> {
    let Some(attempt) = job.new_attempt_in(outcome).await? else {
        return Ok(job.cx.verdict(Ruling::Pass));
    };
    let changes = job.repository().changes(&attempt.base, &attempt.commit).await?;
    let lines: u64 = changes.iter().map(|change| change.added + change.removed).sum();
    let limit = job.frame.rules.max_diff_lines;
    if lines > limit {
        let message = format!("the diff has {lines} lines, which is over the limit of {limit}");
        return Ok(job
            .cx
            .verdict(Ruling::Reject)
            .with_findings(findings(Severity::Warn, [message])?));
    }
    match job.client(Role::Parsimony, 0)? {
        Some(client) => job.judge(client, Role::Parsimony, PARSIMONY, &attempt).await,
        None => Ok(job.cx.verdict(Ruling::Pass)),
    }
}

impl Job {
    async fn judge(
        &self,
        client: RoleClient,
        role: Role,
        task: &str,
        attempt: &Attempt,
    ) -> Result<Verdict> {
        let diff = self.repository().readable_diff(&attempt.base, &attempt.commit).await?;
        if diff.is_empty() {
            return Ok(self.cx.verdict(Ruling::Pass));
        }
        let prompt = Prompt::default()
            .with("Goal of the whole task", self.root.goal())
            .with("Goal of this change", self.cx.child().map_or("", |child| child.goal()))
            .with("Guidance", self.guidance(role))
            .with("Diff", &diff);
        let text = json!({"type": "string"});
        let remark = json!({
            "type": "object",
            "required": ["message", "path"],
            "properties": {"message": text, "path": text},
        });
        let schema = json!({
            "type": "object",
            "required": ["findings", "ruling"],
            "properties": {
                "findings": {"type": "array", "items": remark},
                "ruling": {"type": "string", "enum": ["approve", "reject"]},
            },
        });
        let (call, instructions) = (&role.to_string(), &format!("{task}\n{FORM}"));
        let question = Question { call, instructions, prompt: &prompt, schema };
        let opinion = client.consult(&self.cx, question, ruled).await?;
        let is_partial = !opinion.seen.contains(diff.trim_end());
        let verdict = match opinion.value {
            Ok((ruling, found)) => self.cx.verdict(ruling).with_findings(found),
            Err(flaw) => {
                let message = format!("there was no usable {role}: {flaw}");
                self.cx.verdict(Ruling::Abstain).with_findings(findings(Severity::Warn, [message])?)
            }
        };
        let note = is_partial.then(|| format!("the diff is long, so {role} read only its ends"));
        Ok(verdict.with_findings(findings(Severity::Info, note)?))
    }
}

fn ruled(judgement: Judgement) -> Result<(Ruling, Vec<Finding>), String> {
    let (ruling, severity) = match judgement.ruling {
        Choice::Approve => (Ruling::Approve, Severity::Info),
        Choice::Reject => (Ruling::Reject, Severity::Warn),
    };
    let finding = |remark: Remark| {
        let finding =
            Finding::new(severity, clip(remark.message.trim(), MAX_FINDING_BYTES)).ok()?;
        Some(finding.clone().with_path(clip(&remark.path, 200)).unwrap_or(finding))
    };
    let found: Vec<_> =
        judgement.findings.into_iter().filter_map(finding).take(MAX_FINDINGS).collect();
    if ruling == Ruling::Reject && found.is_empty() {
        return Err("a rejection needs a finding that says what to change".to_owned());
    }
    Ok((ruling, found))
}
