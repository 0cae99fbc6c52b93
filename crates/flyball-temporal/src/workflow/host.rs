//! The machine, its journal and its sessions. This knows nothing of Temporal's API, and has no rule
//! of the loop: it only carries orders out and messages in.

use std::time::Duration;

use flyball_contracts::{Budget, Timestamp};
use flyball_engine::machine::{
    Bookkeeper, Charter, Encoder, Handover, Input, Machine, Message, Signal,
};
use flyball_engine::pools::protocol::Update;
use flyball_engine::{Result, Status};
use serde::{Deserialize, Serialize};

use super::session::{Session, Sessions};
use crate::chunk::Chunk;
use crate::replica::Replica;
use crate::stream::Outbox;
use crate::wire::{
    Assignment, Booking, Command, Delivery, Ending, Pace, Post, Receipt, Refusal, SMALL, SessionId,
};

/// What a workflow may inherit. With `MAX_TRAFFIC`, it keeps a history under Temporal's 50 MB.
const MAX_HELD: usize = 32 << 20;
const MAX_TRAFFIC: usize = 8 << 20;
/// Temporal allows 2,000 activities to be pending.
pub(super) const MAX_PENDING: usize = 1000;
/// The room for orders in all the activities that may be scheduled at once.
const ASSIGNMENT_ROOM: usize = 1 << 20;
/// A workflow does not renew its holds, so those of a call that takes longer count as spent until it ends.
const HOLDS_LAST: Duration = Duration::from_secs(10 * 60);

#[derive(Debug)]
pub(super) struct Host {
    pub(super) machine: Machine,
    encoder: Encoder,
    pub(super) journal: Outbox,
    pub(super) checksum: crc32fast::Hasher,
    pub(super) carried: CarriedState,
    now: Timestamp,
    /// The updates, endings and ticks that this workflow has taken, and the bytes of their payloads.
    /// Those that it sends are counted before they are packed, which a replay might do otherwise.
    pub(super) steps: u32,
    traffic: usize,
}

/// State carried across continue-as-new, besides the machine's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CarriedState {
    pace: Pace,
    pub(super) sessions: Sessions,
    pub(super) obstacle: Option<String>,
    /// Whether any worker has taken a node of the run.
    has_begun: bool,
    /// Only a run in a pool has books.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    books: Option<Bookkeeper>,
    /// No node starts until a worker has found the run's pools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    awaits_pools: bool,
}

/// All that a successor needs besides the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Live {
    handover: Handover,
    #[serde(rename = "desk")]
    carried: CarriedState,
}

impl Host {
    pub(super) fn new(
        charter: Charter,
        budget: Option<Budget>,
        pace: Pace,
        now: Timestamp,
    ) -> Result<Self> {
        let machine = Machine::create(charter, budget, now)?;
        let mut books = Some(Bookkeeper::new(&machine, 1)).filter(Bookkeeper::is_pooled);
        books.iter_mut().for_each(Bookkeeper::ask);
        let (sessions, awaits_pools) = (Sessions::new(now), books.is_some());
        let carried =
            CarriedState { pace, sessions, obstacle: None, has_begun: false, books, awaits_pools };
        let (encoder, journal, checksum) = Default::default();
        let mut host =
            Self { machine, encoder, journal, checksum, carried, now, steps: 0, traffic: 0 };
        host.handle(Input::Open(None)).map(|()| host)
    }

    pub(super) fn succeed(
        replica: Replica,
        journal: Outbox,
        Live { handover, mut carried }: Live,
        now: Timestamp,
    ) -> Result<Self> {
        let checksum = replica.checksum.clone();
        let (mut machine, encoder) = replica.into_parts()?;
        machine.take_over(handover)?;
        carried.sessions.recall_unclaimed();
        Ok(Self { machine, encoder, journal, checksum, carried, now, steps: 0, traffic: 0 })
    }

    pub(super) fn live(&self) -> Live {
        Live { handover: self.machine.hand_over(), carried: self.carried.clone() }
    }

    pub(super) fn is_due_to_continue(&self) -> bool {
        let is_long = self.steps >= self.carried.pace.rollover || self.traffic >= MAX_TRAFFIC;
        is_long && self.journal.len() <= MAX_HELD
    }

    /// Begins one more step, at this time.
    pub(super) fn at(&mut self, now: Timestamp) -> &mut Self {
        self.now = self.now.max(now);
        self.steps += 1;
        self
    }

    pub(super) fn handle(&mut self, input: Input) -> Result<()> {
        let mut commands = self.machine.handle(self.now, input)?;
        self.carried.books.iter_mut().for_each(|books| books.follow(&mut commands));
        if !commands.records.is_empty() {
            let entry = self.encoder.encode(&commands.records)?;
            self.checksum.update(entry.as_bytes());
            self.journal.push(&entry);
        }
        commands.orders.iter().try_for_each(|order| self.carried.sessions.send(order))?;
        self.carried.sessions.retain(|ticket| self.machine.is_running(ticket));
        self.check_size()
    }

    /// Takes the firing of the workflow's timer. A run that waited for a deadline goes on.
    pub(super) fn tick(&mut self) -> Result<()> {
        let reopening = self.machine.reopening().filter(|_| self.machine.is_due(self.now));
        [Input::Tick].into_iter().chain(reopening).try_for_each(|input| self.handle(input))
    }

    /// Whether the pools know all, and hold nothing for the run.
    pub(super) fn is_settled(&self) -> bool {
        self.carried.books.as_ref().is_none_or(Bookkeeper::is_settled)
    }

    /// What the pools have to be told, if anything. Call it only once the last update is answered.
    pub(super) fn next_update(&mut self) -> Option<Update> {
        let (books, is_at_rest) = (self.carried.books.as_mut()?, self.machine.is_at_rest());
        let is_due = books.has_news() || books.has_wants() || is_at_rest && !books.is_settled();
        is_due.then(|| books.update((!is_at_rest).then_some(HOLDS_LAST)))
    }

    /// Takes the pools' answer. A run whose pools do not exist as it starts is not kept.
    pub(super) fn booked(&mut self, booking: Booking) -> Result<Option<Refusal>> {
        let Some(books) = &mut self.carried.books else { return Ok(None) };
        let is_first = std::mem::take(&mut self.carried.awaits_pools);
        let inputs = match booking {
            Ok(grants) => books.answered(grants),
            Err(message) if is_first => {
                return Ok(Some(Refusal { message, step: None, lacks_pool: true }));
            }
            Err(why) => {
                books.withdraw_wants();
                books.ask();
                self.carried.obstacle = Some(why);
                vec![Input::Drain]
            }
        };
        inputs.into_iter().try_for_each(|input| self.handle(input)).map(|()| None)
    }

    fn check_size(&mut self) -> Result<()> {
        let held = self.journal.len() + self.carried.sessions.size() + self.machine.waiting_bytes();
        if self.machine.is_at_rest() || held <= MAX_HELD {
            return Ok(());
        }
        self.carried.obstacle = Some(too_large());
        self.handle(Input::Interrupt)
    }

    /// The inner error is for whoever sent the command.
    pub(super) fn obey(&mut self, command: Command) -> Result<Result<(), String>> {
        let is_cancel = matches!(command, Command::Signal(Signal::Cancel));
        if self.journal.len() > MAX_HELD && !is_cancel {
            return Ok(Err(too_large()));
        }
        // An answer that comes after its deadline is refused, even if the timer has yet to fire.
        if self.machine.is_due(self.now) {
            self.tick()?;
        }
        let status = self.machine.status();
        let inputs = match command {
            Command::Interrupt => vec![Input::Interrupt],
            Command::Resume(budget) if status == Status::Running => {
                budget.map(|budget| Input::Signal(Signal::Budget(budget))).into_iter().collect()
            }
            Command::Resume(budget) => vec![Input::Open(budget)],
            Command::Signal(signal) => {
                if let Err(refusal) = self.machine.check(&signal) {
                    return Ok(Err(refusal.to_string()));
                }
                // The workers are always there, so the run goes on as it would under a live driver.
                [Input::Signal(signal)].into_iter().chain(self.machine.reopening()).collect()
            }
        };
        self.carried.obstacle = None;
        inputs.into_iter().try_for_each(|input| self.handle(input)).map(Ok)
    }

    /// `None` if the session is over, or is once its messages are taken.
    pub(super) fn exchange(
        &mut self,
        Post { receipt, messages }: Post,
    ) -> Result<Option<Delivery>> {
        self.hear(&receipt.session, messages)?;
        let Some(session) = self.carried.sessions.get_mut(&receipt.session) else {
            return Ok(None);
        };
        session.orders.acknowledge(receipt.received);
        let orders = session.orders.next(SMALL);
        self.traffic += session.orders.len().min(SMALL);
        Ok(Some(Delivery { received: session.messages.received(), orders }))
    }

    pub(super) fn has_mail(&self, receipt: &Receipt) -> Option<bool> {
        Some(self.carried.sessions.get(&receipt.session)?.orders.has_more_than(receipt.received))
    }

    fn hear(&mut self, id: &SessionId, chunk: Chunk) -> Result<()> {
        self.traffic += chunk.size();
        let Some(session) = self.carried.sessions.get_mut(id) else { return Ok(()) };
        (session.is_claimed, self.carried.has_begun) = (true, true);
        let messages = session.messages.accept_json::<Message>(chunk);
        let messages = messages
            .unwrap_or_else(|error| vec![Message::unavailable(id.ticket, error.to_string())]);
        messages.into_iter().try_for_each(|message| self.handle(Input::Message(message)))?;
        self.check_size()
    }

    /// Takes the end of a session's activity, which has none if it timed out. A run that the first
    /// worker refuses is not kept, so its refusal is returned.
    pub(super) fn conclude(
        &mut self,
        id: &SessionId,
        ending: Option<Ending>,
    ) -> Result<Option<Refusal>> {
        let mut last_word = Message::lost(id.ticket);
        match ending {
            Some(Ending::Said(chunk)) => self.hear(id, chunk)?,
            Some(Ending::Refused(refusal)) if !self.carried.has_begun => return Ok(Some(refusal)),
            Some(Ending::Refused(refusal)) => {
                last_word = Message::unavailable(id.ticket, refusal.message);
            }
            None => {}
        }
        self.handle(Input::Message(last_word)).map(|()| None)
    }

    /// The sessions that need an activity, each with its input and its title.
    pub(super) fn assign(
        &mut self,
        has_one: impl Fn(&SessionId) -> bool,
        most: usize,
    ) -> Vec<(Assignment, String)> {
        let at_once = self.machine.charter().graph().parallel().min(MAX_PENDING);
        let (room, carried) = ((ASSIGNMENT_ROOM / at_once).min(SMALL), &self.carried);
        let assign = |session: &Session| {
            self.traffic += session.orders.len().min(room);
            let assignment = Assignment {
                session: session.id.clone(),
                created: carried.sessions.created,
                heartbeat: carried.pace.heartbeat,
                orders: (!session.is_claimed).then(|| session.orders.next(room)),
            };
            (assignment, session.title())
        };
        let needy = carried.sessions.iter().filter(|it| !carried.awaits_pools && !has_one(&it.id));
        needy.take(most).map(assign).collect()
    }
}

fn too_large() -> String {
    format!(
        "the run has been stopped, because its requests, results and outputs are over the {} MiB \
         that a run on Temporal can hold; store large values elsewhere and pass references to them, \
         or split the work into several runs",
        MAX_HELD >> 20
    )
}
