//! Drafting without a model: a few patterns that the records can show, each with a plain remedy.

use std::collections::BTreeMap;

use flyball_contracts::{Finding, Playbook, Severity};
use flyball_engine::LoopConfig;
use serde_json::json;

use super::idea::Idea;
use super::past::PastTask;
use crate::config::own_settings;
use crate::views::{ChildStatus, ChildView};
use crate::{Error, Result};

/// A pattern counts once it is in this many children, and in a quarter of all.
const MIN_CHILDREN: usize = 2;
/// Only these few are named as evidence, so that the rest are left for the trial.
const MAX_EVIDENCE: usize = 3;
const MAX_RETRIES: u32 = 10;

/// The children that show a pattern, each by its task.
type Matches<'a> = Vec<&'a PastTask>;

pub(super) fn ideas(tasks: &[PastTask], playbook: &Playbook) -> Result<Vec<Idea>> {
    let (mut last_gasps, mut by_advice) = (Matches::new(), BTreeMap::<_, Matches<'_>>::new());
    let mut children = 0;
    for past in tasks {
        let retries = retries_of(past)?;
        for child in &past.view.children {
            children += 1;
            last_gasps.extend(
                (child.status == ChildStatus::Done && child.attempts == retries + 1)
                    .then_some(past),
            );
            advice_for(child, past)
                .into_iter()
                .for_each(|advice| by_advice.entry(advice).or_default().push(past));
        }
    }
    let is_common =
        |matches: &Matches<'_>| matches.len() >= MIN_CHILDREN && matches.len() * 4 >= children;
    let mut ideas = Vec::new();

    if is_common(&last_gasps) {
        let retries = last_gasps
            .iter()
            .map(|past| retries_of(past))
            .try_fold(0, |most, it| it.map(|it| it.max(most)))?;
        let raised = (retries + 2).min(MAX_RETRIES);
        let is_overridden =
            last_gasps.iter().any(|past| !own_settings(&past.order)["max_retries"].is_null());
        let caveat = if is_overridden {
            " A task that sets max_retries itself must drop that to gain."
        } else {
            ""
        };
        let change =
            Playbook::default().with_setting("max_retries", raised.into()).map_err(Error::input)?;
        let allowed = playbook
            .settings()
            .find(|(key, _)| *key == "max_retries")
            .and_then(|(_, it)| it.as_u64());
        let words = [
            "passed only on the last allowed retry",
            &format!(
                "Children that need one or two more attempts are likely to be failing.{caveat}"
            ),
            &format!("Allow {raised} retries."),
        ];
        let is_more = raised > retries && allowed.is_none_or(|allowed| allowed < raised.into());
        ideas.extend(is_more.then(|| idea(&last_gasps, children, words, change)));
    }
    let guidance = playbook.guidance("implement").unwrap_or_default().trim_end();
    for ((pattern, advice), matches) in by_advice.iter().filter(|(_, matches)| is_common(matches)) {
        let text = format!("{guidance}\n{advice}").trim().to_owned();
        let change = Playbook::default().with_guidance("implement", text).map_err(Error::input)?;
        let words = [
            pattern,
            "Workers learn this only by using up an attempt.",
            &format!("Tell workers: {advice}"),
        ];
        ideas.extend((!guidance.contains(advice)).then(|| idea(matches, children, words, change)));
    }
    Ok(ideas)
}

fn retries_of(past: &PastTask) -> Result<u32> {
    Ok(past.report.graph().config().parse::<LoopConfig>().map_err(Error::input)?.max_retries())
}

/// What went wrong in a child that a worker could have been told, and what to tell it.
fn advice_for(child: &ChildView, past: &PastTask) -> Vec<(String, String)> {
    let is_protected =
        |finding: &Finding| finding.severity() == Severity::Blocker && finding.path().is_some();
    let paths = past.order.protected().join(", ");
    let protected = child.findings.iter().any(is_protected).then(|| {
        ("changed a protected path".to_owned(), format!("Leave these paths as they are: {paths}."))
    });
    // Only a check that passed before the work: one that failed is the work itself.
    let kept = past.view.checks.iter().filter(|check| check.passed_at_baseline == Some(true));
    let broken = kept.filter(|check| {
        let start = format!("`{}` ", check.command);
        check.command.len() <= 200
            && child.findings.iter().any(|finding| finding.message().starts_with(&start))
    });
    let broken = broken.map(|check| {
        (
            format!("broke `{}`", check.command),
            format!("Before you finish, run `{}` and mend what it reports.", check.command),
        )
    });
    protected.into_iter().chain(broken).collect()
}

fn idea(
    matches: &Matches<'_>,
    children: usize,
    [pattern, cause, remedy]: [&str; 3],
    change: Playbook,
) -> Idea {
    let mut evidence: Vec<_> = matches.iter().map(|past| past.view.id.clone()).collect();
    evidence.dedup();
    evidence.truncate(MAX_EVIDENCE);
    let outputs = [
        json!({"summary": format!("{} of {children} children {pattern}.", matches.len()), "children": children, "affected": matches.len()}),
        json!({"summary": cause}),
        json!({"summary": remedy}),
        json!({"plan": "Run other past tasks without the change and with it, and compare how many are done."}),
    ];
    Idea { outputs, change, evidence }
}
