//! Checking that a run comes to the same end wherever it crashes.

mod store;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;

use flyball_contracts::Payload;
use flyball_engine::{CallResult, Decision, Engine, Event, EventKind, Report, Status, Topic};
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
    events: Vec<(String, Payload)>,
    idempotent: HashSet<String>,
}

thread_local! {
    static IS_UNDER_WAY: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is polling the run of a crash test.
pub(crate) fn is_under_way() -> bool {
    IS_UNDER_WAY.get()
}

async fn under_way<T>(run: impl Future<Output = T>) -> T {
    let mut run = pin!(run);
    std::future::poll_fn(|task| {
        let before = IS_UNDER_WAY.replace(true);
        let polled = run.as_mut().poll(task);
        IS_UNDER_WAY.set(before);
        polled
    })
    .await
}

impl CrashTest {
    /// Creates a crash test with no scripted answers. The only question that it answers is whether to
    /// repeat an unrepeatable call that a crash left in doubt, and it answers by retrying.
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

    /// Sends this event when the run waits and has no question that is answered here. Events are sent
    /// one at a time, in order. Once all are sent, the check waits for the run's timers.
    ///
    /// # Panics
    ///
    /// If the payload has no JSON form.
    pub fn event(mut self, name: impl Into<String>, payload: &(impl Serialize + ?Sized)) -> Self {
        self.events.push((name.into(), Payload::new(payload).expect("a JSON form")));
        self
    }

    /// Declares that the call of this name can safely happen twice, though it ignores its key.
    pub fn idempotent(mut self, call: impl Into<String>) -> Self {
        self.idempotent.insert(call.into());
        self
    }

    /// `run` starts one run on the engine that it is given, or resumes it: `function` and `graph`
    /// do both. It is called afresh for each crash. Returns the number of crashes tried.
    ///
    /// Fails with a diff unless the status, every step's output, the calls paid for and every
    /// child's ending are as with no crash, costs aside. A run may instead stop as out of budget
    /// because of what a crash cost, having done only part of the same. It also fails if the run
    /// fails with no crash, or if answers are given and it ends on a question that has none.
    ///
    /// A call that costs nothing and returns `()` is assumed to be made for its side effect, which a crash
    /// would repeat. So the check fails for such a call unless it reads its
    /// [key](flyball_engine::Permit::key), is [unrepeatable](flyball_engine::Call::unrepeatable), or is
    /// declared [idempotent](Self::idempotent).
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
        let mut events = self.events.iter().enumerate();
        loop {
            let report = match under_way(run(&engine)).await {
                Err(_) if store.has_died() && !std::mem::replace(&mut has_crashed, true) => {
                    match stopped(&engine).await? {
                        Some(report) => report,
                        None => continue,
                    }
                }
                result => result?,
            };
            if self.give_answers(&engine, &report).await? {
                continue;
            }
            let is_waiting = report.status() == Status::Waiting;
            if is_waiting && let Some((number, (name, payload))) = events.next() {
                engine.send(report.id(), name, &number.to_string(), payload).await?;
            } else if report.wake_at().is_some() {
                engine.until_ready(report.id()).await?;
            } else {
                let history = engine.history(report.id()).await?;
                self.check_effects(&history)?;
                let story = story(&history, &report);
                return Ok((report, story));
            }
        }
    }

    /// Fails if a call that was cut off was made again, with nothing to keep it from happening twice.
    fn check_effects(&self, history: &[Event]) -> Result<(), Failure> {
        let mut cut_off = HashSet::new();
        for event in history {
            let EventKind::Settled { call, bound, result, ignored_key, .. } = event.kind() else {
                continue;
            };
            if *result == CallResult::InDoubt {
                cut_off.insert((event.child(), call));
            } else if *ignored_key
                && bound.is_zero()
                && cut_off.contains(&(event.child(), call))
                && !self.idempotent.contains(call)
            {
                return Err(Failure::new(format!(
                    "the effect of call `{call}` may have happened twice; pass `permit.key()` to its \
                     provider, make it `Call::unrepeatable`, or declare it with `CrashTest::idempotent`"
                )));
            }
        }
        Ok(())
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

/// Whether each line of `story`, apart from its status, is in `whole` at least as often.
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
fn story(history: &[Event], report: &Report) -> String {
    let mut chains: BTreeMap<String, (Vec<String>, Vec<String>)> = BTreeMap::new();
    let mut doubted = HashMap::new();
    for event in history {
        let (steps, calls) =
            chains.entry(event.child().unwrap_or("main chain").to_owned()).or_default();
        match event.kind() {
            EventKind::Finished { step, output, .. } => {
                steps.push(format!("{step} returned {}", without_cost(output)))
            }
            EventKind::Settled { call, result: CallResult::Returned(_), .. } => {
                calls.push(format!("call {call} was paid for"))
            }
            EventKind::Asked { question, .. } => {
                if let Topic::InDoubt { call, .. } = question.topic() {
                    doubted.insert(question.id(), call);
                }
            }
            // A person's word that a call did happen stands for its record.
            EventKind::Answered { question, answer, .. }
                if matches!(answer.parse(), Ok(Decision::Done(_))) =>
            {
                let call = doubted.get(question.as_str());
                calls.extend(call.map(|call| format!("call {call} was paid for")));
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
    story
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
