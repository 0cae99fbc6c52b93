//! What the state looks like from outside: to a node, in a report and in a listing.

use flyball_contracts::{Fit, Outcome, Payload, Spend, Timestamp};
use flyball_pools::Refusal;

use super::flow::lane::{Lane, Phase};
use super::kernel::RUN;
use super::message::{Job, JobInput};
use super::record::{LaneId, MAIN};
use super::state::{Course, State};
use crate::graph::source_of;
use crate::report::{MAX_CRASHES, Outputs};
use crate::{Child, ChildState, Contract, Report, Shortfall, Status, Summary};

impl State {
    pub(crate) fn job(&self, id: LaneId) -> Job {
        let lane = &self.lanes[id];
        let source = source_of(self.chain(id), lane.position);
        let children = source.and_then(|at| lane.fan_outs.get(&at));
        let input = match (children, self.output_before(id, lane.position), &lane.child) {
            (Some(lanes), ..) => JobInput::Children(self.view_children(lanes.clone())),
            (_, Some(output), _) => JobInput::Value(output.clone()),
            (_, None, Some(child)) => JobInput::Task(child.task.clone()),
            (_, None, None) => JobInput::Value(self.input.clone()),
        };
        let mut outputs = self.outputs(id, |_| true);
        for outer in std::iter::successors(lane.parent(), |outer| self.lanes[*outer].parent()) {
            // The list of all tasks would make each child's job as large as the whole fan-out.
            outputs.0.extend(self.outputs(outer, |contract| contract != Contract::Tasks).0);
        }
        let child = lane.child.as_ref();
        Job {
            step: self.stage(id).name.clone(),
            input,
            outputs,
            findings: lane.findings.iter().cloned().collect(),
            attempt: lane.steps[lane.position].visits,
            iteration: lane.iteration(),
            main_iteration: self.lanes[MAIN].iteration(),
            task: child.map(|child| child.task.clone()),
            after: self.view_children(child.iter().flat_map(|child| child.after.iter().copied())),
            note: child.and_then(|child| child.note.clone()),
            overrides: self.overrides.clone(),
            history: self.kernel.history(id),
        }
    }

    fn outputs(&self, lane: LaneId, wanted: impl Fn(Contract) -> bool) -> Outputs {
        let steps = self.chain(lane).iter().zip(&self.lanes[lane].steps);
        let steps = steps.filter(|(stage, _)| wanted(stage.contract()));
        Outputs(
            steps
                .filter_map(|(stage, at)| Some((stage.name.clone(), at.output.clone()?)))
                .collect(),
        )
    }

    fn view_children(&self, lanes: impl Iterator<Item = LaneId>) -> Vec<Child> {
        lanes.filter_map(|lane| self.view_child(lane)).collect()
    }

    fn children_of(&self, id: LaneId) -> Vec<Child> {
        self.view_children(self.lanes[id].children.iter().cloned().flatten())
    }

    fn view_child(&self, id: LaneId) -> Option<Child> {
        let (lane, children) = (&self.lanes[id], self.children_of(id));
        let account = self.kernel.ledger.account(lane.account);
        let state = match &lane.phase {
            Phase::Running { .. } => ChildState::Running,
            Phase::FannedOut(_) => busiest(&children),
            Phase::Parked(Some(_)) => ChildState::OutOfBudget,
            Phase::Parked(None) | Phase::Asking => ChildState::Waiting,
            Phase::Stalled(fault) => ChildState::Stalled(fault.clone()),
            Phase::Ended(state) => state.clone(),
            _ => ChildState::Pending,
        };
        let first = self.chain(id).iter().position(|stage| !stage.skipped)?;
        let was_held_back = state == ChildState::OutOfBudget
            && lane.position == first
            && !self.kernel.has_called(id)
            && lane.node.as_ref().is_some_and(|it| it.v1.iter().all(|v1| v1.calls.is_empty()));
        Some(Child {
            task: lane.child.as_ref()?.task.clone(),
            state,
            step: self.chain(id).get(lane.position).map(|stage| stage.name.clone()),
            outputs: self.outputs(id, |_| true),
            iteration: lane.iteration(),
            attempts: lane.steps[first].visits - u32::from(was_held_back),
            findings: lane.findings.iter().cloned().collect(),
            spend: account.spent(),
            presumed: account.presumed(),
            inherited: lane.inherited,
            children,
        })
    }

    /// How a run stands in which nothing is running and nothing can start.
    pub(crate) fn resting_status(&self) -> Status {
        let any = |test: fn(&Phase) -> bool| self.lanes.iter().any(|lane| test(&lane.phase));
        match self.lanes[MAIN].phase {
            Phase::Ended(ChildState::Done) => Status::Completed,
            Phase::Ended(_) => Status::GaveUp,
            Phase::Halted(_) => Status::Escalated,
            _ if matches!(self.course, Course::Aborting | Course::Draining) => Status::Interrupted,
            _ if any(|phase| matches!(phase, Phase::Stalled(_))) => Status::Error,
            _ if any(|phase| matches!(phase, Phase::Parked(Some(_)))) => Status::OutOfBudget,
            _ => Status::Waiting,
        }
    }

    fn shortfall(&self) -> Option<Shortfall> {
        if let Some(limit) = self.budget().time().filter(|limit| self.elapsed >= *limit) {
            return (!self.status.is_final()).then_some(Shortfall::Time(limit));
        }
        let bound = self.lanes.iter().find_map(|lane| match lane.phase {
            Phase::Parked(Some(bound)) if self.run_fit(bound) == Fit::Never => Some(bound),
            _ => None,
        });
        let own = bound.map(|bound| self.kernel.shortfall(RUN, bound));
        own.or(self.empty_pool().map(|_| Shortfall::Pool))
    }

    /// The pool that the run rests for, if it does.
    pub(crate) fn empty_pool(&self) -> Option<&Refusal> {
        self.refusal.as_deref().filter(|_| self.status == Status::OutOfBudget)
    }

    pub(crate) fn is_crash_looping(&self) -> bool {
        self.status == Status::Error && self.crashes >= MAX_CRASHES
    }

    /// Whether the run rests only for want of an answer, an event, a deadline or a larger budget.
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.status, Status::Waiting | Status::OutOfBudget)
    }

    pub(crate) fn is_ready(&self) -> bool {
        let has_time = || self.budget().time().is_none_or(|limit| self.elapsed < limit);
        match self.status {
            Status::Queued | Status::Interrupted => true,
            _ if !self.is_waiting() => false,
            _ if self.is_refusal_over => has_time(),
            _ if self.ready.is_empty() => self.resting_status().is_final(),
            _ => has_time(),
        }
    }

    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        self.timer().into_iter().chain(self.empty_pool().and_then(Refusal::renews_at)).min()
    }

    fn timer(&self) -> Option<Timestamp> {
        self.kernel.next_deadline().filter(|_| self.is_waiting()).map(|(until, ..)| until)
    }

    fn output(&self) -> Option<Payload> {
        let last = || self.output_before(MAIN, self.chain(MAIN).len()).cloned().unwrap_or_default();
        (self.status == Status::Completed).then(last)
    }

    pub(crate) fn report(&self) -> Report {
        let main = &self.lanes[MAIN];
        let mut questions: Vec<_> = self.kernel.questions.iter().collect();
        questions.sort_by_key(|open| open.node);
        let outermost = self.lanes.iter().filter(|lane| lane.parent().is_none_or(|it| it == MAIN));
        let was_parked_early = |lane: &Lane| {
            matches!(lane.phase, Phase::Parked(_)) && lane.node.iter().any(|it| it.was_parked_early)
        };
        Report {
            id: self.run.clone(),
            status: self.status,
            graph: self.graph.clone(),
            input: self.input.clone(),
            overrides: self.overrides.clone(),
            output: self.output(),
            outputs: self.outputs(MAIN, |_| true),
            step: self.chain(MAIN).get(main.position).map(|stage| stage.name.clone()),
            iteration: main.iteration(),
            findings: main.findings.iter().cloned().collect(),
            children: self.children_of(MAIN),
            questions: questions.into_iter().map(|open| open.question.clone()).collect(),
            fault: self.lanes.iter().find_map(|lane| match &lane.phase {
                Phase::Stalled(fault) => Some(fault.clone()),
                _ => None,
            }),
            escalation: match &main.phase {
                Phase::Halted(why) | Phase::Ended(ChildState::Escalated(why)) => Some(why.clone()),
                _ => None,
            },
            shortfall: self.shortfall(),
            empty_pool: self.empty_pool().cloned(),
            is_crash_looping: self.is_crash_looping(),
            budget: self.budget(),
            account: self.kernel.ledger.account(RUN),
            main_spend: self.kernel.ledger.account(main.account).spent(),
            inherited: outermost.map(|lane| lane.inherited).sum::<Spend>(),
            forked_from: self.forked_from.clone(),
            created: self.created,
            elapsed: self.elapsed,
            tags: self.tags.clone(),
            is_ready: self.is_ready(),
            wake_at: self.wake_at(),
            unrecorded_wait: (self.lanes.iter().position(was_parked_early))
                .map(|lane| self.stage(lane).name.clone()),
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        let outcome = self.output().and_then(|output| output.parse::<Outcome>().ok());
        Summary {
            status: self.status,
            created: self.created,
            budget: self.budget(),
            spend: self.kernel.ledger.account(RUN).spent(),
            reserved: self.kernel.ledger.account(RUN).reserved(),
            outcome: outcome.as_ref().map(Outcome::status),
            tags: self.tags.clone(),
            timer: self.timer(),
            empty_pool: self.empty_pool().cloned().map(Box::new),
            crashes: self.crashes,
            signals: (!self.format.is_first()).then_some(self.signals),
            is_ready: false,
        }
    }
}

/// How a child stands that waits for its own children.
fn busiest(children: &[Child]) -> ChildState {
    let rank = |state: &&ChildState| match state {
        ChildState::Running => Some(4),
        ChildState::Stalled(_) => Some(3),
        ChildState::OutOfBudget => Some(2),
        ChildState::Waiting => Some(1),
        _ => None,
    };
    let states = children.iter().map(Child::state).filter(|state| rank(state).is_some());
    states.max_by_key(rank).cloned().unwrap_or(ChildState::Pending)
}
