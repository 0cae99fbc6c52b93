//! Runs that share a budget. The provider in these tests is scripted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flyball_contracts::{Budget, BudgetMode, Clock, Spend, Timestamp, Usd};
use flyball_engine::pools::protocol::{Change, Outcome, Sum};
use flyball_engine::pools::{self, Group, MemoryPools, Period, Pool, PoolStore, Pools, SpendQuery};
use flyball_engine::store::{DueQuery, MemoryStore, SqliteStore, Store};
use flyball_engine::{Call, Context, Engine, ErrorKind, Permit, Result, Status, async_trait, ok};
use flyball_testkit::{VirtualClock, block_on};
use flyball_tests::pools::check_pools;
use futures_util::future::{join_all, try_join_all};

use crate::support::{Provider, cents, crash};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Pools that can be cut off.
#[derive(Clone)]
struct Remote {
    pools: MemoryPools,
    is_down: Arc<AtomicBool>,
}

impl Remote {
    fn reach(&self) -> pools::Result<&MemoryPools> {
        let down = || pools::Error::new(pools::ErrorKind::Storage, "no route");
        (!self.is_down.load(Ordering::SeqCst)).then_some(&self.pools).ok_or_else(down)
    }
}

#[async_trait]
impl PoolStore for Remote {
    async fn change(&self, change: Change) -> Outcome {
        self.reach()?.change(change).await
    }

    async fn remove_pool(&self, name: &str) -> pools::Result<bool> {
        self.reach()?.remove_pool(name).await
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> pools::Result<(Timestamp, Vec<(String, String)>)> {
        self.reach()?.balances(names).await
    }

    async fn booked(&self, run: &str) -> pools::Result<u64> {
        self.reach()?.booked(run).await
    }

    async fn sums(&self, query: &SpendQuery) -> pools::Result<Vec<Sum>> {
        self.reach()?.sums(query).await
    }
}

/// An engine with a pool `day` of 25 cents a day.
struct Rig {
    engine: Engine,
    store: MemoryStore,
    pools: Pools,
    clock: VirtualClock,
    is_down: Arc<AtomicBool>,
    provider: Provider,
}

impl Rig {
    async fn new() -> Self {
        let (clock, store, is_down) = (VirtualClock::new(), MemoryStore::new(), Arc::default());
        let remote =
            Remote { pools: MemoryPools::with_clock(clock.clone()), is_down: Arc::clone(&is_down) };
        let pools = Pools::new(remote);
        pools.set(Pool::new("day", Usd::cents(25)).unwrap().per(Period::Day)).await.unwrap();
        let engine = Engine::with_clock(store.clone(), clock.clone()).poll_every(None);
        let (engine, provider) = (engine.with_pools(pools.clone()), Provider::default());
        Self { engine, store, pools, clock, is_down, provider }
    }

    /// A call that costs all of its ten cents, and takes a second.
    async fn pay(&self, cx: &Context, number: usize) -> Result<()> {
        let work = async |permit: Permit| {
            self.provider.note("pay");
            self.clock.sleep_until(self.clock.now() + Duration::from_secs(1)).await;
            ok(permit.charge(cents(10)))
        };
        cx.call(Call::new("pay").payee("model"), &number, cents(10), work).await
    }

    async fn pay_times(&self, cx: Context, times: usize) -> Result<()> {
        for number in 0..times {
            self.pay(&cx, number).await?;
        }
        Ok(())
    }

    async fn balance(&self) -> (Usd, Usd) {
        self.pools.get("day").await.map(|pool| (pool.spent(), pool.held())).unwrap()
    }

    async fn totals(&self, group: Group) -> Vec<(Option<String>, Spend)> {
        let totals = self.pools.spend(SpendQuery::by(group)).await.unwrap();
        totals.iter().map(|total| (total.key().map(String::from), total.spend())).collect()
    }
}

#[test]
fn the_stores_keep_every_rule_of_pools() {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = SqliteStore::open(folder.path().join("pools.db")).unwrap();
    for pools in [Pools::new(MemoryPools::new()), Pools::new(sqlite)] {
        block_on(check_pools(pools)).unwrap();
    }
}

#[tokio::test]
async fn runs_side_by_side_spend_no_more_than_their_pool_whatever_their_own_budgets() {
    let (rig, unlimited) = (Rig::new().await, Budget::new().with_mode(BudgetMode::Unlimited));
    let agent = async |cx: Context| try_join_all((0..3).map(|it| rig.pay(&cx, it))).await;
    let run = |id| rig.engine.run(id).budget(unlimited).pool("day").function(agent);
    for report in join_all(["a", "b", "c"].map(run)).await {
        assert_eq!(report.unwrap().status(), Status::OutOfBudget);
    }
    assert_eq!((rig.provider.notes().len(), rig.balance().await), (2, (Usd::cents(20), Usd::ZERO)));
}

#[tokio::test]
async fn calls_that_cost_less_than_their_bounds_take_turns_and_none_is_refused() {
    let rig = Rig::new().await;
    let agent =
        async |cx: Context| try_join_all(["a", "b", "c"].map(|it| rig.provider.pay(&cx, it))).await;
    let run = |id: usize| rig.engine.run(id.to_string()).pool("day").function(agent);
    for report in join_all((0..5).map(run)).await {
        assert_eq!(report.unwrap().status(), Status::Completed);
    }
    assert_eq!(rig.balance().await, (Usd::cents(15), Usd::ZERO));
}

#[tokio::test]
async fn a_run_that_an_empty_pool_stopped_says_when_it_can_go_on_and_then_does() {
    let rig = Rig::new().await;
    let run = || rig.engine.run("r").pool("day").function(|cx| rig.pay_times(cx, 3));
    let report = run().await.unwrap();
    assert_eq!(
        report.reason().unwrap(),
        "the next call needs $0.10, and pool `day` has $0.05 left of $0.25; \
         its next period begins at 1970-01-02 00:00 UTC"
    );
    assert_eq!(
        (report.wake_at(), rig.engine.ready().await.unwrap()),
        (Some(Timestamp::default() + DAY), vec![])
    );

    assert!(rig.engine.until_ready("r").await.unwrap().is_ready());
    assert_eq!(
        (rig.clock.now(), rig.engine.ready().await.unwrap()),
        (Timestamp::default() + DAY, vec!["r".into()])
    );
    assert_eq!((run().await.unwrap().status(), rig.provider.notes().len()), (Status::Completed, 3));
}

#[tokio::test]
async fn a_call_that_would_rather_be_refused_is_and_the_run_goes_on() {
    let rig = Rig::new().await;
    let agent = async |cx: Context| cx.try_call("dear", &(), cents(26), async |_| ok(())).await;
    let report = rig.engine.run("r").pool("day").function(agent).await.unwrap();
    assert_eq!(report.output::<Option<()>>().unwrap(), None);
}

#[tokio::test]
async fn a_call_with_no_bound_or_no_price_cannot_get_round_a_pool() {
    let rig = Rig::new().await;
    let agent = async |cx: Context, bound: Spend| {
        for number in 0..9 {
            cx.call("pay", &number, bound, async |permit| ok(permit.charge(cents(10)))).await?;
        }
        ok(())
    };
    let report =
        rig.engine.run("free").pool("day").function(|cx| agent(cx, Spend::ZERO)).await.unwrap();
    assert_eq!((report.status(), rig.balance().await.0), (Status::Escalated, Usd::cents(10)));
    let report = rig
        .engine
        .run("odd")
        .pool("day")
        .function(|cx| agent(cx, Spend::unpriced(1)))
        .await
        .unwrap();
    assert_eq!((report.status(), report.spend()), (Status::OutOfBudget, Spend::ZERO));
}

#[tokio::test]
async fn no_run_goes_on_without_the_limit_that_was_named_for_it() {
    let rig = Rig::new().await;
    let agent = |cx| rig.pay_times(cx, 3);
    let error = rig.engine.run("r").pool("dya").function(agent).await.unwrap_err();
    assert_eq!(format!("{error:?}"), "UnknownPool: there is no pool `dya`; the pools are `day`");
    assert!(rig.engine.list().await.unwrap().is_empty());

    rig.engine.run("r").pool("day").function(agent).await.unwrap();
    let without_pools = Engine::with_clock(rig.store.clone(), rig.clock.clone());
    assert_eq!(
        without_pools.run("r").function(agent).await.unwrap_err().kind(),
        ErrorKind::UnknownPool
    );
    let error = rig.engine.run("r").pool("other").function(agent).await.unwrap_err();
    assert!(error.to_string().contains("cannot join it"), "{error}");
    assert_eq!(rig.provider.notes().len(), 2);
}

#[tokio::test]
async fn a_pool_that_is_removed_under_a_run_stops_it_and_loses_no_result() {
    let rig = Rig::new().await;
    let agent = async |cx: Context| {
        cx.call("remove", &(), cents(1), async |_| rig.pools.remove("day").await).await?;
        rig.pay(&cx, 0).await
    };
    let error = rig.engine.run("r").pool("day").function(agent).await.unwrap_err();
    assert_eq!((error.kind(), rig.provider.notes().len()), (ErrorKind::UnknownPool, 0));
    rig.pools.set(Pool::new("day", Usd::cents(10)).unwrap()).await.unwrap();
    assert_eq!(rig.engine.run("r").function(agent).await.unwrap().spend(), cents(11));
}

#[tokio::test]
async fn nothing_is_spent_while_the_pools_cannot_be_reached_and_the_books_then_catch_up() {
    let rig = Rig::new().await;
    let agent = async |cx: Context| {
        let cut = async |permit: Permit| {
            rig.is_down.store(true, Ordering::SeqCst);
            ok(permit.charge(cents(1)))
        };
        cx.call("cut", &(), cents(10), cut).await?;
        rig.pay(&cx, 0).await
    };
    for _ in 0..2 {
        let error = rig.engine.run("r").pool("day").function(agent).await.unwrap_err();
        assert_eq!((error.kind(), rig.provider.notes().len()), (ErrorKind::Storage, 0));
    }
    rig.is_down.store(false, Ordering::SeqCst);
    assert_eq!(
        rig.balance().await.0,
        Usd::cents(10),
        "the hold counts as spent until it is settled"
    );
    assert_eq!(rig.engine.run("r").function(agent).await.unwrap().status(), Status::Completed);
    assert_eq!(rig.balance().await, (Usd::cents(11), Usd::ZERO));
}

#[tokio::test]
async fn a_run_that_waits_holds_nothing() {
    let rig = Rig::new().await;
    let agent = async |cx: Context| rig.pay(&cx, 0).await.and(cx.ask::<()>("go", &()).await);
    rig.engine.run("r").budget(Usd::dollars(9)).pool("day").function(agent).await.unwrap();
    assert_eq!(rig.balance().await, (Usd::cents(10), Usd::ZERO));
}

#[tokio::test]
async fn a_run_that_died_is_charged_its_bound_once_whether_it_is_cancelled_or_deleted() {
    for is_cancelled in [true, false] {
        let rig = Rig::new().await;
        let agent = async |cx: Context| {
            cx.call("hang", &(), cents(10), |_| std::future::pending::<Result<()>>()).await
        };
        crash(rig.engine.run("r").pool("day").function(agent)).await;
        assert_eq!(rig.balance().await, (Usd::ZERO, Usd::cents(10)));
        if is_cancelled {
            rig.engine.cancel("r").await.unwrap();
        }
        rig.engine.delete("r").await.unwrap();
        assert_eq!(rig.balance().await, (Usd::cents(10), Usd::ZERO));
    }
}

#[tokio::test]
async fn a_cancellation_that_cannot_reach_the_pools_leaves_the_run_for_a_host() {
    let rig = Rig::new().await;
    let agent = async |cx: Context| {
        cx.call("hang", &(), cents(10), |_| std::future::pending::<Result<()>>()).await
    };
    let is_due =
        async || !rig.store.due(&DueQuery::new(rig.clock.now(), 1)).await.unwrap().is_empty();
    crash(rig.engine.run("r").pool("day").function(agent)).await;
    rig.is_down.store(true, Ordering::SeqCst);
    assert_eq!(rig.engine.cancel("r").await.unwrap_err().kind(), ErrorKind::Storage);
    assert!(is_due().await);
    rig.is_down.store(false, Ordering::SeqCst);
    assert_eq!(rig.engine.run("r").function(agent).await.unwrap().status(), Status::Cancelled);
    assert_eq!((is_due().await, rig.totals(Group::Run).await[0].1), (false, cents(10)));
}

#[tokio::test]
async fn the_index_has_every_run_once_and_outlives_it() {
    let rig = Rig::new().await;
    let agent = |cx| rig.pay_times(cx, 2);
    let earlier = Engine::with_clock(rig.store.clone(), rig.clock.clone()).poll_every(None);
    earlier.run("old").function(agent).await.unwrap();
    rig.engine
        .run("new")
        .label("customer", "acme")
        .function(|cx| rig.pay_times(cx, 3))
        .await
        .unwrap();
    rig.engine.fork("old", "main").create("fork").await.unwrap();
    for id in ["old", "new", "fork"] {
        rig.engine.delete(id).await.unwrap();
    }
    let total = |key: &str, spend| (Some(key.to_owned()), cents(spend));
    assert_eq!(rig.totals(Group::Run).await, [total("new", 30), total("old", 20)]);
    assert_eq!(rig.totals(Group::Model).await, [total("model", 50)]);
    assert_eq!(
        rig.totals(Group::Label("customer".into())).await,
        [total("acme", 30), (None, cents(20))]
    );
}
