//! What a person does to a run: answers, late answers, events, budgets, deploys and cancellations.

use anyhow::Result;
use flyball_contracts::{Payload, Usd};
use flyball_engine::{Decision, Engine, ErrorKind, FaultKind, Question, Report, Status, Topic};

use super::world::World;
use super::{RUN, nodes};

pub(super) async fn meddle(world: &World, person: &Engine) -> Result<()> {
    let report = match person.report(RUN).await {
        Err(error) if error.kind() == ErrorKind::UnknownRun => return Ok(()),
        report => report?,
    };
    if report.status().is_final() {
        return Ok(());
    }
    if world.is_stormy() && world.chance(0.02) {
        world.count("cancellations");
        return Ok(person.cancel(RUN).await?);
    }
    if report.status() == Status::OutOfBudget {
        raise_budget(world, person, &report).await?;
    }
    let mut questions =
        std::mem::replace(&mut world.state().questions, report.questions().to_vec());
    questions.retain(|old| !report.questions().contains(old));
    for question in questions.iter().chain(report.questions()).filter(|_| world.chance(0.7)) {
        answer(world, person, question).await?;
    }
    // Some of these repeat the last one.
    for _ in 0..world.below(if report.status() == Status::Waiting { 4 } else { 2 }) {
        let id = format!("mail {}", next_number(world) / 2);
        person.send(RUN, "mail", &id, &id).await?;
    }
    Ok(())
}

fn next_number(world: &World) -> u32 {
    let mut state = world.state();
    state.sent += 1;
    state.sent
}

async fn answer(world: &World, person: &Engine, question: &Question) -> Result<()> {
    let retry = Decision::Retry("again".into());
    let (answer, retried) = match (question.topic(), world.below(3)) {
        (Topic::Asked { .. }, _) => {
            (Payload::new(&format!("answer {}", next_number(world)))?, None)
        }
        (Topic::Escalated { can_approve: true, .. }, 0) => {
            (Payload::new(&Decision::Approve)?, None)
        }
        (Topic::InDoubt { call, .. }, 0 | 2) => match call.split_once(' ').map_or("", |it| it.1) {
            id if world.chance(0.3) => (Payload::new(&Decision::Done(Payload::new(id)?))?, None),
            id => (Payload::new(&retry)?, Some(id)),
        },
        (_, 1) => (Payload::new(&Decision::GiveUp)?, None),
        _ => (Payload::new(&retry)?, None),
    };
    match person.answer_as("a person", RUN, question.id(), &answer).await {
        Err(error) if error.kind() == ErrorKind::QuestionClosed => world.count("late answers"),
        answered => {
            answered?;
            world.count("answers");
            retried.into_iter().for_each(|call| world.oracle().allow_retry(call));
        }
    }
    Ok(())
}

/// Call it when no driver is alive. New code is deployed whatever its check says, and rolled back if
/// it stops the run. A run that has recorded something under each release can only be cancelled.
pub(super) async fn deploy(world: &World, person: &Engine, report: &Report) -> Result<()> {
    let is_new_code = world.state().is_new_code;
    let may_be_broken = world.state().may_be_broken;
    if report.fault().is_some_and(|fault| fault.kind() == FaultKind::ChangedCall) {
        world.count("stops for changed code");
        world.state().is_new_code = false;
        if !is_new_code {
            person.cancel(RUN).await?;
        }
    } else if !is_new_code && !may_be_broken && world.chance(0.1) {
        let is_sound = person.check(&nodes::all(world, None, true)).await?.is_empty();
        world.count(if is_sound {
            "deploys that passed their check"
        } else {
            "deploys that failed their check"
        });
        let mut state = world.state();
        (state.is_new_code, state.may_be_broken) = (true, !is_sound || state.has_failed);
    }
    Ok(())
}

async fn raise_budget(world: &World, person: &Engine, report: &Report) -> Result<()> {
    let mut budget = report.budget();
    let more = world.below(30) + 1;
    if let Some(limit) = report.empty_pool().map(|pool| pool.limit() + Usd::cents(more)) {
        world.count("pools raised");
        let highest = world.oracle().pool_limit.unwrap_or_default();
        world.set_pool(highest.max(limit + Usd::nanos(limit.as_nanos() / 4))).await?;
    }
    if let Some(usd) = budget.usd() {
        budget = budget.with_usd(usd + Usd::cents(more) + Usd::nanos(usd.as_nanos() / 4));
    }
    if let Some(tokens) = budget.tokens() {
        budget = budget.with_tokens(tokens + 10 * more + tokens / 4);
    }
    if let Some(time) = budget.time() {
        budget = budget.with_time(2 * time);
    }
    world.raise_ceiling(budget);
    Ok(person.set_budget(RUN, budget).await?)
}
