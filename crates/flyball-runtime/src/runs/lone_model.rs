//! A model outside a task, for drafts and for the co-worker.

use std::sync::Arc;

use flyball_contracts::Budget;
use flyball_contracts::model::Model;

use super::project::Project;
use crate::config::{Roster, TASK_FILE, endpoint_of};
use crate::{Error, Result};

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
        let roster = endpoint_of(name, &path, self.environment())?;
        roster.check_prices()?;
        if roster.paid_model().is_some() && budget.usd().is_none() {
            let why = format!("model `{name}` costs money, but there is no limit in dollars");
            return Err(Error::input(why).with_hint(fix));
        }
        let model = roster.connect(self.environment())?.get(name).cloned();
        Ok((roster, model.ok_or_else(|| Error::input(format!("there is no model `{name}`")))?))
    }
}
