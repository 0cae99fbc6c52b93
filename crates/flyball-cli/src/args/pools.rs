//! The options of `flyball pool`, `spend` and `host`.

use flyball::contracts::Usd;
use flyball::engine::pools::{Period, Zone};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create or change a pool; its spend is kept, and so are its period and zone unless you give new ones
    Set {
        /// The pool's name
        name: String,
        /// The most that its runs may spend together, in each period
        #[arg(long, value_name = "USD", allow_negative_numbers = true)]
        usd: Usd,
        /// Renew the limit each day, week (on Monday) or month [default: never]
        #[arg(long, value_name = "PERIOD")]
        per: Option<Period>,
        /// The time zone in which periods begin at midnight, such as Europe/Berlin [default: this machine's]
        #[arg(long, value_name = "TZ")]
        zone: Option<Zone>,
    },
    /// List the pools, with what each has left
    List,
    /// Show what a pool has spent and has left in its current period
    Show {
        /// The pool's name
        name: String,
    },
    /// Remove a pool; its runs cannot go on until it is made again
    Remove {
        /// The pool's name
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct SpendArgs {
    /// A date such as 2027-01-31, a date and time, `today`, or a time ago such as 12h or 7d [default: ever]
    #[arg(long, value_name = "WHEN")]
    pub(crate) since: Option<String>,
    /// What to sum by
    #[arg(long, value_enum, default_value_t = By::Day)]
    pub(crate) by: By,
    /// Count only the runs of this pool
    #[arg(long, value_name = "NAME")]
    pub(crate) pool: Option<String>,
    /// Count only the runs of this repository
    #[arg(long)]
    pub(crate) here: bool,
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum By {
    Run,
    Model,
    Day,
    Pool,
    Repository,
}

#[derive(clap::Args)]
pub(crate) struct HostArgs {
    /// How many runs to drive at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub(crate) concurrency: u16,
    /// How long the calls in flight have to finish after Ctrl-C or SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    pub(crate) grace: u32,
}
