//! What is checked of cases and their workers before anything is spent.

use flyball_contracts::{Budget, Playbook, Usd};
use flyball_workbench::{Confined, Order};

use super::Subject;
use crate::cases::CaseSet;
use crate::config::{Endpoints, TaskFile, loop_config, own_settings};
use crate::runs::Project;
use crate::{Error, Result};

impl Project {
    /// Readies cases for the workers of `task`, before anything is spent. It takes out those that cannot be
    /// used, adds notes that say so, and returns the order of a run of one that is left.
    ///
    /// Fails if none is left, or a worker lacks its key or its program.
    pub(crate) async fn prepare_cases(
        &self,
        set: &mut CaseSet,
        task: &TaskFile,
        notes: &mut Vec<String>,
    ) -> Result<Order> {
        let mut present = std::mem::take(&mut set.cases);
        let gone = self.keep_ancestors(&mut present).await?;
        if gone > 0 {
            notes.push(format!(
                "{gone} cases are left out, as their commits are not in this branch"
            ));
        }
        let none = |why: &str, hint| {
            Error::input(format!("no case can be used, as {why}")).with_hint(hint)
        };
        let first = present.first().ok_or_else(|| {
            none("their commits are not in this branch", "run `flyball cases find`")
        })?;
        let (subject, run) = (Subject::Case(&set.rules, first, task), "case.sample".parse()?);
        let order = Order::of(&self.rehearsal(&run, subject, &self.playbook()?).await?.0)?;
        Endpoints::of(&order, self.environment())?.connect(self.environment())?;

        let all = present.len();
        present.retain(|case| case.passes_confined() || order.confined() == Confined::NotNeeded);
        let cure = "allow what they need under [confine] in flyball.toml, and run `flyball cases find` again";
        match present.len() {
            0 => return Err(none("their checks fail when they are confined", cure)),
            left if left < all => notes.push(format!(
                "{} cases are left out, as their checks fail when they are confined; {cure}",
                all - left
            )),
            _ => {}
        }
        let unhidden = "this system cannot hide your clone from a worker, which could look the answers up; \
                        that needs Linux with bubblewrap or Landlock";
        let copied = "`copy` gives each worker files from your clone as it is today; make sure that they hold no built code";
        let warnings = [
            (unhidden, !self.workbench.can_hide_answers()),
            (copied, !set.rules.copied().is_empty()),
        ];
        for (warning, applies) in warnings {
            if applies && !notes.iter().any(|it| it == warning) {
                notes.push(warning.to_owned());
            }
        }
        set.cases = present;
        Ok(order)
    }

    /// Fails unless `budget` limits all that a run of this order can spend under the playbook.
    pub(crate) fn check_budget_covers(
        &self,
        budget: Option<Usd>,
        order: &Order,
        playbook: &Playbook,
    ) -> Result<()> {
        let config = loop_config(own_settings(order), playbook)?;
        let budget = budget.map_or_else(Budget::new, Budget::from);
        Endpoints::of(order, self.environment())?.check_budget(order, &config, budget, &[])
    }
}
