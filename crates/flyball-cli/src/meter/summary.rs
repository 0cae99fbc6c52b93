//! What `flyball meter` says once its command has ended.

use std::collections::BTreeMap;
use std::fmt;

use flyball::contracts::{Spend, Usd};
use flyball::meter::{ModelSpend, Obstacle, Statement};
use serde::Serialize;

use crate::terminal::{plain, table};

const OUT_OF_BUDGET: u8 = 4;

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    spend: Spend,
    budget: Option<Usd>,
    models: BTreeMap<&'a str, ModelSpend>,
    lowered: u32,
    refused: u32,
    reason: Option<String>,
    pub(super) exit_code: u8,
}

impl<'a> Summary<'a> {
    pub(super) fn new(statement: &'a Statement, budget: Option<Usd>, code: u8) -> Self {
        let (obstacle, reason) = statement.obstacle().unzip();
        let was_refused = matches!(obstacle, Some(Obstacle::Budget | Obstacle::Stopping));
        Self {
            spend: statement.spend(),
            budget,
            models: statement.models().collect(),
            lowered: statement.lowered(),
            refused: statement.refused(),
            reason,
            exit_code: if was_refused { OUT_OF_BUDGET } else { code },
        }
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.models.iter().map(|(name, it)| {
            let spend = it.spend();
            [
                name.to_string(),
                it.requests().to_string(),
                spend.tokens().to_string(),
                spend.usd().to_string(),
            ]
        });
        if !self.models.is_empty() {
            f.write_str(&table(["MODEL", "REQUESTS", "TOKENS", "SPENT"], rows))?;
        }
        let budget = self.budget.map(|budget| format!(" of {budget}")).unwrap_or_default();
        writeln!(f, "Spent {}{budget}.", self.spend.usd())?;
        let presumed: Usd = self.models.values().map(|it| it.presumed().usd()).sum();
        if presumed > Usd::ZERO {
            writeln!(
                f,
                "Of that, {presumed} is presumed: a reply that gives no usage is charged its bound."
            )?;
        }
        if self.lowered > 0 {
            writeln!(f, "Requests whose cap on output was lowered to fit: {}.", self.lowered)?;
        }
        match self.reason.as_deref().map(plain) {
            Some(why) if self.refused > 0 => {
                writeln!(f, "Out of budget: {why}. Requests refused: {}.", self.refused)
            }
            Some(why) => writeln!(f, "A request failed: {why}."),
            None if self.models.is_empty() => writeln!(
                f,
                "No request came through the meter. If the program used a model, it did so through an address or a login of its own, and outside the budget."
            ),
            None => Ok(()),
        }
    }
}
