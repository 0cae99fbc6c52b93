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

mod checkouts_key;
mod clean;
mod clock;
mod coworker;
mod demo;
mod error;
mod files;
mod fork;
mod improve;
mod init;
mod limits;
mod listing;
mod naming;
mod playbook;
mod preview;
mod prices;
mod project;
mod roster;
mod run_lock;
mod settings;
mod site;
mod status;
mod steps_file;
mod task;
mod toml_file;
mod view;
mod voters;
mod watch;

pub use clean::AtRisk;
pub use coworker::{COWORKER_FILE, CoworkerFile};
pub use demo::create_demo;
pub use error::{Error, ErrorKind, Place};
pub use fork::ForkChanges;
pub use improve::{
    Drafted, ListedProposal, Proof, ProposalView, Proposals, Submission, Totals, TrialOptions,
    TrialView,
};
pub use init::{TASK_FILE, write_task_file, write_task_file_for};
pub use limits::NewLimits;
pub use listing::ListedRun;
pub use naming::ReservedName;
pub use playbook::PLAYBOOK_FILE;
pub use preview::{ChildPreview, ModelPreview, Preview};
pub use prices::{price_list, update_prices};
pub use project::Project;
pub use status::{ChildStatus, RunStatus};
pub use steps_file::read_steps;
pub use task::TaskFile;
pub use view::{CheckView, ChildView, QuestionView, RunView};
pub use watch::{Watch, suspend};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
