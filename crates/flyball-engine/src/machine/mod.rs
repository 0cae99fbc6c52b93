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

mod charter;
mod flow;
mod handover;
mod ledger;
pub(crate) mod message;
mod questions;
pub(crate) mod record;
mod requests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use charter::Charter;
use flow::contract;
use flow::lane::Phase;
use flow::state::{Course, State};
use flyball_contracts::{Budget, Payload, Spend, Task, Timestamp};
pub use handover::Handover;
use message::Action;
pub use message::{Message, Order, Ticket};
use record::{Exit, Fact, LaneId};
pub use record::{Record, Signal};
use requests::{Hold, Waiter};
use serde::{Deserialize, Serialize};

pub use crate::journal::{Decoder, Encoder};
pub use crate::node::Workers;
use crate::{Cause, Contract, Error, Event, Graph, Report, Result, Status, Summary};

/// Under a time limit, running time is recorded at least this often, so a crash forgets no more.
const TICK: Duration = Duration::from_secs(10);

/// The rules of a run, as a function from an input to the next commands.
#[derive(Debug)]
pub struct Machine {
    state: State,
    commands: Commands,
    now: Timestamp,
    /// This and `holds` concern live nodes only, so neither is in the journal.
    queue: VecDeque<Waiter>,
    holds: BTreeMap<LaneId, Hold>,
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
    /// The machine's [deadline](Machine::deadline) has come.
    Tick,
    /// Stop now, in a way that a resume can go on from.
    Interrupt,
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
        check_id(id)?;
        let checked = || {
            let input = contract::conform(graph.0.input, Payload::canonical(input)?, Spend::ZERO)?;
            contract::check_feed(graph, None, &input, None).map(|()| input)
        };
        let input = checked().map_err(|error| error.within("the run's input"))?;
        let budget = match budget {
            Some(budget) => budget,
            None if graph.0.input == Contract::Task => input.parse::<Task>()?.budget(),
            None => Budget::new(),
        };
        let first =
            Record(now, Fact::Created { run: id.into(), graph: graph.clone(), input, budget });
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
        let mut machine = Self::from_state(State::new(&first).map_err(Error::corrupt)?);
        for record in records {
            let record = record?;
            observe(&record, &machine.follow(&record)?);
        }
        Ok(machine)
    }

    /// Takes the next record of a run that another machine drives, and returns what it tells of.
    pub fn follow(&mut self, record: &Record) -> Result<Vec<Event>> {
        let state = &mut self.state;
        let applied = state.apply(record);
        applied.map_err(|error| Error::corrupt(format!("record {}: {error}", state.position)))?;
        self.now = state.now;
        Ok(std::mem::take(&mut state.events))
    }

    fn from_state(state: State) -> Self {
        let (queue, holds) = Default::default();
        Self { now: state.now, state, commands: Commands::default(), queue, holds }
    }

    /// Takes one input. It fails only if the machine's own invariants are broken; drop it then.
    pub fn handle(&mut self, now: Timestamp, input: Input) -> Result<Commands> {
        self.now = now;
        match input {
            _ if self.state.status.is_final() => {}
            Input::Open(budget) => {
                (self.queue, self.holds) = Default::default();
                self.record(Fact::Opened {
                    budget: budget.filter(|new| *new != self.state.budget),
                })?;
            }
            Input::Signal(signal) => self.signal(signal)?,
            _ if self.is_at_rest() => {}
            Input::Message(message) => self.receive(message)?,
            Input::Tick => self.record(Fact::Ticked)?,
            Input::Interrupt => self.record(Fact::Stopped(Status::Interrupted))?,
        }
        if !self.is_at_rest() {
            self.proceed()?;
        }
        self.commands.events.append(&mut self.state.events);
        Ok(std::mem::take(&mut self.commands))
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Signal::Answer(question, _) = &signal
            && let Some(open) = self.state.questions.get(question)
        {
            self.order_lane(open.lane, Action::Notify);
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
            self.exit(lane, Exit::Escalated(Cause::OutOfTime))?;
        }
        let has_work = !self.state.running.is_empty() || self.next_to_start().is_some();
        if !has_work {
            return self.record(Fact::Stopped(self.state.resting_status()));
        }
        if self.state.budget.time().is_some_and(|limit| elapsed >= limit) {
            return self.record(Fact::Stopped(Status::OutOfBudget));
        }
        self.admit()?;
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
        self.state.apply(&record)?;
        self.commands.records.push(record);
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
        let limit = state.budget.time().into_iter().chain(child_limit).min()?;
        (!self.is_at_rest()).then(|| state.now + limit.saturating_sub(state.elapsed).min(TICK))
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

    /// Says why a signal would be ignored, so that its sender can be told.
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
        self.commands.events.append(&mut self.state.events);
        Ok(std::mem::take(&mut self.commands))
    }
}

fn check_id(id: &str) -> Result<()> {
    if !(1..=200).contains(&id.chars().count()) || id.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{id:?} cannot be a run's id; use 1 to 200 characters, and no control character"
        )));
    }
    Ok(())
}
