//! A comparison as its user sees it. These types are the command line's JSON.

use flyball_contracts::{Spend, Timestamp, Usd};
use flyball_proposals::Comparison;
use serde::Serialize;

use super::interval::Interval;
use super::orders::{self, EscalationOrder};
use super::record::{Record, Row};
use crate::views::RunStatus;

/// With fewer cases than this, even a share of one half is known only to within 20 points.
const ENOUGH_CASES: usize = 20;

/// A comparison as it stands.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CompareView {
    /// Its place among the project's comparisons, from 1.
    pub number: u32,
    /// `done`, `running`, or why it has stopped short.
    pub status: RunStatus,
    /// What stopped it, in words.
    pub reason: Option<String>,
    /// When it began.
    pub began: Timestamp,
    /// How many cases it is to run.
    pub cases: usize,
    /// Its contenders, in the order given.
    pub contenders: Vec<ContenderView>,
    /// The place of the one with the fewest dollars for each solved case, if any has solved one.
    pub cheapest: Option<usize>,
    /// Whether it is cheaper than each of the others beyond chance, or is free and solves more.
    pub is_conclusive: bool,
    /// The best orders of escalation. The first solves the most, and each later one solves fewer for less money.
    pub orders: Vec<EscalationOrder>,
    /// The lines of a task file for that first order, if it solves anything.
    pub task_file_lines: Option<String>,
    /// Each case that has been begun.
    pub results: Vec<CaseResults>,
    /// All that it has spent.
    pub spend: Spend,
    /// The most that it may spend.
    pub budget: Usd,
    /// The cases that are left out, and whether there are too few.
    pub notes: Vec<String>,
}

/// One contender's results.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ContenderView {
    /// Its name, its command or its path.
    pub name: String,
    /// The cases that it has solved.
    pub solved: usize,
    /// The cases that it has finished.
    pub tried: usize,
    /// All that it has spent, on unfinished cases too.
    pub spend: Spend,
    /// The share of cases that it solves, from 0 to 1.
    pub rate: Option<Interval>,
    /// What all its tries cost for each case that it solves. `None` if it solved none, or a cost is unknown.
    pub usd_per_solved: Option<Interval>,
    /// How long it takes over a case, with setup and checks.
    pub seconds: Option<Interval>,
    /// The low end of `usd_per_solved`, which is known even if it has solved nothing.
    #[serde(skip)]
    least_usd_per_solved: Option<f64>,
}

/// How the contenders did on one case.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CaseResults {
    /// The case's id.
    pub id: String,
    /// The first line of its goal.
    pub subject: String,
    /// For each contender that has finished, whether it solved the case.
    pub solved: Vec<bool>,
    /// For each of those, its last fault if it did not.
    pub faults: Vec<Option<String>>,
}

impl CompareView {
    pub(super) fn new(number: u32, record: &Record) -> Self {
        let contenders: Vec<_> =
            (0..record.contenders.len()).map(|it| ContenderView::of(record, it)).collect();
        let costs = contenders
            .iter()
            .enumerate()
            .filter_map(|(place, it)| Some((place, it.usd_per_solved?, it)));
        let cheapest = costs.clone().min_by(|(_, a, one), (_, b, other)| {
            a.value.total_cmp(&b.value).then(other.solved.cmp(&one.solved))
        });
        let is_conclusive = cheapest.is_some_and(|(place, least, best)| {
            let solves_fewer = |it: &ContenderView| {
                it.rate.zip(best.rate).is_some_and(|(rate, best)| rate.high < best.low)
            };
            let is_worse = |it: &ContenderView| match it.least_usd_per_solved {
                // Cost cannot tell two free workers apart, such as two local models.
                Some(low) => least.high < low || (least.high == 0.0 && solves_fewer(it)),
                None => false,
            };
            record.complete_rows().count() >= Comparison::MIN_TASKS as usize
                && contenders.iter().enumerate().all(|(other, it)| other == place || is_worse(it))
        });
        let (orders, rows) = (orders::orders(record), record.set.cases.iter().zip(&record.rows));
        let dropped = rows.clone().filter_map(|(case, row)| {
            Some(format!("case {} is left out: {}", case.id(), row.dropped.as_ref()?))
        });
        let cases = record.set.cases.len();
        let too_few = (cases < ENOUGH_CASES).then(|| {
            format!("too few cases to show any but a large difference: there are {cases}, and {ENOUGH_CASES} give a rate to within 20 points")
        });
        let results = rows.map(|(case, row)| CaseResults {
            id: case.id().to_owned(),
            subject: case.goal().lines().next().unwrap_or_default().to_owned(),
            solved: row.outcomes.iter().map(|it| it.is_solved).collect(),
            faults: row.outcomes.iter().map(|it| it.why_not.clone()).collect(),
        });
        Self {
            number,
            status: match record.next() {
                None => RunStatus::Done,
                Some(_) if record.is_out_of_budget => RunStatus::OutOfBudget,
                Some(_) => RunStatus::Interrupted,
            },
            reason: None,
            began: record.began,
            cases,
            cheapest: cheapest.map(|(place, ..)| place),
            is_conclusive,
            task_file_lines: orders.first().map(|best| orders::lines(best, record)),
            orders,
            results: results.collect(),
            spend: contenders.iter().map(|it| it.spend).sum(),
            budget: record.budget,
            notes: record.notes.iter().cloned().chain(dropped).chain(too_few).collect(),
            contenders,
        }
    }
}

impl ContenderView {
    fn of(record: &Record, place: usize) -> Self {
        let kept = record.rows.iter().filter(|row| row.dropped.is_none());
        let runs: Vec<_> = kept.filter_map(|row| row.outcomes.get(place)).collect();
        let (solved, tried) = (runs.iter().filter(|run| run.is_solved).count(), runs.len());
        let spent_on = |row: &Row| match row.outcomes.get(place) {
            Some(run) => run.spend,
            None if row.outcomes.len() == place => row.unfinished,
            None => Spend::ZERO,
        };
        let rate = Interval::of_share(solved, tried);
        let costs = Vec::from_iter(runs.iter().map(|run| f64::from(run.spend.usd())));
        let cost =
            Interval::of_mean(&costs).filter(|_| runs.iter().all(|run| run.spend.is_priced()));
        Self {
            name: record.contenders[place].to_string(),
            solved,
            tried,
            spend: record.rows.iter().map(spent_on).sum(),
            rate,
            usd_per_solved: cost.zip(rate).and_then(|(cost, rate)| cost.divided_by(rate)),
            least_usd_per_solved: cost.zip(rate).map(|(cost, rate)| cost.low / rate.high),
            seconds: Interval::of_mean(&Vec::from_iter(runs.iter().map(|run| run.seconds))),
        }
    }
}
