//! The tools for runs and proposals. The repository is opened for each call, so steps need none.

use flyball::contracts::{Clock, Playbook, Proposal};
use flyball::engine::SystemClock;
use flyball::runtime::{Error, ErrorKind, Submission};
use flyball::workbench::Name;
use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::args::Options;
use crate::proposals::query;

const PAGE: u32 = 50;
const MAX_SUBMISSION_BYTES: usize = 256 << 10;
/// The name under which the history records what comes through here.
const AUTHOR: &str = "an MCP client";

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
enum Call {
    ListRuns {},
    ShowRun { id: Name },
    ListProposals { all: Option<bool>, after: Option<i64> },
    ShowProposal { id: i64 },
    SubmitProposal(Box<Submitted>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Submitted {
    observations: Map<String, Value>,
    reflections: Map<String, Value>,
    hypotheses: Map<String, Value>,
    validations: Map<String, Value>,
    change: Playbook,
    runs: Vec<String>,
}

pub(super) fn tools() -> [Tool; 5] {
    let tool = |name, description, properties: Value, required: &[&str]| {
        let hints = ToolAnnotations::new()
            .read_only(name != "submit_proposal")
            .destructive(false)
            .open_world(false);
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        super::tool(name, description, &parameters).with_annotations(hints)
    };
    let part = |description| json!({"type": "object", "description": description});
    let submitted = json!({
        "observations": part("Figures on recent runs"),
        "reflections": part("Their patterns and likely causes"),
        "hypotheses": part("What should help, with a `summary` of one sentence"),
        "validations": part("What a trial should show; Flyball does the measuring"),
        "change": part(r#"The change to the playbook, such as {"guidance": {"implement": "The whole new text"}, "loop": {"max_retries": 5}}"#),
        "runs": {"type": "array", "items": {"type": "string"}, "description": "The runs that suggested it"},
    });
    let page = json!({
        "all": {"type": "boolean", "description": "Also those that are rejected, applied or rolled back"},
        "after": {"type": "integer", "description": "The last id of the page before"},
    });
    [
        tool("list_runs", "Lists the latest 50 runs, newest first.", json!({}), &[]),
        tool(
            "show_run",
            "Reports a run: its children, findings, checks and spend.",
            json!({"id": {"type": "string"}}),
            &["id"],
        ),
        tool("list_proposals", "Lists up to 50 open proposals, newest first.", page, &[]),
        tool(
            "show_proposal",
            "Shows a proposal with its trials and its history.",
            json!({"id": {"type": "integer"}}),
            &["id"],
        ),
        tool(
            "submit_proposal",
            "Stores a proposal for a person to review. It changes nothing else.",
            submitted,
            &[],
        ),
    ]
}

pub(super) async fn call(options: &Options, tool: &str, arguments: Value) -> Result<Value, Error> {
    let invalid = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::InvalidInput, format!("the arguments of {tool}: {why}"))
    };
    if arguments.to_string().len() > MAX_SUBMISSION_BYTES {
        return Err(invalid(&"they are over the limit of 256 KiB; shorten them"));
    }
    let call = Call::deserialize(json!({"name": tool, "arguments": arguments}))
        .map_err(|error| invalid(&error))?;
    let project = options.project().await?;
    Ok(match call {
        Call::ListRuns {} => {
            json!({"runs": project.list().await?.iter().rev().take(PAGE as usize).collect::<Vec<_>>()})
        }
        Call::ShowRun { id } => json!(project.view(&id).await?),
        Call::ListProposals { all, after } => {
            json!({"proposals": project.proposals(AUTHOR)?.list(&query(all.unwrap_or(false), PAGE, after))?})
        }
        Call::ShowProposal { id } => json!(project.proposals(AUTHOR)?.view(id)?),
        Call::SubmitProposal(it) => {
            let mut proposal = Proposal::new(SystemClock::new().now());
            (proposal.observations, proposal.reflections) = (it.observations, it.reflections);
            (proposal.hypotheses, proposal.validations) = (it.hypotheses, it.validations);
            let submission = Submission::from_proposal(proposal).with_change(&it.change)?;
            json!(
                project
                    .proposals(AUTHOR)?
                    .submit(it.runs.into_iter().fold(submission, Submission::with_evidence))
                    .await?
            )
        }
    })
}
