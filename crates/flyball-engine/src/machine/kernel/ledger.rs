//! A tree of accounts: the run's, each chain's and each scope's. A call is booked at every level.

use flyball_contracts::{Account, Budget, BudgetMode, Fit, Headroom, Spend};
use serde::{Deserialize, Serialize};

use crate::Charge;

pub(crate) type AccountId = usize;
/// The root of the tree.
pub(crate) const RUN: AccountId = 0;

/// The most that a call may cost.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    Full(Spend),
    /// The call's tokens are counted afterwards, and cannot overrun.
    MeteredTokens(Spend),
}

impl Bound {
    pub(crate) fn spend(self) -> Spend {
        let (Self::Full(spend) | Self::MeteredTokens(spend)) = self;
        spend
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ledger {
    levels: Vec<Level>,
    /// The places in `levels` of accounts that have been closed.
    vacant: Vec<AccountId>,
    /// It applies to the run's budget alone.
    pub(crate) headroom: Headroom,
    /// Whether pools limit the run's dollars, whatever its own budget says.
    pub(crate) is_pooled: bool,
    calls_in_flight: usize,
}

#[derive(Debug, Serialize, Deserialize)]
struct Level {
    parent: Option<AccountId>,
    budget: Budget,
    account: Account,
}

/// Whether a bound fits, and if not, the innermost account that is in the way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Room {
    Now,
    /// It would fit but for the calls in flight.
    Later(AccountId),
    Never(AccountId),
}

impl Ledger {
    pub(crate) fn new(budget: Budget, headroom: Headroom) -> Self {
        let run = Level { parent: None, budget, account: Account::default() };
        Self {
            levels: vec![run],
            vacant: Vec::new(),
            headroom,
            is_pooled: false,
            calls_in_flight: 0,
        }
    }

    pub(crate) fn open(&mut self, parent: AccountId, budget: Budget) -> AccountId {
        let level = Level { parent: Some(parent), budget, account: Account::default() };
        let Some(id) = self.vacant.pop() else {
            self.levels.push(level);
            return self.levels.len() - 1;
        };
        self.levels[id] = level;
        id
    }

    /// What the account was charged stays in those above it.
    pub(super) fn close(&mut self, id: AccountId) {
        self.vacant.push(id);
    }

    pub(crate) fn account(&self, id: AccountId) -> Account {
        self.levels[id].account
    }

    pub(crate) fn budget(&self, id: AccountId) -> Budget {
        self.levels[id].budget
    }

    pub(crate) fn set_budget(&mut self, id: AccountId, budget: Budget) {
        self.levels[id].budget = budget;
    }

    /// Starts every account from zero, as a fork does.
    pub(crate) fn clear(&mut self) {
        self.levels.iter_mut().for_each(|level| level.account = Account::default());
    }

    pub(crate) fn calls_in_flight(&self) -> usize {
        self.calls_in_flight
    }

    /// Whether a bound fits this one account. Every budget binds only while the run's is enforced.
    pub(crate) fn fit(&self, id: AccountId, bound: Spend) -> Fit {
        let Level { budget, account, .. } = &self.levels[id];
        match self.is_enforced() {
            true => {
                account.fit(budget, if id == RUN { self.headroom } else { Headroom::NONE }, bound)
            }
            false => Fit::Now,
        }
    }

    /// Whether a bound fits this account and all above it.
    pub(crate) fn room(&self, id: AccountId, bound: Spend) -> Room {
        let mut room = Room::Now;
        for id in self.path(id) {
            match self.fit(id, bound) {
                Fit::Never => return Room::Never(id),
                Fit::Later if room == Room::Now => room = Room::Later(id),
                _ => {}
            }
        }
        room
    }

    pub(crate) fn reserve(&mut self, id: AccountId, bound: Spend) {
        self.calls_in_flight += 1;
        self.raise(id, bound);
    }

    /// Adds to the reservation of a call in flight.
    pub(super) fn raise(&mut self, id: AccountId, more: Spend) {
        self.book(id, |account| account.reserve(more));
    }

    /// Gives back what was reserved for a call, and charges its cost.
    pub(crate) fn settle(&mut self, id: AccountId, reserved: Spend, cost: Spend, charge: Charge) {
        self.calls_in_flight -= 1;
        self.book(id, |account| match charge {
            Charge::Presumed => {
                account.settle(reserved, Spend::ZERO);
                account.reserve(cost);
                account.presume(cost);
            }
            Charge::Reported | Charge::Overrun => account.settle(reserved, cost),
        });
    }

    /// A bound of zero in a measure that nothing limits claims nothing, so a caller with only a
    /// dollar budget need not bound its tokens.
    pub(crate) fn is_overrun(&self, id: AccountId, bound: Bound, cost: Spend) -> bool {
        let passes = |part: fn(Spend) -> u64, limits: fn(Budget) -> bool| {
            let is_limited =
                || self.is_enforced() && self.path(id).any(|id| limits(self.budget(id)));
            part(cost) > part(bound.spend()) && (part(bound.spend()) > 0 || is_limited())
        };
        passes(|spend| spend.usd().as_nanos(), |budget| budget.usd().is_some())
            || self.is_pooled && cost.usd() > bound.spend().usd()
            || matches!(bound, Bound::Full(_)) && passes(Spend::tokens, |it| it.tokens().is_some())
    }

    fn is_enforced(&self) -> bool {
        self.budget(RUN).mode() == BudgetMode::Enforce
    }

    fn path(&self, id: AccountId) -> impl Iterator<Item = AccountId> {
        std::iter::successors(Some(id), |id| self.levels[*id].parent)
    }

    fn book(&mut self, id: AccountId, change: impl Fn(&mut Account)) {
        let mut next = Some(id);
        while let Some(id) = next {
            change(&mut self.levels[id].account);
            next = self.levels[id].parent;
        }
    }
}
