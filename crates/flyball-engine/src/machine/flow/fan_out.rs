//! Making a fan-out's children, ordering them by `after`, and ending and reopening them.

use std::sync::Arc;

use flyball_contracts::{Finding, Payload, Task};

use super::contract::child_tasks;
use super::gates::Objection;
use super::lane::{ChildOf, Lane, Phase};
use crate::graph::dependencies;
use crate::graph::{Rule, source_of};
use crate::machine::kernel::RUN;
use crate::machine::record::{LaneId, MAIN};
use crate::machine::state::State;
use crate::{ChildState, Error, EventKind, Result};

impl State {
    /// Makes the children of the fan-out that a chain is at.
    pub(crate) fn fan_out(&mut self, parent: LaneId) -> Result<()> {
        let fan_out = self.lanes[parent].position;
        let listed = self.output_before(parent, fan_out).unwrap_or(&self.input);
        let tasks: Vec<Task> = child_tasks(listed, self.stage(parent), self.task(parent))?;
        let after = dependencies(&tasks)?;
        let (first, steps) = (self.lanes.len(), self.stage(parent).children().len());
        let prefix = self.lanes[parent].child.as_ref().map(|child| format!("{}/", child.path));
        let lanes = first..first + tasks.len();

        let mut children: Vec<_> = (tasks.into_iter().zip(&after))
            .map(|(task, after)| ChildOf {
                path: [prefix.as_deref().unwrap_or_default(), task.id()].concat().into(),
                parent,
                task: Arc::new(task),
                fan_out,
                after: after.iter().map(|sibling| first + sibling).collect(),
                dependents: Vec::new(),
                note: None,
            })
            .collect();
        for (lane, after) in lanes.clone().zip(&after) {
            after.iter().for_each(|sibling| children[*sibling].dependents.push(lane));
        }
        let paths = children.iter().map(|child| child.path.clone()).collect();
        self.emit(parent, EventKind::FannedOut { children: paths });
        // The main chain's own spend is shown apart from that of its children.
        let outer = if parent == MAIN { RUN } else { self.lanes[parent].account };
        self.lanes.reserve(children.len());
        for child in children {
            let account = self.kernel.ledger.open(outer, child.task.budget());
            self.lanes.push(Lane::new(Some(child), steps, account));
        }
        self.lanes[parent].fan_outs.insert(fan_out, lanes.clone());
        self.lanes[parent].children.push(lanes.clone());

        if lanes.is_empty() {
            return self.advance(parent);
        }
        self.set_phase(parent, Phase::FannedOut(lanes.len()));
        for lane in lanes {
            if self.lanes[lane].phase == Phase::Blocked(0) {
                self.enter(lane, 0)?;
            }
        }
        Ok(())
    }

    /// Ends a chain. For a child, that starts or skips those that come after it.
    pub(crate) fn end(&mut self, lane: LaneId, state: ChildState) -> Result<()> {
        self.drop_node_run(lane);
        self.set_phase(lane, Phase::Ended(state));
        let mut ended = vec![lane];
        while let Some(lane) = ended.pop() {
            let Lane { child: Some(child), phase: Phase::Ended(state), .. } = &self.lanes[lane]
            else {
                continue;
            };
            let (task, parent) = (child.task.clone(), child.parent);
            let (dependents, state) = (child.dependents.clone(), state.clone());
            let succeeded = state == ChildState::Done;
            self.emit(lane, EventKind::Ended { state });
            for dependent in dependents {
                match self.lanes[dependent].phase {
                    Phase::Blocked(_) if !succeeded => {
                        self.set_phase(
                            dependent,
                            Phase::Ended(ChildState::Skipped(task.id().to_owned())),
                        );
                        ended.push(dependent);
                    }
                    Phase::Blocked(1) => self.enter(dependent, 0)?,
                    Phase::Blocked(left) => self.set_phase(dependent, Phase::Blocked(left - 1)),
                    _ => {}
                }
            }
            match self.lanes[parent].phase {
                Phase::FannedOut(1) => self.advance(parent)?,
                Phase::FannedOut(left) => self.set_phase(parent, Phase::FannedOut(left - 1)),
                _ => {}
            }
        }
        Ok(())
    }

    /// The fan-out and the lane of a child that the node of `lane` may reopen.
    pub(crate) fn reopenable(&self, lane: LaneId, id: &str) -> Result<(usize, LaneId)> {
        let Lane { position, fan_outs, .. } = &self.lanes[lane];
        let source = source_of(self.chain(lane), *position);
        let Some((&fan_out, lanes)) = source.and_then(|at| fan_outs.get_key_value(&at)) else {
            return Err(Error::invalid("only the step after a fan-out can reopen a child"));
        };
        let is_it = |lane: &Lane| {
            lane.child.as_ref().is_some_and(|child| child.task.id() == id)
                && lane.phase == Phase::Ended(ChildState::Done)
        };
        let found = lanes.clone().find(|lane| is_it(&self.lanes[*lane]));
        let refusal = || Error::invalid(format!("`{id}` is not a child that is done"));
        Ok((fan_out, found.ok_or_else(refusal)?))
    }

    /// Reopening counts as a block at the child's first gate that can send work back.
    pub(crate) fn reopen(
        &mut self,
        lane: LaneId,
        id: &str,
        findings: &[Finding],
        note: &Payload,
    ) -> Result<()> {
        let (fan_out, child) = self.reopenable(lane, id)?;
        let by = self.stage(lane).name.clone();
        self.drop_node_run(lane);
        self.lanes[lane].position = fan_out;
        self.set_phase(lane, Phase::FannedOut(1));

        let gate = self
            .chain(child)
            .iter()
            .position(|stage| stage.retry().is_some() && stage.rule() != Some(Rule::Advisory));
        let reopened = &mut self.lanes[child];
        reopened.position = gate.unwrap_or(0);
        reopened.findings.extend(findings.iter().cloned());
        if let Some(child) = &mut reopened.child {
            child.note = Some(note.clone());
        }
        self.emit(child, EventKind::Reopened { findings: findings.to_vec() });
        self.block(child, Objection { by, findings: findings.to_vec(), can_approve: false })
    }

    /// The output that the stage at `position` receives, unless that is the chain's own input.
    pub(crate) fn output_before(&self, lane: LaneId, position: usize) -> Option<&Payload> {
        self.lanes[lane].steps[source_of(self.chain(lane), position)?].output.as_ref()
    }
}
