use std::path::PathBuf;

use flyball::contracts::{Playbook, Usd};
use flyball::engine::BoxError;

use super::cases::CaseWorker;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the proposals that await review or are approved, newest first
    List {
        /// Also those that are rejected, applied or rolled back
        #[arg(long)]
        all: bool,
        /// List at most this many
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        limit: Option<u32>,
        /// Start after this proposal, for the next page
        #[arg(long, value_name = "ID")]
        after: Option<i64>,
    },
    /// Show a proposal with its change, its trials and its history
    Show { id: i64 },
    /// Draft proposals from past runs, by rules or with a model
    Draft {
        /// The model: provider/model, or a name under [models] in flyball.toml
        #[arg(long, value_name = "M")]
        model: Option<String>,
        /// The most that the model may cost
        #[arg(long, value_name = "USD", requires = "model", allow_negative_numbers = true)]
        budget: Option<Usd>,
    },
    /// Write a proposal by hand
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Add {
        /// Replace a step's guidance, such as implement='Keep it short'; may be repeated
        #[arg(long, value_name = "STEP=TEXT", group = "change", value_parser = guidance)]
        guidance: Vec<Playbook>,
        /// Change a [loop] setting, such as max_retries=5; may be repeated
        #[arg(long, value_name = "KEY=VALUE", group = "change", value_parser = setting)]
        set: Vec<Playbook>,
        /// Why it should help
        #[arg(long, value_name = "TEXT")]
        why: Option<String>,
        /// A run that suggested it, whose task its trial leaves out; may be repeated
        #[arg(long, value_name = "RUN")]
        from: Vec<String>,
    },
    /// Run cases and past tasks without a proposal's change and with it; run it again to go on
    Trial(TrialArgs),
    /// Draft changes from failures on some cases, and judge the best on the others; run it again to go on
    Search(SearchArgs),
    /// Approve a proposal, so that it can be applied
    Approve(Decision),
    /// Reject a proposal
    Reject(Decision),
    /// Make an approved proposal's change to the playbook
    Apply {
        #[command(flatten)]
        decision: Decision,
        /// Even if no trial has found it better
        #[arg(long)]
        force: bool,
    },
    /// Put the playbook back as it was before a proposal was applied
    Rollback(Decision),
    /// Add the proposals of another store; the file is only read
    Import {
        #[arg(value_name = "FILE.db")]
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub(crate) struct TrialArgs {
    pub(crate) id: i64,
    /// The most that the whole trial may spend
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) budget: Option<Usd>,
    /// How many of the latest tasks a new trial takes [default: 120]
    #[arg(long, value_name = "N")]
    pub(crate) tasks: Option<usize>,
    /// A model to work on the cases. If a worker is named, past runs are left out
    #[arg(long, value_name = "M", group = "worker")]
    pub(crate) model: Option<String>,
    #[command(flatten)]
    pub(crate) worker: CaseWorker,
    /// A cheaper change wins if it is shown to lose less than this many points of success [default: 25]
    #[arg(long, value_name = "POINTS")]
    pub(crate) margin: Option<u8>,
    /// Begin a new trial, in place of the last
    #[arg(long)]
    pub(crate) again: bool,
    /// Leave out the task at which the trial stopped
    #[arg(long, conflicts_with = "again")]
    pub(crate) skip: bool,
}

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    /// The most that the whole search may spend; half is kept for the trial of the winner
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) budget: Usd,
    /// The model that drafts; it also works on the cases if nothing else does [default: draft by rules]
    #[arg(long, value_name = "M")]
    pub(crate) model: Option<String>,
    #[command(flatten)]
    pub(crate) worker: CaseWorker,
    /// How many drafts to try [default: 6]
    #[arg(long, value_name = "N")]
    pub(crate) rounds: Option<u32>,
    /// A cheaper change wins if it is shown to lose less than this many points of success [default: 25]
    #[arg(long, value_name = "POINTS")]
    pub(crate) margin: Option<u8>,
    /// Begin a new search, in place of going on with the last
    #[arg(long)]
    pub(crate) again: bool,
}

#[derive(clap::Args)]
pub(crate) struct Decision {
    pub(crate) id: i64,
    /// Your reason, for the history
    #[arg(long, value_name = "TEXT")]
    pub(crate) why: Option<String>,
}

fn guidance(text: &str) -> Result<Playbook, BoxError> {
    let (node, text) = text.split_once('=').ok_or("write it like implement='Keep it short'")?;
    Ok(Playbook::default().with_guidance(node.trim(), text)?)
}

fn setting(text: &str) -> Result<Playbook, BoxError> {
    let (key, value) = super::setting(text)?;
    Ok(Playbook::default().with_setting(&key, value)?)
}
