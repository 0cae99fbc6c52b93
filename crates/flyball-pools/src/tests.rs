//! The rules of the book, on a clock that each test sets.

use std::time::Duration;

use flyball_contracts::{Spend, Timestamp, Usd};

use crate::book::{Book, Change};
use crate::update::{Charge, Grant, Spender, Update};
use crate::{ErrorKind, Period, Pool, PoolStatus};

const HOUR: Duration = Duration::from_secs(3600);

fn at(time: &str) -> Timestamp {
    Timestamp::from_millis(time.parse::<jiff::Timestamp>().unwrap().as_millisecond() as u64)
}

fn pool(period: Period, zone: &str) -> Pool {
    Pool::new("p", Usd::cents(10)).unwrap().per(period).in_zone(zone.parse().unwrap())
}

fn update(run: &str) -> Update {
    let run = Spender { key: run.into(), pools: vec!["p".into()], ..Spender::default() };
    Update { run, epoch: 1, keep_for: Some(HOUR), ..Update::default() }
}

fn want(run: &str, number: u64, cents: u64) -> Update {
    Update { wants: vec![(number, Usd::cents(cents).into())], ..update(run) }
}

fn charge(run: &str, number: u64, cents: u64) -> Update {
    let (at, cost) = (Timestamp::default(), Usd::cents(cents).into());
    let charge = Charge { position: number, at, hold: Some(number), payee: None, cost };
    Update { charges: vec![charge], ..update(run) }
}

struct Rig {
    book: Book,
    now: Timestamp,
    calls: u64,
}

impl Rig {
    fn new(pool: Pool, now: &str) -> Self {
        let mut rig = Self { book: Book::default(), now: at(now), calls: 0 };
        rig.set(pool);
        rig
    }

    fn set(&mut self, pool: Pool) {
        self.book.apply(&Change::Set(pool), self.now).unwrap();
    }

    fn send(&mut self, update: Update) -> Vec<Grant> {
        self.book.apply(&Change::Update(update), self.now).unwrap()
    }

    fn status(&self) -> PoolStatus {
        self.book.pools["p"].clone().status_at(self.now)
    }

    /// Makes calls of one cent until the pool refuses, and counts them.
    fn drain(&mut self) -> u64 {
        let before = self.calls;
        while self.send(want("drain", self.calls + 1, 1)) == [Grant::Held] {
            self.calls += 1;
            self.send(charge("drain", self.calls, 1));
        }
        self.calls - before
    }

    fn drain_at(&mut self, now: &str) -> u64 {
        self.now = at(now);
        self.drain()
    }
}

fn daily() -> Rig {
    Rig::new(pool(Period::Day, "UTC"), "2027-03-10T12:00Z")
}

#[test]
fn a_want_waits_for_other_holds_and_is_refused_only_for_what_is_spent() {
    let mut rig = daily();
    assert_eq!(rig.send(want("a", 1, 6)), [Grant::Held]);
    assert_eq!(rig.send(want("b", 1, 6)), [Grant::Later]);
    rig.send(charge("a", 1, 4));
    assert_eq!(rig.send(want("b", 1, 6)), [Grant::Held]);
    let [Grant::Refused(why)] = &rig.send(want("c", 1, 7))[..] else { panic!("it fits") };
    assert_eq!(
        why.to_string(),
        "the next call needs $0.07, and pool `p` has $0.06 left of $0.10; \
         its next period begins at 2027-03-11 00:00 UTC"
    );
}

#[test]
fn no_period_is_promised_to_a_call_that_would_not_fit_it() {
    let mut rig = daily();
    let wants = vec![(1, Usd::cents(11).into()), (2, Spend::unpriced(5))];
    for grant in rig.send(Update { wants, ..update("a") }) {
        assert!(matches!(&grant, Grant::Refused(why) if why.renews_at().is_none()), "{grant:?}");
    }
}

#[test]
fn a_hold_is_taken_in_all_pools_or_in_none() {
    let mut rig = daily();
    rig.set(Pool::new("small", Usd::cents(1)).unwrap());
    let mut both = want("a", 1, 5);
    both.run.pools.push("small".into());
    assert!(matches!(&rig.send(both)[..], [Grant::Refused(why)] if why.pool() == "small"));
    assert_eq!(rig.status().left(), Usd::cents(10));
}

#[test]
fn an_update_may_come_twice_but_not_after_a_later_one() {
    let mut rig = daily();
    for update in [want("a", 1, 6), want("a", 1, 6), charge("a", 1, 2), charge("a", 1, 2)] {
        assert!(!rig.send(update).contains(&Grant::Later));
    }
    assert_eq!((rig.status().spent(), rig.status().held()), (Usd::cents(2), Usd::ZERO));
    assert_eq!(rig.book.lines.values().copied().sum::<Spend>().usd(), Usd::cents(2));
    rig.send(Update { serial: 5, ..update("a") });
    let late = rig.book.apply(&Change::Update(want("a", 1, 6)), rig.now);
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Superseded);
}

#[test]
fn the_holds_of_a_dead_driver_count_as_spent_until_the_next_one_settles_them() {
    let mut rig = daily();
    rig.send(want("a", 1, 5));
    rig.send(want("a", 2, 5));
    rig.now = rig.now + 2 * HOUR;
    assert!(matches!(rig.send(want("b", 1, 1))[..], [Grant::Refused(_)]));
    rig.send(Update { epoch: 2, ..charge("a", 1, 3) });
    assert_eq!(rig.status().left(), Usd::cents(7));
}

#[test]
fn a_hold_belongs_to_the_period_in_which_it_was_taken() {
    let mut rig = daily();
    rig.send(want("a", 1, 10));
    rig.now = at("2027-03-11T00:00Z");
    rig.send(charge("a", 1, 10));
    assert_eq!(rig.drain(), 10);
}

#[test]
fn every_day_week_and_month_of_a_year_has_one_allowance_whatever_its_clocks_do() {
    // These change by an hour, by half an hour, and at midnight itself.
    for zone in ["Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "America/Santiago"] {
        for (period, count) in [(Period::Day, 366), (Period::Week, 53), (Period::Month, 13)] {
            let mut rig = Rig::new(pool(period, zone), "2027-01-13T06:00Z");
            let mut spent = 0;
            for _ in 0..=365 * 24 {
                spent += rig.drain();
                rig.now = rig.now + HOUR;
            }
            assert_eq!(spent, 10 * count, "{zone} {period}");
        }
    }
}

#[test]
fn a_new_zone_neither_doubles_a_period_nor_skips_one() {
    let zones = ["UTC", "Europe/Helsinki", "Asia/Kathmandu", "Pacific/Auckland", "America/Denver"];
    for (from, to) in zones.iter().flat_map(|from| zones.map(|to| (from, to))) {
        let mut rig = Rig::new(pool(Period::Day, from), "2027-06-10T12:00Z");
        let end = rig.status().renews_at().unwrap();
        rig.drain();
        rig.set(pool(Period::Day, to));
        assert_eq!((rig.drain(), rig.status().renews_at()), (0, Some(end)), "{from} to {to}");
        rig.now = end;
        let length = rig.status().renews_at().unwrap().since(end);
        assert!((12 * HOUR..=36 * HOUR).contains(&length), "{from} to {to}: {length:?}");
    }
}

#[test]
fn a_clock_that_steps_back_across_midnight_opens_no_period_again() {
    let mut rig = daily();
    let times =
        ["2027-03-10T23:59Z", "2027-03-11T00:01Z", "2027-03-10T23:58Z", "2027-03-11T00:02Z"];
    assert_eq!(times.map(|time| rig.drain_at(time)), [10, 10, 0, 0]);
}

#[test]
fn a_clock_that_is_far_behind_for_a_while_gives_nothing_and_costs_nothing() {
    let mut rig = daily();
    let times =
        ["2027-03-10T12:00Z", "2001-01-01T00:00Z", "2027-03-10T13:00Z", "2027-03-11T00:00Z"];
    assert_eq!(times.map(|time| rig.drain_at(time)), [10, 0, 0, 10]);
}

#[test]
fn what_is_spent_while_a_clock_is_far_ahead_counts_once_it_is_right() {
    let mut rig = daily();
    let times = ["2031-01-01T00:00Z", "2027-03-10T13:00Z", "2027-03-11T00:00Z"];
    assert_eq!(times.map(|time| rig.drain_at(time)), [10, 0, 10]);
}

#[test]
fn a_wrong_clock_that_passes_midnight_does_not_renew_the_true_period() {
    for wrong in ["2001-01", "2031-01"] {
        let mut rig = daily();
        rig.drain();
        for time in ["01T23:50Z", "02T00:10Z", "03T00:10Z"] {
            rig.drain_at(&format!("{wrong}-{time}"));
        }
        let times = ["2027-03-10T13:00Z", "2027-03-11T00:00Z"];
        assert_eq!(times.map(|time| rig.drain_at(time)), [0, 10], "{wrong}");
    }
}

#[test]
fn a_clock_that_is_set_back_for_good_skips_no_period() {
    let mut rig = daily();
    let days = [10, 7, 8, 9, 10, 11].map(|day| rig.drain_at(&format!("2027-03-{day:02}T12:00Z")));
    assert_eq!(days, [10, 0, 10, 10, 10, 10]);
}

#[test]
fn a_new_kind_of_period_keeps_what_is_spent_and_says_since_when() {
    let mut rig = daily();
    rig.drain();
    rig.set(pool(Period::Month, "UTC"));
    assert_eq!(rig.status().began_at(), at("2027-03-10T00:00Z"));
    assert_eq!(["2027-03-31T23:00Z", "2027-04-01T00:00Z"].map(|time| rig.drain_at(time)), [0, 10]);
}

#[test]
fn whatever_drivers_send_the_charges_never_pass_the_limit() {
    for seed in 0..300 {
        let (mut rig, random) = (daily(), &mut fastrand::Rng::with_seed(seed));
        let (mut open, mut billed) = (Vec::new(), 0);
        for number in 1..60 {
            let (run, cents) = (["a", "b", "c"][random.usize(..3)], random.u64(1..5));
            if rig.send(want(run, number, cents)) == [Grant::Held] {
                open.push((run, number, cents));
            }
            if random.bool() && !open.is_empty() {
                let (run, number, bound) = open.swap_remove(random.usize(..open.len()));
                let cost = random.u64(..=bound);
                billed += cost;
                (0..random.u8(1..3)).for_each(|_| _ = rig.send(charge(run, number, cost)));
            }
            let held: u64 = open.iter().map(|hold| hold.2).sum();
            assert!(billed + held <= 10, "seed {seed}");
            assert_eq!(rig.status().left(), Usd::cents(10 - billed - held), "seed {seed}");
        }
    }
}
