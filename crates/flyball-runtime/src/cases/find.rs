//! Going through a repository's history for cases.

use std::collections::{HashMap, HashSet};
use std::pin::pin;

use flyball_proposals::{Comparison, SequentialTest};
use flyball_workbench::{Case, CaseRules, LeftOutCommit, LeftOutReason, Name, PastCommit};

use super::{CaseSet, ExaminedCommits};
use crate::config::{TaskFile, within};
use crate::runs::{Project, TRIALS};
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

/// How far to look for cases.
#[derive(Debug, Clone)]
pub struct FindCasesOptions {
    max_commits: usize,
    max_cases: usize,
    repeats: u32,
    is_afresh: bool,
}

impl Default for FindCasesOptions {
    fn default() -> Self {
        Self { max_commits: 500, max_cases: 60, repeats: 3, is_afresh: false }
    }
}

impl FindCasesOptions {
    /// Up to 60 cases from the latest 500 commits, each checked three times with its change and without.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many of the latest commits to look at. Fails unless it is from 1 to 20,000.
    pub fn with_max_commits(self, commits: usize) -> Result<Self> {
        Ok(Self { max_commits: within("commits", commits, 1..=20_000)?, ..self })
    }

    /// Sets how many cases are enough. Fails unless it is from 1 to 1,000.
    pub fn with_max_cases(self, cases: usize) -> Result<Self> {
        Ok(Self { max_cases: within("cases", cases, 1..=1000)?, ..self })
    }

    /// Sets how often the checks must give the same result on each side. Fails unless it is from 2 to 20.
    pub fn with_repeats(self, repeats: u32) -> Result<Self> {
        Ok(Self { repeats: within("repeats", repeats, 2..=20)?, ..self })
    }

    /// Examines every commit again, where the earlier result would be kept.
    pub fn afresh(self) -> Self {
        Self { is_afresh: true, ..self }
    }
}

/// A commit that has just been examined.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ExaminedCommit<'a> {
    /// Its place among the commits, from 1 for the newest.
    pub number: usize,
    /// How many commits there are to look at.
    pub commits: usize,
    /// What it is.
    pub result: &'a Result<Case, LeftOutCommit>,
}

/// What a search of the history has found, now and at earlier times under the same rules.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FoundCases {
    /// `done`, or `interrupted`.
    pub status: RunStatus,
    /// The cases, newest first.
    pub cases: Vec<Case>,
    /// The other commits.
    pub left_out: Vec<LeftOutCommit>,
    /// What these cases are enough for, and how to get more.
    pub notes: Vec<String>,
}

impl Project {
    /// Looks through the current branch for cases, with the checks and the setup of `task`. It spends no
    /// money. Each result is kept, so calling this again goes on where it stopped.
    pub async fn find_cases(
        &self,
        task: &TaskFile,
        options: FindCasesOptions,
        interrupt: impl Future<Output = ()> + Send,
        mut on_commit: impl FnMut(ExaminedCommit<'_>) + Send,
    ) -> Result<FoundCases> {
        let _lock = self.try_lock("cases")?.ok_or_else(|| {
            Error::new(ErrorKind::Busy, "another process is finding cases").with_hint("wait for it")
        })?;
        let history = self.repository().history(options.max_commits).await?;
        let (number, mut examined) = self.examined_under(CaseRules::of(task.assignment()))?;
        // After a rebase, a case would otherwise be there twice.
        self.keep_ancestors(&mut examined.found.cases).await?;
        let known = examined.commits().filter(|_| !options.is_afresh).map(str::to_owned);
        let known: HashSet<_> = known.collect();
        let (workbench, run) = (self.apart(TRIALS)?.workbench, "cases".parse::<Name>()?);
        // What is there was set up by other rules, or left by a process that was killed.
        workbench.remove_checkouts(&run).await?;

        let (mut interrupt, mut cases, mut status) = (pin!(interrupt), 0, Ok(RunStatus::Done));
        for (index, commit) in history.iter().enumerate() {
            if cases == options.max_cases {
                break;
            }
            if !known.contains(&commit.id) {
                let result = tokio::select! {
                    result = workbench.examine(&run, task.assignment(), commit, options.repeats) => result,
                    () = &mut interrupt => {
                        status = Ok(RunStatus::Interrupted);
                        break;
                    }
                };
                let result = match result {
                    Ok(result) => result,
                    Err(error) => {
                        status =
                            Err(Error::from(error).within(format!("commit {:.12}", commit.id)));
                        break;
                    }
                };
                on_commit(ExaminedCommit {
                    number: index + 1,
                    commits: history.len(),
                    result: &result,
                });
                // A result that took no run of the checks is quicker to find again than to store.
                let was_slow = result.as_ref().err().is_none_or(|it| it.reason.needed_checks());
                examined.put(&commit.id, result);
                if was_slow {
                    examined.sort_as(&history);
                    self.case_records().write(number, &examined)?;
                }
            }
            cases += usize::from(examined.found.cases.iter().any(|it| it.commit() == commit.id));
        }
        examined.sort_as(&history);
        self.case_records().write(number, &examined)?;
        workbench.remove_checkouts(&run).await?;

        let status = status?;
        let has_more = history.len() == options.max_commits;
        let notes = match status {
            RunStatus::Done => self.advice(&examined, has_more)?,
            _ => Vec::new(),
        };
        Ok(FoundCases { status, cases: examined.found.cases, left_out: examined.left_out, notes })
    }

    /// What is known under these rules, stored as the latest record.
    fn examined_under(&self, rules: CaseRules) -> Result<(u32, ExaminedCommits)> {
        let (case_records, number) = (self.case_records(), self.case_records().next_number()?);
        let Some((old, mut examined)) =
            case_records.latest(|it: &ExaminedCommits| it.found.rules == rules)?
        else {
            let found = CaseSet { rules, cases: Vec::new() };
            return Ok((number, ExaminedCommits { found, left_out: Vec::new() }));
        };
        // A shallow clone may have been deepened since.
        examined.left_out.retain(|it| it.reason != LeftOutReason::NoParent);
        case_records.write(number, &examined)?;
        case_records.remove(old).map(|()| (number, examined))
    }

    fn advice(&self, examined: &ExaminedCommits, has_more: bool) -> Result<Vec<String>> {
        let (cases, mut notes) = (examined.found.cases.len(), Vec::new());
        let large = SequentialTest::pairs_needed(40).unwrap_or_default();
        if cases < large as usize {
            notes.push(format!(
                "a trial needs at least {} cases, at least 13 to find a saving, and about {large} to find a gain of 40 points",
                Comparison::MIN_TASKS
            ));
            notes.extend(
                has_more.then(|| "older commits were not looked at; raise --commits".to_owned()),
            );
        }
        if self.repository().is_shallow() && !has_more {
            notes.push(
                "the clone is shallow; run `git fetch --unshallow`, and then this again".to_owned(),
            );
        }
        let is_broken = |it: &&LeftOutCommit| {
            matches!(it.reason, LeftOutReason::CannotRun | LeftOutReason::FailsAfter)
        };
        let broken: Vec<_> = examined.left_out.iter().filter(is_broken).collect();
        if let Some(newest) = broken.first().filter(|_| broken.len() > cases) {
            notes.push(format!(
                "the checks do not pass on {} of the old commits. Give a --setup that installs what each \
                 commit needs, or a narrower --check; if you have mended this machine, pass --again. On {:.12}, {}",
                broken.len(),
                newest.commit,
                newest.output.as_deref().unwrap_or_default()
            ));
        }
        let shows_no_tests = |it: &LeftOutCommit| {
            use LeftOutReason::{Merge, NoMessage, NoParent, NoTests};
            matches!(it.reason, NoParent | Merge | NoMessage | NoTests)
        };
        if cases == 0 && examined.left_out.iter().all(shows_no_tests) {
            notes.push(
                "no commit changes a test file. Name the paths of your tests with --protect; tests \
                 inside source files cannot be set apart"
                    .to_owned(),
            );
        }
        if let Some(earlier) = self.case_set()?.filter(|_| cases == 0) {
            notes.push(format!(
                "the {} cases that were found with `{}` stay in use",
                earlier.cases.len(),
                earlier.rules.checks().join("`, `")
            ));
        }
        Ok(notes)
    }
}

impl ExaminedCommits {
    fn commits(&self) -> impl Iterator<Item = &str> {
        let cases = self.found.cases.iter().map(Case::commit);
        cases.chain(self.left_out.iter().map(|it| it.commit.as_str()))
    }

    fn put(&mut self, commit: &str, result: Result<Case, LeftOutCommit>) {
        self.found.cases.retain(|it| it.commit() != commit);
        self.left_out.retain(|it| it.commit != commit);
        match result {
            Ok(case) => self.found.cases.push(case),
            Err(left_out) => self.left_out.push(left_out),
        }
    }

    /// Commits that are not in this history go last.
    fn sort_as(&mut self, history: &[PastCommit]) {
        let places: HashMap<_, _> = history.iter().map(|it| it.id.as_str()).zip(0..).collect();
        let place = |commit: &str| places.get(commit).copied().unwrap_or(history.len());
        self.found.cases.sort_by_key(|it| place(it.commit()));
        self.left_out.sort_by_key(|it| place(&it.commit));
    }
}
