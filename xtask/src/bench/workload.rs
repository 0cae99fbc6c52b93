//! The standard loop with nodes that do no work, and return 1 KiB each.

use std::sync::atomic::{AtomicU64, Ordering};

use flyball_contracts::{
    Brief, Outcome, OutcomeStatus, Ruling, Section, Spend, Task, Usd, Verdict, Voter,
};
use flyball_engine::{Child, Context, Nodes, Result, ok};

const PAYLOAD_BYTES: usize = 1024;
const COST: Spend = Spend::new(Usd::nanos(1000), 10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Metering {
    /// Each step makes its payload itself.
    Off,
    /// Each step gets it from a call, and its node is declared to do nothing else.
    Pure,
    /// The same, with no such declaration.
    Undeclared,
}

pub(super) struct Workload {
    pub(super) children: usize,
    pub(super) metering: Metering,
    pub(super) steps: AtomicU64,
}

/// Distinct for each seed, and random over the characters that JSON need not escape.
pub(super) fn payload(seed: u64) -> String {
    let mut bytes = vec![0; PAYLOAD_BYTES];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    for byte in &mut bytes {
        let printable = b'#' + ((u16::from(*byte) * 91) >> 8) as u8;
        *byte = printable + u8::from(printable >= b'\\');
    }
    String::from_utf8(bytes).expect("ASCII")
}

impl Workload {
    async fn work(&self, cx: &Context) -> Result<String> {
        let body = || payload(self.steps.fetch_add(1, Ordering::Relaxed));
        if self.metering == Metering::Off {
            return Ok(body());
        }
        cx.call("work", cx.task_id(), COST, async |permit| {
            permit.charge(COST);
            ok(body())
        })
        .await
    }

    async fn brief(&self, cx: Context) -> Result<Brief> {
        Ok(Brief::new(cx.task_id())?.with_section(Section::new("text", self.work(&cx).await?)?))
    }

    async fn verdict(&self, cx: Context) -> Result<Verdict> {
        Ok(cx.verdict(Ruling::Pass).with_voters([Voter::new(
            "v",
            Ruling::Pass,
            self.work(&cx).await?,
        )?]))
    }

    async fn outcome(&self, cx: Context) -> Result<Outcome> {
        Ok(cx.outcome(OutcomeStatus::Success).with_payload(&self.work(&cx).await?)?)
    }

    async fn tasks(&self, cx: Context) -> Result<Vec<Task>> {
        let mut goal = Some(self.work(&cx).await?);
        let task = |index| {
            Ok(Task::new(format!("c{index}"), goal.take().unwrap_or_else(|| "work".into()))?)
        };
        (0..self.children).map(task).collect()
    }

    /// Every node reads its typed input, as a real one would.
    pub(super) fn nodes(&self) -> Nodes<'_> {
        let nodes = Nodes::new()
            .add("frame", async |cx, task: Task| ok(task.with_payload(&self.work(&cx).await?)?))
            .add("research", |cx, _: Task| self.brief(cx))
            .add("plan", |cx, _: Brief| self.brief(cx))
            .add("vote", |cx, _: Brief| self.verdict(cx))
            .add("decompose", |cx, _: Verdict| self.tasks(cx))
            .add("implement", |cx, _: Task| self.outcome(cx))
            .add("quality", |cx, _: Outcome| self.verdict(cx))
            .add("review", |cx, _: Outcome| self.verdict(cx))
            .add("parsimony", |cx, _: Outcome| self.verdict(cx))
            .add("integrate", |cx, _: Vec<Child>| self.outcome(cx))
            .add("retrospect", |cx, _: Outcome| self.outcome(cx));
        if self.metering == Metering::Pure { nodes.pure() } else { nodes }
    }
}
