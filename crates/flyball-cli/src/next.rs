//! The commands that go on from where a run stands.

use std::path::Path;

use flyball::contracts::Usd;
use flyball::engine::Shortfall;
use flyball::runtime::{ChildStatus, ChildView, RunStatus, RunView};

use crate::args::Options;

/// Writes commands so that they work as typed, with the options that this one was given.
pub(crate) struct Next {
    flyball: String,
    git: String,
    /// The options for Temporal, which are written after the subcommand.
    place: String,
    lacks_remote: bool,
}

impl Next {
    pub(crate) fn new(options: &Options) -> Self {
        let flag = |name: &str, dir: Option<&Path>| {
            let dir = dir.map(Path::to_string_lossy);
            dir.and_then(|dir| Some(format!(" {name} {}", shlex::try_quote(&dir).ok()?)))
                .unwrap_or_default()
        };
        let repository = flag("-C", options.repository.as_deref());
        let flyball = format!("flyball{repository}{}", flag("--state", options.state.as_deref()));
        let flags =
            options.place.flags().into_iter().filter_map(|word| shlex::try_quote(word).ok());
        let place = flags.map(|word| format!(" {word}")).collect();
        let lacks_remote = options.place.temporal.is_some() && options.place.remote().is_none();
        Self { flyball, place, lacks_remote, git: format!("git{repository}") }
    }

    pub(crate) fn flyball(&self, command: impl std::fmt::Display) -> String {
        format!("{} {command}{}", self.flyball, self.place)
    }

    /// For a command that needs a run's commits.
    pub(crate) fn fetching(&self, command: impl std::fmt::Display) -> String {
        self.flyball(command) + if self.lacks_remote { " --remote REMOTE" } else { "" }
    }

    pub(crate) fn commands(&self, run: &RunView) -> Vec<String> {
        let id = &run.id;
        let mut commands = Vec::new();
        for question in &run.questions {
            let approve = question.can_approve.then_some("--approve");
            let answers = approve.into_iter().chain(["--retry 'NOTE'", "--give-up"]);
            commands.extend(
                answers.map(|answer| {
                    self.flyball(format_args!("answer {id} {} {answer}", question.id))
                }),
            );
        }
        commands.extend(raise_pool(run));
        commands.extend(match run.status {
            _ if run.is_queued => vec![self.flyball("host")],
            RunStatus::Done if run.is_merged => Vec::new(),
            RunStatus::Done => {
                let moved = run
                    .base_branch
                    .as_ref()
                    .filter(|_| run.base_ahead > 0 && self.place.is_empty());
                let onto = moved.and_then(|branch| shlex::try_quote(branch).ok());
                let merge = match (&run.commit, &run.branch_moved_to) {
                    (Some(commit), _) if run.branch_is_deleted => {
                        format!("{} branch {} {commit:.12}", self.git, run.branch)
                    }
                    (Some(commit), Some(_)) => format!("{} merge {commit:.12}", self.git),
                    _ => format!("{} merge {}", self.git, run.branch),
                };
                let revise =
                    onto.map(|onto| self.flyball(format_args!("revise {id} --onto {onto}")));
                [self.fetching(format_args!("diff {id}"))]
                    .into_iter()
                    .chain(revise)
                    .chain([merge])
                    .collect()
            }
            RunStatus::Failed | RunStatus::Cancelled => {
                // With nothing merged, what there is to see is a child's last attempt.
                let is_empty = run.commit.as_ref().is_none_or(|commit| *commit == run.base);
                let child = run.children.iter().find(|child| is_empty && child.attempts > 0);
                let child = child.map(|child| format!(" {}", child.id)).unwrap_or_default();
                let mut commands = vec![
                    self.flyball(format_args!("log {id}")),
                    self.fetching(format_args!("diff {id}{child}")),
                ];
                // A revision with no changes makes a branch of what has passed, at no cost.
                let is_stranded =
                    |it: &ChildView| it.status == ChildStatus::Done && !it.is_on_branch;
                if self.place.is_empty() && run.children.iter().any(is_stranded) {
                    commands.push(self.flyball(format_args!("revise {id}")));
                }
                commands
            }
            RunStatus::Running if self.place.is_empty() => {
                vec![self.flyball(format_args!("show {id}"))]
            }
            _ => vec![self.fetching(format_args!("resume {id}{}", more_budget(run)))],
        });
        commands
    }
}

/// The command that gives an empty pool room for one more call, if a higher limit would help.
pub(crate) fn raise_pool(run: &RunView) -> Option<String> {
    let refusal = run.empty_pool.as_ref().filter(|_| !run.is_ready)?;
    let (name, limit) = (shlex::try_quote(refusal.pool()).ok()?, refusal.limit() + refusal.need()?);
    Some(format!("flyball pool set {name} --usd {}", round_up_to_cent(limit).to_decimal()))
}

fn round_up_to_cent(usd: Usd) -> Usd {
    Usd::cents(usd.as_nanos().div_ceil(Usd::cents(1).as_nanos()))
}

/// Flags that give room for one more attempt at each child that is left.
fn more_budget(run: &RunView) -> String {
    more_room(run).into_iter().map(|(limit, total)| format!(" --{limit} {total}")).collect()
}

/// The limits to raise, by the names of their flags, each with a total to offer.
pub(crate) fn more_room(run: &RunView) -> Vec<(&'static str, String)> {
    let is_left =
        |it: &&ChildView| matches!(it.status, ChildStatus::OutOfBudget | ChildStatus::Pending);
    let held_back = run.children.iter().filter(is_left).count().max(1);
    match run.shortfall {
        Some(Shortfall::Time(limit)) => {
            vec![("minutes", (limit.as_secs_f64() / 30.0).ceil().to_string())]
        }
        Some(Shortfall::Spend { reserve, .. }) => {
            let usd = run.spend.usd() + std::iter::repeat_n(reserve.usd(), held_back).sum::<Usd>();
            // Room for only one more call of a model would be of little use, so the offer also
            // adds as much again as was spent.
            let has_model = reserve.tokens() > 0;
            let offered = if has_model { round_up_to_cent(usd + run.spend.usd()) } else { usd };
            let tokens = run.spend.tokens().saturating_add(reserve.tokens());
            let usd = run
                .budget
                .usd()
                .filter(|limit| *limit < usd)
                .map(|_| ("budget", offered.to_decimal()));
            let tokens = run
                .budget
                .tokens()
                .filter(|limit| *limit < tokens)
                .map(|_| ("tokens", tokens.saturating_mul(2).to_string()));
            usd.into_iter().chain(tokens).collect()
        }
        _ => Vec::new(),
    }
}

/// How to go on with a command that resumes when it is run again. It is empty if that is done.
pub(crate) fn run_again(status: RunStatus) -> String {
    let advice = match status {
        RunStatus::Done => return String::new(),
        RunStatus::OutOfBudget => " with a higher --budget",
        _ => "",
    };
    format!("\nNext     run this again{advice}; finished work is kept\n")
}
