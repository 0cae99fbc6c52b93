//! `flyball spend`: sums from the index, which reads no journal.

use flyball::contracts::{Spend, Timestamp};
use flyball::engine::pools::{Group, SpendQuery, Zone};
use flyball::runtime::{Error, ErrorKind, REPOSITORY_LABEL};
use flyball::workbench::Repository;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::args::Options;
use crate::args::pools::{By, SpendArgs};
use crate::options::environment;
use crate::pool_store::pools;
use crate::terminal::table;

pub(crate) async fn spend(options: &Options, args: SpendArgs) -> Result<(), Error> {
    let now = jiff::Timestamp::now();
    let since = args.since.as_deref().map(|it| moment(it, now, &TimeZone::system())).transpose()?;
    let here = match args.here {
        true => Some(Repository::open(options.dir(), environment()).await?),
        false => None,
    };
    let query = |group| {
        let query = SpendQuery::by(group).since(since.unwrap_or_default());
        let query = args.pool.iter().fold(query, SpendQuery::in_pool);
        let roots = here.iter().map(|it| it.root().to_string_lossy());
        roots.fold(query, |query, root| query.with_label(REPOSITORY_LABEL, root))
    };
    let (group, heading) = match args.by {
        By::Run => (Group::Run, "RUN"),
        By::Model => (Group::Model, "MODEL"),
        By::Day => (Group::Day(Zone::system()), "DAY"),
        By::Pool => (Group::Pool, "POOL"),
        By::Repository => (Group::Label(REPOSITORY_LABEL.to_owned()), "REPOSITORY"),
    };
    let pools = pools();
    let rows = pools.spend(query(group)).await?;
    // A pool that was removed still has its spend, and one that has none may be a slip.
    if let Some(name) = args.pool.as_ref().filter(|_| rows.is_empty()) {
        pools.get(name).await?;
    }
    // A run may be in several pools, so the rows cannot always be added up.
    let total: Spend = pools.spend(query(Group::Model)).await?.iter().map(|it| it.spend()).sum();
    options.say(&json!({"by": args.by, "since": since, "rows": rows, "spend": total}), || {
        let line = |key: &str, spend: Spend| {
            [key.to_owned(), spend.without_tokens().to_string(), spend.tokens().to_string()]
        };
        let lines = rows.iter().map(|row| line(row.key().unwrap_or(unnamed(args.by)), row.spend()));
        table([heading, "SPENT", "TOKENS"], lines.chain([line("Total", total)]))
    })
}

/// What stands for the key of the spend that has none.
pub(crate) fn unnamed(by: By) -> &'static str {
    match by {
        By::Model => "(commands)",
        By::Pool => "(no pool)",
        _ => "(unknown)",
    }
}

pub(crate) fn moment(
    text: &str,
    now: jiff::Timestamp,
    zone: &TimeZone,
) -> Result<Timestamp, Error> {
    let (text, clock) = (text.trim(), zone.to_datetime(now));
    let local = match text.to_lowercase().as_str() {
        "today" => Some(clock.date().into()),
        "yesterday" => clock.date().yesterday().ok().map(DateTime::from),
        _ => {
            let ago = text.parse::<jiff::Span>().ok();
            ago.and_then(|ago| clock.checked_sub(ago.abs()).ok()).or_else(|| text.parse().ok())
        }
    };
    let instant = text.parse().ok().or_else(|| zone.to_timestamp(local?).ok());
    let instant: jiff::Timestamp = instant.ok_or_else(|| {
        Error::new(ErrorKind::InvalidInput, format!("--since {text:?} is not a time"))
            .with_hint("write it like 2027-01-31, '2027-01-31 18:00', today, yesterday, 12h or 7d")
    })?;
    Ok(Timestamp::from_millis(instant.as_millisecond().try_into().unwrap_or(0)))
}

#[cfg(test)]
#[test]
fn a_time_may_be_written_in_several_ways() {
    let (now, zone) =
        ("2027-01-31T12:00:00Z".parse().unwrap(), TimeZone::get("Asia/Tokyo").unwrap());
    let read = |text| {
        let millis = moment(text, now, &zone).ok()?.as_millis().cast_signed();
        Some(jiff::Timestamp::from_millisecond(millis).unwrap().to_string())
    };
    for (text, expected) in [
        ("Today", "2027-01-30T15:00:00Z"),
        ("yesterday", "2027-01-29T15:00:00Z"),
        (" 12h", "2027-01-31T00:00:00Z"),
        ("2 weeks ago", "2027-01-17T12:00:00Z"),
        ("2027-01-10", "2027-01-09T15:00:00Z"),
        ("2027-01-10 18:00", "2027-01-10T09:00:00Z"),
        ("2027-01-10T18:00+01:00", "2027-01-10T17:00:00Z"),
        ("1900-01-01", "1970-01-01T00:00:00Z"),
    ] {
        assert_eq!(read(text).as_deref(), Some(expected), "{text}");
    }
    assert_eq!(["", "7", "01/02/2027", "2027-02-30"].map(read), [None, None, None, None]);
}
