//! Nodes for the standard loop that work on a git repository, with commands as workers.
//!
//! A run starts from a commit and ends as the branch `flyball/<run>`, with one commit for each
//! child. The work happens in private checkouts; the user's files, index, other branches, config
//! and stash are never touched. It needs a Unix system, git 2.38 or later, and a tokio runtime.
//!
//! ```no_run
//! use flyball_engine::{Engine, LoopConfig};
//! use flyball_workbench::{Assignment, Environment, Name, Part, Repository, Workbench};
//!
//! # async fn example(engine: Engine) -> Result<(), flyball_engine::BoxError> {
//! let repository = Repository::open(".", Environment::new(std::env::vars_os())).await?;
//! let workbench = Workbench::new(repository, "/var/tmp/checkouts");
//!
//! let format = Part::new("format".parse()?, "Format the code", "cargo fmt")?;
//! let assignment = Assignment::new("Tidy up", ["cargo test"])?.with_part(format);
//! let run: Name = "tidy".parse()?;
//! let task = workbench.task(&run, &assignment).await?;
//!
//! let graph = Workbench::graph(&LoopConfig::default())?.build()?;
//! let report = engine.run(run.as_str()).graph(&graph, &task, &workbench.nodes()).await?;
//! # Ok(()) }
//! ```

mod assignment;
mod capture;
mod checkout;
mod checks;
mod counts;
mod environment;
mod error;
mod git;
mod name;
mod nodes;
mod part;
mod pool;
mod progress;
mod protect;
mod repository;
mod shell;
mod workbench;

pub use assignment::Assignment;
pub use checks::CheckResult;
pub use environment::Environment;
pub use error::{Error, ErrorKind};
pub use name::Name;
pub use part::Part;
pub use progress::Progress;
pub use repository::Repository;
pub use workbench::Workbench;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
