//! Spend over time, against the budget.

use std::fmt::Write;

use flyball::contracts::{Budget, BudgetMode, Spend, Usd};
use flyball::runtime::RunView;
use maud::{Markup, html};

use super::timeline::{Timeline, WIDTH};
use crate::spending::Balance;

const HEIGHT: f64 = 100.0;

type Layer = (&'static str, fn(&Balance) -> Spend);

/// Dollars, unless only tokens were spent or only tokens are limited.
#[derive(Clone, Copy)]
enum Measure {
    Dollars,
    Tokens,
}

impl Measure {
    fn of(self, spend: Spend) -> u64 {
        match self {
            Self::Dollars => spend.usd().as_nanos(),
            Self::Tokens => spend.tokens(),
        }
    }

    fn limit(self, budget: Budget) -> Option<u64> {
        let limit = match self {
            Self::Dollars => budget.usd().map(Usd::as_nanos),
            Self::Tokens => budget.tokens(),
        };
        limit.filter(|_| budget.mode() == BudgetMode::Enforce)
    }

    /// The total in words. It mentions any unknown dollars, which the plot cannot show.
    fn total(self, spend: Spend) -> String {
        match self {
            Self::Dollars => spend.without_tokens().to_string(),
            Self::Tokens => self.show(spend.tokens()),
        }
    }

    fn show(self, amount: u64) -> String {
        match self {
            Self::Dollars => Usd::nanos(amount).to_string(),
            Self::Tokens => format!("{amount} tokens"),
        }
    }
}

pub(super) fn render(timeline: &Timeline<'_>, run: &RunView) -> Markup {
    let all = run.spend + run.reserved;
    if all.is_zero() {
        return html! { p.quiet { "Nothing has been spent." } };
    }
    let limits_only_tokens = run.budget.usd().is_none() && run.budget.tokens().is_some();
    let by_tokens = all.tokens() > 0 && (all.usd() == Usd::ZERO || limits_only_tokens);
    let measure = if by_tokens { Measure::Tokens } else { Measure::Dollars };

    // Each layer is drawn up from the floor, and the next is drawn over it.
    let layers: [Layer; 3] = [
        ("reserved", |it| it.settled + it.presumed + it.reserved),
        ("presumed", |it| it.settled + it.presumed),
        ("settled", |it| it.settled),
    ];
    let limit = |balance: &Balance| measure.limit(balance.budget?);
    let balances = || timeline.balances.iter().map(|(_, balance)| balance);
    let peak = balances().map(|balance| measure.of(layers[0].1(balance)));
    let top = peak.chain(balances().filter_map(limit)).max().unwrap_or(0).max(1);
    let steps = |amount: &dyn Fn(&Balance) -> Option<u64>| {
        let points = timeline.balances.iter().filter_map(|(at, balance)| {
            Some((timeline.x(*at).round(), HEIGHT - amount(balance)? as f64 / top as f64 * HEIGHT))
        });
        outline(&points.collect::<Vec<_>>())
    };
    let totals = [
        ("settled", run.spend.saturating_sub(run.presumed), "reported by the call"),
        ("presumed", run.presumed, "charged at the bound, for want of a report"),
        ("reserved", run.reserved, "held for calls in flight"),
    ];
    html! {
        ul.legend {
            @for (name, spend, meaning) in totals {
                li title=(meaning) { span.key.(name) {} (name) " " strong { (measure.total(spend)) } }
            }
            @if let Some(limit) = measure.limit(run.budget) {
                li { span.key.budget {} "budget " strong { (measure.show(limit)) } }
            }
        }
        div.plot {
            div.scale aria-hidden="true" { span { (measure.show(top)) } span { "0" } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                aria-label="Spend over running time, against the budget" {
                @for (name, layer) in layers {
                    path.(name) d={ (steps(&|it| Some(measure.of(layer(it))))) "V" (HEIGHT) "H0Z" } {}
                }
                path.budget d=(steps(&limit)) {}
            }
            span {} (timeline.axis())
        }
    }
}

/// A path of steps to the right edge. Of the points in one column it keeps the highest and the last.
fn outline(points: &[(f64, f64)]) -> String {
    let Some((x, y)) = points.first() else { return String::new() };
    let mut path = format!("M{x} {y:.1}");
    for column in points.chunk_by(|a, b| a.0 == b.0) {
        let (highest, (x, last)) =
            (column.iter().map(|it| it.1).fold(HEIGHT, f64::min), column[column.len() - 1]);
        let _ = write!(path, "H{x}V{highest:.1}V{last:.1}");
    }
    path + &format!("H{WIDTH}")
}
