//! `flyball prices`.

use flyball::contracts::model::Usage;
use flyball::contracts::{Clock, Timestamp, Usd};
use flyball::coworker::WallClock;
use flyball::models::Endpoint;
use flyball::runtime::{Error, ErrorKind, price_list, update_prices};
use serde_json::json;

use crate::args::Options;
use crate::args::prices::Command;
use crate::options::environment;
use crate::terminal::plain;

pub(crate) async fn execute(options: &Options, command: Command) -> Result<(), Error> {
    let list = match command {
        Command::Show { model: Some(name) } => return show_model(options, &name),
        Command::Show { model: None } => price_list(&environment())?,
        Command::Update { from } => update_prices(&environment(), from.as_deref()).await?,
    };
    options.say(&json!({"date": list.date()}), || {
        format!("The price list is dated {}.\n", dated(list.date()))
    })
}

fn show_model(options: &Options, name: &str) -> Result<(), Error> {
    let list = price_list(&environment())?;
    let price = Endpoint::named(name)?.with_price_list(list).price();
    if !price.is_known() {
        let error = Error::new(ErrorKind::NotFound, format!("no price is known for `{name}`"));
        return Err(error.with_hint("check its name; if it is new, run `flyball prices update`"));
    }
    // A request of a million tokens would have the higher prices of long requests.
    let per_million = |usage| price.cost(usage).map(|it| std::iter::repeat_n(it.usd(), 1000).sum());
    let input: Usd = per_million(Usage::new(1000, 0))?;
    let output = per_million(Usage::new(0, 1000))?;
    let json = json!({"model": name, "input": input, "output": output, "date": price.date()});
    options.say(&json, || {
        let date = price.date().map(|date| format!(", as of {}", dated(date))).unwrap_or_default();
        plain(&format!("{name}: {input} for a million tokens in, and {output} out{date}.\n"))
    })
}

/// Such as `2026-10-30 (60 days old)`.
pub(crate) fn dated(date: Timestamp) -> String {
    let now = WallClock::new().now();
    let day = jiff::Timestamp::from_millisecond(date.as_millis().cast_signed()).unwrap_or_default();
    let day = day.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let age = match now.since(date).as_secs() / (24 * 3600) {
        0 => "today".to_owned(),
        1 => "a day old".to_owned(),
        days => format!("{days} days old"),
    };
    format!("{} ({age})", day.strftime("%F"))
}
