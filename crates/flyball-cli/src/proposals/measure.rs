//! `flyball proposals trial` and `flyball proposals search`.

use std::process::ExitCode;

use flyball::runtime::{
    Contender, Error, Proposals, SearchOptions, SearchView, TASK_FILE, TrialOptions, TrialView,
};

use super::text;
use crate::args::Options;
use crate::args::cases::CaseWorker;
use crate::args::proposals::{SearchArgs, TrialArgs};
use crate::drive::exit_code;
use crate::next::Next;
use crate::signals::interrupted;
use crate::terminal::{tell, tell_notes};

pub(super) async fn trial(
    options: &Options,
    proposals: &Proposals<'_>,
    args: TrialArgs,
) -> Result<ExitCode, Error> {
    let mut how =
        args.budget.into_iter().try_fold(TrialOptions::new(), TrialOptions::with_budget)?;
    how = args.tasks.into_iter().try_fold(how, TrialOptions::with_max_tasks)?;
    how = args.margin.into_iter().try_fold(how, TrialOptions::with_margin)?;
    how = worker(&args.worker, args.model.map(Contender::model))?
        .into_iter()
        .fold(how, TrialOptions::with_worker);
    how = if args.skip { how.skipping_next() } else { how };
    how = if args.again { how.afresh() } else { how };
    let mut is_first = true;
    let progress = |trial: &TrialView| {
        if std::mem::take(&mut is_first) {
            tell_notes(&trial.notes);
        }
        tell_pairs(trial);
    };
    let trial = proposals.trial(args.id, how, interrupted()?, progress).await?;
    let (proposal, next) = (proposals.view(args.id)?, Next::new(options));
    let words = || text::trial(&trial) + &text::next_after(&trial, &proposal, &next);
    options.say(&trial, words).map(|()| exit_code(trial.status))
}

pub(super) async fn search(
    options: &Options,
    proposals: &Proposals<'_>,
    args: SearchArgs,
) -> Result<ExitCode, Error> {
    let mut how =
        args.model.into_iter().fold(SearchOptions::new(args.budget)?, SearchOptions::with_model);
    how = args.rounds.into_iter().try_fold(how, SearchOptions::with_rounds)?;
    how = args.margin.into_iter().try_fold(how, SearchOptions::with_margin)?;
    how = worker(&args.worker, None)?.into_iter().fold(how, SearchOptions::with_worker);
    how = if args.again { how.afresh() } else { how };
    let mut told = None;
    let progress = |search: &SearchView| {
        if told.is_none() {
            tell_notes(&search.notes);
            tell(format_args!(
                "search: drafting from {} cases; {} are held out",
                search.seen, search.held_out
            ));
        }
        for (index, draft) in search.drafts.iter().enumerate().skip(told.unwrap_or(0)) {
            tell(format_args!("search: {}", text::tried_draft(index, draft, search)));
        }
        told = Some(search.drafts.len());
        search.proposal.iter().filter_map(|it| it.trials.last()).for_each(tell_pairs);
    };
    let search = proposals.search(how, interrupted()?, progress).await?;
    options
        .say(&search, || text::search(&search, &Next::new(options)))
        .map(|()| exit_code(search.status))
}

/// The worker that the flags name. Limits alone are for that of the task file.
fn worker(args: &CaseWorker, model: Option<Contender>) -> Result<Option<Contender>, Error> {
    let usual = args.limits.is_set().then(|| Contender::task_file(TASK_FILE));
    model.or(args.named()).or(usual).map(|worker| args.limits.applied_to(worker)).transpose()
}

fn tell_pairs(trial: &TrialView) {
    let (pairs, tasks, spend) = (trial.pairs.len(), trial.tasks, trial.spend);
    tell(format_args!("trial: {pairs} of {tasks} tasks run both ways; {spend} spent"));
}
