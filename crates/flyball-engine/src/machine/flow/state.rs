//! The state of a run: the fold of its journal. Every change goes through [`State::apply`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Account, Budget, Fit, Payload, Spend, Task, Timestamp};

use super::lane::{Lane, Phase};
use crate::graph::Stage;
use crate::machine::questions::OpenQuestion;
use crate::machine::record::{Fact, LaneId, MAIN, Record, Signal};
use crate::{Contract, Error, Event, EventKind, FaultKind, Graph, Result, Status};

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) run: Arc<str>,
    pub(crate) created: Timestamp,
    pub(crate) graph: Graph,
    pub(crate) input: Payload,
    /// The input, where that is a task.
    pub(crate) root: Option<Task>,
    pub(crate) status: Status,
    pub(crate) budget: Budget,
    pub(crate) account: Account,
    pub(crate) forked_from: Option<Arc<str>>,

    pub(crate) lanes: Vec<Lane>,
    /// The latest children of each fan-out, by its position.
    pub(crate) children: BTreeMap<usize, Range<LaneId>>,
    /// Lanes that have begun sort first, so that a child keeps its slot from step to step.
    pub(crate) ready: BTreeSet<(bool, LaneId)>,
    pub(crate) running: BTreeSet<LaneId>,
    /// Running children that have a time limit, by the elapsed time at which it is reached.
    pub(crate) deadlines: BTreeSet<(Duration, LaneId)>,
    pub(crate) questions: BTreeMap<String, OpenQuestion>,
    /// How many questions have had each stem of an id.
    pub(crate) question_counts: HashMap<String, u32>,
    pub(crate) course: Course,

    /// The number of records applied.
    pub(crate) position: u64,
    starts: u64,
    pub(crate) signals: usize,
    pub(crate) now: Timestamp,
    pub(crate) elapsed: Duration,
    /// What the records applied so far have to tell, until the machine takes it.
    pub(crate) events: Vec<Event>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Course {
    Onward,
    /// A node reported an abort. The others may finish, and none starts.
    Draining,
    Cancelled,
}

impl State {
    pub(crate) fn new(first: &Record) -> Result<Self> {
        let Record(at, Fact::Created { run, graph, input, budget }) = first else {
            return Err(Error::corrupt("it does not begin with the run's creation"));
        };
        let mut state = Self {
            run: run.clone(),
            created: *at,
            graph: graph.clone(),
            input: input.clone(),
            root: (graph.0.input == Contract::Task).then(|| input.parse()).transpose()?,
            status: Status::Interrupted,
            budget: *budget,
            account: Account::default(),
            forked_from: None,
            lanes: vec![Lane::new(None, graph.chain(None).len())],
            children: BTreeMap::new(),
            ready: BTreeSet::new(),
            running: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            questions: BTreeMap::new(),
            question_counts: HashMap::new(),
            course: Course::Onward,
            position: 1,
            starts: 0,
            signals: 0,
            now: *at,
            elapsed: Duration::ZERO,
            events: Vec::new(),
        };
        state.enter(MAIN, 0)?;
        Ok(state)
    }

    /// Fails only for a record that the machine could not have made in this state.
    pub(crate) fn apply(&mut self, Record(at, fact): &Record) -> Result<()> {
        if !matches!(fact, Fact::Opened { .. } | Fact::Forked { .. }) {
            self.elapsed = self.elapsed_at(*at);
        }
        self.now = *at;
        self.position += 1;
        match fact {
            Fact::Created { .. } => return Err(Error::corrupt("the run is created twice")),
            Fact::Forked { run, graph, budget } => self.fork(run, graph, *budget)?,
            Fact::Opened { budget } => self.open(*budget)?,
            Fact::Started(lane) => self.start(*lane)?,
            Fact::Reserved { lane, slot, request, bound, payee } => {
                self.reserve(self.running(*lane)?, slot, request, *bound, payee.clone());
            }
            Fact::Settled { lane, slot, cost, result } => {
                self.settle(self.running(*lane)?, slot, *cost, result.clone());
            }
            Fact::Asked { lane, slot, prompt } => self.ask(self.running(*lane)?, slot, prompt),
            Fact::Refused { lane, slot, reason } => self.refuse(self.running(*lane)?, slot, reason),
            Fact::Withdrawn { lane, slot } => self.withdraw(self.running(*lane)?, slot),
            Fact::Doubted { lane, slot } => self.doubt(self.running(*lane)?, slot),
            Fact::Exited(lane, exit) => self.exit(self.running(*lane)?, exit)?,
            Fact::Signalled(signal) => self.signal(signal)?,
            Fact::Ticked => {}
            Fact::Stopped(status) => self.stop(*status),
        }
        Ok(())
    }

    fn running(&self, lane: LaneId) -> Result<LaneId> {
        let found = self.running.get(&lane).copied();
        found.ok_or_else(|| Error::corrupt("a record is about a node that is not running"))
    }

    fn open(&mut self, budget: Option<Budget>) -> Result<()> {
        let was_halted = self.status == Status::Escalated;
        self.cut_off_nodes();
        self.status = Status::Running;
        self.emit(MAIN, EventKind::Opened { budget: self.budget });
        if self.course == Course::Draining {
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
            self.questions.clear();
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
            lane.inherited += std::mem::take(&mut lane.account).spent();
            lane.elapsed = Duration::ZERO;
        }
        let from = std::mem::replace(&mut self.run, run.clone());
        self.forked_from = Some(from.clone());
        (self.graph, self.created, self.status) = (graph.clone(), self.now, Status::Interrupted);
        (self.account, self.elapsed, self.signals) = Default::default();
        self.emit(MAIN, EventKind::Forked { from });
        self.set_budget(budget);
        Ok(())
    }

    fn signal(&mut self, signal: &Signal) -> Result<()> {
        self.signals += 1;
        // A signal may have been sound when it was sent and be out of date now.
        if self.check(signal).is_ok() {
            match signal {
                Signal::Answer(question, answer) => self.answer(question, answer)?,
                Signal::Budget(budget) => self.set_budget(*budget),
                Signal::Cancel => self.course = Course::Cancelled,
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, signal: &Signal) -> Result<()> {
        if self.status.is_final() || self.course == Course::Cancelled {
            return Err(Error::invalid(format!("run `{}` is over, and cannot change", self.run)));
        }
        match signal {
            Signal::Answer(question, answer) => self.check_answer(question, answer),
            Signal::Budget(_) | Signal::Cancel => Ok(()),
        }
    }

    fn set_budget(&mut self, budget: Budget) {
        self.budget = budget;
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
        started.node().begin_execution();
        self.starts += 1;
        let (step, number) = (self.stage(lane).name.clone(), self.starts);
        self.emit(lane, EventKind::Started { step, attempt, number });
        Ok(())
    }

    /// The nodes that were running are gone, and their calls are in doubt.
    fn cut_off_nodes(&mut self) {
        while let Some(&lane) = self.running.first() {
            self.presume_open_calls(lane);
            self.set_phase(lane, Phase::Ready);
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
                self.course = Course::Draining;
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
        self.account.fit(&self.budget, self.graph.0.headroom, bound)
    }

    pub(crate) fn chain(&self, lane: LaneId) -> &[Stage] {
        self.graph.chain(self.lanes[lane].fan_out())
    }

    pub(crate) fn stage(&self, lane: LaneId) -> &Stage {
        &self.chain(lane)[self.lanes[lane].position]
    }

    pub(crate) fn emit(&mut self, lane: LaneId, kind: EventKind) {
        let child = self.lanes[lane].child.as_ref().map(|child| child.id.clone());
        self.events.push(Event { at: self.now, child, kind });
    }
}
