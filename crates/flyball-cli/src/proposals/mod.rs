//! `flyball proposals`.

mod measure;
pub(crate) mod text;

use std::process::ExitCode;

use flyball::contracts::ProposalStatus;
use flyball::proposals::Query;
use flyball::runtime::{Error, PLAYBOOK_FILE, Project, Proof, Proposals, Submission, Watch};
use serde_json::json;

use crate::args::Options;
use crate::args::proposals::Command;
use crate::drive::exit_code;
use crate::next::Next;
use crate::signals::interrupted;
use crate::terminal::{plain, tell};

pub(crate) async fn execute(options: &Options, command: Command) -> Result<ExitCode, Error> {
    let (project, next) = (options.project().await?, Next::new(options));
    let proposals = of_user(&project)?;
    let changed = match command {
        Command::Show { id } => proposals.view(id)?,
        Command::Approve(it) => proposals.approve(it.id, it.why.as_deref())?,
        Command::Reject(it) => proposals.reject(it.id, it.why.as_deref())?,
        Command::Rollback(it) => proposals.roll_back(it.id, it.why.as_deref())?,
        Command::Apply { decision: it, force } => {
            let proof = if force { Proof::Waived } else { Proof::Required };
            let applied = proposals.apply(it.id, proof, it.why.as_deref())?;
            if applied.entry.change.is_some() {
                tell(format_args!("note: {PLAYBOOK_FILE} has changed; commit it"));
            }
            applied
        }
        Command::Add { guidance, set, why, from } => {
            let mut new = Submission::new();
            if let Some(why) = &why {
                new = new.with_summary(why);
            }
            new = guidance.iter().chain(&set).try_fold(new, Submission::with_change)?;
            proposals.submit(from.into_iter().fold(new, Submission::with_evidence)).await?
        }
        Command::List { all, limit, after } => {
            let listed = proposals.list(&query(all, limit.unwrap_or(u32::MAX), after))?;
            return options.say(&listed, || text::list(&listed, all)).map(|()| ExitCode::SUCCESS);
        }
        Command::Draft { model, budget } => {
            let drafted = match model {
                Some(model) => {
                    proposals
                        .draft_with(&model, budget, Watch::new().interrupt_on(interrupted()?))
                        .await?
                }
                None => proposals.draft().await?,
            };
            return options
                .say(&drafted, || text::drafted(&drafted, &next))
                .map(|()| exit_code(drafted.status));
        }
        Command::Trial(args) => return measure::trial(options, &proposals, args).await,
        Command::Search(args) => return measure::search(options, &proposals, args).await,
        Command::Import { file } => return import(options, &proposals, &file),
    };
    options.say(&changed, || text::proposal(&changed, &next)).map(|()| ExitCode::SUCCESS)
}

/// The project's proposals, with changes recorded under the user's name.
pub(crate) fn of_user(project: &Project) -> Result<Proposals<'_>, Error> {
    let environment = project.repository().environment();
    let user = ["USER", "LOGNAME"].into_iter().find_map(|name| environment.get(name));
    project.proposals(user.unwrap_or("the user"))
}

/// A query for the proposals that are pending or approved, or with `all` for every one.
pub(crate) fn query(all: bool, limit: u32, after: Option<i64>) -> Query {
    let mut query = Query::new().with_limit(limit);
    if !all {
        query =
            query.with_status(ProposalStatus::PendingReview).with_status(ProposalStatus::Approved);
    }
    if let Some(id) = after {
        query = query.with_after(id);
    }
    query
}

fn import(
    options: &Options,
    proposals: &Proposals<'_>,
    file: &std::path::Path,
) -> Result<ExitCode, Error> {
    let imported = proposals.import(file)?;
    let unreadable: Vec<_> = imported
        .unreadable
        .iter()
        .map(|it| json!({"id": it.id(), "error": it.to_string()}))
        .collect();
    let added: Vec<_> =
        imported.added.iter().map(|(from, id)| json!({"id": id, "from": from})).collect();
    imported
        .unreadable
        .iter()
        .for_each(|error| tell(format_args!("error: {}", plain(&error.to_string()))));
    options.say(
        &json!({"added": added, "known": imported.known, "unreadable": unreadable}),
        || {
            let moved = imported.added.iter().filter(|(from, id)| from != id);
            let moved: String =
                moved.map(|(from, id)| format!("Proposal {from} is {id} here.\n")).collect();
            format!(
                "{moved}Added {}; {} were here already; {} cannot be read.\n",
                added.len(),
                imported.known,
                unreadable.len()
            )
        },
    )?;
    Ok(ExitCode::from(if unreadable.is_empty() { 0 } else { 2 }))
}
