//! What the global options mean: which project, and text or JSON.

use std::path::{Path, PathBuf};

use flyball::runtime::{Error, ErrorKind, Project, RunView};
use flyball::workbench::{Environment, Repository};
use serde::Serialize;

use crate::args::Options;
use crate::cluster;
use crate::folders::user_cache;
use crate::next::Next;
use crate::pool_store::pools;
use crate::report::Report;
use crate::terminal::{plain, print, print_json, tell};

type Result<T = ()> = std::result::Result<T, Error>;

impl Options {
    pub(crate) fn dir(&self) -> &Path {
        self.repository.as_deref().unwrap_or(Path::new("."))
    }

    /// Where in the repository the command was given, from its top.
    pub(crate) fn subfolder(&self, repository: &Repository) -> PathBuf {
        let dir = self.dir().canonicalize().unwrap_or_default();
        dir.strip_prefix(repository.root()).map(Path::to_owned).unwrap_or_default()
    }

    pub(crate) async fn project(&self) -> Result<Project> {
        let homeless = || {
            Error::new(ErrorKind::InvalidInput, "there is no home folder to work in")
                .with_hint("pass --checkouts")
        };
        let checkouts = self.checkouts.clone().or_else(user_cache).ok_or_else(homeless)?;
        let new_state = self.state.as_ref().filter(|state| !state.exists());
        let (dir, state) = (self.dir(), self.state.as_deref());
        let project = Project::open_with_pools(dir, state, checkouts, environment(), pools());
        let project = project.await?;
        if let Some(state) = new_state {
            tell(plain(&format!("note: made the new state folder {}", state.display())));
        }
        match self.place.temporal {
            Some(_) => cluster::attach(project, &self.place).await,
            None => Ok(project),
        }
    }

    pub(crate) fn report(&self, run: &RunView) -> Result {
        self.report_with(run, &Next::new(self).commands(run))
    }

    pub(crate) fn report_with(&self, run: &RunView, next: &[String]) -> Result {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            run: &'a RunView,
            next: &'a [String],
        }

        self.say(&Json { run, next }, || Report { run, next }.to_string())
    }

    pub(crate) fn say(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result {
        if self.json { print_json(json) } else { print(text()) }
    }
}

pub(crate) fn environment() -> Environment {
    Environment::new(std::env::vars_os())
}
