//! Checking that a run comes to the same end wherever it crashes.

mod store;

use std::collections::{BTreeMap, HashMap};

use flyball_contracts::Payload;
use flyball_engine::{CallResult, Decision, Engine, EventKind, Report, Status, Topic};
use serde::Serialize;
use serde_json::Value;
use store::DyingStore;

use crate::{Failure, engine_on};

/// Crashes a run just before and just after each of its commits, resumes it, and checks that it
/// comes to the same end.
///
/// ```
/// # use flyball_engine::{Context, ok};
/// # use flyball_contracts::Usd;
/// # async fn agent(cx: Context) -> flyball_engine::Result<u32> {
/// #     cx.call("think", &(), Usd::cents(1), async |_| ok(42)).await
/// # }
/// # flyball_testkit::block_on(async {
/// flyball_testkit::CrashTest::new().check(async |engine| engine.run("r").function(agent).await).await.unwrap();
/// # });
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct CrashTest {
    answers: HashMap<String, Payload>,
}

impl CrashTest {
    /// A check that answers nothing, except to retry an unrepeatable call that a crash put in doubt.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers the question of this id whenever the run asks it.
    ///
    /// # Panics
    ///
    /// If the answer has no JSON form.
    pub fn answer(
        mut self,
        question: impl Into<String>,
        answer: &(impl Serialize + ?Sized),
    ) -> Self {
        self.answers.insert(question.into(), Payload::new(answer).expect("a JSON form"));
        self
    }

    /// `run` starts one run on the engine that it is given, or resumes it: `function` and `graph`
    /// do both. It is called afresh for each crash. Returns the number of crashes tried.
    ///
    /// Fails with a diff unless the status, every step's output, the calls paid for and every
    /// child's ending are as with no crash, costs aside. A run may instead stop as out of budget
    /// because of what a crash cost, having done only part of the same. It also fails if the run
    /// fails with no crash, or if answers are given and it ends on a question that has none.
    pub async fn check(
        self,
        run: impl AsyncFn(&Engine) -> flyball_engine::Result<Report>,
    ) -> Result<usize, Failure> {
        let undisturbed = DyingStore::at(usize::MAX);
        let (baseline, expected) = self.finish(&undisturbed, &run).await?;
        if let Some(fault) = baseline.fault() {
            return Err(Failure::new(format!("the run fails with no crash: {fault}")));
        }
        if let Some(question) = baseline.questions().first().filter(|_| !self.answers.is_empty()) {
            return Err(Failure::new(format!("no answer is given to {}", question.id())));
        }
        for moment in 0..undisturbed.moments() {
            let when =
                format!("a crash {} commit {}", ["before", "after"][moment % 2], moment / 2 + 1);
            let finished = self.finish(&DyingStore::at(moment), &run).await;
            let (report, actual) =
                finished.map_err(|error| Failure::new(format!("after {when}: {error}")))?;
            let paid_for_the_crash =
                report.status() == Status::OutOfBudget && is_part_of(&actual, &expected);
            if actual != expected && !paid_for_the_crash {
                let message = format!("the run ends differently after {when}");
                return Err(Failure::with_diff(
                    message,
                    ("with no crash", &expected),
                    ("with the crash", &actual),
                ));
            }
        }
        Ok(undisturbed.moments())
    }

    async fn finish(
        &self,
        store: &DyingStore,
        run: &impl AsyncFn(&Engine) -> flyball_engine::Result<Report>,
    ) -> Result<(Report, String), Failure> {
        let (engine, mut has_crashed) = (engine_on(store.clone()), false);
        loop {
            let report = match run(&engine).await {
                Err(_) if store.has_died() && !std::mem::replace(&mut has_crashed, true) => {
                    match stopped(&engine).await? {
                        Some(report) => report,
                        None => continue,
                    }
                }
                result => result?,
            };
            if !self.give_answers(&engine, &report).await? {
                let story = story(&engine, &report).await?;
                return Ok((report, story));
            }
        }
    }

    /// Returns whether there was any to give.
    async fn give_answers(&self, engine: &Engine, report: &Report) -> Result<bool, Failure> {
        let mut has_answered = false;
        for question in report.questions() {
            if let Some(why) = question.refusal() {
                return Err(Failure::new(format!(
                    "the answer to {} was refused: {why}",
                    question.id()
                )));
            }
            match (question.topic(), self.answers.get(question.id())) {
                (Topic::InDoubt { .. }, _) => {
                    engine
                        .answer(report.id(), question.id(), &Decision::Retry(String::new()))
                        .await?
                }
                (_, Some(answer)) => engine.answer(report.id(), question.id(), answer).await?,
                (_, None) => continue,
            }
            has_answered = true;
        }
        Ok(has_answered)
    }
}

/// Whether, its status aside, a story tells nothing that the whole one does not, nor more often.
fn is_part_of(story: &str, whole: &str) -> bool {
    let count = |text: &str, line| text.lines().filter(|other| *other == line).count();
    story.lines().skip(1).all(|line| count(story, line) <= count(whole, line))
}

/// The run, if its driver had stored a stop that a resume would go past.
async fn stopped(engine: &Engine) -> Result<Option<Report>, Failure> {
    let Some((id, _)) = engine.list().await?.pop() else { return Ok(None) };
    Ok(Some(engine.report(&id).await?)
        .filter(|report| matches!(report.status(), Status::Escalated | Status::Error)))
}

/// What a crash must not change, as lines to compare.
async fn story(engine: &Engine, report: &Report) -> Result<String, Failure> {
    let mut chains: BTreeMap<String, (Vec<String>, Vec<String>)> = BTreeMap::new();
    for event in engine.history(report.id()).await? {
        let (steps, calls) =
            chains.entry(event.child().unwrap_or("main chain").to_owned()).or_default();
        match event.kind() {
            EventKind::Finished { step, output, .. } => {
                steps.push(format!("{step} returned {}", without_cost(output)))
            }
            EventKind::Settled { call, result: CallResult::Returned(_), .. } => {
                calls.push(format!("call {call} was paid for"))
            }
            EventKind::Ended { state, .. } => steps.push(state.to_string()),
            _ => {}
        }
    }
    let mut story =
        format!("status: {} {}\n", report.status(), report.reason().unwrap_or_default());
    for (chain, (steps, mut calls)) in chains {
        calls.sort();
        story.extend(steps.iter().chain(&calls).map(|line| format!("{chain}: {line}\n")));
    }
    Ok(story)
}

/// A crash adds presumed spend, which shows in verdicts, outcomes and children, at any depth.
fn without_cost(output: &Payload) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                fields.retain(|_, field| {
                    !(field.get("usd").is_some() && field.get("tokens").is_some())
                });
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut value = output.parse::<Value>().unwrap_or_default();
    strip(&mut value);
    value.sort_all_objects();
    value
}
