//! What has been spent lately, and each pool against its limit.

use axum::response::Response;
use flyball::contracts::{Timestamp, Usd};
use flyball::engine::pools::{Group, Period, PoolStatus, Pools, SpendQuery, Total};
use flyball::runtime::{Error, REPOSITORY_LABEL};
use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};

use super::{Updates, page};
use crate::args::pools::By;
use crate::pools::{limit, renewal, unnamed};
use crate::serve::app::{App, State};
use crate::terminal::plain;

const DAYS: i32 = 31;
const MAX_POOLS: usize = 50;
const MAX_ROWS: usize = 20;

/// One bar of a plot.
#[derive(Debug, PartialEq)]
struct Day {
    date: Date,
    spent: Usd,
    /// What the days before it in the same period had spent.
    earlier: Usd,
}

pub(in crate::serve) async fn spend(app: State) -> Response {
    app.respond(render(&app).await)
}

async fn render(app: &App) -> Result<Markup, Error> {
    let pools = app.project.pools();
    let (all, mut cards) = (pools.list().await?, Vec::new());
    for status in all.iter().take(MAX_POOLS) {
        cards.push(card(status, &days_of(pools, status).await?));
    }
    let lately = |group| pools.spend(SpendQuery::by(group).since(days_ago(DAYS)));
    let models = lately(Group::Model).await?;
    let repositories = lately(Group::Label(REPOSITORY_LABEL.to_owned())).await?;
    let content = html! {
        section #pools {
            h1 { "Spend" }
            @if all.is_empty() {
                p.quiet { "A pool is a limit that many runs share. " code { "flyball pool set nights --usd 20 --per day" } " makes one." }
            }
            @for card in cards { (card) }
            @if all.len() > MAX_POOLS { p.quiet { code { "flyball pool list" } " has all " (all.len()) " pools." } }
        }
        section #sums {
            h2 { "The last " (DAYS) " days, in all your repositories" }
            @if models.is_empty() { p.quiet { "Nothing has been spent." } } @else {
                (table("Model", By::Model, &models))
                (table("Repository", By::Repository, &repositories))
            }
        }
    };
    Ok(page(app, "Spend", Updates::Live, content))
}

fn days_ago(days: i32) -> Timestamp {
    let now = jiff::Timestamp::now().as_millisecond();
    Timestamp::from_millis((now - i64::from(days) * 24 * 3_600_000).try_into().unwrap_or(0))
}

async fn days_of(pools: &Pools, status: &PoolStatus) -> Result<Vec<Day>, Error> {
    let (pool, zone) = (status.pool(), status.pool().zone());
    // The first day that is shown may be the last of a month.
    let since = pool.period().map_or(status.began_at(), |_| days_ago(2 * DAYS + 1));
    let query = SpendQuery::by(Group::Day(zone.clone())).in_pool(pool.name()).since(since);
    let totals = pools.spend(query).await?;
    let dated = totals.iter().filter_map(|it| Some((it.key()?.parse().ok()?, it.spend().usd())));
    let today = zone.show(days_ago(0)).parse().unwrap_or_default();
    Ok(days(&Vec::from_iter(dated), pool.period(), today))
}

fn days(totals: &[(Date, Usd)], period: Option<Period>, today: Date) -> Vec<Day> {
    let sum = |dates: &dyn Fn(Date) -> bool| {
        totals.iter().filter(|(date, _)| dates(*date)).map(|(_, usd)| *usd).sum()
    };
    let day = |ago: i32| {
        let date = today.saturating_sub(ago.days());
        let first = match period {
            None => Date::MIN,
            Some(Period::Month) => date.first_of_month(),
            Some(Period::Week) => {
                date.saturating_sub(date.weekday().to_monday_zero_offset().days())
            }
            Some(_) => date,
        };
        Day { date, spent: sum(&|it| it == date), earlier: sum(&|it| first <= it && it < date) }
    };
    (0..DAYS).rev().map(day).collect()
}

fn card(status: &PoolStatus, days: &[Day]) -> Markup {
    let pool = status.pool();
    let peak = days.iter().map(|day| day.earlier + day.spent).max().unwrap_or_default();
    let top = peak.max(pool.limit());
    let height = |usd: Usd| usd.as_nanos() as f64 / top.as_nanos().max(1) as f64 * 100.0;
    let bar = |class: &str, index: usize, usd: Usd| {
        html! { rect.(class) x=(index * 10 + 1) width="8" y=(format!("{:.1}", 100.0 - height(usd))) height=(format!("{:.1}", height(usd))) {} }
    };
    html! {
        article.card.pool {
            h2 { (plain(pool.name())) " " span.quiet { (limit(pool)) } }
            p {
                strong { (status.spent() + status.held()) } " spent, and " strong { (status.left()) } " left. "
                @if status.renews_at().is_some() { "It renews at " (renewal(status)) "." }
            }
            ul.legend {
                li { span.key.settled {} "that day" }
                @if pool.period() != Some(Period::Day) { li { span.key.reserved {} "earlier in the period" } }
                li { span.key.budget {} "limit" }
            }
            div.plot {
                div.scale aria-hidden="true" { span { (top) } span { "0" } }
                svg viewBox={ "0 0 " (DAYS * 10) " 100" } preserveAspectRatio="none" role="img"
                    aria-label="Spend by day, against the limit" {
                    @for (index, day) in days.iter().enumerate() {
                        g {
                            title { (day.date) ": " (day.spent) }
                            (bar("settled", index, day.earlier + day.spent))
                            (bar("reserved", index, day.earlier))
                        }
                    }
                    path.budget d=(format!("M0 {:.1}H{}", 100.0 - height(pool.limit()), DAYS * 10)) {}
                }
                span {}
                div.axis { @for day in days.first().into_iter().chain(days.last()) { span { (day.date) } } }
            }
        }
    }
}

fn table(heading: &str, by: By, totals: &[Total]) -> Markup {
    html! {
        table {
            thead { tr { th { (heading) } th.number { "Spent" } } }
            tbody {
                @for total in totals.iter().take(MAX_ROWS) {
                    tr {
                        th scope="row" { (plain(total.key().unwrap_or(unnamed(by)))) }
                        td.number { (total.spend().without_tokens().to_string()) }
                    }
                }
            }
        }
        @if totals.len() > MAX_ROWS { p.quiet { code { "flyball spend" } " has the rest." } }
    }
}

#[cfg(test)]
#[test]
fn a_bar_counts_the_earlier_days_of_its_own_period() {
    // The first of February is a Monday.
    let spent = [("2027-01-30", 1), ("2027-01-31", 2), ("2027-02-01", 4), ("2027-02-02", 8)];
    let totals = spent.map(|(date, usd)| (date.parse().unwrap(), Usd::dollars(usd)));
    let earlier = |period| {
        let days = days(&totals, period, totals[3].0);
        Vec::from_iter(days[28..].iter().map(|day| day.earlier))
    };
    assert_eq!(earlier(Some(Period::Day)), [0, 0, 0].map(Usd::dollars));
    assert_eq!(earlier(Some(Period::Week)), [1, 0, 4].map(Usd::dollars));
    assert_eq!(earlier(Some(Period::Month)), [1, 0, 4].map(Usd::dollars));
    assert_eq!(earlier(None), [1, 3, 7].map(Usd::dollars));
}
