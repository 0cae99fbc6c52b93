//! `flyball pool` and `flyball spend`. Neither needs a repository.

mod spend;

use flyball::engine::pools::{ErrorKind, Pool, PoolStatus, Zone};
use flyball::runtime::Error;
use serde_json::{Value, json};
pub(crate) use spend::{moment, spend, unnamed};

use crate::args::Options;
use crate::args::pools::Command;
use crate::pool_store::pools;
use crate::terminal::{plain, table, tell};

pub(crate) async fn execute(options: &Options, command: Command) -> Result<(), Error> {
    let pools = pools();
    let name = match command {
        Command::Set { name, usd, per, zone } => {
            let mut pool = Pool::new(&name, usd)?;
            let old = match pools.get(&name).await {
                Err(error) if error.kind() == ErrorKind::UnknownPool => None,
                status => Some(status?.pool().clone()),
            };
            if old.is_none() && !options.json {
                tell("This is a new pool.");
            }
            if let Some(period) = per.or(old.as_ref().and_then(Pool::period)) {
                pool = pool.per(period);
            }
            let zone = zone.or(old.map(|old| old.zone().clone())).unwrap_or_else(Zone::system);
            pools.set(pool.in_zone(zone)).await.map(|()| name)?
        }
        Command::Show { name } => name,
        Command::List => {
            let all = pools.list().await?;
            return options.say(&Vec::from_iter(all.iter().map(as_json)), || listing(&all));
        }
        Command::Remove { name } => {
            pools.remove(&name).await?;
            let rest = "Its unfinished runs cannot go on until it is made again";
            let text = || plain(&format!("Removed pool {name}. {rest}.\n"));
            return options.say(&json!({"removed": name}), text);
        }
    };
    let status = pools.get(&name).await?;
    options.say(&as_json(&status), || report(&status))
}

fn as_json(status: &PoolStatus) -> Value {
    let pool = status.pool();
    json!({
        "name": pool.name(),
        "usd": pool.limit(),
        "per": pool.period(),
        "zone": pool.zone(),
        "spend": {"usd": status.spent() + status.held()},
        "reserved": {"usd": status.held()},
        "left": {"usd": status.left()},
        "began_at": status.began_at(),
        "renews_at": status.renews_at(),
    })
}

/// Such as `$20.00 a day`.
pub(crate) fn limit(pool: &Pool) -> String {
    let period = pool.period().map_or("in all".to_owned(), |period| format!("a {period}"));
    format!("{} {period}", pool.limit())
}

/// When the next period begins, by the pool's clocks.
pub(crate) fn renewal(status: &PoolStatus) -> String {
    let zone = status.pool().zone();
    status.renews_at().map_or("never".to_owned(), |at| format!("{} {zone}", zone.show(at)))
}

fn report(status: &PoolStatus) -> String {
    let (pool, held) = (status.pool(), status.held());
    let in_flight = format!(", of which {held} is held for calls in flight");
    plain(&format!(
        "Pool {}: {}\nSpent    {} since {}{}\nLeft     {}\nRenews   {}\n",
        pool.name(),
        limit(pool),
        status.spent() + held,
        pool.zone().show(status.began_at()),
        if held.as_nanos() > 0 { &in_flight } else { "" },
        status.left(),
        renewal(status),
    ))
}

fn listing(all: &[PoolStatus]) -> String {
    if all.is_empty() {
        return "There are no pools. To make one: flyball pool set nights --usd 20 --per day\n"
            .into();
    }
    let rows = all.iter().map(|it| {
        let (pool, spent) = (it.pool(), it.spent() + it.held());
        [pool.name().to_owned(), limit(pool), spent.to_string(), it.left().to_string(), renewal(it)]
    });
    table(["POOL", "LIMIT", "SPENT", "LEFT", "RENEWS"], rows)
}
