//! The provider, which bills each request at once, whatever becomes of the caller.

use flyball_contracts::{Spend, Usd};
use flyball_engine::{BoxError, InDoubt, Permit};

use super::interpreter::Place;
use super::oracle::Billed;
use super::program::CallPlan;
use super::world::World;

pub(super) struct Order<'a> {
    pub(super) process: Option<u32>,
    pub(super) id: &'a str,
    pub(super) plan: CallPlan,
    pub(super) place: &'a Place,
    pub(super) permit: Permit,
}

/// Returns the call's id, and the number of its line in the bill.
pub(super) async fn serve(world: &World, order: Order<'_>) -> Result<String, BoxError> {
    let Order { process, id, plan, place, permit } = order;
    let share = |most: u64| if world.chance(0.5) { most } else { world.below(most + 1) };
    let cost =
        Spend::new(Usd::nanos(share(plan.bound.usd().as_nanos())), share(plan.bound.tokens()));
    // A child that runs out of time is not listened to again, so it could not report an overrun.
    let can_overrun =
        world.is_stormy() && place.cx.child().is_none_or(|it| it.budget().time().is_none());
    let excess = match can_overrun && world.chance(world.plan.overrun_rate) {
        true => plan.bound.saturating_sub(cost) + Usd::cents(5).into(),
        false => Spend::ZERO,
    };
    let (call, key, limits) = (id.to_owned(), permit.key().to_owned(), place.limits.clone());
    let child = place.cx.child().map(|child| child.id().to_owned());
    let line =
        world.oracle().bill(Billed { process, call, key, child, limits, cost, excess }, plan);
    world.count("calls");
    if !excess.is_zero() {
        world.count("overruns");
        permit.charge(cost + excess);
    }
    world.pause(30).await;
    if excess.is_zero() && world.chance(0.9) {
        permit.charge(cost);
    }
    match world.is_stormy() && world.chance(world.plan.call_failure_rate) {
        true if world.chance(0.3) => Err(InDoubt::new("a simulated timeout").into()),
        true => Err("a simulated outage".into()),
        false => Ok(format!("{id} {line}")),
    }
}
