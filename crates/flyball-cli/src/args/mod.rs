//! The commands and their options, as clap parses them.
//!
//! This folder must not know what any command does.

pub(crate) mod cases;
mod cluster;
pub(crate) mod coworker;
pub(crate) mod mcp;
pub(crate) mod meter;
pub(crate) mod morning;
pub(crate) mod pools;
pub(crate) mod prices;
pub(crate) mod proposals;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
pub(crate) use cluster::{Following, Place, WorkerArgs};
use flyball::contracts::Usd;
use flyball::engine::Decision;
use flyball::runtime::{Error, NewLimits, ResumeChanges, TaskFile};
use flyball::workbench::Name;
use serde_json::Value;

/// Lets agents work unattended: under a hard budget, safe from crashes, and judged by your own checks.
#[derive(Parser)]
#[command(
    name = "flyball",
    version,
    after_help = "Start with `flyball demo`. `flyball COMMAND --help` has examples."
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) options: Options,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Options {
    /// The repository [default: the current one]
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub(crate) repository: Option<PathBuf>,
    /// Where runs are kept [default: a folder in the git directory]
    #[arg(long, global = true, env = "FLYBALL_STATE", value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// Where the work is done, outside the repository [default: the user's cache folder]
    #[arg(long, global = true, env = "FLYBALL_CHECKOUTS", value_name = "DIR")]
    pub(crate) checkouts: Option<PathBuf>,
    /// Print one JSON value on standard output
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Taken from the command, as only some have these options.
    #[arg(skip)]
    pub(crate) place: Place,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a small sample repository, and run a real task on it as run `demo`
    Demo {
        /// A new or empty folder [default: flyball-demo]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Write a commented task file that suits this repository
    Init,
    /// Run a task from the current commit, and leave its result on the branch flyball/RUN
    Run(Box<RunArgs>),
    /// Continue a run; a limit given here replaces the run's total limit, and each change is recorded
    Resume {
        run: Name,
        #[command(flatten)]
        changes: Changes,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        following: Following,
    },
    /// Run any program under a hard budget, by putting a gateway between it and its model
    Meter(meter::MeterArgs),
    /// List the runs
    Runs,
    /// Summarize what `run` has done lately in all your repositories
    Summary(morning::SummaryArgs),
    /// Report how a run stands, or one of its children
    Show {
        /// The run's id [default: the latest]
        run: Option<Name>,
        /// Report only this child, with all its findings
        #[arg(conflicts_with = "markdown")]
        child: Option<String>,
        /// Print a summary fit for a pull request
        #[arg(long)]
        markdown: bool,
        #[command(flatten)]
        place: Place,
    },
    /// List all that has happened in a run
    Log {
        run: Name,
        /// List only what this child did
        child: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Print the patch of a run, or of one child's latest attempt
    Diff {
        run: Name,
        child: Option<String>,
        /// List only the files, with the lines added and removed
        #[arg(long)]
        stat: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Make a new run from a stopped one: drop or redo children, or move to a newer base
    Revise(morning::ReviseArgs),
    /// Push what a run has passed, and open or update its pull requests
    Publish(morning::PublishArgs),
    /// Answer a run's question
    Answer {
        run: Name,
        /// The question's id or its child's; not needed if only one is open
        question: Option<String>,
        #[command(flatten)]
        answer: Answer,
        #[command(flatten)]
        place: Place,
    },
    /// End a run for good
    Cancel {
        run: Name,
        #[command(flatten)]
        place: Place,
    },
    /// Make a new run that shares this one's history up to a step; `resume` it to go on
    Fork(ForkArgs),
    /// Print a run's journal, to replay it in a test
    Export {
        run: Name,
        #[command(flatten)]
        place: Place,
    },
    /// Report a run from its exported journal, without running anything
    Replay {
        file: PathBuf,
        /// List all that happened in it instead
        #[arg(long)]
        log: bool,
    },
    /// Set limits in dollars that many runs share, in all your repositories
    #[command(subcommand)]
    Pool(pools::Command),
    /// Sum what runs have spent in all your repositories, deleted runs included
    Spend(pools::SpendArgs),
    /// Keep running, and resume each of this repository's runs as soon as it can continue
    Host(pools::HostArgs),
    /// Show or refresh the list of what models cost
    #[command(subcommand)]
    Prices(prices::Command),
    /// Turn this repository's past commits into tasks with known answers
    #[command(subcommand)]
    Cases(cases::Command),
    /// Try models, agents and commands on the same cases, under one budget; run it again to go on
    Compare(cases::CompareArgs),
    /// Draft, measure, approve and apply changes to the playbook
    #[command(subcommand)]
    Proposals(proposals::Command),
    /// Get occasional messages, with their sources, about what needs your attention
    #[command(subcommand)]
    Coworker(coworker::Command),
    /// Serve guided reasoning steps, runs and proposals by MCP, on standard input and output
    Mcp(mcp::Args),
    /// Serve a page of what ran, what it cost and what needs you, on this machine only
    Serve {
        /// 0 picks a free one
        #[arg(long, value_name = "N", default_value_t = 7878)]
        port: u16,
    },
    /// Print a script that completes flyball's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write the pages of all commands into a folder
    Man {
        /// A folder in which to write a page for each command
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Do the work of the runs on a Temporal queue, until stopped
    Worker(WorkerArgs),
    /// Remove the checkouts of runs that no process is working on; branches are never removed
    Clean {
        /// Also delete these runs, which must be over
        #[arg(value_name = "RUN")]
        runs: Vec<Name>,
        /// Also delete every run that is over
        #[arg(long, conflicts_with_all = ["runs", "temporal"])]
        finished: bool,
        /// Delete a named run even if its commits may still be needed
        #[arg(long, requires = "runs")]
        force: bool,
        #[command(flatten)]
        place: Place,
    },
}

impl Command {
    /// Whether it is only about what a state folder holds already.
    pub(crate) fn needs_state(&self) -> bool {
        match self {
            Self::Resume { .. }
            | Self::Runs
            | Self::Show { .. }
            | Self::Log { .. }
            | Self::Diff { .. }
            | Self::Answer { .. }
            | Self::Cancel { .. }
            | Self::Fork(_)
            | Self::Revise(_)
            | Self::Publish(_)
            | Self::Export { .. }
            | Self::Clean { .. } => true,
            Self::Proposals(command) => !matches!(
                command,
                proposals::Command::Import { .. } | proposals::Command::Add { .. }
            ),
            Self::Coworker(command) => {
                matches!(
                    command,
                    coworker::Command::Inbox { .. } | coworker::Command::Dismiss { .. }
                )
            }
            _ => false,
        }
    }

    /// Where the run that it is about is.
    pub(crate) fn place(&self) -> Place {
        match self {
            // Without Temporal, `--remote` names the forge of a backlog.
            Self::Run(args) if args.backlog.is_some() && args.place.temporal.is_none() => {
                Place::default()
            }
            Self::Run(args) => args.place.clone().with_heartbeat(args.heartbeat),
            Self::Resume { place, .. }
            | Self::Show { place, .. }
            | Self::Log { place, .. }
            | Self::Diff { place, .. }
            | Self::Answer { place, .. }
            | Self::Cancel { place, .. }
            | Self::Export { place, .. }
            | Self::Clean { place, .. } => place.clone(),
            _ => Place::default(),
        }
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("work").args(["goal", "backlog"]))]
pub(crate) struct RunArgs {
    /// The task file [default: flyball.toml]
    #[arg(value_name = "TASK.toml", conflicts_with_all = ["goal", "check"])]
    pub(crate) task: Option<PathBuf>,
    /// The run's id [default: from the task file's name]
    #[arg(long, value_name = "RUN")]
    pub(crate) id: Option<Name>,
    #[command(flatten)]
    pub(crate) limits: Limits,
    /// Also charge each call to this shared budget pool; replaces the task file's pools; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(crate) pool: Vec<String>,
    /// The branch, tag or commit to start from [default: the current commit]
    #[arg(long, value_name = "REF")]
    pub(crate) base: Option<String>,
    /// Run each open item as a child task; the items come from a Markdown list, or are the issues with a label
    #[arg(long, value_name = "FILE.md|label:NAME", conflicts_with = "temporal")]
    pub(crate) backlog: Option<String>,
    /// With --backlog: also retry unchanged items that failed, were dropped or wait for an answer in an earlier run
    #[arg(long, requires = "backlog")]
    pub(crate) again: bool,
    /// Only store the run, for `flyball host` to drive
    #[arg(long, conflicts_with_all = ["dry_run", "temporal"])]
    pub(crate) enqueue: bool,
    /// Give up wherever the run would ask a person
    #[arg(long)]
    pub(crate) no_ask: bool,
    #[command(flatten)]
    pub(crate) checkout: CheckoutArgs,
    /// How long a call to a model waits out an outage or a rate limit [default: 480]
    #[arg(long, value_name = "N")]
    pub(crate) patience_minutes: Option<f64>,
    /// The model: provider/model, or a name under [models] in the task file
    #[arg(long, value_name = "M")]
    pub(crate) model: Option<String>,
    /// A coding agent to do the work: claude, codex, gemini, aider, opencode, mini-swe-agent, or a name under [agents]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["model", "command"])]
    pub(crate) agent: Option<String>,
    /// A model or an agent for each child's second attempt; repeat it for the third, and so on
    #[arg(long, value_name = "NAME")]
    pub(crate) escalate: Vec<String>,
    /// What one attempt of an agent or of --run may cost [default: nothing for --run, and half of the budget for an agent outside the meter]
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) max_usd: Option<Usd>,
    /// Say what would run, with which models, and the most that it could cost
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// In place of a task file: what is to be done
    #[arg(long, value_name = "TEXT", requires = "check")]
    pub(crate) goal: Option<String>,
    /// With --goal or --backlog: a command that must pass; may be repeated
    #[arg(long, value_name = "CMD", requires = "work")]
    pub(crate) check: Vec<String>,
    /// With --goal or --backlog: a command to do the work
    #[arg(long = "run", value_name = "CMD", requires = "work")]
    pub(crate) command: Option<String>,
    #[command(flatten)]
    pub(crate) place: Place,
    #[command(flatten)]
    pub(crate) following: Following,
    /// How long a Temporal worker may send no heartbeat before its step is given to another worker [default: 30]
    #[arg(long, value_name = "SECONDS", requires = "temporal", value_parser = clap::value_parser!(u32).range(1..), help_heading = "On Temporal")]
    heartbeat: Option<u32>,
}

/// How checkouts are prepared, and what in them must not change.
#[derive(clap::Args)]
pub(crate) struct CheckoutArgs {
    /// A path that no child may change; may be repeated
    #[arg(long, value_name = "PATTERN")]
    protect: Vec<String>,
    /// A command that prepares each checkout; may be repeated
    #[arg(long, value_name = "CMD")]
    setup: Vec<String>,
    /// An ignored file or folder to bring into each checkout; may be repeated
    #[arg(long, value_name = "PATH")]
    copy: Vec<PathBuf>,
    /// The folder in which commands start, from the top of the repository [default: the top]
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
}

impl CheckoutArgs {
    pub(crate) fn applied_to(&self, mut task: TaskFile) -> Result<TaskFile, Error> {
        task = self.protect.iter().try_fold(task, |task, pattern| task.with_protect(pattern))?;
        task = self.setup.iter().try_fold(task, |task, command| task.with_setup(command))?;
        task = self.copy.iter().try_fold(task, TaskFile::with_copy)?;
        self.workdir.iter().try_fold(task, TaskFile::with_workdir)
    }
}

#[derive(clap::Args)]
pub(crate) struct ForkArgs {
    pub(crate) run: Name,
    /// The fork's first step: STEP, CHILD:STEP, either with :ATTEMPT, or a #number from `log`
    #[arg(long, value_name = "STEP")]
    pub(crate) at: String,
    /// The fork's id [default: RUN-fork]
    #[arg(long, value_name = "RUN")]
    pub(crate) id: Option<Name>,
    /// Change `parallel` or a [loop] setting, such as max_retries=5; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub(crate) set: Vec<(String, Value)>,
    #[command(flatten)]
    pub(crate) limits: Limits,
    /// Give up wherever the fork would ask a person
    #[arg(long)]
    pub(crate) no_ask: bool,
}

#[derive(clap::Args)]
pub(crate) struct Limits {
    /// The most that the whole run may spend
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) budget: Option<Usd>,
    /// The most tokens that the whole run may use
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) tokens: Option<u64>,
    /// The longest that the whole run may work
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) minutes: Option<f64>,
}

impl Limits {
    pub(crate) fn checked(&self) -> Result<NewLimits, Error> {
        let mut limits = NewLimits::new();
        if let Some(usd) = self.budget {
            limits = limits.with_usd(usd)?;
        }
        if let Some(tokens) = self.tokens {
            limits = limits.with_tokens(tokens)?;
        }
        if let Some(minutes) = self.minutes {
            limits = limits.with_minutes(minutes)?;
        }
        Ok(limits)
    }
}

/// What a resume may change.
#[derive(clap::Args)]
pub(crate) struct Changes {
    #[command(flatten)]
    limits: Limits,
    /// Replace the main model, or write OLD=NEW to replace any other model; may be repeated
    #[arg(long, value_name = "M")]
    model: Vec<String>,
    /// How many children work at once
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// The time limit of one command
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    command_minutes: Option<f64>,
    /// How long a call to a model waits out an outage or a rate limit
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    patience_minutes: Option<f64>,
}

impl Changes {
    pub(crate) fn checked(&self) -> Result<ResumeChanges, Error> {
        let mut changes = ResumeChanges::new().with_limits(self.limits.checked()?);
        for model in &self.model {
            changes = match model.split_once('=') {
                Some((old, new)) => changes.with_model_in_place_of(old.trim(), new.trim()),
                None => changes.with_model(model),
            };
        }
        if let Some(children) = self.parallel {
            changes = changes.with_parallel(children)?;
        }
        if let Some(minutes) = self.command_minutes {
            changes = changes.with_command_minutes(minutes)?;
        }
        if let Some(minutes) = self.patience_minutes {
            changes = changes.with_patience_minutes(minutes)?;
        }
        Ok(changes)
    }
}

#[derive(clap::Args)]
#[group(id = "decision", required = true, multiple = false)]
pub(crate) struct Answer {
    /// Overrule a judgement; refused for a failing check or a protected path
    #[arg(long)]
    approve: bool,
    /// Try again with all retries restored; the worker gets the note as a finding
    #[arg(long, value_name = "NOTE", allow_hyphen_values = true)]
    retry: Option<String>,
    /// Give up on the child that asked; if the question is about the plan, give up on the whole run
    #[arg(long)]
    give_up: bool,
}

impl From<Answer> for Decision {
    fn from(answer: Answer) -> Self {
        match answer.retry {
            Some(note) => Self::Retry(note),
            None if answer.approve => Self::Approve,
            None => Self::GiveUp,
        }
    }
}

/// Reads `key=value`. A value that is not JSON is text.
fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it like max_retries=5")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.trim().into());
    Ok((key.trim().trim_start_matches("loop.").to_owned(), value))
}
