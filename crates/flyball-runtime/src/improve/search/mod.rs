//! Searching for a better playbook: draft from the failures on some cases, and judge the winner once on
//! the others.

mod evolve;

use flyball_contracts::{Budget, Playbook, ProposalStatus, Spend, Usd};
use flyball_proposals::{Comparison, Effect, Query};
use flyball_workbench::Case;
use serde::{Deserialize, Serialize};

use self::evolve::Evolution;
use super::idea::Idea;
use super::selection::{TrialCases, task_of};
use super::{ProposalView, Proposals, TrialOptions};
use crate::bench::{Bench, Interrupt, shared_interrupt};
use crate::cases::{CaseSet, Contender};
use crate::config::{dollars, within};
use crate::stored::Records;
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

/// The search drafts from a third of the cases, within these limits.
const MIN_SEEN: usize = 3;
const MAX_SEEN: usize = 20;

/// How to search.
#[derive(Debug, Clone)]
pub struct SearchOptions {
    budget: Usd,
    model: Option<String>,
    rounds: u32,
    trial: TrialOptions,
    is_afresh: bool,
}

impl SearchOptions {
    /// Six rounds of drafts by rule. `budget` is for the whole search, and half of it is kept for the trial
    /// of the winner.
    pub fn new(budget: Usd) -> Result<Self> {
        let (budget, trial) = (dollars(budget)?, TrialOptions::new());
        Ok(Self { budget, model: None, rounds: 6, trial, is_afresh: false })
    }

    /// Has a model write the drafts. If no worker is named, here or in the repository's task file, it works
    /// on the cases too.
    pub fn with_model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Says who works on the cases. By default it is the worker of the repository's task file.
    pub fn with_worker(self, worker: Contender) -> Self {
        Self { trial: self.trial.with_worker(worker), ..self }
    }

    /// Sets how many drafts to try. Fails unless it is from 1 to 100.
    pub fn with_rounds(self, rounds: u32) -> Result<Self> {
        Ok(Self { rounds: within("rounds", rounds, 1..=100)?, ..self })
    }

    /// Sets [the margin](TrialOptions::with_margin) of the winner's trial.
    pub fn with_margin(self, points: u8) -> Result<Self> {
        Ok(Self { trial: self.trial.with_margin(points)?, ..self })
    }

    /// Begins a new search, where the last would be resumed or reported again.
    pub fn afresh(self) -> Self {
        Self { is_afresh: true, ..self }
    }
}

/// A search as it stands.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SearchView {
    /// Its place among the project's searches, from 1.
    pub number: u32,
    /// `done`, `running`, or why it has stopped short.
    pub status: RunStatus,
    /// What stopped it, or why it has no proposal.
    pub reason: Option<String>,
    /// How many cases it drafts from.
    pub seen: usize,
    /// How many it keeps for the trial of the winner.
    pub held_out: usize,
    /// Each draft so far.
    pub drafts: Vec<TriedDraft>,
    /// The winner, with its trial. If that has not found it better, it is rejected.
    pub proposal: Option<ProposalView>,
    /// All that it has spent, the trial included.
    pub spend: Spend,
    /// The most that it may spend.
    pub budget: Usd,
    /// What is worth knowing of its cases.
    pub notes: Vec<String>,
}

/// One draft of a search.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TriedDraft {
    /// Its hypothesis.
    pub summary: String,
    /// What came of it.
    pub result: DraftResult,
    /// If it was kept, how many it solves of all the cases that the search sees.
    pub solved: Option<usize>,
}

/// What came of a draft.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DraftResult {
    /// It was malformed, had been tried before, or changed nothing that the worker is told.
    Unusable,
    /// It did no better on the cases that it was drafted from.
    NoHelp,
    /// It did better on those, and so was run on all the cases that the search sees.
    Kept,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    worker: Contender,
    model: Option<String>,
    baseline: Playbook,
    /// The newest cases are held out, because the files of a newer case hold the answers to older ones.
    held_out: CaseSet,
    seen: Vec<Case>,
    drafts: Vec<TriedDraft>,
    /// What the drafts have cost, with their runs.
    spend: Spend,
    /// The winner.
    proposal: Option<i64>,
    is_finished: bool,
}

impl Proposals<'_> {
    /// Searches for a change to the playbook, or goes on doing so, until it is done or has to stop.
    /// `on_progress` is called before anything is spent, after each draft, and after each pair of the trial.
    ///
    /// Fails before any spend if there are fewer than nine cases.
    pub async fn search(
        &self,
        options: SearchOptions,
        interrupt: impl Future<Output = ()> + Send,
        mut on_progress: impl FnMut(&SearchView) + Send,
    ) -> Result<SearchView> {
        let _lock = self.project.try_lock("search")?.ok_or_else(|| {
            Error::new(ErrorKind::Busy, "a search is running").with_hint("wait for it")
        })?;
        let (records, interrupt) =
            (Records(self.project.state.join("searches")), shared_interrupt(interrupt));
        let mut notes = Vec::new();
        let (number, mut search) = self.search_to_run(&records, &options, &mut notes).await?;
        if search.is_finished {
            notes.push("this search had finished before; --again begins a new one".to_owned());
        }
        let view = |search: &Search, status, reason| -> Result<SearchView> {
            let proposal = search.proposal.map(|id| self.view(id)).transpose()?;
            let trial = proposal.as_ref().and_then(|it| it.trials.first());
            Ok(SearchView {
                number,
                status,
                reason,
                seen: search.seen.len(),
                held_out: search.held_out.cases.len(),
                drafts: search.drafts.clone(),
                spend: search.spend + trial.map(|it| it.spend).unwrap_or_default(),
                proposal,
                budget: options.budget,
                notes: notes.clone(),
            })
        };
        let mut save = |search: &Search| {
            records.write(number, search)?;
            view(search, RunStatus::Running, None).map(|view| on_progress(&view))
        };

        let mut stop = None;
        if !search.is_finished && search.proposal.is_none() {
            stop = self
                .find_winner(number, &mut search, &options, interrupt.clone(), &mut save)
                .await?;
        }
        if let Some(id) = search.proposal.filter(|_| !search.is_finished) {
            stop = self.judge(id, &search, &options, interrupt, &mut save).await?;
        }
        search.is_finished = stop.is_none();
        records.write(number, &search)?;
        let none =
            "no draft did better than the playbook as it is, on the cases that the search saw";
        let done = (RunStatus::Done, search.proposal.is_none().then(|| none.to_owned()));
        let (status, reason) = stop.unwrap_or(done);
        view(&search, status, reason)
    }

    /// The last search by the same workers, unless that is finished and was of other cases or another
    /// playbook; or else a new one.
    async fn search_to_run(
        &self,
        records: &Records,
        options: &SearchOptions,
        notes: &mut Vec<String>,
    ) -> Result<(u32, Search)> {
        let (mut set, baseline) = (self.project.required_case_set()?, self.project.playbook()?);
        let worker = options.trial.worker.clone().or_else(|| self.usual_worker(notes));
        if let (None, Some(model)) = (&worker, &options.model) {
            notes.push(format!("no other worker is named, so {model} also works on the cases"));
        }
        let worker = worker.or(options.model.clone().map(Contender::model)).ok_or_else(|| {
            let why = notes.iter().map(|note| format!("; {note}")).collect::<String>();
            Error::input(format!("nobody is named to work on the cases{why}"))
                .with_hint("pass --model, --agent or --run, or name one in flyball.toml")
        })?;
        let worker = worker.pinned(self.project.repository().root())?;
        let task = worker.task(self.project.repository().root())?;
        let order = self.project.prepare_cases(&mut set, &task, notes).await?;
        self.project.check_budget_covers(Some(options.budget), &order, &baseline)?;
        let (cases, least) = (set.cases.len(), MIN_SEEN + Comparison::MIN_TASKS as usize);
        if cases < least {
            return Err(Error::input(format!(
                "too few cases: there are {cases}, and a search needs {least}, so nothing was spent"
            ))
            .with_hint(
                "find more with `flyball cases find`; about 60 are enough to show a large gain",
            ));
        }
        let seen = set.cases.split_off(cases - (cases / 3).clamp(MIN_SEEN, MAX_SEEN));

        let is_same = |it: &Search| it.worker.is_named_as(&worker) && it.model == options.model;
        let can_be_reused = |(_, it): &(u32, Search)| {
            !it.is_finished
                || (it.worker == worker
                    && it.baseline == baseline
                    && it.held_out == set
                    && it.seen == seen)
        };
        if let Some(last) =
            records.latest(is_same)?.filter(|last| !options.is_afresh && can_be_reused(last))
        {
            return Ok(last);
        }
        let (model, (drafts, spend, proposal, is_finished)) =
            (options.model.clone(), Default::default());
        let search = Search {
            worker,
            model,
            baseline,
            held_out: set,
            seen,
            drafts,
            spend,
            proposal,
            is_finished,
        };
        Ok((records.next_number()?, search))
    }

    /// Tries drafts, and stores the best as a proposal. Returns why it had to stop, if it did.
    async fn find_winner(
        &self,
        number: u32,
        search: &mut Search,
        options: &SearchOptions,
        interrupt: Interrupt<'_>,
        save: &mut (impl FnMut(&Search) -> Result<()> + Send),
    ) -> Result<Option<(RunStatus, Option<String>)>> {
        let half = Usd::nanos(options.budget.as_nanos() / 2);
        let connect = |name| self.project.model(name, Budget::from(half), "pass --budget");
        let model = search.model.as_deref().map(connect).transpose()?.map(|(_, model)| model);
        let bench = Bench::new(self.project, format!("search.{number}."), Some(half), interrupt)?;
        let task = search.worker.task(self.project.repository().root())?;
        let (rules, cases) = (search.held_out.rules.clone(), search.seen.clone());
        let mut evolution = Evolution::new(&bench, (&rules, &cases, &task), model.as_deref());
        save(search)?;

        // Each run is stored, so a search that is resumed goes through its rounds again at no cost.
        let mut stop = evolution.begin(search.baseline.clone()).await?.err();
        for round in 0..options.rounds as usize {
            if stop.is_some() {
                break;
            }
            match evolution.round(round).await? {
                Ok(Some(draft)) if round == search.drafts.len() => search.drafts.push(draft),
                Ok(Some(_)) => continue,
                Ok(None) => break,
                Err(halt) => stop = Some(halt),
            }
            search.spend = bench.spend("").await?;
            save(search)?;
        }
        search.spend = bench.spend("").await?;
        match (evolution.winner(), stop) {
            (Some(idea), None | Some((RunStatus::OutOfBudget, _))) => {
                let evidence = search.seen.iter().map(task_of).collect();
                search.proposal = Some(self.store_winner(Idea { evidence, ..idea }, search)?);
                save(search).map(|()| None)
            }
            (_, Some((RunStatus::OutOfBudget, why))) => {
                let why = why.map(|why| format!("{why}; the other half is kept for the trial"));
                Ok(Some((RunStatus::OutOfBudget, why)))
            }
            (_, stop) => Ok(stop),
        }
    }

    /// If the same winner has had its trial with this worker and these cases, it keeps that proposal and its verdict.
    /// Otherwise a search could be repeated until it won by chance.
    fn store_winner(&self, idea: Idea, search: &Search) -> Result<i64> {
        let (proposal, change) = idea.into_proposal(&search.baseline)?;
        let is_same = |it: TrialCases| it.worker == search.worker && it.set == search.held_out;
        let known = self.store.page(&Query::new().with_limit(u32::MAX))?.entries;
        for entry in known.into_iter().flatten().filter(|it| it.change.as_ref() == Some(&change)) {
            let can_be_reused = match self.store.trials(entry.id)?.first() {
                Some(trial) => TrialCases::deserialize(&trial.detail).is_ok_and(is_same),
                None => entry.proposal.status == ProposalStatus::PendingReview,
            };
            if can_be_reused {
                return Ok(entry.id);
            }
        }
        Ok(self.store.record(&proposal, Some(&change), &self.note(Some("found by a search")))?)
    }

    /// Tries the winner on the cases that were held out, and rejects it unless it is better.
    async fn judge(
        &self,
        id: i64,
        search: &Search,
        options: &SearchOptions,
        interrupt: Interrupt<'_>,
        save: &mut (impl FnMut(&Search) -> Result<()> + Send),
    ) -> Result<Option<(RunStatus, Option<String>)>> {
        let is_pending = self.entry(id)?.proposal.status == ProposalStatus::PendingReview;
        let mut verdict = self.store.trials(id)?.first().and_then(|trial| trial.comparison());
        if verdict.is_none() && is_pending {
            let mut how = options.trial.clone().with_worker(search.worker.clone());
            how.only = Some(search.held_out.clone());
            how.budget = Some(options.budget.saturating_sub(search.spend.usd()));
            // The search was stored before the trial began, so a failure to store it again loses nothing.
            let trial = self.trial(id, how, interrupt, |_| drop(save(search))).await?;
            if trial.status != RunStatus::Done {
                return Ok(Some((trial.status, trial.reason)));
            }
            verdict = trial.comparison;
        }
        // A trial that has lost too many of its cases has not judged the winner.
        let has_judged =
            |it: &Comparison| it.gained + it.lost + it.both + it.neither >= Comparison::MIN_TASKS;
        if let Some(found) =
            verdict.filter(|it| it.effect != Effect::Better && is_pending && has_judged(it))
        {
            let why =
                format!("on the cases that the search never saw, its trial is {}", found.effect);
            self.reject(id, Some(&why))?;
        }
        Ok(None)
    }
}
