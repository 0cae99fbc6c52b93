//! What the state looks like from outside: to a node, in a report and in a listing.

use flyball_contracts::{Fit, Outcome, Payload, Spend};

use super::lane::Phase;
use super::state::{Course, State};
use crate::graph::source_of;
use crate::machine::message::{Job, JobInput};
use crate::machine::record::{LaneId, MAIN};
use crate::report::Outputs;
use crate::{Child, ChildState, Contract, Report, Shortfall, Status, Summary};

impl State {
    pub(crate) fn job(&self, id: LaneId) -> Job {
        let lane = &self.lanes[id];
        let source = source_of(self.chain(id), lane.position);
        let children = source.filter(|_| id == MAIN).and_then(|at| self.children.get(&at));
        let input = match (children, self.output_before(id, lane.position), &lane.child) {
            (Some(lanes), ..) => JobInput::Children(self.view_children(lanes.clone())),
            (_, Some(output), _) => JobInput::Value(output.clone()),
            (_, None, Some(child)) => JobInput::Task(child.task.clone()),
            (_, None, None) => JobInput::Value(self.input.clone()),
        };
        let mut outputs = self.outputs(id, |_| true);
        if id != MAIN {
            // The list of all tasks would make each child's job as large as the whole fan-out.
            outputs.0.extend(self.outputs(MAIN, |contract| contract != Contract::Tasks).0);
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

    fn view_child(&self, id: LaneId) -> Option<Child> {
        let lane = &self.lanes[id];
        let state = match &lane.phase {
            Phase::Running { .. } => ChildState::Running,
            Phase::Parked(Some(_)) => ChildState::OutOfBudget,
            Phase::Parked(None) | Phase::Asking => ChildState::Waiting,
            Phase::Stalled(fault) => ChildState::Stalled(fault.clone()),
            Phase::Ended(state) => state.clone(),
            _ => ChildState::Pending,
        };
        let first = self.chain(id).iter().position(|stage| !stage.skipped)?;
        let was_held_back = state == ChildState::OutOfBudget
            && lane.position == first
            && lane.node.as_ref().is_some_and(|node| node.calls.is_empty());
        Some(Child {
            task: lane.child.as_ref()?.task.clone(),
            state,
            step: self.chain(id).get(lane.position).map(|stage| stage.name.clone()),
            outputs: self.outputs(id, |_| true),
            iteration: lane.iteration(),
            attempts: lane.steps[first].visits - u32::from(was_held_back),
            findings: lane.findings.iter().cloned().collect(),
            spend: lane.account.spent(),
            presumed: lane.account.presumed(),
            inherited: lane.inherited,
        })
    }

    /// How a run stands in which nothing is running and nothing can start.
    pub(crate) fn resting_status(&self) -> Status {
        let any = |test: fn(&Phase) -> bool| self.lanes.iter().any(|lane| test(&lane.phase));
        match self.lanes[MAIN].phase {
            Phase::Ended(ChildState::Done) => Status::Completed,
            Phase::Ended(_) => Status::GaveUp,
            Phase::Halted(_) => Status::Escalated,
            _ if self.course == Course::Draining => Status::Interrupted,
            _ if any(|phase| matches!(phase, Phase::Stalled(_))) => Status::Error,
            _ if any(|phase| matches!(phase, Phase::Parked(Some(_)))) => Status::OutOfBudget,
            _ => Status::Waiting,
        }
    }

    fn shortfall(&self) -> Option<Shortfall> {
        if let Some(limit) = self.budget.time().filter(|limit| self.elapsed >= *limit) {
            return (!self.status.is_final()).then_some(Shortfall::Time(limit));
        }
        let bound = self.lanes.iter().find_map(|lane| match lane.phase {
            Phase::Parked(Some(bound)) if self.run_fit(bound) == Fit::Never => Some(bound),
            _ => None,
        })?;
        let spent = self.account.spent();
        Some(Shortfall::Spend {
            reserve: self.graph.0.headroom.reserve(&self.budget, bound),
            usd_left: self.budget.usd().map(|limit| limit.saturating_sub(spent.usd())),
            tokens_left: self.budget.tokens().map(|limit| limit.saturating_sub(spent.tokens())),
        })
    }

    fn output(&self) -> Option<Payload> {
        let last = || self.output_before(MAIN, self.chain(MAIN).len()).cloned().unwrap_or_default();
        (self.status == Status::Completed).then(last)
    }

    pub(crate) fn report(&self) -> Report {
        let main = &self.lanes[MAIN];
        let mut questions: Vec<_> = self.questions.values().collect();
        questions.sort_by_key(|open| open.lane);
        Report {
            id: self.run.clone(),
            status: self.status,
            graph: self.graph.clone(),
            input: self.input.clone(),
            output: self.output(),
            outputs: self.outputs(MAIN, |_| true),
            step: self.chain(MAIN).get(main.position).map(|stage| stage.name.clone()),
            iteration: main.iteration(),
            findings: main.findings.iter().cloned().collect(),
            children: self.view_children(0..self.lanes.len()),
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
            budget: self.budget,
            account: self.account,
            main_spend: main.account.spent(),
            inherited: self.lanes.iter().map(|lane| lane.inherited).sum::<Spend>(),
            forked_from: self.forked_from.clone(),
            created: self.created,
            elapsed: self.elapsed,
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        let outcome = self.output().and_then(|output| output.parse::<Outcome>().ok());
        Summary {
            status: self.status,
            created: self.created,
            budget: self.budget,
            spend: self.account.spent(),
            reserved: self.account.reserved(),
            outcome: outcome.as_ref().map(Outcome::status),
        }
    }
}
