//! A dry run, as text.

use std::fmt::Write;

use flyball::runtime::Preview;

use crate::prices::dated;
use crate::terminal::{headline, plain};

pub(crate) fn render(run: &Preview) -> String {
    let mut text = format!("Would run, from commit {:.10}\n  {}\n", run.base, headline(&run.goal));
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            let _ = writeln!(text, "\n{title}\n  {}", plain(&lines.join("\n  ")));
        }
    };
    section("Commands start in", run.workdir.iter().map(|it| it.display().to_string()).collect());
    section("Setup", run.setup.iter().map(|command| headline(command)).collect());
    section("Checks", run.checks.iter().map(|command| headline(command)).collect());

    let children = run.children.iter().map(|child| {
        let worker =
            child.command.as_deref().map_or("the model, with the built-in tools".into(), headline);
        let cost = child.max_usd.map(|max| format!("  ({max} an attempt)")).unwrap_or_default();
        format!("{}: {worker}{cost}", child.id.as_deref().unwrap_or("as the plan says"))
    });
    section(
        &format!("Children, with up to {} attempts each", run.max_attempts),
        children.collect(),
    );
    section("After a failed attempt, in turn", run.escalate.clone());
    let models = run.models.iter().map(|it| {
        let (node, most) = (it.node.to_string(), it.largest_call.without_tokens());
        let date =
            it.price_date.map(|date| format!(", at prices of {}", dated(date))).unwrap_or_default();
        format!("{node:9}  {} at {}; a long call reserves {most}{date}", it.model, it.base_url)
    });
    section("Models", models.collect());
    let keys = run.missing_keys.iter().map(|key| format!("{key} is not set"));
    section("Notes", keys.chain(run.notes.clone()).collect());

    text.push('\n');
    if !run.skipped.is_empty() {
        let _ = writeln!(text, "Skipped  {} (no model)", run.skipped.join(", "));
    }
    let _ = writeln!(text, "Confined {}", run.confined);
    let mut most = "has no limit in dollars".to_owned();
    if !run.pools.is_empty() {
        let _ = writeln!(text, "Pool     {}", plain(&run.pools.join(", ")));
        most = "is limited only by its pool".to_owned();
    }
    let most = run.max_usd.map_or(most, |usd| format!("at most {usd}"));
    let _ = writeln!(text, "Cost     {most}; nothing was run or spent");
    text
}
