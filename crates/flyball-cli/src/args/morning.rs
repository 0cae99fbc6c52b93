//! The options of `revise`, `publish` and `summary`.

use flyball::workbench::Name;

use super::Limits;

#[derive(clap::Args)]
pub(crate) struct ReviseArgs {
    pub(crate) run: Name,
    /// The new run's id [default: RUN-rev]
    #[arg(long, value_name = "NEW")]
    pub(crate) id: Option<Name>,
    /// Leave this child's work out; may be repeated
    #[arg(long, value_name = "CHILD")]
    pub(crate) drop: Vec<String>,
    /// Have this child's worker continue from its earlier work, guided by a note; may be repeated
    #[arg(long, value_name = "CHILD=NOTE")]
    pub(crate) redo: Vec<String>,
    /// Move the work to this branch, tag or commit
    #[arg(long, value_name = "REF")]
    pub(crate) onto: Option<String>,
    /// Redo each child that has new comments on its pull request, with those as the notes
    #[arg(long)]
    pub(crate) comments: bool,
    /// With --comments: the remote that the run was published to [default: origin]
    #[arg(long, value_name = "NAME", requires = "comments")]
    pub(crate) remote: Option<String>,
    #[command(flatten)]
    pub(crate) limits: Limits,
}

#[derive(clap::Args)]
pub(crate) struct PublishArgs {
    pub(crate) run: Name,
    /// Open one pull request for each child, once it has passed the checks alone
    #[arg(long)]
    pub(crate) each: bool,
    /// The remote to push to [default: origin]
    #[arg(long, value_name = "NAME")]
    pub(crate) remote: Option<String>,
    /// The branch to merge into [default: the one that the run began from]
    #[arg(long, value_name = "BRANCH")]
    pub(crate) to: Option<String>,
    /// Publish even if someone else has pushed to the branch, a revision is already published, or a check
    /// still fails
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(clap::Args)]
pub(crate) struct SummaryArgs {
    /// From when: a date, a time, today, yesterday, or how long ago, such as 12h or 7d
    #[arg(long, value_name = "WHEN", default_value = "24h")]
    pub(crate) since: String,
    /// Also send it as JSON to this command [default: `deliver` in flyball-coworker.toml]
    #[arg(long, value_name = "CMD")]
    pub(crate) deliver: Option<Option<String>>,
}
