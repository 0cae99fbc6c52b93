//! Scripted nodes. What one does follows from the seed and from where it is, so that it does the
//! same when it runs again; what the provider does to it is left to chance.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering;

use fastrand::Rng;
use flyball_contracts::{Budget, Ruling, Task};
use flyball_engine::{BoxError, Child, Context, Contract, Nodes};
use serde_json::{Value, json};

use super::interpreter::{Execution, Place};
use super::plan::budget;
use super::program;
use super::world::World;

/// From this attempt on, gates pass and nothing is reopened, so that every run can end.
const LAST_HARD_ATTEMPT: u32 = 3;

/// `process` is `None` for a check of new code.
pub(super) fn all(world: &World, process: Option<u32>, is_new_code: bool) -> Nodes<'_> {
    let nodes = world.plan.graph.steps().fold(Nodes::new(), |nodes, step| {
        nodes.add(step, move |cx, input| {
            let (had_bug, unconfirmed) = Default::default();
            Execution { world, process, is_new_code, had_bug, unconfirmed }.node(cx, input)
        })
    });
    if world.plan.has_pure_nodes { nodes.pure() } else { nodes }
}

impl Execution<'_> {
    async fn node(self, cx: Context, input: Value) -> Result<Value, BoxError> {
        let id = format!("{}/{}/{}", cx.task_id(), cx.step(), cx.attempt());
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.world.plan.seed, &id));
        let random = &mut Rng::with_seed(hash);
        // A task's payload lists its own budget and those of the children that it is in.
        let limits: Vec<(String, Budget)> =
            cx.child().map(Task::payload).transpose()?.unwrap_or_default();
        let place = Place {
            cx: cx.clone(),
            limits: limits.clone().into(),
            trace: String::new(),
            is_unordered: false,
        };
        let ran = self.run(&program::generate(random, id), place).await;
        self.world.state().has_failed |= ran.is_err();
        // A branch that a bug ends leaves its records out, which rightly stops the calls beside it.
        if self.had_bug.load(Ordering::Relaxed) {
            return Err(cx.unavailable("a simulated bug").into());
        }
        ran?;

        let is_hard = cx.attempt() <= LAST_HARD_ATTEMPT;
        match (cx.step(), self.world.plan.graph.contract_of(cx.step())) {
            (_, Some(Contract::Verdict)) => {
                let rulings = [
                    Ruling::Pass,
                    Ruling::Pass,
                    Ruling::Pass,
                    Ruling::Fail,
                    Ruling::Fail,
                    Ruling::Escalate,
                ];
                Ok(json!(cx.verdict(if is_hard {
                    rulings[random.usize(..6)]
                } else {
                    Ruling::Pass
                })))
            }
            (_, Some(Contract::Tasks)) => Ok(json!(children(random, &cx, &limits)?)),
            ("join" | "gather", _) if is_hard && random.u8(..3) == 0 => {
                let children: Vec<Child> = serde_json::from_value(input)?;
                match children.iter().find(|child| child.is_done()) {
                    Some(child) => Ok(cx.reopen(child.id(), [], &()).await?),
                    None => Ok(Value::Null),
                }
            }
            _ => Ok(Value::Null),
        }
    }
}

/// Their ids hold the parent and the round, since a gate can send the work back across the fan-out.
fn children(
    random: &mut Rng,
    cx: &Context,
    limits: &[(String, Budget)],
) -> Result<Vec<Task>, BoxError> {
    let count = random.usize(..4);
    let id = |index: usize| format!("{}-{}-{index}", cx.task_id(), cx.attempt());
    let child = |index| {
        let mut task = Task::new(id(index), "a simulated goal")?;
        if index > 0 && random.u8(..3) == 0 {
            task = task.with_after(id(random.usize(..index)))?;
        }
        let budget = if random.u8(..3) == 0 { budget(random, 20) } else { Budget::new() };
        Ok(task.with_budget(budget).with_payload(&[limits, &[(id(index), budget)]].concat())?)
    };
    (0..count).map(child).collect()
}
