//! Progress on standard error: a live line for each active child on a terminal, plain lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use flyball::contracts::model::Delta;
use flyball::contracts::{Budget, Spend};
use flyball::engine::{Activity, ActivityKind, CallResult, Event, EventKind};
use flyball::runtime::{RunStatus, RunView};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::log::describe;
use crate::report::against;
use crate::terminal::{headline, plain, tell};

/// How much of the end of a reply a live line shows.
const REPLY_CHARS: usize = 48;

pub(crate) struct Live {
    run: String,
    budget: Budget,
    spend: Spend,
    /// Whether the run was going on already, so that calls in flight are not in the totals.
    has_joined: bool,
    /// By child; `None` is the main chain.
    spends: HashMap<Option<String>, Spend>,
    active: HashMap<Option<String>, Line>,
    screen: Option<MultiProgress>,
}

struct Line {
    bar: ProgressBar,
    step: String,
    /// The call that is shown, and the end of its reply so far. Of several at once, it is the first
    /// that spoke.
    reply: Option<(String, String)>,
    /// What it waits for, between two attempts at a call.
    wait: Option<String>,
}

impl Live {
    pub(crate) fn new(run: &str, budget: Budget) -> Self {
        let is_live = std::io::stderr().is_terminal() && !console::is_dumb();
        let (spend, spends, active) = Default::default();
        Self {
            run: run.into(),
            budget,
            spend,
            has_joined: false,
            spends,
            active,
            screen: is_live.then(MultiProgress::new),
        }
    }

    pub(crate) fn resuming(run: &RunView) -> Self {
        let mut live = Self::new(&run.id, run.budget);
        (live.spend, live.has_joined) = (run.spend, run.status == RunStatus::Running);
        live.spends.extend(run.children.iter().map(|child| (Some(child.id.clone()), child.spend)));
        live
    }

    pub(crate) fn show(&mut self, event: &Event) {
        let child = event.child().map(str::to_owned);
        match (event.kind(), self.active.get_mut(&child)) {
            (EventKind::Settled { call, .. }, Some(line)) => {
                line.reply.take_if(|(shown, _)| shown == call);
            }
            (EventKind::Reserved { .. }, Some(line)) => line.wait = None,
            _ => {}
        }
        match event.kind() {
            EventKind::BudgetSet { budget, .. } => self.budget = *budget,
            // A call that an earlier driver left open is in the totals already.
            EventKind::Settled { cost, .. }
                if self.has_joined || self.active.contains_key(&child) =>
            {
                self.spend += *cost;
                *self.spends.entry(child.clone()).or_default() += *cost;
            }
            EventKind::Started { step, attempt, .. } => {
                let step = if *attempt > 1 {
                    format!("{step}, attempt {attempt}")
                } else {
                    step.to_string()
                };
                self.activate(child.clone(), step);
            }
            EventKind::Ended { .. }
            | EventKind::Parked { .. }
            | EventKind::Failed { .. }
            | EventKind::Asked { .. }
            | EventKind::FannedOut { .. } => drop(self.active.remove(&child)),
            EventKind::Reopened { .. } => drop(self.active.remove(&None)),
            EventKind::Stopped { .. } => self.active.clear(),
            _ => {}
        }
        self.print(event);
        self.active.keys().for_each(|child| self.draw(child));
    }

    pub(crate) fn show_activity(&mut self, activity: &Activity<'_>) {
        let (child, call) = (activity.child().map(str::to_owned), activity.call());
        let piece = match activity.kind() {
            ActivityKind::Waiting { why, wait, patience, attempts, .. } => {
                let limit = match attempts {
                    Some(1) => "for the last time".to_owned(),
                    Some(attempts) => format!("and up to {attempts} times in all"),
                    None => format!("and for up to {}", in_words(patience)),
                };
                let words = format!("{call}: trying again in {}, {limit}", in_words(wait));
                self.tell(activity.child(), &format!("{words}: {}", headline(why)));
                self.active.entry(child.clone()).and_modify(|line| line.wait = Some(words));
                return self.draw(&child);
            }
            ActivityKind::Delta(Delta::ToolCall(name)) => format!(" > {name} "),
            ActivityKind::Delta(
                Delta::Text(text) | Delta::Reasoning(text) | Delta::Arguments(text),
            ) => plain(&text.replace(['\n', '\t'], " ")),
            _ => return,
        };
        let Some(line) = self.active.get_mut(&child).filter(|_| self.screen.is_some()) else {
            return;
        };
        let (shown, reply) = line.reply.get_or_insert_with(|| (call.to_owned(), String::new()));
        if shown == call {
            reply.push_str(&piece);
            reply.drain(..reply.char_indices().nth_back(REPLY_CHARS).map_or(0, |(at, _)| at));
            self.draw(&child);
        }
    }

    fn draw(&self, child: &Option<String>) {
        let Some(Line { bar, step, reply, wait }) = self.active.get(child) else { return };
        let own = self.spends.get(child).copied().unwrap_or_default().without_tokens();
        bar.set_message(match (reply, wait) {
            (Some((call, reply)), _) => format!("{}: {reply}", headline(call)),
            (None, Some(wait)) => headline(wait),
            (None, None) => format!("{step:22} {own}  (run: {})", against(self.spend, self.budget)),
        });
    }

    fn activate(&mut self, child: Option<String>, step: String) {
        let name = headline(child.as_ref().unwrap_or(&self.run));
        let new_line = || {
            let Some(screen) = &self.screen else { return ProgressBar::hidden() };
            let style =
                ProgressStyle::with_template("{spinner} {prefix:16.bold} {elapsed:>3} {wide_msg}");
            let line = ProgressBar::new_spinner()
                .with_style(style.expect("a valid template"))
                .with_prefix(name);
            let line = screen.add(line);
            line.enable_steady_tick(Duration::from_millis(120));
            line
        };
        let new_line = || Line { bar: new_line(), step: String::new(), reply: None, wait: None };
        self.active.entry(child).or_insert_with(new_line).step = step;
    }

    /// Prints what is worth a line that stays.
    fn print(&self, event: &Event) {
        let is_worth_it = match event.kind() {
            EventKind::Started { .. } => self.screen.is_none(),
            EventKind::Settled { cost, .. } => self.screen.is_none() && !cost.is_zero(),
            EventKind::Ruled { ruling, .. } => !ruling.clears(),
            EventKind::Ended { .. }
            | EventKind::Reopened { .. }
            | EventKind::Lost { .. }
            | EventKind::Asked { .. }
            | EventKind::Failed { .. } => true,
            _ => false,
        };
        let Some(words) = describe(event.kind()).filter(|_| is_worth_it) else { return };
        let mut words: Vec<_> = words.lines().take(2).map(headline).collect();
        if matches!(event.kind(), EventKind::Settled { .. }) {
            let has_failed =
                matches!(event.kind(), EventKind::Settled { result: CallResult::Failed(_), .. });
            words.truncate(if has_failed { 2 } else { 1 });
            words.push(format!("run: {}", against(self.spend, self.budget)));
        }
        self.tell(event.child(), &words.join("; "));
    }

    fn tell(&self, child: Option<&str>, words: &str) {
        let line = format!("{}: {words}", headline(child.unwrap_or(&self.run)));
        match &self.screen {
            Some(screen) => screen.suspend(|| tell(line)),
            None => tell(line),
        }
    }
}

/// A time in its largest unit, such as `30 s` or `8 h`.
fn in_words(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..120.0 => format!("{} s", seconds.ceil()),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.0} h", seconds / 3600.0),
    }
}
