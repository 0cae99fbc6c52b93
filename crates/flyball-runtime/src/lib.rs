//! What joins Flyball's crates: a task file becomes a run in a repository, and the actions on runs
//! that every front end shares.
//!
//! ```no_run
//! use flyball_runtime::{Project, TaskFile, Watch};
//! use flyball_workbench::Environment;
//!
//! # async fn example() -> Result<(), flyball_runtime::Error> {
//! let environment = Environment::new(std::env::vars_os());
//! let project = Project::open(".", None, "/var/tmp/checkouts", environment).await?;
//! let task = TaskFile::read("flyball.toml")?;
//! let run = project.start(&project.free_name("tidy").await?, &task, Watch::new()).await?;
//! println!("{}: {}", run.status, run.spend);
//! # Ok(()) }
//! ```

mod coworker;
mod demo;
mod error;
mod fork;
mod improve;
mod init;
mod limits;
mod playbook;
mod preview;
mod project;
mod roster;
mod settings;
mod site;
mod steps_file;
mod task;
mod toml_file;
mod view;
mod voters;
mod watch;

pub use coworker::{COWORKER_FILE, CoworkerFile};
pub use demo::create_demo;
pub use error::{Error, ErrorKind, Place};
pub use fork::ForkChanges;
pub use improve::{
    Drafted, ListedProposal, Proof, ProposalView, Proposals, Submission, Totals, TrialOptions,
    TrialView,
};
pub use init::{TASK_FILE, write_task_file};
pub use limits::NewLimits;
pub use playbook::PLAYBOOK_FILE;
pub use preview::{ChildPreview, ModelPreview, Preview};
pub use project::Project;
pub use steps_file::read_steps;
pub use task::TaskFile;
pub use view::{CheckView, ChildStatus, ChildView, Listed, QuestionView, RunStatus, RunView};
pub use watch::Watch;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
