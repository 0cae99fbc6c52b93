//! What joins Flyball's crates: a task file becomes a run in a repository, and the actions on runs
//! that every front end shares.
//!
//! ```
//! use flyball_runtime::{Project, RunStatus, TaskFile, Watch};
//! use flyball_workbench::Environment;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (folder, checkouts) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # flyball_runtime::create_demo(&folder, Environment::new(std::env::vars_os())).await?;
//! let project = Project::open(&folder, None, &checkouts, Environment::new(std::env::vars_os())).await?;
//! let task = TaskFile::parse("notes.toml", r#"
//!     goal = "Start the notes"
//!     checks = ["test -f NOTES"]
//!     run = "date > NOTES"
//! "#)?;
//! let run = project.start(&project.free_name("notes").await?, &task, Watch::new()).await?;
//! assert_eq!((run.status, run.branch.as_str()), (RunStatus::Done, "flyball/notes"));
//! # Ok(()) }
//! ```
//!
//! The default feature `bundled` compiles SQLite in, and `temporal` adds runs on a cluster.

mod backend;
mod backlog;
mod bench;
mod cases;
mod clock;
mod compare;
mod config;
mod coworker;
mod error;
mod files;
mod forge;
mod improve;
mod open;
mod publish;
mod runs;
mod stored;
mod views;

pub use backend::{REPOSITORY_LABEL, Watch, suspend};
pub use backlog::{Backlog, LeftOutChore, OnEarlierFailure, PickedChores};
pub use cases::{Contender, ExaminedCommit, FindCasesOptions, FoundCases};
pub use compare::{
    CaseResults, CompareOptions, CompareView, ContenderView, EscalationOrder, Interval,
};
pub use config::{
    ForkChanges, NewLimits, PLAYBOOK_FILE, ResumeChanges, TASK_FILE, TaskFile, create_demo,
    price_list, read_steps, update_prices, write_task_file, write_task_file_for,
};
pub use coworker::{COWORKER_FILE, CoworkerFile};
pub use error::{Error, ErrorKind, Place};
pub use improve::{
    DraftResult, Drafted, ListedProposal, Proof, ProposalView, Proposals, SearchOptions,
    SearchView, Submission, Totals, TrialOptions, TrialView, TriedDraft,
};
pub use publish::{PublishOptions, Published, PublishedStatus};
pub use runs::{AtRisk, HostEvent, Project, ReservedName};
pub use views::{
    CheckView, ChildPreview, ChildStatus, ChildView, ListedRun, ModelPreview, Preview,
    QuestionView, RunStatus, RunView, WorkerView,
};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
