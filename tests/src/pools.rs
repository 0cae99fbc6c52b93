//! What every store of pools must do.

use flyball_contracts::{Spend, Timestamp, Usd};
use flyball_pools::protocol::{Charge, Grant, Spender, Update};
use flyball_pools::{ErrorKind, Group, Pool, Pools, Result, SpendQuery, Zone};
use futures_util::future::join_all;

/// Panics unless these pools, which must be empty, keep every rule.
pub async fn check_pools(pools: Pools) -> Result<()> {
    settings(&pools).await?;
    holds(&pools).await?;
    index(&pools).await
}

const ODD: &str = "é'; -- \"%_$.";

async fn settings(pools: &Pools) -> Result<()> {
    let error = pools.get("none").await.expect_err("no pool exists");
    assert_eq!(error.to_string(), "there is no pool `none`; no pool has been made yet");
    for (name, cents) in [(ODD, 1), ("b", 2), ("B", 3), ("b", 10), ("gone", 1)] {
        pools.set(Pool::new(name, Usd::cents(cents))?).await?;
    }
    pools.remove("gone").await?;
    for name in ["gone", "a\0b"] {
        assert_eq!(pools.remove(name).await.map_err(|it| it.kind()), Err(ErrorKind::UnknownPool));
    }
    let listed = pools.list().await?;
    let listed: Vec<_> = listed.iter().map(|it| (it.pool().name(), it.left())).collect();
    assert_eq!(listed, [("B", Usd::cents(3)), ("b", Usd::cents(10)), (ODD, Usd::cents(1))]);
    Ok(())
}

fn update(run: &str, pools: &[&str]) -> Update {
    let (pools, labels) = (pools.iter().map(ToString::to_string).collect(), Default::default());
    let run = Spender { key: format!("key of {run}"), id: run.into(), labels, pools };
    Update { run, epoch: 1, keep_for: Some(std::time::Duration::MAX), ..Update::default() }
}

async fn holds(pools: &Pools) -> Result<()> {
    let want =
        |run: &str, names| Update { wants: vec![(1, Usd::cents(3).into())], ..update(run, names) };
    let rivals = join_all((0..20).map(|run| pools.update(want(&run.to_string(), &["b"])))).await;
    assert_eq!(rivals.iter().filter(|it| it.as_deref() == Ok(&[Grant::Held])).count(), 3);
    assert_eq!(pools.get("b").await?.held(), Usd::cents(9));

    let error = pools.update(want("lost", &["B", "gone"])).await.expect_err("a pool is gone");
    assert!(
        error.to_string().starts_with("there is no pool `gone`; the pools are `B`, `b`"),
        "{error}"
    );
    assert_eq!(pools.get("B").await?.held(), Usd::ZERO);
    pools.update(Update { epoch: 2, ..update("0", &["b"]) }).await?;
    let late = pools.update(want("0", &["b"])).await;
    assert_eq!(late.map_err(|it| it.kind()), Err(ErrorKind::Superseded));
    Ok(())
}

async fn index(pools: &Pools) -> Result<()> {
    let hour = |hour: u64| Timestamp::from_millis(hour * 3_600_000);
    let spend =
        async |mut update: Update, customer: Option<&str>, calls: &[(u64, Option<&str>, Spend)]| {
            update.run.labels.extend(customer.map(|it| (ODD.to_owned(), it.to_owned())));
            for (&(at, payee, cost), position) in calls.iter().zip(1..) {
                let (at, payee) = (hour(at), payee.map(String::from));
                update.charges.push(Charge { position, at, hold: None, payee, cost });
            }
            // The second must change nothing.
            pools.update(update.clone()).await.and(pools.update(update).await)
        };
    let cents = |cents| Spend::new(Usd::cents(cents), cents);
    let calls = [(1, Some("m"), cents(1)), (1, Some("m"), cents(2)), (23, Some(ODD), cents(4))];
    spend(update("x", &["B", ODD]), Some("acme"), &calls).await?;
    spend(update("y", &[]), None, &[(30, None, cents(8)), (30, Some("m"), Spend::unpriced(0))])
        .await?;
    assert_eq!((pools.booked("key of x").await?, pools.booked("z").await?), (3, 0));
    assert_eq!(pools.get("B").await?.spent(), Usd::cents(7));

    let (by, odd) = (SpendQuery::by, |text: &str| text.replace("ODD", ODD));
    for (query, expected) in [
        (by(Group::Run), "y 8?, x 7"),
        (by(Group::Model), "- 8, ODD 4, m 3?"),
        (by(Group::Pool), "- 8?, B 7, ODD 7"),
        (by(Group::Label(ODD.into())), "- 8?, acme 7"),
        (by(Group::Day(Zone::default())), "1970-01-01 7, 1970-01-02 8?"),
        (by(Group::Day("Asia/Tokyo".parse()?)), "1970-01-01 3, 1970-01-02 12?"),
        (by(Group::Run).since(hour(23)).until(hour(30)), "x 4"),
        (by(Group::Model).in_pool(ODD), "ODD 4, m 3"),
        (by(Group::Run).with_label(ODD, "acme"), "x 7"),
        (by(Group::Run).with_label(ODD, "other"), ""),
    ] {
        let totals = pools.spend(query.clone()).await?;
        let shown = totals.iter().map(|total| {
            let (spend, key) = (total.spend(), total.key().unwrap_or("-"));
            assert_eq!(spend.usd(), Usd::cents(spend.tokens()), "{query:?}");
            format!("{key} {}{}", spend.tokens(), if spend.is_priced() { "" } else { "?" })
        });
        assert_eq!(shown.collect::<Vec<_>>().join(", "), odd(expected), "{query:?}");
    }
    Ok(())
}
