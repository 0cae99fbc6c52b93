//! A model outside a task, for drafts and for the co-worker.

use std::sync::Arc;

use flyball_contracts::Budget;
use flyball_contracts::model::Model;

use super::project::Project;
use crate::config::{Endpoints, TASK_FILE, endpoint_of};
use crate::{Error, Result};

impl Project {
    /// Connects to a model, which the repository's task file may define. `fix` says how to give
    /// `budget` dollars, should the model need them.
    pub(crate) fn model(
        &self,
        name: &str,
        budget: Budget,
        fix: &str,
    ) -> Result<(Endpoints, Arc<dyn Model>)> {
        let path = self.repository().root().join(TASK_FILE);
        let endpoints = endpoint_of(name, &path, self.environment())?;
        endpoints.check_prices()?;
        if endpoints.paid_model().is_some() && budget.usd().is_none() {
            let why = format!("model `{name}` costs money, but there is no limit in dollars");
            return Err(Error::input(why).with_hint(fix));
        }
        let model = endpoints.connect(self.environment())?.get(name).cloned();
        Ok((endpoints, model.ok_or_else(|| Error::input(format!("there is no model `{name}`")))?))
    }
}
