use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The steps to guide a model through [default: observe, reflect, hypothesize, validate]
    #[arg(long, value_name = "FILE")]
    pub(crate) steps: Option<PathBuf>,
    /// Offer a tool that changes with each step, instead of one fixed tool; the client must support changes
    /// to the tool list
    #[arg(long)]
    pub(crate) tool_per_step: bool,
}
