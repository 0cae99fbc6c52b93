//! Deciding what to record when a node speaks. This is the one door through which money is reserved.

use flyball_contracts::{Payload, Timestamp};

use super::Machine;
use super::flow::contract::{check_feed, conform};
use super::kernel::{
    Address, Admission, Beginning, Change, Hold, Instead, KeySource, Outcome, RUN, Shortage,
};
use super::message::{Action, Body, Ending, Message, Notice, Ticket};
use super::queue::Waiter;
use super::record::{Exit, Fact, LaneId};
use super::state::Course;
use crate::{CallFailure, CallResult, Cause, Contract, FaultKind, Result};

impl Machine {
    pub(super) fn receive(&mut self, Message { ticket, body }: Message) -> Result<()> {
        match (body, self.state.format.is_first()) {
            _ if !self.is_running(ticket) => Ok(()),
            (Body::Exit(exit), _) => self.exit(ticket.lane, exit, None),
            (Body::Change(address, change), false) => self.change(ticket, address, change),
            (Body::End(ending), false) => self.end(ticket.lane, *ending),
            (Body::Request(number, request), true) => self.v1_request(ticket, number, request),
            (Body::Abandon(slot), true) => self.v1_abandon(ticket, slot),
            _ => {
                let why = "its worker is of another release than the run's machine; upgrade both";
                self.exit(ticket.lane, Exit::Failed(FaultKind::Unavailable, why.into()), None)
            }
        }
    }

    fn change(&mut self, ticket: Ticket, address: Address, change: Change) -> Result<()> {
        let lane = ticket.lane;
        let change = match change {
            Change::Begun(operation) => return self.begin(Waiter { ticket, address, operation }),
            Change::Dropped => match self.take_waiter(ticket, address) {
                Some(call) if !self.state.kernel.allows(lane, address, &Change::Dropped) => {
                    Change::Unreserved(call.operation, Instead::Dropped)
                }
                _ => Change::Dropped,
            },
            Change::Withdrawn if self.take_waiter(ticket, address).is_some() => return Ok(()),
            Change::Expired => self.expiry(lane, address),
            change => change,
        };
        match change {
            _ if self.state.kernel.allows(lane, address, &change) => {
                self.record(Fact::Changed(lane, address, change))?;
            }
            // The node waits for a reply to these.
            Change::Returned(_) | Change::Rejected(_) => self.fail_orphan(ticket, address),
            _ => {}
        }
        Ok(())
    }

    fn take_waiter(&mut self, ticket: Ticket, address: Address) -> Option<Waiter> {
        let is_it = |waiter: &Waiter| (waiter.ticket, waiter.address) == (ticket, address);
        self.queue.take(is_it).or_else(|| self.forget_wants(is_it).pop())
    }

    pub(super) fn begin(&mut self, waiter: Waiter) -> Result<()> {
        let (ticket, lane, address) = (waiter.ticket, waiter.ticket.lane, waiter.address);
        match self.state.kernel.beginning(lane, address, &waiter.operation) {
            _ if self.state.lanes[lane].node().overrun => self.notify(ticket, address, None),
            Beginning::Record => {
                let is_due = waiter.operation.until.is_some_and(|until| until <= self.now);
                self.record(Fact::Changed(lane, address, Change::Begun(waiter.operation)))?;
                if is_due {
                    self.change(ticket, address, Change::Expired)?;
                }
            }
            Beginning::Admit => self.queue.push(RUN, waiter),
            Beginning::Instead(instead) => {
                self.record(Fact::Changed(
                    lane,
                    address,
                    Change::Unreserved(waiter.operation, instead),
                ))?;
            }
            Beginning::Doubt => self.record(Fact::Changed(lane, address, Change::Doubted))?,
            Beginning::Waiting => self.notify(ticket, address, None),
            Beginning::Orphan => self.fail_orphan(ticket, address),
            Beginning::Ignore => {}
        }
        Ok(())
    }

    /// Grants the waiting calls that fit, in order, and turns away those that never will.
    pub(super) fn admit(&mut self) -> Result<()> {
        let mut up_to = Some(usize::MAX);
        while let Some((line, waiter)) = up_to.and_then(|account| self.queue.first_up_to(account))
            && let Some(terms) = waiter.operation.terms()
        {
            let admission =
                self.state.kernel.admit(waiter.ticket.lane, waiter.operation.scope, terms);
            if admission == Admission::Queue(line)
                || admission == Admission::Grant && !self.fits_beside_wants(waiter)
            {
                up_to = line.checked_sub(1);
            } else if let Some(waiter) = self.queue.pop(line) {
                up_to = Some(line);
                self.carry_out(admission, waiter)?;
            }
        }
        Ok(())
    }

    pub(super) fn carry_out(&mut self, admission: Admission, waiter: Waiter) -> Result<()> {
        let (ticket, lane, address) = (waiter.ticket, waiter.ticket.lane, waiter.address);
        // While it queued, its scope may have closed or another call may have had its effect.
        let beginning = self.state.kernel.beginning(lane, address, &waiter.operation);
        match admission {
            _ if beginning != Beginning::Admit || self.state.lanes[lane].node().overrun => {
                self.begin(waiter)?
            }
            Admission::Queue(account) => self.queue.push(account, waiter),
            Admission::Hold(_) | Admission::Refuse(_) if waiter.operation.is_transient() => {
                let shortage =
                    self.state.kernel.shortage(lane, waiter.operation.scope, waiter.bound());
                self.turn_away(&waiter, shortage);
            }
            Admission::Hold(hold) => self.notify(ticket, address, Some(hold)),
            Admission::Refuse(why) => {
                let refused = Change::Unreserved(waiter.operation, Instead::Refused(why));
                self.record(Fact::Changed(lane, address, refused))?;
            }
            Admission::Grant if self.needs_hold(&waiter) => self.want_hold(waiter),
            Admission::Grant => self.reserve(waiter)?,
        }
        Ok(())
    }

    /// Reserves a call that fits, and lets its work begin.
    pub(super) fn reserve(&mut self, Waiter { ticket, address, operation }: Waiter) -> Result<()> {
        self.record(Fact::Changed(ticket.lane, address, Change::Begun(operation)))?;
        if let Some(key) = self.key_of(ticket.lane, address) {
            self.order(ticket, Action::Notice(address, Notice::Go(key)));
        }
        Ok(())
    }

    fn key_of(&self, lane: LaneId, address: Address) -> Option<String> {
        Some(match self.state.kernel.key_source(lane, address)? {
            KeySource::Given(name, key) => self.state.given_key(name, key),
            KeySource::Generation(count) => {
                self.state.idempotency_key(lane, format_args!("{address:?} {count}"), "")
            }
        })
    }

    /// Tells a node that a transient call is not to be made: for want of money, or else as the run is stopping.
    pub(super) fn turn_away(&mut self, waiter: &Waiter, shortage: Option<Shortage>) {
        let notice = shortage.map_or(Notice::Waiting(None), |it| Notice::Short(Box::new(it)));
        self.order(waiter.ticket, Action::Notice(waiter.address, notice));
    }

    /// A drain waits for the call around a transient one, so that must not wait for the drain.
    pub(super) fn turn_transient_calls_away(&mut self) {
        let is_it = |waiter: &Waiter| waiter.operation.is_transient();
        let mut waiters = self.forget_wants(is_it);
        waiters.extend(std::iter::from_fn(|| self.queue.take(is_it)));
        waiters.iter().for_each(|waiter| self.turn_away(waiter, None));
    }

    /// Tells a node that an operation waits for something outside it.
    fn notify(&mut self, ticket: Ticket, address: Address, hold: Option<Hold>) {
        self.order(ticket, Action::Notice(address, Notice::Waiting(hold)));
    }

    /// Fails an operation whose scope has closed. There is no scope left to record that in.
    fn fail_orphan(&mut self, ticket: Ticket, address: Address) {
        let failed = Outcome::Failed(CallFailure::orphaned());
        self.order(ticket, Action::Notice(address, Notice::Ended(0, failed)));
    }

    /// Ends the operations whose deadlines have come by this time, the earliest first.
    pub(super) fn expire(&mut self, time: Timestamp) -> Result<()> {
        while let Some((until, lane, address)) = self.state.kernel.next_deadline()
            && until <= time
            && !self.state.status.is_final()
        {
            self.now = self.now.max(until);
            self.record(Fact::Changed(lane, address, self.expiry(lane, address)))?;
        }
        Ok(())
    }

    /// A sleep must not time out a call that only a drain holds back, so it is left for the next driver.
    fn expiry(&self, lane: LaneId, address: Address) -> Change {
        let is_held_back = self.state.course == Course::Draining
            && self.state.kernel.is_sleep(lane, address)
            && self.waiters().any(|waiter| waiter.ticket.lane == lane);
        if is_held_back { Change::Withdrawn } else { Change::Expired }
    }

    fn end(&mut self, lane: LaneId, Ending { exit, hold, heard, blamed }: Ending) -> Result<()> {
        match &exit {
            Exit::Parked(_) | Exit::ParkedEarly(_) if self.state.kernel.has_news(lane, heard) => {
                self.record(Fact::Woken(lane))?;
            }
            // Changed code is no reason to try anything again.
            Exit::Failed(kind, _)
                if *kind != FaultKind::ChangedCall && self.state.stalls(lane, *kind) =>
            {
                for (address, change) in self.state.kernel.retry(lane, blamed) {
                    self.record(Fact::Changed(lane, address, change))?;
                }
            }
            _ => {}
        }
        self.exit(lane, exit, hold)
    }

    pub(super) fn exit(&mut self, lane: LaneId, exit: Exit, mut hold: Option<Hold>) -> Result<()> {
        self.queue.retain(|waiter| waiter.ticket.lane != lane);
        self.forget_wants(|waiter| waiter.ticket.lane == lane);
        // Calls in flight are charged before the output is recorded, so that its cost is whole.
        for address in self.state.kernel.in_flight(lane) {
            let (cost, result, ignored_key) = (None, CallResult::InDoubt, false);
            self.record(Fact::Changed(
                lane,
                address,
                Change::Settled { cost, result, ignored_key },
            ))?;
        }
        if self.state.format.is_first() {
            hold = self.v1_exit(lane, &exit)?;
        }
        let broken = |error: crate::Error| Exit::Failed(FaultKind::Contract, error.to_string());
        let exit = match (exit, hold) {
            _ if self.state.lanes[lane].node().overrun => Exit::Escalated(Cause::Overrun),
            (Exit::Parked(_) | Exit::ParkedEarly(_), Some(Hold::Slice)) => {
                Exit::Escalated(Cause::OutOfSlice)
            }
            (Exit::Parked(_), Some(Hold::Budget(bound))) => Exit::Parked(Some(bound)),
            (Exit::ParkedEarly(_), Some(Hold::Budget(bound))) => Exit::ParkedEarly(Some(bound)),
            (Exit::Returned(output), _) => {
                self.accept(lane, output).map_or_else(broken, Exit::Returned)
            }
            (Exit::Reopened { child, findings, note }, _) => (self.state.reopenable(lane, &child))
                .map_or_else(broken, |_| Exit::Reopened { child, findings, note }),
            (exit, _) => exit,
        };
        self.record(Fact::Exited(lane, exit))
    }

    fn accept(&mut self, lane: LaneId, output: Payload) -> Result<Payload> {
        let contract = self.state.stage(lane).contract();
        let output = conform(contract, output, self.state.lanes[lane].node().spend)
            .map_err(|error| error.within("its output"))?;
        if contract == Contract::Tasks {
            let (state, position) = (&self.state, self.state.lanes[lane].position);
            check_feed(state.chain(lane), Some(position), &output, state.task(lane))
                .map_err(|error| error.within("its output: not a valid Tasks"))?;
        }
        Ok(output)
    }
}
