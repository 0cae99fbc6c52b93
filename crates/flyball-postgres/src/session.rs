//! The one row in the database on which all of a process's leases hang.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// A driver takes up to half of this to notice that its lease is lost.
const MARGIN: Duration = Duration::from_millis(500);

/// The database ends a session by its own clock. This side counts from before each renewal was sent,
/// so it always gives up first. A session that has run out is never taken up again.
#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) id: i64,
    lease: Duration,
    /// `None` once it has run out.
    renewed: Mutex<Option<Moment>>,
}

/// A time by two clocks, since the steady one stops while a machine sleeps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment(Instant, SystemTime);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Session {
    pub(crate) fn new(lease: Duration) -> Self {
        let id = RandomState::new().hash_one(()).cast_signed();
        Self { id, lease, renewed: Mutex::new(Some(Moment::now())) }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.change(|renewed| renewed.is_none())
    }

    /// Whether it has gone unrenewed for longer than a process with leases would let it.
    pub(crate) fn is_ageing(&self) -> bool {
        self.change(|renewed| renewed.is_none_or(|moment| moment.elapsed() > self.lease / 4))
    }

    /// The database has confirmed a renewal that was sent at this moment.
    pub(crate) fn renew(&self, sent: Moment) {
        self.change(|renewed| *renewed = renewed.map(|_| sent));
    }

    pub(crate) fn end(&self) {
        self.change(|renewed| *renewed = None);
    }

    fn change<T>(&self, change: impl FnOnce(&mut Option<Moment>) -> T) -> T {
        let mut renewed = self.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        renewed.take_if(|moment| moment.elapsed() + MARGIN >= self.lease);
        change(&mut renewed)
    }
}
