#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say how old the list is, or what a model costs
    Show {
        /// Written as provider/model
        model: Option<String>,
    },
    /// Fetch the current list, for all of your repositories
    Update {
        /// An address or a file [default: the genai-prices project's list]
        #[arg(long, value_name = "SOURCE")]
        from: Option<String>,
    },
}
