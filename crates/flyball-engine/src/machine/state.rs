//! The state of a run: the fold of its journal. Every change goes through [`State::apply`].

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Budget, Fingerprint, Fit, Payload, Spend, Task, Timestamp};
use flyball_pools::Refusal;
use serde::{Deserialize, Serialize};

use super::flow::lane::{Lane, Phase};
use super::kernel::{Address, Change, Kernel, Ledger, Output, RUN};
use super::message::Notice;
use super::record::{Fact, Format, LaneId, MAIN, Record, Signal};
use crate::graph::{Stage, some};
use crate::report::Tags;
use crate::{
    CallResult, Charge, Contract, Error, ErrorKind, Event, EventKind, FaultKind, Graph, Result,
    Status,
};

/// Its JSON is a snapshot, so a change to any part of it must raise `snapshot::LAYOUT`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) run: Arc<str>,
    pub(crate) format: Format,
    pub(crate) tags: Tags,
    pub(crate) created: Timestamp,
    pub(crate) graph: Graph,
    pub(crate) input: Payload,
    #[serde(default, deserialize_with = "some", skip_serializing_if = "Option::is_none")]
    pub(crate) overrides: Option<Payload>,
    /// The input, where that is a task.
    pub(crate) root: Option<Task>,
    pub(crate) status: Status,
    pub(crate) forked_from: Option<Arc<str>>,

    pub(crate) kernel: Kernel,
    pub(crate) lanes: Vec<Lane>,
    /// Lanes that have begun sort first, so that a child keeps its slot from step to step.
    pub(crate) ready: BTreeSet<(bool, LaneId)>,
    pub(crate) running: BTreeSet<LaneId>,
    /// Running children that have a time limit, by the elapsed time at which it is reached.
    pub(crate) deadlines: BTreeSet<(Duration, LaneId)>,
    pub(crate) course: Course,
    /// The smallest call that a pool has refused since the run was last opened.
    pub(crate) refusal: Option<Box<Refusal>>,
    /// Whether a reader has found that this pool now has room for it.
    #[serde(skip)]
    pub(crate) is_refusal_over: bool,
    /// How many of its drivers have died in a row, with no call returned and no step finished.
    pub(crate) crashes: u32,
    /// The position of the last record that the pools have to hear of, or 0.
    pub(crate) last_charge: u64,

    /// The number of records applied.
    pub(crate) position: u64,
    starts: u64,
    pub(crate) signals: usize,
    pub(crate) now: Timestamp,
    pub(crate) elapsed: Duration,
    /// What the records applied so far have to tell, until the machine takes it.
    #[serde(skip)]
    pub(crate) events: Vec<Event>,
    /// Like `events`, but for the nodes that are running.
    #[serde(skip)]
    pub(crate) notices: Vec<(LaneId, Address, Notice)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Course {
    Onward,
    /// A node reported an abort. The others may finish, and none starts.
    Aborting,
    /// The calls in flight may finish. No other is reserved, and no node starts.
    Draining,
    Cancelled,
}

impl State {
    pub(crate) fn new(first: &Record) -> Result<Self> {
        let Record(at, Fact::Created { run, graph, input, budget, format, tags }) = first else {
            return Err(Error::corrupt("it does not begin with the run's creation"));
        };
        let mut kernel = Kernel::new(Ledger::new(*budget, graph.0.headroom));
        kernel.ledger.is_pooled = !tags.pools.is_empty();
        let main = Lane::new(None, graph.0.stages.len(), kernel.ledger.open(RUN, Budget::new()));
        let mut state = Self {
            run: run.clone(),
            format: format.check()?,
            tags: tags.clone(),
            created: *at,
            graph: graph.clone(),
            input: input.clone(),
            overrides: None,
            root: (graph.0.input == Contract::Task).then(|| input.parse()).transpose()?,
            status: Status::Interrupted,
            forked_from: None,
            kernel,
            lanes: vec![main],
            ready: BTreeSet::new(),
            running: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            course: Course::Onward,
            refusal: None,
            is_refusal_over: false,
            crashes: 0,
            last_charge: 0,
            position: 1,
            starts: 0,
            signals: 0,
            now: *at,
            elapsed: Duration::ZERO,
            events: Vec::new(),
            notices: Vec::new(),
        };
        state.enter(MAIN, 0)?;
        Ok(state)
    }

    /// Fails only for a record that the machine could not have made in this state.
    pub(crate) fn apply(&mut self, Record(at, fact): &Record) -> Result<()> {
        if !matches!(fact, Fact::Opened { .. } | Fact::Forked { .. }) {
            self.elapsed = self.elapsed_at(*at);
        }
        (self.now, self.kernel.now) = (*at, *at);
        self.position += 1;
        match fact {
            Fact::Created { .. } => return Err(Error::corrupt("the run is created twice")),
            Fact::Forked { run, graph, budget } => self.fork(run, graph, *budget)?,
            Fact::Opened { budget } => self.open(*budget)?,
            Fact::Started(lane) => self.start(*lane)?,
            // A deadline comes whether or not its node is running.
            Fact::Changed(lane, address, change @ Change::Expired) => {
                self.kernel.apply(*lane, *address, change)?;
            }
            Fact::Changed(lane, address, change) => {
                self.kernel.apply(self.running(*lane)?, *address, change)?;
            }
            Fact::Woken(lane) => self.wake(self.running(*lane)?),
            Fact::Exited(lane, exit) => self.exit(self.running(*lane)?, exit)?,
            Fact::Signalled(signal) => self.signal(signal)?,
            Fact::Ticked => {}
            Fact::Draining => self.course = Course::Draining,
            Fact::PoolEmpty(refusal) => self.refusal = Some(refusal.clone()),
            Fact::Crashed => self.crashes += 1,
            Fact::Stopped(status) => self.stop(*status),
            _ if !self.format.is_first() => {
                return Err(Error::corrupt("a record is of another format"));
            }
            Fact::Reserved { lane, slot, request, bound, payee } => {
                self.v1_reserve(self.running(*lane)?, slot, request, *bound, payee.clone());
            }
            Fact::Settled { lane, slot, cost, result } => {
                self.v1_settle(self.running(*lane)?, slot, *cost, result.clone());
            }
            Fact::Asked { lane, slot, prompt } => self.v1_ask(self.running(*lane)?, slot, prompt),
            Fact::Refused { lane, slot, reason } => {
                self.v1_refuse(self.running(*lane)?, slot, reason)
            }
            Fact::Withdrawn { lane, slot } => self.v1_withdraw(self.running(*lane)?, slot),
            Fact::Doubted { lane, slot } => self.v1_doubt(self.running(*lane)?, slot),
        }
        self.hear_kernel();
        Ok(())
    }

    /// Acts on what the kernel has to tell.
    pub(crate) fn hear_kernel(&mut self) {
        let mut outputs = std::mem::take(&mut self.kernel.outputs);
        for (lane, output) in outputs.drain(..) {
            match (output, &self.lanes[lane].phase) {
                (Output::Event(kind), _) => self.emit(lane, kind),
                (Output::Waiting(address), _) => {
                    self.notices.push((lane, address, Notice::Waiting(None)))
                }
                (Output::Ended(address, turn, outcome), phase) => {
                    if matches!(phase, Phase::Parked(_)) {
                        self.wake(lane);
                    }
                    self.notices.push((lane, address, Notice::Ended(turn, outcome)));
                }
                (Output::Rerun, _) => self.wake(lane),
            }
        }
        // The list keeps its room for the next record.
        self.kernel.outputs = outputs;
    }

    fn running(&self, lane: LaneId) -> Result<LaneId> {
        let found = self.running.get(&lane).copied();
        found.ok_or_else(|| Error::corrupt("a record is about a node that is not running"))
    }

    fn open(&mut self, budget: Option<Budget>) -> Result<()> {
        let was_halted = self.status == Status::Escalated;
        self.cut_off_nodes();
        // Only a crash leaves a run interrupted with a count that should go on.
        if self.status != Status::Interrupted {
            self.crashes = 0;
        }
        (self.status, self.refusal) = (Status::Running, None);
        self.emit(MAIN, EventKind::Opened { budget: self.budget() });
        if self.course != Course::Cancelled {
            self.course = Course::Onward;
        }
        if let Some(budget) = budget {
            self.set_budget(budget);
        }
        for lane in 0..self.lanes.len() {
            match &self.lanes[lane].phase {
                // A call that was held back may have a lower bound in this driver's program.
                Phase::Stalled(_) | Phase::Parked(Some(_)) => self.set_phase(lane, Phase::Ready),
                Phase::Halted(escalation) if was_halted => self.go_on_from(escalation.cause)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn stop(&mut self, status: Status) {
        self.cut_off_nodes();
        if status.is_final() {
            self.kernel.questions.close_all();
        }
        self.status = status;
        self.emit(MAIN, EventKind::Stopped { status });
    }

    fn fork(&mut self, run: &Arc<str>, graph: &Graph, budget: Budget) -> Result<()> {
        if !self.graph.has_same_steps(graph) {
            return Err(Error::invalid("a fork may change a graph's settings, but not its steps"));
        }
        self.cut_off_nodes();
        for lane in &mut self.lanes {
            lane.inherited += self.kernel.ledger.account(lane.account).spent();
            lane.elapsed = Duration::ZERO;
        }
        let from = std::mem::replace(&mut self.run, run.clone());
        self.forked_from = Some(from.clone());
        (self.graph, self.created, self.status) = (graph.clone(), self.now, Status::Interrupted);
        (self.elapsed, self.signals, self.crashes, self.last_charge) = Default::default();
        self.kernel.ledger.clear();
        self.kernel.ledger.headroom = graph.0.headroom;
        self.emit(MAIN, EventKind::Forked { from });
        self.set_budget(budget);
        Ok(())
    }

    fn signal(&mut self, signal: &Signal) -> Result<()> {
        self.signals += 1;
        // A signal may have been sound when it was sent and be out of date now.
        match signal {
            _ if self.check(signal).is_err() => {}
            Signal::Answer(question, answer) => self.answer(question, answer, None)?,
            Signal::Answered { question, answer, by, at } => {
                let before = self.events.len();
                self.answer(question, answer, by.as_deref())?;
                self.hear_kernel();
                // An answer may have been given hours before a driver takes it.
                let mut events = self.events[before..].iter_mut();
                if let Some(event) = events.find(|it| matches!(it.kind, EventKind::Answered { .. }))
                {
                    event.at = at.unwrap_or(event.at);
                }
            }
            Signal::Event { name, id, payload, .. } => self.kernel.post(name, id, payload),
            Signal::Budget(budget) => self.set_budget(*budget),
            Signal::Parallel(count) => {
                Arc::make_mut(&mut self.graph.0).parallel = count.get();
                self.emit(MAIN, EventKind::ParallelSet { parallel: count.get() });
            }
            Signal::Overrides(overrides) => {
                self.overrides = Some(overrides.clone());
                self.emit(MAIN, EventKind::OverridesSet { overrides: overrides.clone() });
            }
            Signal::Cancel => self.course = Course::Cancelled,
        }
        Ok(())
    }

    pub(crate) fn check(&self, signal: &Signal) -> Result<()> {
        let (run, answer) = (&self.run, signal.as_answer());
        match (signal, answer) {
            // Its sender may be trying again after the first has done its work.
            (Signal::Event { name, id, .. }, _) if self.kernel.has_seen(name, id) => Ok(()),
            _ if self.status.is_final() || self.course == Course::Cancelled => {
                let kind =
                    answer.map_or(ErrorKind::InvalidInput, |it| self.kind_of_late_answer(it.0));
                Err(Error::new(kind, format!("run `{run}` is over, and cannot change")))
            }
            (_, Some((question, answer, _))) => self.check_answer(question, answer),
            (Signal::Event { .. }, _) if self.format.is_first() => Err(Error::invalid(format!(
                "run `{run}` was started by a release that had no events, so it takes none"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn budget(&self) -> Budget {
        self.kernel.ledger.budget(RUN)
    }

    fn set_budget(&mut self, budget: Budget) {
        self.kernel.ledger.set_budget(RUN, budget);
        self.emit(MAIN, EventKind::BudgetSet { budget });
        for lane in 0..self.lanes.len() {
            match self.lanes[lane].phase {
                Phase::Parked(Some(bound)) if self.run_fit(bound) == Fit::Never => {}
                Phase::Parked(Some(_)) | Phase::Running { .. } => self.wake(lane),
                _ => {}
            }
        }
    }

    /// Lets a node know that what it waited for may have come.
    pub(crate) fn wake(&mut self, lane: LaneId) {
        match self.lanes[lane].phase {
            Phase::Parked(_) => self.set_phase(lane, Phase::Ready),
            Phase::Running { .. } => self.lanes[lane].node().has_news = true,
            _ => {}
        }
    }

    fn start(&mut self, lane: LaneId) -> Result<()> {
        if self.lanes.get(lane).is_none_or(|lane| lane.phase != Phase::Ready) {
            return Err(Error::corrupt("a node starts out of turn"));
        }
        self.set_phase(lane, Phase::Running { serial: self.position, since: self.elapsed });
        let started = &mut self.lanes[lane];
        let progress = &mut started.steps[started.position];
        progress.visits += u32::from(started.node.is_none());
        let attempt = progress.visits;
        started.node().has_news = false;
        let (account, child) = (started.account, started.child.as_ref());
        match self.format.is_first() {
            true => self.v1(lane).begin_execution(),
            false => self.kernel.open(lane, account, child.map(|child| child.path.clone())),
        }
        self.starts += 1;
        let (step, number) = (self.stage(lane).name.clone(), self.starts);
        self.emit(lane, EventKind::Started { step, attempt, number });
        Ok(())
    }

    /// The nodes that were running are gone, and their calls are in doubt.
    fn cut_off_nodes(&mut self) {
        while let Some(&lane) = self.running.first() {
            self.cut_off(lane);
            self.set_phase(lane, Phase::Ready);
        }
    }

    pub(crate) fn cut_off(&mut self, lane: LaneId) {
        self.kernel.cut_off(lane);
        self.hear_kernel();
        for slot in self.v1_open_calls(lane) {
            self.v1_settle(lane, &slot, None, CallResult::InDoubt);
        }
    }

    /// Also keeps the indexes of ready and running lanes true.
    pub(crate) fn set_phase(&mut self, id: LaneId, phase: Phase) {
        let lane = &mut self.lanes[id];
        let is_new = lane.steps.iter().all(|step| step.visits == 0);
        let time_left = |lane: &Lane| Some(lane.slice().time()?.saturating_sub(lane.elapsed));
        match lane.phase {
            Phase::Ready => _ = self.ready.remove(&(is_new, id)),
            Phase::Running { since, .. } => {
                self.running.remove(&id);
                if let Some(left) = time_left(lane) {
                    self.deadlines.remove(&(since + left, id));
                }
                lane.elapsed += self.elapsed - since;
            }
            _ => {}
        }
        match &phase {
            Phase::Ready => _ = self.ready.insert((is_new, id)),
            Phase::Running { since, .. } => {
                self.running.insert(id);
                self.deadlines.extend(time_left(lane).map(|left| (*since + left, id)));
            }
            Phase::Stalled(fault)
                if fault.kind == FaultKind::Aborted && self.course == Course::Onward =>
            {
                self.course = Course::Aborting;
            }
            _ => {}
        }
        lane.phase = phase;
    }

    pub(crate) fn elapsed_at(&self, now: Timestamp) -> Duration {
        match self.status {
            Status::Running => self.elapsed + now.since(self.now),
            _ => self.elapsed,
        }
    }

    pub(crate) fn run_fit(&self, bound: Spend) -> Fit {
        self.kernel.ledger.fit(RUN, bound)
    }

    pub(crate) fn chain(&self, lane: LaneId) -> &[Stage] {
        match &self.lanes[lane].child {
            Some(child) => self.chain(child.parent)[child.fan_out].children(),
            None => &self.graph.0.stages,
        }
    }

    /// The task of a chain: a child's, or the run's own if its input is one.
    pub(crate) fn task(&self, lane: LaneId) -> Option<&Task> {
        self.lanes[lane].child.as_ref().map(|child| &*child.task).or(self.root.as_ref())
    }

    /// Unique to the run, the node run and the call; the time tells a run from a deleted namesake.
    pub(crate) fn idempotency_key(
        &self,
        id: LaneId,
        call: fmt::Arguments<'_>,
        name: &str,
    ) -> String {
        let (lane, run, created) = (&self.lanes[id], &self.run, self.created.as_millis());
        let (position, visit) = (lane.position, lane.steps[lane.position].visits);
        Fingerprint::of(format!("{created} {id} {position} {visit} {call} {run}\n{name}"))
            .to_string()
    }

    /// The idempotency key of a call that has a key of its own. It is the same anywhere in the run.
    pub(crate) fn given_key(&self, name: &str, key: &str) -> String {
        let (run, created) = (&self.run, self.created.as_millis());
        Fingerprint::of(format!("{created} {run}\n{} {name}{key}", name.len())).to_string()
    }

    pub(crate) fn stage(&self, lane: LaneId) -> &Stage {
        &self.chain(lane)[self.lanes[lane].position]
    }

    pub(crate) fn emit(&mut self, lane: LaneId, kind: EventKind) {
        if let EventKind::Settled { cost, charge, result, .. } = &kind {
            let node = self.lanes[lane].node();
            node.spend += *cost;
            node.overrun |= *charge == Charge::Overrun;
            if matches!(result, CallResult::Returned(_)) {
                node.losses = 0;
            }
        }
        if kind.is_progress() {
            self.crashes = 0;
        }
        if kind.is_charge() {
            self.last_charge = self.position;
        }
        let child = self.lanes[lane].child.as_ref().map(|child| child.path.clone());
        self.events.push(Event { at: self.now, position: self.position, child, kind });
    }
}
