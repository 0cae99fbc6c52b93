//! The pure machine, for those who write a driver of their own.
//!
//! A [`Machine`] has no clock, randomness, I/O or async. A driver gives it an [`Input`] and the
//! time, and gets [`Commands`]. It must then do three things, in this order:
//!
//! 1. store the records durably, after all earlier ones;
//! 2. pass the orders to [`Workers`];
//! 3. if the machine [is at rest](Machine::is_at_rest), drop the workers and stop.
//!
//! Workers may be on other computers: the [`Charter`], each [`Order`] and each [`Message`] are
//! serializable, and a [`Ticket`] says which execution they belong to. Those forms hold within
//! one release. The JSON of a [`Record`] is read by every later release too.
//!
//! ```
//! use flyball_contracts::Timestamp;
//! use flyball_engine::machine::{Input, Machine, Workers};
//! use flyball_engine::{Graph, Nodes, SystemClock, ok};
//!
//! # #[tokio::main] async fn main() -> flyball_engine::Result<()> {
//! let graph = Graph::builder().step("double").build()?;
//! let nodes = Nodes::new().add("double", async |_, n: u32| ok(2 * n));
//! let now = Timestamp::default();
//! let mut machine = Machine::new("sum", &graph, &21, None, now)?;
//! let clock = std::sync::Arc::new(SystemClock::new());
//! let mut workers = Workers::new(machine.charter(), &nodes, clock)?;
//! let (mut journal, mut input) = (Vec::new(), Input::Open(None));
//! loop {
//!     let commands = machine.handle(now, input)?;
//!     journal.extend(commands.records);
//!     if machine.is_at_rest() {
//!         break;
//!     }
//!     commands.orders.into_iter().for_each(|order| workers.obey(order));
//!     input = Input::Message(workers.next().await);
//! }
//! assert_eq!(Machine::restore(journal)?.report().output::<u32>()?, 42);
//! # Ok(()) }
//! ```

mod bookkeeper;
mod charter;
mod dry_run;
mod flow;
mod handover;
mod holds;
pub(crate) mod kernel;
pub(crate) mod message;
pub(crate) mod on_change;
mod queue;
pub(crate) mod record;
mod requests;
pub(crate) mod state;
pub(crate) mod v1;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use bookkeeper::{Bookkeeper, Note};
pub use charter::Charter;
use charter::check_id;
use flow::lane::Phase;
use flyball_contracts::{Budget, Task, Timestamp};
use flyball_pools::protocol::Grant;
pub use handover::Handover;
use holds::Holds;
use kernel::Hold;
use message::{Action, Notice};
pub use message::{Message, Order, Ticket};
use queue::Queue;
use record::{Exit, Fact, LaneId};
pub use record::{Record, Signal};
use serde::{Deserialize, Serialize};
use state::{Course, State};

pub use crate::journal::{Decoder, Encoder};
pub use crate::node::Workers;
use crate::report::MAX_CRASHES;
pub use crate::report::Tags;
use crate::{Cause, Contract, Error, ErrorKind, Event, Graph, Report, Result, Status, Summary};

/// Under a time limit, running time is recorded at least this often, so a crash forgets no more.
const TICK: Duration = Duration::from_secs(10);

/// The rules of a run, as a function from an input to the next commands.
#[derive(Debug)]
pub struct Machine {
    pub(crate) state: State,
    commands: Commands,
    now: Timestamp,
    /// These concern live nodes only, so none is in the journal.
    queue: Queue,
    holds: Holds,
    v1_queue: VecDeque<v1::Waiter>,
    v1_holds: BTreeMap<LaneId, Hold>,
}

/// Something that a driver tells the machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Input {
    /// This driver takes the run up, perhaps with a new budget. Send it once, before any message.
    Open(Option<Budget>),
    /// A node has spoken.
    Message(Message),
    /// A change from outside. Send each signal once, in order; [`Machine::signals`] counts them.
    Signal(Signal),
    /// The machine's [deadline](Machine::deadline) has come, or the time to [wake](Machine::wake_at).
    Tick,
    /// Stop now, in a way that a resume can go on from.
    Interrupt,
    /// Like `Interrupt`, but first let the calls in flight finish. No other is made.
    Drain,
    /// The pools' answer to the want of this number.
    #[doc(hidden)]
    Pool(u64, Grant),
}

/// What the machine wants done.
#[derive(Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Commands {
    /// To be stored, before any order is obeyed.
    pub records: Vec<Record>,
    /// For the workers.
    pub orders: Vec<Order>,
    /// For whoever watches.
    pub events: Vec<Event>,
    /// For the run's [`Bookkeeper`], once the records are stored.
    #[doc(hidden)]
    pub notes: Vec<Note>,
}

impl Commands {
    pub(crate) fn append(&mut self, mut later: Self) {
        self.records.append(&mut later.records);
        self.orders.append(&mut later.orders);
        self.events.append(&mut later.events);
        self.notes.append(&mut later.notes);
    }
}

impl Machine {
    /// A new run. Its first record comes with the first commands.
    ///
    /// Without a budget it takes its input's, if that is a task. Fails if the input breaks the
    /// graph's contract, or unless the id has 1 to 200 characters and no control character.
    pub fn new(
        id: &str,
        graph: &Graph,
        input: &(impl Serialize + ?Sized),
        budget: Option<Budget>,
        now: Timestamp,
    ) -> Result<Self> {
        Self::create(Charter::new(id, graph, input, Tags::default())?, budget, now)
    }

    /// A new run, under the rules of its charter's format.
    #[doc(hidden)]
    pub fn create(charter: Charter, budget: Option<Budget>, now: Timestamp) -> Result<Self> {
        let Charter { run, graph, input, format, tags, .. } = charter;
        let budget = match budget {
            Some(budget) => budget,
            None if graph.0.input == Contract::Task => input.parse::<Task>()?.budget(),
            None => Budget::new(),
        };
        let first = Record(now, Fact::Created { run, graph, input, budget, format, tags });
        let mut machine = Self::from_state(State::new(&first)?);
        machine.commands.records.push(first);
        Ok(machine)
    }

    /// The run that these records tell of. It needs no executor.
    pub fn restore(records: impl IntoIterator<Item = Record>) -> Result<Self> {
        Self::fold(records.into_iter().map(Ok), |_, _| ())
    }

    /// `observe` gets each record after the first, with the events that it gave rise to.
    pub(crate) fn fold(
        mut records: impl Iterator<Item = Result<Record>>,
        mut observe: impl FnMut(&Record, &[Event]),
    ) -> Result<Self> {
        let first = records.next().unwrap_or_else(|| Err(Error::corrupt("it is empty")))?;
        let mut machine =
            Self::from_state(State::new(&first).map_err(|error| match error.kind() {
                ErrorKind::NewerFormat => error,
                _ => Error::corrupt(error),
            })?);
        for record in records {
            let record = record?;
            observe(&record, &machine.follow(&record)?);
        }
        Ok(machine)
    }

    /// Takes the next record of a run that another machine drives, and returns what it tells of.
    pub fn follow(&mut self, record: &Record) -> Result<Vec<Event>> {
        let state = &mut self.state;
        state.notices.clear();
        let applied = state.apply(record);
        applied.map_err(|error| Error::corrupt(format!("record {}: {error}", state.position)))?;
        self.now = state.now;
        Ok(std::mem::take(&mut state.events))
    }

    pub(crate) fn from_state(state: State) -> Self {
        let (commands, queue, holds, v1_queue, v1_holds) = Default::default();
        Self { now: state.now, state, commands, queue, holds, v1_queue, v1_holds }
    }

    /// Takes one input. It fails only if the machine's own invariants are broken; drop it then.
    pub fn handle(&mut self, now: Timestamp, input: Input) -> Result<Commands> {
        self.now = now;
        match input {
            _ if self.state.status.is_final() => {}
            Input::Open(budget) => {
                (self.queue, self.v1_queue, self.v1_holds) = Default::default();
                self.forget_wants(|_| true);
                self.record(Fact::Opened {
                    budget: budget.filter(|new| *new != self.state.budget()),
                })?;
                self.expire(now)?;
            }
            Input::Signal(signal) => self.signal(signal)?,
            Input::Tick if self.is_at_rest() => self.expire(now)?,
            Input::Pool(number, grant) => self.take_grant(number, grant)?,
            _ if self.is_at_rest() => {}
            // It lets nothing start, and must not stop the run before the next overrun is heard of.
            Input::Message(message) if message.is_overrun() => {
                return self.receive(message).map(|()| self.take_commands());
            }
            Input::Message(message) => self.receive(message)?,
            Input::Tick => self.record(Fact::Ticked).and_then(|()| self.expire(now))?,
            Input::Interrupt => self.record(Fact::Stopped(Status::Interrupted))?,
            Input::Drain => self.record(Fact::Draining)?,
        }
        if !self.is_at_rest() {
            self.proceed()?;
        }
        Ok(self.take_commands())
    }

    fn take_commands(&mut self) -> Commands {
        self.commands.events.append(&mut self.state.events);
        std::mem::take(&mut self.commands)
    }

    /// What a driver that stays with a run sends after a signal or a tick, if the run had stopped to
    /// wait. Ask before you send that signal or tick.
    pub fn reopening(&self) -> Option<Input> {
        self.state.is_waiting().then_some(Input::Open(None))
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // What expired before the signal was sent comes first, however late the two are taken.
        match signal {
            Signal::Answered { at, .. } | Signal::Event { at, .. } => {
                self.expire(at.unwrap_or(self.now))?
            }
            Signal::Answer(..) => self.expire(self.now)?,
            Signal::Budget(_) | Signal::Cancel | Signal::Parallel(_) | Signal::Overrides(_) => {}
        }
        if self.state.format.is_first()
            && let Some(open) =
                signal.as_answer().and_then(|it| self.state.kernel.questions.get(it.0))
        {
            self.order_lane(open.node, Action::Notify);
        }
        self.record(Fact::Signalled(signal))?;
        if self.state.course == Course::Cancelled && !self.state.status.is_final() {
            self.record(Fact::Stopped(Status::Cancelled))?;
        }
        Ok(())
    }

    /// Starts all that can start, or stops the run if nothing can.
    fn proceed(&mut self) -> Result<()> {
        let elapsed = self.state.elapsed_at(self.now);
        while let Some(&(_, lane)) = self.state.deadlines.first().filter(|(at, _)| *at <= elapsed) {
            self.order_lane(lane, Action::Abort);
            self.exit(lane, Exit::Escalated(Cause::OutOfTime), None)?;
        }
        let has_work = !self.state.running.is_empty() || self.next_to_start().is_some();
        if !has_work {
            return self.record(Fact::Stopped(self.state.resting_status()));
        }
        if self.state.budget().time().is_some_and(|limit| elapsed >= limit) {
            return self.record(Fact::Stopped(Status::OutOfBudget));
        }
        if self.state.course == Course::Draining {
            self.turn_transient_calls_away();
            return match self.state.kernel.ledger.calls_in_flight() {
                0 => self.record(Fact::Stopped(Status::Interrupted)),
                _ => Ok(()),
            };
        }
        self.admit()?;
        self.v1_admit()?;
        while let Some(lane) = self.next_to_start() {
            self.record(Fact::Started(lane))?;
            self.order_lane(lane, Action::Start(Box::new(self.state.job(lane))));
        }
        Ok(())
    }

    fn next_to_start(&self) -> Option<LaneId> {
        let state = &self.state;
        let has_room =
            state.course == Course::Onward && state.running.len() < state.graph.0.parallel;
        state.ready.first().filter(|_| has_room).map(|(_, lane)| *lane)
    }

    fn record(&mut self, fact: Fact) -> Result<()> {
        let record = Record(self.now, fact);
        self.state.notices.clear();
        self.state.apply(&record)?;
        self.commands.records.push(record);
        let mut notices = std::mem::take(&mut self.state.notices);
        for (lane, address, notice) in notices.drain(..) {
            // After an overrun the node is given nothing more to build on.
            let has_overrun = self.state.lanes[lane].node.as_ref().is_some_and(|node| node.overrun);
            let notice = if has_overrun { Notice::Waiting(None) } else { notice };
            self.order_lane(lane, Action::Notice(address, notice));
        }
        self.state.notices = notices;
        Ok(())
    }

    fn order(&mut self, ticket: Ticket, action: Action) {
        self.commands.orders.push(Order { ticket, action });
    }

    fn order_lane(&mut self, lane: LaneId, action: Action) {
        if let Phase::Running { serial, .. } = self.state.lanes[lane].phase {
            self.order(Ticket { lane, serial }, action);
        }
    }

    /// When the driver must send [`Input::Tick`], if nothing has happened by then.
    pub fn deadline(&self) -> Option<Timestamp> {
        let state = &self.state;
        let child_limit = state.deadlines.first().map(|(at, _)| *at);
        let limit = state.budget().time().into_iter().chain(child_limit).min();
        let tick = limit.map(|limit| state.now + limit.saturating_sub(state.elapsed).min(TICK));
        let timer = state.kernel.next_deadline().map(|(until, ..)| until);
        tick.into_iter().chain(timer).min().filter(|_| !self.is_at_rest())
    }

    /// When a run that waits can go on even if nobody answers.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.state.wake_at()
    }

    /// Whether a deadline or a pool's next period has come by this time, and the run has not taken it.
    #[doc(hidden)]
    pub fn is_due(&self, now: Timestamp) -> bool {
        !self.state.status.is_final()
            && (self.state.kernel.next_deadline().is_some_and(|it| it.0 <= now)
                || self.wake_at().is_some_and(|at| at <= now))
    }

    /// The run's id, graph and input.
    pub fn charter(&self) -> Charter {
        let State { run, root, graph, input, format, tags, .. } = &self.state;
        let root_id = root.as_ref().map_or_else(|| run.clone(), |root| root.id().into());
        let (run, graph, input, tags) = (run.clone(), graph.clone(), input.clone(), tags.clone());
        Charter { run, root_id, graph, input, format: *format, tags }
    }

    /// Whether the run needs no driver now.
    pub fn is_at_rest(&self) -> bool {
        self.state.status != Status::Running
    }

    /// Whether the machine still listens to this execution.
    pub fn is_running(&self, ticket: Ticket) -> bool {
        let phase = self.state.lanes.get(ticket.lane).map(|lane| &lane.phase);
        matches!(phase, Some(Phase::Running { serial, .. }) if *serial == ticket.serial)
    }

    /// Says why a signal would be ignored, so that its sender can be told. Send [`Input::Tick`] first if
    /// a deadline has passed.
    pub fn check(&self, signal: &Signal) -> Result<()> {
        self.state.check(signal)
    }

    /// How many signals the run has taken.
    pub fn signals(&self) -> usize {
        self.state.signals
    }

    /// The run as it stands.
    pub fn report(&self) -> Report {
        self.state.report()
    }

    /// How the run stands.
    pub fn status(&self) -> Status {
        self.state.status
    }

    /// The run in brief, which costs less than a report.
    pub fn summary(&self) -> Summary {
        self.state.summary()
    }

    /// Makes this the history of a new run, and returns the record that says so.
    pub(crate) fn fork(
        &mut self,
        id: &str,
        graph: Graph,
        budget: Budget,
        now: Timestamp,
    ) -> Result<Record> {
        check_id(id)?;
        let record = Record(now, Fact::Forked { run: id.into(), graph, budget });
        self.state.apply(&record).map(|()| record)
    }

    /// Takes signals without starting anything, for a reader or a driver that has yet to open.
    /// A run that was left running is shown as interrupted unless `is_driven`.
    pub(crate) fn catch_up(&mut self, signals: Vec<Signal>, is_driven: bool) -> Result<Commands> {
        if !is_driven && !self.is_at_rest() {
            self.record(Fact::Stopped(Status::Interrupted))?;
        }
        for signal in signals {
            self.signal(signal)?;
        }
        Ok(self.take_commands())
    }

    /// Shows a reader the deadlines that the next driver will find to have passed.
    pub(crate) fn catch_up_with(&mut self, now: Timestamp) -> Result<Commands> {
        self.expire(now).map(|()| self.take_commands())
    }

    /// Counts the death of the driver before, and sets the run aside if that was one too many.
    pub(crate) fn count_crash(&mut self) -> Result<Commands> {
        self.record(Fact::Crashed)?;
        if self.state.crashes >= MAX_CRASHES {
            self.record(Fact::Stopped(Status::Error))?;
        }
        Ok(self.take_commands())
    }

    /// Leaves a run that is new or interrupted for a later driver.
    pub(crate) fn enqueue(&mut self) -> Result<Commands> {
        self.record(Fact::Stopped(Status::Queued)).map(|()| self.take_commands())
    }
}
