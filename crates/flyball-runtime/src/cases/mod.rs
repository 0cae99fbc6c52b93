//! Cases: finding them in a repository's history, and saying who is to work on them.
//!
//! This folder builds on `runs`, and must not know what cases are used for.

mod contender;
mod find;

pub use contender::Contender;
pub(crate) use contender::Kind;
pub use find::{ExaminedCommit, FindCasesOptions, FoundCases};
use flyball_workbench::{Case, CaseRules, LeftOutCommit};
use serde::{Deserialize, Serialize};

use crate::runs::Project;
use crate::stored::Records;
use crate::{Error, Result};

/// Cases, newest first, with the rules under which they were found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CaseSet {
    pub(crate) rules: CaseRules,
    pub(crate) cases: Vec<Case>,
}

/// Every commit that has been examined under one set of rules.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExaminedCommits {
    found: CaseSet,
    left_out: Vec<LeftOutCommit>,
}

impl Project {
    /// The cases that trials and comparisons use, newest first: those of the latest
    /// [search of the history](Project::find_cases) that has found any.
    pub fn cases(&self) -> Result<Vec<Case>> {
        Ok(self.case_set()?.map(|set| set.cases).unwrap_or_default())
    }

    /// The commits that the latest search of the history has left out.
    pub fn commits_left_out(&self) -> Result<Vec<LeftOutCommit>> {
        let latest = self.case_records().latest(|_: &ExaminedCommits| true)?;
        Ok(latest.map(|(_, examined)| examined.left_out).unwrap_or_default())
    }

    pub(crate) fn case_set(&self) -> Result<Option<CaseSet>> {
        let latest =
            self.case_records().latest(|it: &ExaminedCommits| !it.found.cases.is_empty())?;
        Ok(latest.map(|(_, examined)| examined.found))
    }

    pub(crate) fn required_case_set(&self) -> Result<CaseSet> {
        self.case_set()?.ok_or_else(|| {
            Error::input("there are no cases, so nothing was spent")
                .with_hint("find some with `flyball cases find --check 'YOUR TEST COMMAND'`")
        })
    }

    /// Takes out the cases that are not in the history of the current branch, and says how many they were.
    pub(crate) async fn keep_ancestors(&self, cases: &mut Vec<Case>) -> Result<usize> {
        let before = cases.len();
        for case in std::mem::take(cases) {
            if self.repository().contains("HEAD", case.commit()).await? {
                cases.push(case);
            }
        }
        Ok(before - cases.len())
    }

    fn case_records(&self) -> Records {
        Records(self.state.join("cases"))
    }
}
