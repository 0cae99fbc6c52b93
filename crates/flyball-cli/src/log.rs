//! A run's events, in words.

use std::fmt::Write;

use flyball::contracts::model::Reply;
use flyball::contracts::{Finding, Payload};
use flyball::engine::{CallResult, Charge, Event, EventKind};
use flyball::workbench::{Overrides, Progress};

use crate::report::local_time;
use crate::terminal::{headline, plain};

pub(crate) fn render(events: &[Event]) -> String {
    let width = events.iter().filter_map(Event::child).map(str::len).max().unwrap_or(0);
    let mut text = String::new();
    for event in events {
        let Some(words) = describe(event.kind()) else { continue };
        let (time, child) = (local_time(event.at(), "%F %T"), event.child().unwrap_or_default());
        let indent = format!("\n{:1$}", "", time.len() + width + 6);
        let _ = writeln!(
            text,
            "{time}  {:width$}  {}",
            plain(child),
            plain(&words).replace('\n', &indent)
        );
    }
    text
}

/// The first line says what happened, and any others give the detail. It is not yet safe to print.
pub(crate) fn describe(event: &EventKind) -> Option<String> {
    let listed = |findings: &[Finding]| {
        findings.iter().map(|finding| format!("\n{finding}")).collect::<String>()
    };
    Some(match event {
        EventKind::Opened { .. } => "a driver started work on the run".to_owned(),
        EventKind::BudgetSet { budget, .. } => {
            let usd = budget.usd().map(|usd| usd.to_string());
            let tokens = budget.tokens().map(|tokens| format!("{tokens} tokens"));
            let minutes =
                budget.time().map(|time| format!("{} minutes", time.as_secs_f64() / 60.0));
            format!(
                "new limits: {}",
                [usd, tokens, minutes].into_iter().flatten().collect::<Vec<_>>().join(", ")
            )
        }
        EventKind::ParallelSet { parallel, .. } => format!("changed: parallel = {parallel}"),
        EventKind::OverridesSet { overrides, .. } => {
            format!("changed so far: {}", in_words(&overrides.parse().ok()?))
        }
        EventKind::Started { step, attempt: 1, number, .. } => format!("#{number} {step} started"),
        EventKind::Started { step, attempt, number, .. } => {
            format!("#{number} {step} started, attempt {attempt}")
        }
        EventKind::Reserved { call, bound, .. } if !bound.is_zero() => {
            format!("{call}: {bound} reserved")
        }
        EventKind::Settled { call, payee, cost, charge, result, .. } => {
            let model = payee.as_ref().filter(|_| call == "request");
            let call = model.map_or(call.clone(), |model| format!("request to {model}"));
            let how = match charge {
                Charge::Presumed => ", presumed",
                Charge::Overrun => ", which is more than was reserved",
                _ => "",
            };
            match result {
                CallResult::Returned(_) if call == "limits" || call == "room" => return None,
                CallResult::InDoubt => format!("{call} was cut off: {cost} charged{how}"),
                CallResult::Failed(why) => format!("{call} failed: {cost} charged{how}\n{why}"),
                CallResult::Returned(result) => {
                    let output = said_in(result).map(|output| format!("\n{output}"));
                    let is_free = cost.is_zero() && payee.is_none();
                    let ending =
                        if is_free { "done".into() } else { format!("{cost} charged{how}") };
                    format!("{call}: {ending}{}", output.unwrap_or_default())
                }
                _ => return None,
            }
        }
        EventKind::Ruled { gate, ruling, findings, .. } => {
            format!("{gate}: {ruling}{}", listed(findings))
        }
        EventKind::Skipped { step, .. } => format!("{step} skipped"),
        EventKind::Retried { gate, iteration, .. } => {
            format!("sent back by {gate}, retry {iteration}")
        }
        EventKind::Reopened { findings, .. } => format!("reopened{}", listed(findings)),
        EventKind::FannedOut { children, .. } => format!("children: {}", children.len()),
        EventKind::Parked { held_back: Some(bound), .. } => {
            format!("held back: {bound} does not fit the budget")
        }
        EventKind::Lost { step, .. } => format!("the worker that ran {step} stopped answering"),
        EventKind::Failed { fault, .. } => fault.to_string(),
        EventKind::Escalated { escalation, .. } => escalation.to_string(),
        EventKind::Asked { question, .. } => format!("question {} is open", question.id()),
        EventKind::Answered { question, answer, .. } => {
            format!("question {question} was answered: {}", answer.json())
        }
        EventKind::Ended { state, .. } => state.to_string(),
        EventKind::Forked { from, .. } => format!("forked from {from}"),
        EventKind::Stopped { status, .. } => format!("the driver stopped: {status}"),
        _ => return None,
    })
}

fn in_words(overrides: &Overrides) -> String {
    let models = overrides.models.iter().map(|(old, new)| format!("model {new} in place of {old}"));
    let times = [("command", overrides.command_limit), ("patience", overrides.patience)];
    let times = times.into_iter().filter_map(|(name, time)| {
        Some(format!("{name}_minutes = {}", time?.as_secs_f64() / 60.0))
    });
    models.chain(times).collect::<Vec<_>>().join(", ")
}

/// What a worker printed, or a model's words and the tools that it called.
fn said_in(result: &Payload) -> Option<String> {
    let Ok(reply) = result.parse::<Reply>() else { return Progress::output_in(result) };
    let calls = reply.tool_calls().iter();
    let calls = calls.map(|call| headline(&format!("> {} {}", call.name(), call.arguments())));
    let lines: Vec<_> = reply.text().trim().lines().map(str::to_owned).chain(calls).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
