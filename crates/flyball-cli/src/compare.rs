//! `flyball compare`, and the words for its results that the page uses too.

use std::fmt::Write;
use std::process::ExitCode;

use flyball::contracts::Usd;
use flyball::runtime::{
    CompareOptions, CompareView, ContenderView, Error, EscalationOrder, Interval, RunStatus,
};

use crate::args::Options;
use crate::args::cases::CompareArgs;
use crate::drive::exit_code;
use crate::next::run_again;
use crate::report::{counted, spaced};
use crate::signals::interrupted;
use crate::terminal::{headline, plain, table, tell, tell_notes};

pub(crate) const HEADINGS: [&str; 6] =
    ["#", "Contender", "Solved", "Cost per solved", "Time per case", "Spent"];

pub(crate) async fn execute(options: &Options, args: CompareArgs) -> Result<ExitCode, Error> {
    let contenders = args.contenders.0.into_iter().map(|it| args.limits.applied_to(it));
    let how = CompareOptions::new(contenders.collect::<Result<Vec<_>, _>>()?, args.budget)?;
    let how = args.cases.into_iter().try_fold(how, CompareOptions::with_max_cases)?;
    let how = if args.skip { how.skipping_next() } else { how };
    let how = if args.again { how.afresh() } else { how };
    let mut is_first = true;
    let progress = |it: &CompareView| {
        if std::mem::take(&mut is_first) {
            tell_notes(&it.notes);
        }
        let (runs, all) = (
            it.contenders.iter().map(|it| it.tried).sum::<usize>(),
            it.cases * it.contenders.len(),
        );
        tell(format_args!("compare: {runs} of {all} runs finished; {} spent", it.spend));
    };
    let comparison = options.project().await?.compare(how, interrupted()?, progress).await?;
    options.say(&comparison, || text(&comparison)).map(|()| exit_code(comparison.status))
}

fn text(it: &CompareView) -> String {
    let (status, cases) = (spaced(it.status), counted(it.cases, "case", "cases"));
    let mut text = format!(
        "Comparison {}: {status}, with {cases}; spent {}, of {}\n\n",
        it.number, it.spend, it.budget
    );
    let headings = HEADINGS.map(str::to_uppercase);
    let rows = it.contenders.iter().enumerate().map(|(place, it)| cells(place, it));
    text += &table(headings.each_ref().map(String::as_str), rows);
    let _ = writeln!(text, "\n{}", verdict(it));
    let orders: Vec<_> = it.orders.iter().map(order_cells).collect();
    if it.contenders.len() > 1 && !orders.is_empty() {
        text += "\n";
        text += &table(["ESCALATING", "WOULD SOLVE", "WOULD COST"], orders.into_iter());
    }
    if let Some(lines) = it.task_file_lines.as_ref().filter(|_| it.contenders.len() > 1) {
        let _ = write!(
            text,
            "\nFor the first of these, put this in your task file:\n\n{}",
            plain(lines)
        );
    }
    for note in it.reason.iter().cloned().chain(never_solved(it)).chain(it.notes.iter().cloned()) {
        let _ = write!(text, "\nnote: {}\n", plain(&note));
    }
    text += &run_again(it.status);
    if it.status == RunStatus::Error {
        text += "         or with --skip, to leave that case out\n";
    }
    text
}

/// A contender's row under [`HEADINGS`].
pub(crate) fn cells(place: usize, it: &ContenderView) -> [String; 6] {
    let range = |figure: Option<Interval>, show: fn(f64) -> String| match figure {
        None => "-".to_owned(),
        // One run shows no spread.
        Some(figure) if it.tried < 2 => show(figure.value),
        Some(it) => format!("{} ({} to {})", show(it.value), show(it.low), show(it.high)),
    };
    let rate = it.rate.map(|it| format!(" ({:.0} to {:.0}%)", it.low * 100.0, it.high * 100.0));
    [
        (place + 1).to_string(),
        console::truncate_str(&headline(&it.name), 40, "…").into_owned(),
        format!("{} of {}{}", it.solved, it.tried, rate.unwrap_or_default()),
        range(it.usd_per_solved, dollars),
        range(it.seconds, |seconds| format!("{seconds:.*} s", usize::from(seconds < 10.0))),
        it.spend.without_tokens().to_string(),
    ]
}

/// An estimate in dollars, which needs fewer digits than a bill.
pub(crate) fn dollars(usd: f64) -> String {
    format!(
        "${usd:.*}",
        if usd > 0.0 && usd < 0.01 {
            4
        } else if usd > 0.0 && usd < 1.0 {
            3
        } else {
            2
        }
    )
}

pub(crate) fn verdict(it: &CompareView) -> String {
    let lead = match it.spend.is_priced() && it.spend.usd() == Usd::ZERO {
        true => "solved the most, at no cost",
        false => "cost the least for each solved case",
    };
    let claim = match it.cheapest.map(|place| place + 1) {
        None if it.contenders.iter().all(|it| it.solved == 0) => {
            "No contender has solved a case.".to_owned()
        }
        None => "The costs are not known.".to_owned(),
        Some(_) if it.contenders.len() == 1 => String::new(),
        Some(number) if it.is_conclusive => format!("Contender {number} has {lead}."),
        Some(number) => {
            format!("Inconclusive: contender {number} has {lead}, but that may be chance.")
        }
    };
    format!("{claim} The ranges are 95% intervals.").trim_start().to_owned()
}

pub(crate) fn order_cells(order: &EscalationOrder) -> [String; 3] {
    let numbers: Vec<_> = order.contenders.iter().map(|place| (place + 1).to_string()).collect();
    let alone = if numbers.len() == 1 { " alone" } else { "" };
    [
        numbers.join(", then ") + alone,
        order.solved.to_string(),
        order.spend.without_tokens().to_string(),
    ]
}

/// A contender that solves nothing is often set up wrongly, so its last fault is shown.
pub(crate) fn never_solved(it: &CompareView) -> impl Iterator<Item = String> {
    let failing = it.contenders.iter().enumerate().filter(|(_, it)| it.solved == 0);
    failing.filter_map(|(place, _)| {
        let fault = it.results.iter().rev().find_map(|case| case.faults.get(place)?.as_ref())?;
        Some(format!(
            "contender {} has solved nothing; its last fault: {}",
            place + 1,
            headline(fault)
        ))
    })
}
