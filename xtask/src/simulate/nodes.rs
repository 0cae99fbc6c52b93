//! Scripted nodes. What one does follows from the seed and from where it is, so that it does the
//! same when it runs again; what the provider does to it is left to chance.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use flyball_contracts::{Ruling, Spend, Task, Usd};
use flyball_engine::{BoxError, Call, Child, Context, Contract, Nodes, Permit};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::plan::budget;
use super::world::{Billed, World};

/// From this attempt on, gates pass and nothing is reopened, so that every run can end.
const LAST_HARD_ATTEMPT: u32 = 3;

pub(super) fn all(world: &World, process: u32) -> Nodes<'_> {
    let nodes = world.plan.graph.steps().fold(Nodes::new(), |nodes, step| {
        nodes.add(step, move |cx, input| Node { world, process, cx }.run(input))
    });
    if world.plan.has_pure_nodes { nodes.pure() } else { nodes }
}

struct Node<'a> {
    world: &'a World,
    process: u32,
    cx: Context,
}

impl Node<'_> {
    async fn run(self, input: Value) -> Result<Value, BoxError> {
        let cx = &self.cx;
        let place = format!("{}/{}/{}", cx.task_id(), cx.step(), cx.attempt());
        let hash =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((self.world.plan.seed, &place));
        let random = &mut Rng::with_seed(hash);

        let branches: Vec<_> = (0..random.usize(..3))
            .map(|n| self.branch(format!("{place}/{n}"), random.fork()))
            .collect();
        join_all(branches).await.into_iter().collect::<Result<(), _>>()?;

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
            (_, Some(Contract::Tasks)) => Ok(json!(children(random, cx.attempt())?)),
            ("join", _) if is_hard && random.u8(..3) == 0 => {
                let children: Vec<Child> = serde_json::from_value(input)?;
                match children.iter().find(|child| child.is_done()) {
                    Some(child) => Ok(cx.reopen(child.id(), [], &()).await?),
                    None => Ok(Value::Null),
                }
            }
            _ => Ok(Value::Null),
        }
    }

    /// A few calls and questions in a row. The calls of all branches share one name.
    async fn branch(&self, place: String, mut random: Rng) -> Result<(), BoxError> {
        for turn in 0..random.usize(1..3) {
            let bound = Spend::new(Usd::cents(random.u64(..8)), random.u64(..60));
            let call = if random.u8(..8) == 0 {
                Call::new("work").unrepeatable()
            } else {
                Call::new("work")
            };
            let (on_failure, asks) = (random.u8(..4), random.u8(..10) == 0);
            let mut result = self.pay(call.clone(), format!("{place}/{turn}"), bound).await;
            if result.is_err() && on_failure < 2 {
                result = self.pay(call, format!("{place}/{turn}/again"), bound).await;
            }
            match result {
                // A person's "give up" is replayed for ever, so it must not stop the node.
                Err(error) if error.work_error::<std::io::Error>().is_none() => {}
                Err(error) if on_failure == 2 => return Err(self.cx.unavailable(error).into()),
                Err(error) if on_failure == 3 => return Err(error.into()),
                _ => {}
            }
            if asks {
                self.cx.ask::<bool>("go", &format!("{place}/{turn}")).await?;
            }
        }
        Ok(())
    }

    async fn pay(&self, call: Call, request: String, bound: Spend) -> flyball_engine::Result<()> {
        let work = |permit| self.provide(&request, permit);
        match self.cx.call(call, &request, bound, work).await {
            Err(error) if error.kind() != flyball_engine::ErrorKind::CallFailed => {
                self.world.state().violations.push(format!("a node was told: {error}"));
            }
            // A pure node hears of a result before it is on the disk, by its own leave.
            Ok(_) if !self.world.plan.has_pure_nodes => {
                _ = self.world.state().acknowledged.insert(request)
            }
            result => _ = result?,
        }
        Ok(())
    }

    /// The provider. It returns the number of its line in the bill.
    async fn provide(&self, call: &str, permit: Permit) -> std::io::Result<usize> {
        let (world, bound) = (self.world, permit.bound());
        let share = |most: u64| if world.chance(0.5) { most } else { world.below(most + 1) };
        let cost = Spend::new(Usd::nanos(share(bound.usd().as_nanos())), share(bound.tokens()));
        let line = {
            let mut state = world.state();
            if state.owner == self.process && state.acknowledged.contains(call) {
                state
                    .violations
                    .push(format!("promise 2: {call} was made again after it had returned"));
            }
            if state.owner != self.process && !world.plan.allows_takeover {
                state.violations.push("promise 4: two drivers were at work".into());
            }
            state.bill.push(Billed {
                call: call.into(),
                child: self.cx.child().map(|child| child.id().into()),
                cost,
            });
            state.bill.len() - 1
        };
        world.count("calls");
        world.pause(30).await;
        if world.chance(0.9) {
            permit.charge(cost);
        }
        match world.is_stormy() && world.chance(world.plan.call_failure_rate) {
            true => Err(std::io::Error::other("a simulated outage")),
            false => Ok(line),
        }
    }
}

/// Their ids hold the round, since a gate can send the work back across the fan-out.
fn children(random: &mut Rng, round: u32) -> Result<Vec<Task>, BoxError> {
    let count = random.usize(..7);
    let id = |index: usize| format!("c{round}-{index}");
    let child = |index| {
        let mut task = Task::new(id(index), "a simulated goal")?;
        if index > 0 && random.u8(..3) == 0 {
            task = task.with_after(id(random.usize(..index)))?;
        }
        Ok(if random.u8(..3) == 0 { task.with_budget(budget(random, 20)) } else { task })
    };
    (0..count).map(child).collect()
}
