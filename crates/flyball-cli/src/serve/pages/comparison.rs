//! Comparisons: each as a table, and as a plot of cases solved against cost.

use axum::response::Response;
use flyball::runtime::{CompareView, Interval};
use maud::{Markup, html};

use super::parts::{badge, moment, text};
use super::{Updates, page};
use crate::compare::{HEADINGS, cells, dollars, never_solved, order_cells, verdict};
use crate::serve::app::State;
use crate::terminal::{headline, plain};

const MAX_COMPARISONS: usize = 10;

/// The plot's area, and the room to its left for labels.
const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 50.0;

pub(in crate::serve) async fn comparisons(app: State) -> Response {
    app.respond(app.project.comparisons(MAX_COMPARISONS).map(|all| {
        let content = html! {
            section #heading {
                h1 { "Comparisons" }
                @if all.is_empty() {
                    p.quiet {
                        "There are none. " code { "flyball cases find" } " makes cases of past commits, and "
                        code { "flyball compare" } " tries workers on them."
                    }
                }
            }
            @for it in &all { section id={ "comparison-" (it.number) } { (comparison(it)) } }
        };
        page(&app, "Comparisons", Updates::Live, content)
    }))
}

fn comparison(it: &CompareView) -> Markup {
    html! {
        article.card {
            h2 { "Comparison " (it.number) " " (badge(it.status)) }
            p.quiet { (moment(it.began)) ", with " (it.cases) " cases. It spent " (it.spend.to_string()) ", of " (it.budget.to_string()) "." }
            (plot(it))
            table {
                thead { tr { @for heading in HEADINGS { th { (heading) } } } }
                tbody {
                    @for (place, contender) in it.contenders.iter().enumerate() {
                        tr title=(headline(&contender.name)) { @for cell in cells(place, contender) { td { (cell) } } }
                    }
                }
            }
            p { (verdict(it)) }
            @if let Some(lines) = it.task_file_lines.as_ref().filter(|_| it.contenders.len() > 1) {
                table {
                    thead { tr { th { "Escalating" } th { "Would solve" } th { "Would cost" } } }
                    tbody { @for order in &it.orders { tr { @for cell in order_cells(order) { td { (cell) } } } } }
                }
                p { "For the first of these, put this in your task file:" }
                pre { (plain(lines)) }
            }
            @for note in never_solved(it).chain(it.notes.iter().cloned()) { div.reason { (text(&note)) } }
            details {
                summary { "Each case" }
                table {
                    thead { tr { th { "Case" } @for number in 1..=it.contenders.len() { th { (number) } } } }
                    tbody {
                        @for case in &it.results {
                            tr {
                                th scope="row" { code { (case.id) } " " (headline(&case.subject)) }
                                @for (is_solved, fault) in case.solved.iter().zip(&case.faults) {
                                    td title=[fault.as_deref().map(headline)] { (badge(if *is_solved { "done" } else { "failed" })) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// A point for each contender that has solved a case, with a bar for each of its intervals.
fn plot(it: &CompareView) -> Markup {
    let points = it
        .contenders
        .iter()
        .zip(1..)
        .filter_map(|(it, number)| Some((number, it.usd_per_solved?, it.rate?)));
    let points: Vec<(u32, Interval, Interval)> = points.collect();
    // The high end of a poor contender can be many times its value, and would squeeze the others together.
    let most =
        points.iter().map(|(_, cost, _)| cost.high.min(cost.value * 2.0)).fold(0.0, f64::max);
    let most = if most > 0.0 { most } else { 1.0 };
    let x = |usd: f64| (LEFT + usd.min(most) / most * WIDTH).round();
    let y = |share: f64| (HEIGHT * (1.0 - share)).round();
    html! {
        @if !points.is_empty() {
            svg.scatter viewBox={ "0 -12 " (LEFT + WIDTH + 40.0) " " (HEIGHT + 56.0) } role="img"
                aria-label="The share of cases solved against dollars for each solved case, as in the table below" {
                @for step in [0.0, 0.25, 0.5, 0.75, 1.0] {
                    path.grid d={ "M" (LEFT) " " (y(step)) "h" (WIDTH) } {}
                    text x=(LEFT - 6.0) y=(y(step) + 4.0) text-anchor="end" { (step * 100.0) "%" }
                    text x=(x(most * step)) y=(HEIGHT + 18.0) text-anchor="middle" { (dollars(most * step)) }
                }
                text x=(LEFT + WIDTH / 2.0) y=(HEIGHT + 38.0) text-anchor="middle" { "Dollars for each solved case. Up and to the left is better." }
                @for (number, cost, rate) in &points {
                    g {
                        path d={ "M" (x(cost.low)) " " (y(rate.value)) "H" (x(cost.high)) "M" (x(cost.value)) " " (y(rate.low)) "V" (y(rate.high)) } {}
                        circle cx=(x(cost.value)) cy=(y(rate.value)) r="9" {}
                        text x=(x(cost.value)) y=(y(rate.value) + 4.0) text-anchor="middle" { (number) }
                    }
                }
            }
        }
    }
}
