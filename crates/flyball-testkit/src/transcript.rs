use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use flyball_contracts::{Finding, Payload};
use flyball_engine::{
    CallResult, Charge, Engine, Event, EventKind, Recording, Report, Result, Status,
};

/// A readable account of a run, for `insta::assert_snapshot!`.
///
/// It lists the events of each chain separately, in the order of the children, and contains no times or
/// keys. So it is the same on every execution, whichever child finishes first, and needs no redactions. The
/// exception is children that compete for the last of a budget: the transcript shows which one got it.
#[derive(Debug, Clone)]
pub struct Transcript {
    report: Report,
    events: Vec<Event>,
    shows_values: bool,
    is_in_order: bool,
}

impl Transcript {
    /// The transcript of a run so far.
    pub async fn of(engine: &Engine, run: &str) -> Result<Self> {
        let (report, events) = (engine.report(run).await?, engine.history(run).await?);
        Ok(Self { report, events, shows_values: false, is_in_order: false })
    }

    /// The transcript of a recorded run.
    pub fn of_recording(recording: &Recording) -> Self {
        Self {
            report: recording.report().clone(),
            events: recording.events().to_vec(),
            shows_values: false,
            is_in_order: false,
        }
    }

    /// Also shows each call's request and result, and each step's output, with keys sorted.
    pub fn with_values(self) -> Self {
        Self { shows_values: true, ..self }
    }

    /// Lists each node's calls in the order in which they were made, and not by name, so that a snapshot
    /// shows a change of order. Use it unless the node makes calls side by side.
    pub fn in_order(self) -> Self {
        Self { is_in_order: true, ..self }
    }

    /// The run that it tells of.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Each event comes with whether a fork inherited it.
    fn chain(&self, f: &mut fmt::Formatter<'_>, events: &[(&Event, bool)]) -> fmt::Result {
        let mut node = NodeLines::default();
        for (event, is_inherited) in events {
            match event.kind() {
                EventKind::Started { step, attempt, .. } => {
                    let title = match attempt {
                        1 => step.to_string(),
                        _ => format!("{step} (attempt {attempt})"),
                    };
                    // A node that runs again after a wait or a crash goes on under the same title.
                    if node.title != title {
                        std::mem::replace(&mut node, NodeLines { title, ..NodeLines::default() })
                            .write(f)?;
                    }
                }
                kind => self.note(&mut node, kind, *is_inherited),
            }
        }
        node.write(f)
    }

    fn note(&self, node: &mut NodeLines, kind: &EventKind, is_inherited: bool) {
        let findings = |node: &mut NodeLines, findings: &[Finding]| {
            node.lines.extend(findings.iter().map(ToString::to_string));
        };
        let path = |scope: &Option<Arc<str>>, call: &str| match scope {
            Some(scope) => format!("{scope}/{call}"),
            None => call.to_owned(),
        };
        let sort_key = |call: &str| if self.is_in_order { String::new() } else { call.to_owned() };
        match kind {
            EventKind::Reserved { call, scope, request, .. } if self.shows_values => {
                let call = path(scope, call);
                node.calls.push((sort_key(&call), format!("call {call} with {}", sorted(request))));
            }
            EventKind::Settled { call, scope, cost, charge, result, .. } => {
                let call = path(scope, call);
                let mut line = format!("call {call}: {cost}");
                let _ = match charge {
                    _ if is_inherited => write!(line, " inherited"),
                    Charge::Presumed => write!(line, " presumed"),
                    Charge::Overrun => write!(line, " over its bound"),
                    _ => Ok(()),
                };
                let _ = match result {
                    CallResult::Returned(value) if self.shows_values => {
                        write!(line, ", gave {}", sorted(value))
                    }
                    CallResult::Failed(why) => write!(line, ", failed: {why}"),
                    CallResult::InDoubt => write!(line, ", cut off"),
                    CallResult::Unmade => write!(line, ", stopped before it began"),
                    _ => Ok(()),
                };
                node.calls.push((sort_key(&call), line));
            }
            EventKind::CallRefused { call, scope, reason, .. } => {
                let call = path(scope, call);
                node.calls.push((sort_key(&call), format!("call {call}: refused: {reason}")));
            }
            EventKind::ScopeClosed { scope, spend, .. } => {
                // It sorts after the calls that are in it.
                node.calls.push((
                    sort_key(&format!("{scope}/{}", char::MAX)),
                    format!("scope {scope}: {spend}"),
                ));
            }
            EventKind::TimerSet { name, .. } => node.push(format!("sets timer {name}")),
            EventKind::Expecting { name, .. } => node.push(format!("waits for event {name}")),
            EventKind::Received { name, payload, .. } => {
                node.push(format!("event {name}: {}", sorted(payload)))
            }
            EventKind::Expired { name, .. } => node.push(format!("time is up for {name}")),
            EventKind::Finished { output, .. } if self.shows_values => {
                node.push(format!("returned {}", sorted(output)));
            }
            EventKind::Ruled { ruling, findings: found, .. } => {
                node.result = format!(": {ruling}");
                node.flush_calls();
                findings(node, found);
            }
            EventKind::Reopened { findings: found, .. } => {
                node.after.push("reopened".into());
                node.after.extend(found.iter().map(|finding| format!("  {finding}")));
            }
            EventKind::Skipped { step, .. } => node.after.push(format!("{step}: skipped")),
            EventKind::Retried { iteration, .. } => node.after.push(format!("retry {iteration}")),
            EventKind::FannedOut { children, .. } => {
                node.after.push(format!("children: [{}]", children.join(", ")));
            }
            EventKind::Parked { held_back: Some(bound), .. } => {
                let line = format!("held back: {bound} does not fit");
                if node.lines.last() != Some(&line) {
                    node.push(line);
                }
            }
            EventKind::Failed { fault, .. } => node.push(format!("failed: {}", fault.message())),
            EventKind::Asked { question, .. } => node.push(match question.refusal() {
                Some(why) => format!("asks {} again: {why}", question.id()),
                None => format!("asks {}: {}", question.id(), question.topic()),
            }),
            EventKind::Answered { question, answer, by, .. } => {
                let by = by.as_ref().map(|who| format!(" by {who}")).unwrap_or_default();
                node.push(format!("answer to {question}{by}: {}", sorted(answer)));
            }
            _ => {}
        }
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = &self.report;
        let mut chains: HashMap<_, Vec<_>> = HashMap::new();
        let mut stops = Vec::new();
        let shared =
            self.events.iter().rposition(|event| matches!(event.kind(), EventKind::Forked { .. }));
        for (index, event) in self.events.iter().enumerate() {
            chains
                .entry(event.child().map(str::to_owned))
                .or_default()
                .push((event, Some(index) < shared));
            if let EventKind::Stopped { status, .. } = event.kind() {
                stops.push(*status);
            }
        }
        stops.pop_if(|last| *last == report.status());
        // Whether an answer found a live driver is a matter of timing, and the question shows anyway.
        stops.retain(|status| !matches!(status, Status::Waiting | Status::Queued));

        write!(f, "run {}: {}", report.id(), report.status())?;
        report.reason().map_or(Ok(()), |reason| write!(f, " ({reason})"))?;
        write!(f, ", {}", report.spend())?;
        if !report.presumed().is_zero() {
            write!(f, ", of which {} presumed", report.presumed())?;
        }
        if let Some(origin) = report.forked_from() {
            write!(f, "\nforked from {origin}, with {} inherited", report.inherited())?;
        }
        if !stops.is_empty() {
            let stops: Vec<_> = stops.iter().map(Status::to_string).collect();
            write!(f, "\nearlier stops: {}", stops.join(", "))?;
        }
        write!(f, "\n\nmain chain: {}", report.main_spend())?;
        self.chain(f, &chains.remove(&None).unwrap_or_default())?;
        let mut children: Vec<_> =
            report.children().iter().rev().map(|it| (it.id().to_owned(), it)).collect();
        while let Some((path, child)) = children.pop() {
            write!(f, "\n\n{path}: {}, {}", child.state(), child.spend())?;
            self.chain(f, &chains.remove(&Some(path.clone())).unwrap_or_default())?;
            children.extend(
                child.children().iter().rev().map(|it| (format!("{path}/{}", it.id()), it)),
            );
        }
        Ok(())
    }
}

/// What one node run has to tell.
#[derive(Default)]
struct NodeLines {
    title: String,
    result: String,
    /// The latest calls, each after what it is sorted by, since they may have overlapped.
    calls: Vec<(String, String)>,
    lines: Vec<String>,
    /// What the chain did next.
    after: Vec<String>,
}

impl NodeLines {
    fn push(&mut self, line: String) {
        self.flush_calls();
        if self.after.is_empty() { &mut self.lines } else { &mut self.after }.push(line);
    }

    fn flush_calls(&mut self) {
        self.calls.sort_by(|a, b| a.0.cmp(&b.0));
        self.lines.extend(self.calls.drain(..).map(|(_, line)| line));
    }

    fn write(mut self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.flush_calls();
        if !self.title.is_empty() {
            write!(f, "\n  {}{}", self.title, self.result)?;
        }
        self.lines
            .iter()
            .try_for_each(|line| write!(f, "\n    {}", line.replace('\n', "\n      ")))?;
        self.after.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

fn sorted(value: &Payload) -> String {
    let canonical = value.parse::<serde_json::Value>().and_then(|value| Payload::canonical(&value));
    canonical.as_ref().unwrap_or(value).json().to_owned()
}
