//! Comparing workers on the same cases, under one budget.
//!
//! This folder builds on `cases` and `bench`, and must not know proposals.

mod interval;
mod orders;
mod record;
mod view;

use flyball_contracts::Usd;
use flyball_workbench::Progress;
pub use interval::Interval;
pub use orders::EscalationOrder;
use record::{Outcome, Record, Row};
pub use view::{CaseResults, CompareView, ContenderView};

use crate::bench::{Bench, Finished, Halt, Subject, shared_interrupt};
use crate::cases::Contender;
use crate::clock::now;
use crate::config::{dollars, loop_config, within};
use crate::runs::Project;
use crate::stored::Records;
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

const MAX_CONTENDERS: usize = 8;

/// What to compare.
#[derive(Debug, Clone)]
pub struct CompareOptions {
    contenders: Vec<Contender>,
    budget: Usd,
    max_cases: usize,
    is_afresh: bool,
    skips_next: bool,
}

impl CompareOptions {
    /// These contenders on the latest 30 cases. `budget` is for the whole comparison, what it has spent so far
    /// included. Fails unless there are from 1 to 8 contenders.
    pub fn new(contenders: impl IntoIterator<Item = Contender>, budget: Usd) -> Result<Self> {
        let contenders: Vec<_> = contenders.into_iter().collect();
        within("contenders", contenders.len(), 1..=MAX_CONTENDERS)?;
        Ok(Self {
            contenders,
            budget: dollars(budget)?,
            max_cases: 30,
            is_afresh: false,
            skips_next: false,
        })
    }

    /// Sets how many of the latest cases a new comparison takes. Fails unless it is from 1 to 1,000.
    pub fn with_max_cases(self, cases: usize) -> Result<Self> {
        Ok(Self { max_cases: within("cases", cases, 1..=1000)?, ..self })
    }

    /// Begins a new comparison, where the last would be resumed or reported again.
    pub fn afresh(self) -> Self {
        Self { is_afresh: true, ..self }
    }

    /// Leaves out the case at which the comparison stopped.
    pub fn skipping_next(self) -> Self {
        Self { skips_next: true, ..self }
    }
}

impl Project {
    /// Has each contender try each case, or goes on doing so, until all have or the comparison has to stop.
    /// `on_progress` is called before each run, and so once before anything is spent.
    pub async fn compare(
        &self,
        options: CompareOptions,
        interrupt: impl Future<Output = ()> + Send,
        mut on_progress: impl FnMut(&CompareView) + Send,
    ) -> Result<CompareView> {
        let _lock = self.try_lock("compare")?.ok_or_else(|| {
            Error::new(ErrorKind::Busy, "a comparison is running").with_hint("wait for it")
        })?;
        let (number, mut record) = self.comparison_to_run(&options).await?;
        let tasks = record.contenders.iter().map(|it| it.task(self.repository().root()));
        let (tasks, records) = (tasks.collect::<Result<Vec<_>>>()?, self.comparison_records());
        if record.next().is_none() {
            let mut view = CompareView::new(number, &record);
            view.notes
                .push("this comparison had finished before; --again begins a new one".to_owned());
            return Ok(view);
        }
        (record.budget, record.is_out_of_budget) = (options.budget, false);
        let prefix = format!("compare.{number}.");
        let bench = Bench::new(self, prefix, Some(record.budget), shared_interrupt(interrupt))?;
        let mut skips_next = options.skips_next;
        while let Some((case, contender)) = record.next() {
            records.write(number, &record)?;
            on_progress(&CompareView {
                status: RunStatus::Running,
                ..CompareView::new(number, &record)
            });
            let name = format!("{}.{}", record.set.cases[case].id(), contender + 1);
            let subject =
                Subject::Case(&record.set.rules, &record.set.cases[case], &tasks[contender]);
            let result = match std::mem::take(&mut skips_next) {
                true => Err(Halt::Dropped("it was skipped by hand".to_owned())),
                false => bench.run(&name, subject, &record.playbook).await?,
            };
            record.rows.resize_with(case + 1, Row::default);
            let row = &mut record.rows[case];
            row.unfinished =
                if result.is_ok() { Default::default() } else { bench.spend(&name).await? };
            match result {
                Ok(run) => row.outcomes.push(outcome_of(&run)?),
                Err(Halt::Dropped(why)) => row.dropped = Some(why),
                Err(Halt::Stopped(status, reason)) => {
                    record.is_out_of_budget = status == RunStatus::OutOfBudget;
                    records.write(number, &record)?;
                    let reason =
                        reason.map(|why| format!("{}: {why}", record.contenders[contender]));
                    return Ok(CompareView { status, reason, ..CompareView::new(number, &record) });
                }
            }
        }
        records.write(number, &record).map(|()| CompareView::new(number, &record))
    }

    /// Up to `limit` comparisons, newest first.
    pub fn comparisons(&self, limit: usize) -> Result<Vec<CompareView>> {
        let records = self.comparison_records();
        let numbers = records.numbers()?.into_iter().take(limit);
        let views = numbers.map(|number| Ok(CompareView::new(number, &records.read(number)?)));
        let mut views = views.collect::<Result<Vec<_>>>()?;
        if let Some(view) = views.iter_mut().find(|it| it.status == RunStatus::Interrupted)
            && self.is_locked("compare")?
        {
            view.status = RunStatus::Running;
        }
        Ok(views)
    }

    /// The last comparison of the same contenders, unless that is finished and was of other cases or other
    /// settings; or else a new one.
    async fn comparison_to_run(&self, options: &CompareOptions) -> Result<(u32, Record)> {
        let (mut set, playbook, mut notes) =
            (self.required_case_set()?, self.playbook()?, Vec::new());
        let root = self.repository().root();
        let contenders = options.contenders.iter().map(|it| it.pinned(root));
        let contenders = contenders.collect::<Result<Vec<_>>>()?;
        for contender in &contenders {
            let order = self.prepare_cases(&mut set, &contender.task(root)?, &mut notes).await?;
            self.check_budget_covers(Some(options.budget), &order, &playbook)?;
        }
        set.cases.truncate(options.max_cases);

        let records = self.comparison_records();
        let last = records.latest(|it: &Record| {
            it.contenders.len() == contenders.len()
                && it.contenders.iter().zip(&contenders).all(|(then, now)| then.is_named_as(now))
        })?;
        let can_be_reused = |(_, it): &(u32, Record)| {
            it.next().is_some()
                || (it.set == set && it.playbook == playbook && it.contenders == contenders)
        };
        if let Some(last) = last.filter(|last| !options.is_afresh && can_be_reused(last)) {
            return Ok(last);
        }
        let record = Record {
            began: now(),
            contenders,
            set,
            max_retries: loop_config(&serde_json::Value::Null, &playbook)?.max_retries(),
            playbook,
            budget: options.budget,
            is_out_of_budget: false,
            rows: Vec::new(),
            notes,
        };
        Ok((records.next_number()?, record))
    }

    fn comparison_records(&self) -> Records {
        Records(self.state.join("comparisons"))
    }
}

fn outcome_of(run: &Finished) -> Result<Outcome> {
    let mut attempts = Vec::new();
    for child in run.report.children() {
        attempts.extend(Progress::workers_of(child)?.into_iter().map(|(_, spend)| spend));
    }
    let why_not = run.view.children.iter().find_map(|child| match child.findings.last() {
        Some(finding) => finding.message().lines().next().map(str::to_owned),
        None => child.reason.clone(),
    });
    let why_not = why_not.or(run.view.reason.clone()).filter(|_| !run.is_solved);
    Ok(Outcome {
        is_solved: run.is_solved,
        attempts,
        spend: run.view.spend,
        seconds: run.view.seconds,
        why_not,
    })
}
