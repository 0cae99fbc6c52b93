//! A model outside a task, for drafts and for the co-worker.

use std::sync::Arc;

use flyball_contracts::Budget;
use flyball_contracts::model::Model;
use flyball_workbench::Staff;

use super::crew::Crew;
use super::format::Shared;
use crate::roster::Roster;
use crate::toml_file::TomlFile;
use crate::{Error, Project, Result, TASK_FILE};

impl Project {
    /// Connects to a model, which the repository's task file may define. `fix` says how to give
    /// `budget` dollars, should the model need them.
    pub(crate) fn model(
        &self,
        name: &str,
        budget: Budget,
        fix: &str,
    ) -> Result<(Roster, Arc<dyn Model>)> {
        let path = self.repository().root().join(TASK_FILE);
        let crew = if path.exists() {
            Shared::read(&TomlFile::read(&path)?)?.crew
        } else {
            Crew::default()
        };
        let roster = crew.roster(&Staff::new().with_model(name), self.environment())?;
        roster.check_prices()?;
        if roster.paid_model().is_some() && budget.usd().is_none() {
            let why = format!("model `{name}` costs money, but there is no limit in dollars");
            return Err(Error::input(why).with_hint(fix));
        }
        let model = roster.connect(self.environment())?.get(name).cloned();
        Ok((roster, model.ok_or_else(|| Error::input(format!("there is no model `{name}`")))?))
    }
}
