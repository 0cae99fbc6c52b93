use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgGroup, ArgMatches};
use flyball::contracts::Usd;
use flyball::runtime::Contender;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Look for commits whose tests fail on the parent and pass on the commit; run it again to go on
    Find(FindArgs),
    /// List the cases, newest first
    List {
        /// List the other commits instead, each with the reason that it was left out
        #[arg(long)]
        left_out: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct FindArgs {
    /// A command that runs the tests; may be repeated [default: the checks and setup of flyball.toml]
    #[arg(long, value_name = "CMD")]
    pub(crate) check: Vec<String>,
    #[command(flatten)]
    pub(crate) checkout: super::CheckoutArgs,
    /// The time limit of one command; lower it if tests may hang without their fix [default: 20]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) command_minutes: Option<f64>,
    /// How many of the latest commits to look at [default: 500]
    #[arg(long, value_name = "N")]
    pub(crate) commits: Option<usize>,
    /// Stop at this many cases [default: 60]
    #[arg(long, value_name = "N")]
    pub(crate) cases: Option<usize>,
    /// How often the checks must fail without the change, and pass with it [default: 3]
    #[arg(long, value_name = "N")]
    pub(crate) repeats: Option<u32>,
    /// Examine again the commits that have been examined before
    #[arg(long)]
    pub(crate) again: bool,
}

#[derive(clap::Args)]
pub(crate) struct CompareArgs {
    /// The most that the whole comparison may spend
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) budget: Usd,
    #[command(flatten)]
    pub(crate) contenders: Contenders,
    #[command(flatten)]
    pub(crate) limits: CaseLimits,
    /// How many of the latest cases a new comparison takes [default: 30]
    #[arg(long, value_name = "N")]
    pub(crate) cases: Option<usize>,
    /// Begin a new comparison, in place of going on with the last
    #[arg(long)]
    pub(crate) again: bool,
    /// Leave out the case at which the comparison stopped
    #[arg(long, conflicts_with = "again")]
    pub(crate) skip: bool,
}

/// What a worker may use on one case.
#[derive(clap::Args)]
pub(crate) struct CaseLimits {
    /// What one attempt of an agent or a command may cost
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) max_usd: Option<Usd>,
    /// The longest that a worker may take over one case
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) minutes: Option<f64>,
}

impl CaseLimits {
    pub(crate) fn applied_to(
        &self,
        contender: Contender,
    ) -> Result<Contender, flyball::runtime::Error> {
        let contender = self.max_usd.into_iter().fold(contender, Contender::with_max_usd);
        self.minutes.into_iter().try_fold(contender, Contender::with_minutes)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.max_usd.is_some() || self.minutes.is_some()
    }
}

/// Who works on the cases of a trial or a search, if that is not a model.
#[derive(clap::Args)]
pub(crate) struct CaseWorker {
    /// A coding agent to work on the cases [default: the worker of flyball.toml]
    #[arg(long, value_name = "NAME", group = "worker")]
    agent: Option<String>,
    /// A command to work on the cases
    #[arg(long = "run", value_name = "CMD", group = "worker")]
    command: Option<String>,
    /// A task file whose workers are to work on the cases
    #[arg(long, value_name = "TASK.toml", group = "worker")]
    task: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) limits: CaseLimits,
}

impl CaseWorker {
    pub(crate) fn named(&self) -> Option<Contender> {
        let agent = self.agent.as_ref().map(Contender::agent);
        agent
            .or(self.command.as_ref().map(Contender::command))
            .or(self.task.as_deref().map(task_file))
    }
}

/// A file is looked for where the user is, and then at the top of the repository.
fn task_file(path: &Path) -> Contender {
    Contender::task_file(path.canonicalize().as_deref().unwrap_or(path))
}

/// The contenders in the order given. Clap's derive would lose the order between different options.
pub(crate) struct Contenders(pub(crate) Vec<Contender>);

/// The option, the name of its value, its help, and what it makes.
type Kind = (&'static str, &'static str, &'static str, fn(&String) -> Contender);

const KINDS: [Kind; 4] = [
    ("model", "M", "A model, with the built-in tools", |name| Contender::model(name)),
    ("agent", "NAME", "A coding agent", |name| Contender::agent(name)),
    ("run", "CMD", "A command", |command| Contender::command(command)),
    ("task", "TASK.toml", "The workers of a task file, with its `escalate`", |path| {
        task_file(path.as_ref())
    }),
];

impl clap::Args for Contenders {
    fn augment_args(command: clap::Command) -> clap::Command {
        let options = KINDS.map(|(name, value, help, _)| {
            let option = Arg::new(name).long(name).value_name(value).action(ArgAction::Append);
            option.help(help).help_heading("Contenders (each may be repeated)")
        });
        let all =
            ArgGroup::new("contenders").args(KINDS.map(|it| it.0)).required(true).multiple(true);
        command.args(options).group(all)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Contenders {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for (name, .., make) in KINDS {
            let values = matches.get_many::<String>(name).into_iter().flatten();
            given.extend(matches.indices_of(name).into_iter().flatten().zip(values.map(make)));
        }
        given.sort_by_key(|(index, _)| *index);
        Ok(Self(given.into_iter().map(|(_, contender)| contender).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
