//! The operations of one execution, and the order in which the node hears of their outcomes.
//!
//! Outcomes are handed over one to a poll, in the order in which they were recorded, both live and in
//! a replay. So `select!` and `join!` take the same path each time. Nothing new begins until the
//! replay is over, so what lost a race is dropped again before it can spend.

mod changes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

pub(super) use changes::Progress;
pub(crate) use changes::{Mismatch, Mode};
use flyball_contracts::{Payload, Timestamp};

use super::executor::POLLS_TO_SETTLE;
use crate::OnChange;
use crate::machine::kernel::{
    Address, Entry, Family, History, Hold, Identity, Need, Outcome, Past, Turn,
};
use crate::machine::message::Notice;

#[derive(Default)]
pub(super) struct Operations {
    mode: Mode,
    /// What the history holds and the node has not come to.
    records: BTreeMap<Address, Entry>,
    /// What the node has come to, and has not dropped.
    live: BTreeMap<Address, Box<Live>>,
    /// The beginnings and outcomes that the replay has yet to get past.
    order: BTreeSet<(Turn, Address)>,
    /// The live operations that begin when the replay is over.
    blocked: Vec<Address>,
    /// The live operations that have an outcome and are being awaited.
    ready: BTreeSet<(Turn, Address)>,
    /// The one of those that may return in this poll, and how many polls it has had.
    chosen: Option<(Turn, Address, usize)>,
    /// How many live operations are under way.
    busy: usize,
    is_replaying: bool,
    heard: Turn,
    last_begun: Turn,
    /// Rises whenever the node comes to a record, reads an outcome or hears from the machine.
    progress: u64,
    /// Records that went to a call with another request or name.
    reassigned: BTreeSet<Address>,
    /// Records that the node has been let off, until the machine is told.
    pub(super) excused: Vec<Address>,
    /// Whether some call has been put to a person.
    has_doubt: bool,
    /// The first way in which the code differs from the history.
    mismatch: Option<Box<Mismatch>>,
}

/// An operation as today's code makes it.
pub(super) struct Wanted {
    pub(super) address: Address,
    pub(super) identity: Identity,
    pub(super) on_change: OnChange,
    /// For showing how it differs from a record.
    pub(super) request: Option<Payload>,
}

struct Live {
    wanted: Wanted,
    phase: Phase,
    waker: Option<Waker>,
    /// Whether the machine is to hear of it if the node drops it.
    is_reported: bool,
    /// From its record.
    reached_after: Duration,
}

enum Phase {
    /// It has no record, and the replay is not over.
    New,
    /// It has this record, and the replay has not got there.
    Recorded(Past),
    /// Its future has this to pick up.
    Told(Next),
    /// It waits for the machine's reply, or sleeps.
    Asking,
    Working,
    /// Nothing that the node does can end it.
    Waiting(Option<Hold>),
    Ready(Turn, Outcome),
    Done,
}

/// What the future of an operation is to do.
pub(super) enum Next {
    /// Ask the machine, with the deadline of an earlier attempt that is still open.
    Begin {
        until: Option<Timestamp>,
        replaces: Option<Address>,
    },
    /// Tell the machine that the node has come to an optional outcome, and wait to be given it.
    Renew,
    /// Tell the machine that the node waits for what it had dropped, and then begin.
    Reopen,
    /// Do the work, under this idempotency key.
    Go(String),
    /// Take the record at this address, which has this name.
    Use(Address, Arc<str>),
    Ended(Outcome),
    /// Fail, since the code has changed in this way.
    Changed(String),
}

/// How the operations stand after a poll of the node.
pub(super) enum Activity {
    /// One of them can go on.
    Moving,
    Busy,
    /// The replay is at an operation that the node has not come to.
    Stalled,
    Waiting,
    None,
    /// The node is to be set aside at once.
    Over,
}

impl Phase {
    fn is_busy(&self) -> bool {
        matches!(self, Self::Told(_) | Self::Asking | Self::Working)
    }
}

impl Operations {
    pub(super) fn new(history: History, mode: Mode) -> Self {
        let History { entries, last_ended: heard, last_begun } = history;
        let expected = entries.iter().filter(|entry| entry.need != Need::Optional);
        let order: BTreeSet<_> = expected.flat_map(Entry::places).collect();
        let records = entries.into_iter().map(|entry| (entry.address, entry)).collect();
        Self {
            mode,
            records,
            is_replaying: !order.is_empty(),
            order,
            heard,
            last_begun,
            ..Self::default()
        }
    }

    pub(super) fn has_record(&self, address: Address) -> bool {
        self.records.contains_key(&address)
    }

    /// The node has come to an operation.
    pub(super) fn open(&mut self, wanted: Wanted) {
        let address = wanted.address;
        let live = Live {
            wanted,
            phase: Phase::New,
            waker: None,
            is_reported: false,
            reached_after: Duration::ZERO,
        };
        self.live.insert(address, Box::new(live));
        match self.records.remove(&address) {
            Some(entry) => self.claim(entry),
            None if self.is_replaying
                || !self.records.is_empty()
                || self.is_dry_run()
                || !self.reassigned.is_empty() =>
            {
                self.blocked.push(address);
            }
            None => self.set(address, Phase::Told(Next::Begin { until: None, replaces: None })),
        }
    }

    fn claim(&mut self, entry: Entry) {
        let address = entry.address;
        self.progress += u64::from(!self.reassigned.contains(&address));
        if !self.accepts(&entry) {
            return;
        }
        if let (Need::Optional, Past::Ended(..), Mode::Live) = (entry.need, &entry.past, self.mode)
        {
            self.order.extend(self.is_replaying.then_some((Turn::MAX, address)));
            return self.set(address, Phase::Told(Next::Renew));
        }
        if let Some(live) = self.live.get_mut(&address) {
            live.reached_after = entry.reached_after;
            // An outcome that other operations have followed is the past, whatever happens now.
            live.is_reported =
                !matches!(entry.past, Past::Abandoned(..)) && entry.past.turn() > self.last_begun;
        }
        // It is not in the order if it is optional, or if the replay has had to go on without it.
        self.order.insert((entry.past.turn(), address));
        self.is_replaying = true;
        if entry.past.turn() == Turn::MAX {
            self.blocked.push(address);
        }
        self.set(address, Phase::Recorded(entry.past));
    }

    /// The node has dropped an operation. Returns whether the machine is to hear of that.
    pub(super) fn close(&mut self, address: Address) -> bool {
        let Some(live) = self.live.remove(&address) else { return false };
        self.busy -= usize::from(live.phase.is_busy());
        if let Phase::Ready(turn, _) = live.phase {
            self.ready.remove(&(turn, address));
        }
        // Changed code drops operations by failing, and those must be there when it is mended.
        live.is_reported && !matches!(live.phase, Phase::Done) && self.mismatch.is_none()
    }

    /// Moves an operation to the record that it was told to [use](Next::Use).
    pub(super) fn reassign(&mut self, from: Address, to: Address) {
        let Some(live) = self.live.remove(&from) else { return };
        self.busy -= usize::from(live.phase.is_busy());
        self.open(Wanted { address: to, ..live.wanted });
    }

    /// The operation has sent the machine something that it will reply to.
    pub(super) fn asked(&mut self, address: Address) {
        if let Some(live) = self.live.get_mut(&address) {
            live.is_reported = true;
            self.set(address, Phase::Asking);
        }
    }

    /// A task that the node has spawned runs when it likes, so it does not wait to be chosen.
    pub(super) fn poll(
        &mut self,
        address: Address,
        waker: &Waker,
        keeps_order: bool,
    ) -> Poll<Next> {
        let Some(live) = self.live.get_mut(&address) else { return Poll::Pending };
        let is_chosen = !keeps_order || self.chosen.is_some_and(|(_, turn, _)| turn == address);
        let was_busy = live.phase.is_busy();
        let (phase, next) = match std::mem::replace(&mut live.phase, Phase::Done) {
            Phase::Told(next @ Next::Changed(_)) => (Phase::Done, Some(next)),
            Phase::Told(next) => (Phase::Working, Some(next)),
            Phase::Ready(turn, outcome) if is_chosen => {
                self.progress += u64::from(!self.reassigned.contains(&address));
                self.ready.remove(&(turn, address));
                self.chosen.take_if(|(_, turn, _)| *turn == address);
                (Phase::Done, Some(Next::Ended(outcome)))
            }
            phase => (phase, None),
        };
        self.busy -= usize::from(was_busy && !phase.is_busy());
        if let Phase::Ready(turn, _) = phase {
            self.ready.insert((turn, address));
        }
        (live.phase, live.waker) = (phase, next.is_none().then(|| waker.clone()));
        next.map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn notice(&mut self, address: Address, notice: Notice) {
        self.progress += 1;
        let phase = self.live.get(&address).map(|live| &live.phase);
        match (notice, phase) {
            (Notice::Go(key), Some(Phase::Asking)) => self.set(address, Phase::Told(Next::Go(key))),
            (Notice::Waiting(hold), Some(Phase::Asking)) => {
                self.has_doubt |=
                    hold.is_none() && self.live[&address].wanted.identity.family == Family::Call;
                self.set(address, Phase::Waiting(hold));
            }
            (Notice::Ended(turn, outcome), _) => {
                self.heard = self.heard.max(turn);
                self.end(address, turn, outcome);
            }
            _ => {}
        }
    }

    fn end(&mut self, address: Address, turn: Turn, outcome: Outcome) {
        // An outcome that comes during the replay takes its place after those that are recorded.
        let is_in_order = self.order.remove(&(Turn::MAX, address));
        self.order.extend(is_in_order.then_some((turn, address)));
        match (self.records.get_mut(&address), self.live.get(&address).map(|live| &live.phase)) {
            (Some(entry), _) => entry.past = Past::Ended(turn, outcome),
            (_, None | Some(Phase::Done | Phase::Ready(..))) => {}
            _ if is_in_order => self.set(address, Phase::Recorded(Past::Ended(turn, outcome))),
            _ => self.set(address, Phase::Ready(turn, outcome)),
        }
    }

    fn set(&mut self, address: Address, phase: Phase) {
        let Some(live) = self.live.get_mut(&address) else { return };
        self.busy = self.busy + usize::from(phase.is_busy()) - usize::from(live.phase.is_busy());
        match (&phase, &live.waker) {
            (Phase::Ready(turn, _), Some(_)) => _ = self.ready.insert((*turn, address)),
            (Phase::Told(_), Some(waker)) => waker.wake_by_ref(),
            _ => {}
        }
        live.phase = phase;
    }

    /// Gets past every record that the node has come to, up to the first that it has not.
    fn release(&mut self) {
        while let Some(&(place, address)) = self.order.first() {
            match self.live.get(&address).map(|live| &live.phase) {
                None if self.records.contains_key(&address) => return,
                // This is only its beginning, and the node has come to that.
                Some(Phase::Recorded(past)) if past.turn() != place => {}
                // The node dropped it here, and has yet to do so again.
                Some(Phase::Recorded(Past::Abandoned(..))) => return,
                Some(Phase::Recorded(Past::Ended(turn, outcome))) => {
                    self.set(address, Phase::Ready(*turn, outcome.clone()));
                }
                _ => {}
            }
            self.order.pop_first();
        }
    }

    /// Lets the earliest outcome that is awaited return in the next poll.
    pub(super) fn choose_next(&mut self) {
        self.release();
        if self.chosen.is_none()
            && let Some(&(turn, address)) = self.ready.first()
        {
            self.chosen = Some((turn, address, 0));
            let waker = self.live.get_mut(&address).and_then(|live| live.waker.take());
            waker.into_iter().for_each(Waker::wake);
        }
    }

    /// Call it after each poll. `is_woken` says whether the node wants another.
    pub(super) fn activity(&mut self, is_woken: bool) -> Activity {
        if let Some((turn, address, polls)) = self.chosen.take() {
            match is_woken && polls < POLLS_TO_SETTLE {
                true => self.chosen = Some((turn, address, polls + 1)),
                // The node is not awaiting it now. It joins the queue again when it is polled.
                false => _ = self.ready.remove(&(turn, address)),
            }
        }
        self.release();
        if self.is_dry_run_over() {
            return Activity::Over;
        }
        if !self.ready.is_empty() {
            return Activity::Moving;
        }
        self.is_replaying = !self.order.is_empty();
        if !self.is_replaying && !self.blocked.is_empty() {
            self.unblock();
            return Activity::Moving;
        }
        match (self.live.is_empty(), self.busy, self.is_replaying) {
            (true, ..) => Activity::None,
            (_, 1.., _) if self.has_doubt && self.only_sleeps_beside_a_doubt() => Activity::Over,
            (_, 1.., _) => Activity::Busy,
            (.., true) => Activity::Stalled,
            (.., false) => Activity::Waiting,
        }
    }

    /// A timeout must not withdraw the question about a call in doubt, or a person would never see it.
    fn only_sleeps_beside_a_doubt(&self) -> bool {
        let all = || self.live.values().map(|live| (live.wanted.identity.family, &live.phase));
        all().any(|it| matches!(it, (Family::Call, Phase::Waiting(None))))
            && all().all(|(family, phase)| !phase.is_busy() || family == Family::Sleep)
    }

    /// Drops the clones of a waker, so that only operations that are polled again hold one.
    pub(super) fn forget_waker(&mut self, waker: &Waker) {
        for live in self.live.values_mut() {
            live.waker.take_if(|held| held.data() == waker.data());
        }
    }

    /// Counts the operations that hold this waker, and those that hold another, which it wakes.
    pub(super) fn count_wakers(&self, waker: &Waker) -> (usize, usize) {
        let held = || self.live.values().filter_map(|live| live.waker.as_ref());
        let others = held().filter(|held| held.data() != waker.data());
        let others = others.inspect(|held| held.wake_by_ref()).count();
        (held().count() - others, others)
    }

    pub(super) fn wake_all(&mut self) {
        self.live.values_mut().filter_map(|live| live.waker.take()).for_each(Waker::wake);
    }

    pub(super) fn is_listening(&self) -> bool {
        self.live.values().any(|live| matches!(live.phase, Phase::Asking | Phase::Waiting(_)))
    }

    /// How long the node took, the first time, to come to where the replay is.
    pub(super) fn next_reached_after(&self) -> Duration {
        let Some((_, next)) = self.order.first() else { return Duration::ZERO };
        let claimed = self.live.get(next).map(|live| live.reached_after);
        claimed.or(self.records.get(next).map(|entry| entry.reached_after)).unwrap_or_default()
    }

    pub(super) fn heard(&self) -> Turn {
        self.heard
    }

    /// Why a call cannot be made. A child's own budget comes first, then the smallest bound.
    pub(super) fn hold(&self) -> Option<Hold> {
        let holds = self.live.values().filter_map(|live| match live.phase {
            Phase::Waiting(hold) => hold,
            _ => None,
        });
        holds.min_by_key(|hold| match hold {
            Hold::Slice => None,
            Hold::Budget(bound) => Some((bound.usd(), bound.tokens())),
        })
    }

    /// The records with no outcome that the node has not come to.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = Address> {
        let unfinished =
            self.records.values().filter(|entry| matches!(entry.past, Past::Unfinished(_)));
        unfinished.map(|entry| entry.address)
    }
}
