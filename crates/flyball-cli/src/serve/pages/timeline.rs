//! A run over its running time: one lane for each child, and the ledger at each change.

use std::collections::HashMap;

use flyball::contracts::{Clock, Timestamp};
use flyball::engine::{Event, EventKind, SystemClock};
use flyball::runtime::{ChildStatus, ChildView, RunStatus, RunView};
use maud::{Markup, html};

use super::parts::{Paging, badge, duration};
use crate::report::spaced;
use crate::serve::app::App;
use crate::spending::{Balance, own};
use crate::terminal::{headline, plain};

/// The width of a lane and of the plot, in their own units.
pub(super) const WIDTH: f64 = 1000.0;
const MIN_BAR: f64 = 3.0;

/// Times are in seconds of running time, so a night spent waiting takes no room.
pub(super) struct Timeline<'a> {
    /// By child; `None` is the main chain.
    lanes: HashMap<Option<&'a str>, Vec<Bar<'a>>>,
    pub(super) balances: Vec<(f64, Balance)>,
    pub(super) end: f64,
}

/// One execution of a node.
struct Bar<'a> {
    step: &'a str,
    attempt: u32,
    from: f64,
    to: f64,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Worked,
    Passed,
    Blocked,
    CutShort,
}

impl State {
    const ALL: [Self; 5] =
        [Self::Worked, Self::Passed, Self::Blocked, Self::CutShort, Self::Running];

    /// Its class, and its words.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Running => ("running", "running"),
            Self::Worked => ("worked", "work"),
            Self::Passed => ("passed", "gate passed"),
            Self::Blocked => ("blocked", "objected or failed"),
            Self::CutShort => ("cut", "cut short"),
        }
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn of(events: &'a [Event], run: &RunView) -> Self {
        let (mut lanes, mut balance) = (HashMap::<_, Vec<Bar<'_>>>::new(), Balance::default());
        let (mut balances, mut now) = (vec![(0.0, balance)], 0.0);
        let mut driven_since = None::<Timestamp>;
        // An answer has the time at which it was given, when the run may not have been running.
        for event in
            own(events).iter().filter(|it| !matches!(it.kind(), EventKind::Answered { .. }))
        {
            let kind = event.kind();
            if let Some(since) = driven_since {
                now += event.at().since(since).as_secs_f64();
            }
            driven_since = match kind {
                EventKind::Opened { .. } => Some(event.at()),
                EventKind::Stopped { .. } => None,
                _ => driven_since.map(|_| event.at()),
            };
            if balance.take(kind) {
                balances.push((now, balance));
            }
            let lane = lanes.entry(event.child()).or_default();
            let state = match kind {
                EventKind::Started { step, attempt, .. } => {
                    lane.last_mut().into_iter().for_each(|bar| bar.end(now, State::CutShort));
                    lane.push(Bar {
                        step,
                        attempt: *attempt,
                        from: now,
                        to: now,
                        state: State::Running,
                    });
                    continue;
                }
                EventKind::Ruled { ruling, .. } => {
                    let state = if ruling.clears() { State::Passed } else { State::Blocked };
                    lane.last_mut().into_iter().for_each(|bar| bar.state = state);
                    continue;
                }
                EventKind::Finished { .. } => State::Worked,
                EventKind::Failed { .. } | EventKind::Escalated { .. } => State::Blocked,
                EventKind::Parked { .. } | EventKind::Lost { .. } => State::CutShort,
                EventKind::Reopened { .. } => {
                    let main = lanes.get_mut(&None).and_then(|lane| lane.last_mut());
                    main.into_iter().for_each(|bar| bar.end(now, State::Blocked));
                    continue;
                }
                EventKind::Stopped { .. } => {
                    let last = lanes.values_mut().filter_map(|lane| lane.last_mut());
                    last.for_each(|bar| bar.end(now, State::CutShort));
                    continue;
                }
                _ => continue,
            };
            lane.last_mut().into_iter().for_each(|bar| bar.end(now, state));
        }
        let live_since = driven_since.filter(|_| run.status == RunStatus::Running);
        let end =
            now + live_since.map_or(0.0, |at| SystemClock::new().now().since(at).as_secs_f64());
        let last = lanes.values_mut().filter_map(|lane| lane.last_mut());
        last.for_each(|bar| bar.end(end, State::Running));
        Self { lanes, balances, end }
    }

    pub(super) fn x(&self, seconds: f64) -> f64 {
        (seconds / self.end.max(0.001) * WIDTH * 10.0).round() / 10.0
    }

    pub(super) fn axis(&self) -> Markup {
        html! { div.axis { span { "0" } span { (duration(self.end / 2.0)) } span { (duration(self.end)) } } }
    }

    pub(super) fn render(&self, app: &App, run: &RunView, paging: Paging) -> Markup {
        let mut children: Vec<_> = run.children.iter().collect();
        let is_paged = children.len() > Paging::SIZE;
        if is_paged {
            children.sort_by_key(|child| urgency(child.status));
        }
        let own_spend = run.spend.saturating_sub(children.iter().map(|child| child.spend).sum());
        let (shown, links) = paging.of(&children, "timeline");
        html! {
            @if is_paged { p { (census(&children)) " Those that need a look come first." } }
            ul.legend {
                @for (class, words) in State::ALL.map(State::names) { li { span.key.(class) {} (words) } }
            }
            ol.lanes {
                li { span.name.quiet { "the run itself" } span {} (self.lane(None)) span.number { (own_spend.without_tokens().to_string()) } }
                @for child in shown {
                    li {
                        a.name href=(app.path(&["runs", &run.id, "children", &child.id])) title=(headline(&child.goal)) {
                            (plain(&child.id))
                        }
                        span { (badge(child.status)) }
                        (self.lane(Some(&child.id)))
                        span.number { (child.spend.without_tokens().to_string()) }
                    }
                }
                li aria-hidden="true" { span {} span {} (self.axis()) span {} }
            }
            (links)
        }
    }

    fn lane(&self, child: Option<&str>) -> Markup {
        let bars = self.lanes.get(&child).map_or(&[][..], Vec::as_slice);
        let steps: Vec<_> = bars.iter().map(|bar| bar.step).collect();
        html! {
            svg.lane viewBox={ "0 0 " (WIDTH) " 10" } preserveAspectRatio="none" role="img"
                aria-label={ "Steps: " (headline(&steps.join(", "))) } {
                @for bar in bars {
                    @let (x, (class, words)) = (self.x(bar.from).min(WIDTH - MIN_BAR), bar.state.names());
                    rect.(class) x=(x) width=(format!("{:.1}", (self.x(bar.to) - x).max(MIN_BAR))) height="10" {
                        title { (plain(bar.step)) ", attempt " (bar.attempt) ": " (words) ", " (duration(bar.to - bar.from)) }
                    }
                }
            }
        }
    }
}

impl Bar<'_> {
    /// Ends the bar, unless it has ended already.
    fn end(&mut self, at: f64, state: State) {
        if self.state == State::Running {
            (self.to, self.state) = (at, state);
        }
    }
}

fn urgency(status: ChildStatus) -> u8 {
    match status {
        ChildStatus::Waiting => 0,
        ChildStatus::Error => 1,
        ChildStatus::Failed => 2,
        ChildStatus::Running => 3,
        ChildStatus::OutOfBudget => 4,
        ChildStatus::Skipped => 5,
        ChildStatus::Done => 6,
        _ => 7,
    }
}

/// Such as `2 waiting, 998 done.`, for children that are in order of urgency.
fn census(children: &[&ChildView]) -> String {
    let groups = children.chunk_by(|a, b| a.status == b.status);
    let counts = groups.map(|group| format!("{} {}", group.len(), spaced(group[0].status)));
    counts.collect::<Vec<_>>().join(", ") + "."
}
