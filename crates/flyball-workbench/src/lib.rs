//! Nodes for the standard loop that work on a git repository, with commands, coding agents or
//! models as workers.
//!
//! A run starts from a commit and ends as the branch `flyball/<run>`, with one commit for each
//! child. The work happens in private checkouts; the user's files, index, other branches, config
//! and stash are never touched. It needs a Unix system, git 2.38 or later, and a tokio runtime.
//!
//! ```no_run
//! use flyball_engine::{Engine, LoopConfig};
//! use flyball_workbench::{Assignment, Environment, Models, Name, Part, Repository, Staff, Workbench};
//!
//! # async fn example(engine: Engine, model: std::sync::Arc<dyn flyball_contracts::model::Model>)
//! # -> Result<(), flyball_engine::BoxError> {
//! let repository = Repository::open(".", Environment::new(std::env::vars_os())).await?;
//! let workbench = Workbench::new(repository, "/var/tmp/checkouts");
//!
//! let (models, staff) = (Models::new().with("main", model), Staff::new().with_model("main"));
//! let graph = Workbench::graph(&LoopConfig::default(), &staff)?.build()?;
//!
//! let assignment = Assignment::new("Tidy up", ["cargo test"])?
//!     .with_budget(flyball_contracts::Usd::dollars(2))
//!     .with_staff(staff)
//!     .with_part(Part::new("format".parse()?, "Format the code")?.with_command("cargo fmt")?)
//!     .with_part(Part::new("docs".parse()?, "Document the public functions")?);
//! let run: Name = "tidy".parse()?;
//! let task = workbench.task(&run, &assignment).await?;
//! let report = engine.run(run.as_str()).graph(&graph, &task, &workbench.nodes(&models)).await?;
//! # Ok(()) }
//! ```

mod agent;
mod assignment;
mod capture;
mod checkout;
mod checks;
mod confinement;
mod counts;
mod draft;
mod environment;
mod error;
mod git;
mod name;
mod nodes;
mod order;
mod part;
mod pool;
mod progress;
mod prompt;
mod protect;
mod remote;
mod repository;
mod seat;
mod shell;
mod staff;
mod workbench;

pub use agent::{Agent, AgentSpec};
pub use assignment::Assignment;
pub use checks::CheckResult;
pub use confinement::{Confined, Confinement};
pub use environment::Environment;
pub use error::{Error, ErrorKind};
pub use name::Name;
pub use order::Order;
pub use part::{Part, Terms, Worker};
pub use progress::Progress;
pub use repository::Repository;
pub use staff::{Models, Role, Staff};
pub use workbench::Workbench;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
