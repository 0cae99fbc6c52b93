//! Nodes for the standard loop that work on a git repository, with commands, coding agents or
//! models as workers.
//!
//! A run starts from a commit and ends as the branch `flyball/<run>`, with one commit for each
//! child. The work happens in private checkouts; the user's files, index, other branches, config
//! and stash are never touched. It needs a Unix system, git 2.38 or later, and a tokio runtime.
//!
//! ```
//! use flyball_engine::store::MemoryStore;
//! use flyball_engine::{BoxError, Engine, LoopConfig};
//! use flyball_workbench::{Assignment, Environment, Models, Part, Progress, Repository, Staff, Workbench};
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! # let (folder, checkouts) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # std::fs::write(folder.path().join("names"), "b\na\n")?;
//! # Repository::create(&folder, Environment::new(std::env::vars_os()), "Start").await?;
//! let repository = Repository::open(&folder, Environment::new(std::env::vars_os())).await?;
//! let workbench = Workbench::new(repository, checkouts.path());
//!
//! // To have a model plan, vote and work, give it a name in `Models` and a role in `Staff`.
//! let (models, staff) = (Models::new(), Staff::new());
//! let graph = Workbench::graph(&LoopConfig::default(), &staff)?.build()?;
//! let assignment = Assignment::new("Tidy up", ["sort -c names"])?
//!     .with_staff(staff)
//!     .with_part(Part::new("sort".parse()?, "Sort the names")?.with_command("sort -o names names")?);
//!
//! let task = workbench.task(&"tidy".parse()?, &assignment).await?;
//! let engine = Engine::new(MemoryStore::new());
//! let report = engine.run("tidy").graph(&graph, &task, &workbench.nodes(&models)).await?;
//!
//! let progress = Progress::of(&report)?;
//! assert_eq!((progress.branch(), progress.checks()[0].passed()), ("flyball/tidy", true));
//! # Ok(()) }
//! ```

mod agent;
mod assembly;
mod checkout;
mod checks;
mod error;
mod examine;
mod files;
mod git;
mod model;
mod name;
mod nodes;
mod progress;
mod revision;
mod sandbox;
mod spec;
mod workbench;

#[doc(hidden)]
pub use agent::Launch;
pub use agent::{Agent, AgentSpec};
pub use checks::CheckResult;
pub use error::{Error, ErrorKind};
pub use examine::{LeftOutCommit, LeftOutReason};
pub use git::{FileChange, Repository};
#[doc(hidden)]
pub use git::{PastCommit, Standing};
pub use name::Name;
pub use progress::Progress;
pub use revision::Revision;
pub use sandbox::{Confined, Confinement, Environment};
pub use spec::{Assignment, Case, Models, Order, Part, Role, Staff, Terms, Worker};
#[doc(hidden)]
pub use spec::{CaseRules, Earlier, Item, Lineage, Overrides};
pub use workbench::Workbench;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
