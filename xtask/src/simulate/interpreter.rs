//! Running a random program on a node's context, and telling the oracle all that it sees.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_contracts::{Budget, Fingerprint};
use flyball_engine::{BoxError, Call, Context, Error, ErrorKind, OnChange, ok};
use futures_util::future::{BoxFuture, Either, join_all, select, try_join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryStreamExt};

use super::oracle::Seen;
use super::plan::Failures;
use super::program::{CallPlan, Kind, OnFailure, Op};
use super::provider::{self, Order};
use super::world::World;

/// One execution of a node.
pub(super) struct Execution<'a> {
    pub(super) world: &'a World,
    /// `None` while new code is being checked.
    pub(super) process: Option<u32>,
    pub(super) is_new_code: bool,
    pub(super) had_bug: AtomicBool,
    /// What a pure node has seen that may not be on the disk yet.
    pub(super) unconfirmed: Mutex<Vec<Option<Seen>>>,
}

/// Where an operation runs.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) cx: Context,
    /// The budgets around it, each with a name, but for the run's.
    pub(super) limits: Arc<Vec<(String, Budget)>>,
    /// A hash of all the outcomes that have led to it.
    pub(super) trace: String,
    /// Whether it is in a `FuturesUnordered`, which may begin its branches in another order in a replay.
    pub(super) is_unordered: bool,
}

type Traced<'a> = BoxFuture<'a, Result<String, BoxError>>;

impl Place {
    fn inside(&self, cx: Context, id: &str, budget: Budget) -> Self {
        let limits = self.limits.iter().cloned().chain([(id.to_owned(), budget)]).collect();
        Self { cx, limits: Arc::new(limits), ..self.clone() }
    }
}

impl Execution<'_> {
    /// Returns the trace after the operation.
    pub(super) fn run<'a>(&'a self, op: &'a Op, place: Place) -> Traced<'a> {
        Box::pin(async move {
            if !self.may_be_broken() {
                self.world.oracle().arrive(self.process, &op.id, &place.trace);
            }
            let outcome = self.outcome(op, &place).await?;
            Ok(Fingerprint::of(format!("{} {outcome}", place.trace)).to_string())
        })
    }

    async fn outcome(&self, op: &Op, place: &Place) -> Result<String, BoxError> {
        let (cx, id, millis) = (&place.cx, op.id.as_str(), Duration::from_millis);
        let has_fixed_order = self.world.plan.failures == Failures::None && !place.is_unordered;
        let name = if has_fixed_order { "shared" } else { id };
        let each = |ops| Self::each(self, ops, place);
        let value =
            |value: Option<String>| value.map_or("nothing".into(), |it| self.see(op, place, it));
        Ok(match &op.kind {
            Kind::Call(plan) => value(self.call(id, *plan, place).await?),
            Kind::Ask(None) => value(Some(cx.ask("go", id).await?)),
            Kind::Ask(Some(time)) => value(cx.ask_within("go", id, millis(*time)).await?),
            Kind::Receive(time) => {
                let receive = async |cx: Context| match time {
                    Some(time) => cx.receive_within("mail", millis(*time)).await,
                    None => cx.receive("mail").await.map(Some),
                };
                value(match has_fixed_order {
                    true => receive(cx.clone()).await?,
                    false => cx.scope(id, Budget::new(), receive).await?,
                })
            }
            Kind::Timer(time) => cx.timer(name, millis(*time)).await.map(|()| String::new())?,
            Kind::Sleep(time) => {
                let sleep = async |cx: Context| cx.sleep(millis(*time)).map(ok).await;
                match self.world.plan.failures == Failures::OfAnyKind || place.is_unordered {
                    true => cx.scope(id, Budget::new(), sleep).await?,
                    false => sleep(cx.clone()).await?,
                }
                String::new()
            }
            Kind::Bug
                if self.world.plan.failures == Failures::OfAnyKind
                    && self.process.is_some()
                    && self.world.is_stormy()
                    && self.world.chance(0.5) =>
            {
                self.had_bug.store(true, Ordering::Relaxed);
                return Err("a simulated bug".into());
            }
            Kind::Added(op) if self.is_new_code && cx.version() == 1 => {
                self.run(op, place.clone()).await?
            }
            Kind::Bug | Kind::Added(_) => String::new(),
            Kind::Sequence(ops) => {
                let mut place = place.clone();
                for op in ops {
                    place.trace = self.run(op, place.clone()).await?;
                }
                place.trace
            }
            Kind::Join(ops) => join_all(each(ops)).await.into_iter().collect::<Result<_, _>>()?,
            Kind::TryJoin(ops) => try_join_all(each(ops)).await?.concat(),
            Kind::Unordered(ops) => {
                let branches = self.each(ops, &Place { is_unordered: true, ..place.clone() });
                FuturesUnordered::from_iter(branches).try_collect::<Vec<_>>().await?.concat()
            }
            Kind::Select(ops) => {
                let [left, right] = ops.each_ref().map(|op| self.run(op, place.clone()));
                match select(left, right).await {
                    Either::Left((left, _)) => format!("left {}", left?),
                    Either::Right((right, _)) => format!("right {}", right?),
                }
            }
            Kind::Scope(budget, body) => {
                let body = |cx| self.run(body, place.inside(cx, id, *budget));
                value(unless_changed(cx.scope(name, *budget, body).await)?)
            }
            Kind::Race(budget, ops) => {
                let branch = |cx, op| self.run(op, place.inside(cx, id, *budget));
                let (winner, trace) = cx.race(name, *budget, ops, branch).await?;
                value(Some(format!("{winner} {trace}")))
            }
        })
    }

    fn each<'a>(&'a self, ops: &'a [Op], place: &Place) -> Vec<Traced<'a>> {
        ops.iter().map(|op| self.run(op, place.clone())).collect()
    }

    /// Code that fails its check is given outcomes out of order, so a race may go another way under it.
    fn may_be_broken(&self) -> bool {
        self.is_new_code && self.world.state().may_be_broken
    }

    /// The node has been given a value, which from now on is the past.
    fn see(&self, op: &Op, place: &Place, value: String) -> String {
        let is_broken = self.may_be_broken();
        let trace = (!is_broken).then(|| place.trace.clone());
        let seen = Seen { id: op.id.clone(), trace, value: value.clone() };
        self.world.oracle().compare(self.process, &seen);
        if is_broken && !matches!(op.kind, Kind::Call(_)) {
            return value;
        }
        match self.world.plan.has_pure_nodes {
            true => self.unconfirmed.lock().expect("no panic holds it").push(Some(seen)),
            false => self.world.oracle().confirm(self.process, seen),
        }
        value
    }

    async fn call(
        &self,
        id: &str,
        plan: CallPlan,
        place: &Place,
    ) -> Result<Option<String>, BoxError> {
        if plan.pauses {
            self.world.pause(30).await;
        }
        let mut result = self.attempt(id, plan, place).await;
        if plan.on_failure == OnFailure::Retry
            && result.as_ref().is_err_and(|it| it.kind() == ErrorKind::CallFailed)
        {
            result = self.attempt(id, plan, place).await;
        }
        match result {
            Err(error) if error.kind() != ErrorKind::CallFailed => Ok(unless_changed(Err(error))?),
            Err(_) if self.world.plan.failures == Failures::None => Ok(None),
            Err(error) if plan.on_failure == OnFailure::Fail => Err(error.into()),
            Err(error) if plan.on_failure == OnFailure::CleanUp => {
                let plan = CallPlan { is_renamed: false, keeps: false, ..plan };
                unless_changed(
                    self.attempt(&format!("{id}-notice"), plan, place).await.map(|_| String::new()),
                )?;
                Err(error.into())
            }
            Err(error) if plan.on_failure == OnFailure::Unavailable => {
                Err(place.cx.unavailable(error).into())
            }
            result => Ok(result.ok().flatten()),
        }
    }

    async fn attempt(
        &self,
        id: &str,
        plan: CallPlan,
        place: &Place,
    ) -> flyball_engine::Result<Option<String>> {
        // Most calls share one name. A person knows an unrepeatable call by the id in its name.
        let name = if self.is_new_code && plan.is_renamed { "renamed" } else { "work" };
        let mut call = match plan {
            CallPlan { is_unrepeatable: true, .. } => {
                Call::new(format!("{name} {id}")).unrepeatable()
            }
            // With no key, such a call would take the record that a renamed one has left.
            CallPlan { keeps: true, .. } if self.world.plan.failures != Failures::OfAnyKind => {
                Call::new(format!("kept {name}")).on_change(OnChange::Keep)
            }
            _ => Call::new(name),
        };
        if plan.has_key {
            call = call.key(id);
        }
        let unconfirmed = || self.unconfirmed.lock().expect("no panic holds it");
        let earlier = unconfirmed().len();
        let work = |permit| {
            // Work begins only once all that came before its call is on the disk.
            for seen in unconfirmed()[..earlier].iter_mut().filter_map(Option::take) {
                self.world.oracle().confirm(self.process, seen);
            }
            provider::serve(self.world, Order { process: self.process, id, plan, place, permit })
        };
        let result = match plan.is_refusable {
            true => place.cx.try_call(call, id, plan.bound, work).await,
            false => place.cx.call(call, id, plan.bound, work).await.map(Some),
        };
        if let Ok(Some(value)) = &result
            && value.split(' ').next() != Some(id)
        {
            self.world.oracle().violate(format!("promise 2: {id} was given the result of {value}"));
        }
        result
    }
}

/// Ignores an error, unless it says that the code has changed.
fn unless_changed(result: flyball_engine::Result<String>) -> Result<Option<String>, Error> {
    match result {
        Err(error) if error.kind() == ErrorKind::Node => Err(error),
        result => Ok(result.ok()),
    }
}
