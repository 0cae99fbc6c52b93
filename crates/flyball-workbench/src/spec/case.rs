//! Cases: past commits that serve as tasks with a known answer.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::assignment::Assignment;
use super::part::check;
use super::rules::{CaseStart, Rules};
use crate::Result;
use crate::git::Repository;
use crate::sandbox::Confinement;

/// A past commit whose tests fail on its parent and pass on itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub(crate) id: String,
    pub(crate) commit: String,
    pub(crate) base: String,
    pub(crate) goal: String,
    pub(crate) start: CaseStart,
    pub(crate) passes_confined: bool,
}

impl Case {
    /// The first twelve digits of its commit.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The commit, which is the answer.
    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// The commit's parent. A worker starts from its files, with the commit's tests.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// The commit's message.
    pub fn goal(&self) -> &str {
        &self.goal
    }

    /// Whether the answer passes with the checks confined, as they are for a model or an agent.
    #[doc(hidden)]
    pub fn passes_confined(&self) -> bool {
        self.passes_confined
    }
}

/// The parts of an assignment that decide whether a commit is a case, and whether a case is solved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseRules {
    checks: Vec<String>,
    protect: Vec<String>,
    setup: Vec<String>,
    copy: Vec<PathBuf>,
    pass_env: Vec<String>,
    workdir: Option<PathBuf>,
    command_limit: Duration,
    max_diff_lines: u64,
    confinement: Option<Confinement>,
}

impl CaseRules {
    /// Takes them from an assignment.
    pub fn of(assignment: &Assignment) -> Self {
        let Rules {
            protect,
            setup,
            copy,
            pass_env,
            workdir,
            command_limit,
            max_diff_lines,
            confinement,
            ..
        } = assignment.rules.clone();
        let checks = assignment.checks.iter().map(|it| it.command().to_owned()).collect();
        Self {
            checks,
            protect,
            setup,
            copy,
            pass_env,
            workdir,
            command_limit,
            max_diff_lines,
            confinement,
        }
    }

    /// The commands that judge a case.
    pub fn checks(&self) -> &[String] {
        &self.checks
    }

    /// The ignored files and folders that are copied from the user's clone into each checkout.
    #[doc(hidden)]
    pub fn copied(&self) -> &[PathBuf] {
        &self.copy
    }

    /// The same workers and limits as in `assignment`, for a case. It has no parts.
    ///
    /// Fails if the case's commit is no longer in the repository.
    pub async fn assignment(
        &self,
        repository: &Repository,
        case: &Case,
        mut assignment: Assignment,
    ) -> Result<Assignment> {
        assignment.rules = self.applied_to(assignment.rules, case.start);
        assignment.checks = self.checks.iter().cloned().map(check).collect::<Result<_>>()?;
        assignment.parts.clear();
        let is_given = self.given_files(&assignment.rules)?;
        let start = repository.partly_applied(&case.base, &case.commit, is_given).await?;
        assignment.with_base(start).with_goal(&case.goal)
    }

    pub(crate) fn applied_to(&self, rules: Rules, start: CaseStart) -> Rules {
        let Self {
            protect,
            setup,
            copy,
            pass_env,
            workdir,
            command_limit,
            max_diff_lines,
            confinement,
            ..
        } = self.clone();
        let case = Some(start);
        Rules {
            protect,
            setup,
            copy,
            pass_env,
            workdir,
            command_limit,
            max_diff_lines,
            confinement,
            case,
            ..rules
        }
    }

    /// Tells which of a commit's changes a worker is given: those to the files that it may not change.
    pub(crate) fn given_files(&self, rules: &Rules) -> Result<impl Fn(&str) -> bool + Send> {
        let protected = rules.protected(&Vec::from_iter(self.checks.iter().map(String::as_str)))?;
        Ok(move |path: &str| protected.is_match(path))
    }
}
