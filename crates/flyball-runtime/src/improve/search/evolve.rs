//! The rounds of a search.
//!
//! As in GEPA, a draft comes from reading a few failures, is tried on those few first, and joins a set of
//! candidates of which each is best at something. As in ACE, a draft adds to the guidance and never
//! rewrites it, so what has been learned is not lost.

use std::cmp::Reverse;

use flyball_contracts::model::Model;
use flyball_contracts::{Budget, Fingerprint, Playbook};
use flyball_engine::Status;
use flyball_workbench::{Case, CaseRules};
use serde_json::json;

use super::{DraftResult, TriedDraft};
use crate::Result;
use crate::bench::{Bench, Halt, Subject, lack_of_money};
use crate::config::TaskFile;
use crate::improve::draft::{records_of, trouble_in};
use crate::improve::idea::Idea;
use crate::improve::model::{idea_in, walk};
use crate::improve::past::PastTask;
use crate::improve::rules;
use crate::improve::selection::differs;
use crate::views::RunStatus;

/// How many runs a draft is written from, and first tried on.
const BATCH: usize = 3;
const MAX_CHARS_SHOWN: usize = 2000;
/// A smaller saving, in percent, is taken for noise.
const MIN_SAVING: u128 = 10;

/// Why the search has had to stop.
type Stop = (RunStatus, Option<String>);

/// A playbook, and its run on each case.
struct Candidate {
    playbook: Playbook,
    /// Its last draft, whose `change` holds every change since the baseline.
    idea: Option<Idea>,
    runs: Vec<PastTask>,
}

pub(super) struct Evolution<'a, 'b> {
    bench: &'a Bench<'b>,
    rules: &'a CaseRules,
    cases: Vec<&'a Case>,
    task: &'a TaskFile,
    model: Option<&'a dyn Model>,
    /// The first is the playbook as it was.
    candidates: Vec<Candidate>,
    /// The drafts that did not help.
    discarded: Vec<Playbook>,
}

impl<'a, 'b> Evolution<'a, 'b> {
    pub(super) fn new(
        bench: &'a Bench<'b>,
        (rules, cases, task): (&'a CaseRules, &'a [Case], &'a TaskFile),
        model: Option<&'a dyn Model>,
    ) -> Self {
        let (cases, (candidates, discarded)) = (cases.iter().collect(), Default::default());
        Self { bench, rules, cases, task, model, candidates, discarded }
    }

    /// Runs every case with the playbook as it is, and leaves out those that no longer run.
    pub(super) async fn begin(&mut self, playbook: Playbook) -> Result<Result<(), Stop>> {
        let (mut runs, mut cases) = (Vec::new(), Vec::new());
        for &case in &self.cases {
            match self.run(case, &playbook).await? {
                Ok(run) => runs.push(run),
                Err(Halt::Dropped(_)) => continue,
                Err(Halt::Stopped(status, why)) => return Ok(Err((status, why))),
            }
            cases.push(case);
        }
        if cases.is_empty() {
            let why = "none of the oldest cases runs any more; run `flyball cases find --again`";
            return Ok(Err((RunStatus::Error, Some(why.to_owned()))));
        }
        (self.cases, self.candidates) = (cases, vec![Candidate { playbook, idea: None, runs }]);
        Ok(Ok(()))
    }

    /// Drafts one change and tries it. `None` if there is nothing left to draft.
    pub(super) async fn round(&mut self, round: usize) -> Result<Result<Option<TriedDraft>, Stop>> {
        let front = self.front();
        let parent = front[round % front.len()];
        let batch = parent.worst_runs(round);
        let shown: Vec<_> = batch.iter().map(|&index| parent.runs[index].clone()).collect();
        if shown.iter().all(|run| trouble_in(run) == (false, 0) && run.view.spend.is_zero()) {
            return Ok(Ok(None));
        }
        let tried = |summary: &str, result| {
            Ok(Ok(Some(TriedDraft { summary: summary.to_owned(), result, solved: None })))
        };
        let idea = match self.model {
            Some(model) => match self.draft(model, round, parent, &shown).await? {
                Ok(Ok(idea)) => idea,
                Ok(Err(flaw)) => return tried(&flaw, DraftResult::Unusable),
                Err(stop) => return Ok(Err(stop)),
            },
            None => {
                let mut ideas = rules::ideas(&parent.runs, &parent.playbook)?.into_iter();
                let Some(idea) = ideas.find(|idea| self.is_new(parent, idea)) else {
                    return Ok(Ok(None));
                };
                idea
            }
        };
        let playbook = parent.playbook.clone().changed_by(&idea.change);
        if !self.is_new(parent, &idea) || !differs(&shown[0].order, &parent.playbook, &playbook)? {
            return tried(idea.summary(), DraftResult::Unusable);
        }

        let runs = match self
            .run_all(batch.iter().map(|&index| self.cases[index]).collect(), &playbook)
            .await?
        {
            Ok(runs) => runs,
            Err(stop) => return Ok(Err(stop)),
        };
        if !is_better(&runs, &shown) {
            self.discarded.push(idea.change.clone());
            return tried(idea.summary(), DraftResult::NoHelp);
        }
        let runs = match self.run_all(self.cases.clone(), &playbook).await? {
            Ok(runs) => runs,
            Err(stop) => return Ok(Err(stop)),
        };
        let (summary, solved) = (idea.summary().to_owned(), Some(score(&runs).0));
        let idea = Some(match &parent.idea {
            Some(earlier) => idea.after(earlier),
            None => idea,
        });
        self.candidates.push(Candidate { playbook, idea, runs });
        Ok(Ok(Some(TriedDraft { summary, result: DraftResult::Kept, solved })))
    }

    /// The best candidate, if that is better than the playbook as it was.
    pub(super) fn winner(&self) -> Option<Idea> {
        let (first, best) = (self.candidates.first()?, *self.front().first()?);
        best.idea.clone().filter(|_| is_better(&best.runs, &first.runs))
    }

    /// The candidates that no other beats on every case, best first.
    fn front(&self) -> Vec<&Candidate> {
        let beats = |one: &Candidate, other: &Candidate| {
            let mut pairs = one.runs.iter().zip(&other.runs);
            pairs.all(|(one, other)| is_solved(one) || !is_solved(other))
                && is_better(&one.runs, &other.runs)
        };
        let all = self.candidates.iter();
        let mut front: Vec<_> =
            all.clone().filter(|it| !all.clone().any(|other| beats(other, it))).collect();
        front.sort_by_key(|it| {
            let (solved, cost) = score(&it.runs);
            (Reverse(solved), cost)
        });
        front
    }

    fn is_new(&self, parent: &Candidate, idea: &Idea) -> bool {
        let playbook = parent.playbook.clone().changed_by(&idea.change);
        !self.discarded.contains(&idea.change)
            && self.candidates.iter().all(|it| it.playbook != playbook)
    }

    async fn draft(
        &self,
        model: &dyn Model,
        round: usize,
        parent: &Candidate,
        shown: &[PastTask],
    ) -> Result<Result<Result<Idea, String>, Stop>> {
        // A third of a small model's context, at three characters a token, over about ten texts.
        let room = (model.profile().context_tokens() as usize / 10).min(MAX_CHARS_SHOWN);
        let mut records = records_of(shown, &parent.playbook, room)?;
        records["tried_and_did_not_help"] = json!(self.discarded);
        let name =
            format!("draft.{round}.{:.12}", Fingerprint::of(records.to_string()).to_string());
        let driver = self.bench.driver(&name, Budget::new()).await?;
        let report = driver.function(|cx| walk(cx, model, &records, &parent.playbook)).await?;
        if report.status() != Status::Completed {
            let why = lack_of_money(&report).or(report.reason());
            return Ok(Err((RunStatus::of(report.status(), None), why)));
        }
        idea_in(&report, &parent.playbook, Vec::new()).map(Ok)
    }

    async fn run_all(
        &self,
        cases: Vec<&Case>,
        playbook: &Playbook,
    ) -> Result<Result<Vec<PastTask>, Stop>> {
        let mut runs = Vec::new();
        for case in cases {
            match self.run(case, playbook).await? {
                Ok(run) => runs.push(run),
                Err(Halt::Stopped(status, why)) => return Ok(Err((status, why))),
                Err(Halt::Dropped(why)) => {
                    let why = format!("case {} has stopped running: {why}", case.id());
                    return Ok(Err((RunStatus::Error, Some(why))));
                }
            }
        }
        Ok(Ok(runs))
    }

    async fn run(&self, case: &Case, playbook: &Playbook) -> Result<Result<PastTask, Halt>> {
        let name = format!("{}.{}", playbook.version(), case.id());
        match self.bench.run(&name, Subject::Case(self.rules, case, self.task), playbook).await? {
            // The run is read again, since the bench may have ended it, and a resume must see the same.
            Ok(run) => PastTask::of(&self.bench.runs, run.report.id()).await.map(Ok),
            Err(halt) => Ok(Err(halt)),
        }
    }
}

impl Candidate {
    /// The places of a few runs that went worst. Each round starts at a later one of the failures.
    fn worst_runs(&self, round: usize) -> Vec<usize> {
        let mut places: Vec<_> = (0..self.runs.len()).collect();
        places.sort_by_key(|&it| {
            Reverse((trouble_in(&self.runs[it]), self.runs[it].view.spend.usd()))
        });
        let failures = self.runs.iter().filter(|run| !is_solved(run)).count();
        places[..failures].rotate_left((round * BATCH).checked_rem(failures).unwrap_or(0));
        places.truncate(BATCH);
        places
    }
}

fn is_solved(run: &PastTask) -> bool {
    run.view.status == RunStatus::Done
}

/// How many of the runs solved their case, and what they all cost in nano-dollars.
fn score(runs: &[PastTask]) -> (usize, u128) {
    let cost = runs.iter().map(|run| u128::from(run.view.spend.usd().as_nanos())).sum();
    (runs.iter().filter(|run| is_solved(run)).count(), cost)
}

fn is_better(one: &[PastTask], other: &[PastTask]) -> bool {
    let ((solved, cost), (to_beat, other_cost)) = (score(one), score(other));
    let is_cheaper = cost * 100 < other_cost * (100 - MIN_SAVING);
    solved > to_beat || (solved == to_beat && solved > 0 && is_cheaper)
}
