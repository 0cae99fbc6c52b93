use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The steps to guide a model through [default: observe, reflect, hypothesize, validate]
    #[arg(long, value_name = "FILE")]
    pub(crate) steps: Option<PathBuf>,
    /// Offer one tool for the current step, in place of a fixed one; the client must follow changes
    #[arg(long)]
    pub(crate) tool_per_step: bool,
}
