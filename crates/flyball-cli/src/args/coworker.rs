use std::path::PathBuf;

use flyball::contracts::Usd;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Review once, now, and say what came of it
    Review(Setup),
    /// Review whenever that is due, until Ctrl-C
    Watch(Setup),
    /// List the messages that are pending or delivered, newest first
    Inbox {
        /// Also those that are dismissed, expired or withdrawn
        #[arg(long)]
        all: bool,
    },
    /// Dismiss a message; its sources are not reported again until they change
    Dismiss { id: String },
    /// Tell a model reviewer something to bear in mind; with no text, list the notes
    Note {
        text: Option<String>,
        /// Remove this note
        #[arg(long, value_name = "ID", conflicts_with = "text")]
        remove: Option<i64>,
    },
    /// Say how the co-worker stands, and why it has been silent
    Status(Setup),
}

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// The settings [default: flyball-coworker.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A model to review, in place of the rules: provider/model, or a name in flyball.toml
    #[arg(long, value_name = "M")]
    pub(crate) model: Option<String>,
    /// How the model is asked [default: staged]
    #[arg(long, value_parser = ["staged", "direct"])]
    pub(crate) method: Option<String>,
    /// What the model may cost in a day
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) budget: Option<Usd>,
    /// A command that prints one JSON object on each line; may be repeated
    #[arg(long, value_name = "CMD")]
    pub(crate) source: Vec<String>,
    /// A command that gets each message as JSON on its standard input
    #[arg(long, value_name = "CMD")]
    pub(crate) deliver: Option<String>,
}
