//! The spans of a run, its children, their nodes and their calls.

use std::collections::HashMap;

use flyball_contracts::Spend;
use tracing::Span;
use tracing::field::Empty;

use crate::machine::message::Job;

/// A run's and a child's span each begin with their first node under these workers.
#[derive(Default)]
pub(super) struct Spans {
    children: HashMap<String, Span>,
    run: Option<Span>,
}

impl Spans {
    pub(super) fn node(&mut self, run_id: &str, job: &Job) -> Span {
        let run = &*self.run.get_or_insert_with(|| {
            tracing::info_span!(
                "run",
                otel.name = "invoke_workflow",
                gen_ai.operation.name = "invoke_workflow",
                gen_ai.conversation.id = run_id,
            )
        });
        let child = |id: &str| {
            tracing::info_span!(
                parent: run,
                "child",
                otel.name = format!("invoke_agent {id}"),
                gen_ai.operation.name = "invoke_agent",
                gen_ai.provider.name = "flyball",
                gen_ai.agent.name = id,
                gen_ai.conversation.id = run_id,
            )
        };
        let parent = match job.task.as_deref().map(|task| task.id()) {
            Some(id) if !run.is_disabled() => {
                self.children.entry(id.to_owned()).or_insert_with(|| child(id))
            }
            _ => run,
        };
        let (step, attempt) = (&*job.step, i64::from(job.attempt));
        tracing::info_span!(parent: parent, "node", otel.name = step, flyball.step = step, flyball.attempt = attempt)
    }

    pub(super) fn end_child(&mut self, id: &str) {
        self.children.remove(id);
    }
}

/// The span of a call's work. It shows what the ledger charges, which is the bound until a cost is
/// reported; so a call that is cut off shows its bound.
pub(super) struct CallSpan {
    pub(super) span: Span,
    bound: Spend,
    reported: Option<Spend>,
}

impl CallSpan {
    pub(super) fn new(name: &str, bound: Spend) -> Self {
        let span = tracing::info_span!(
            "call",
            flyball.call = name,
            flyball.charge.usd = Empty,
            flyball.charge.tokens = Empty,
            flyball.charge.presumed = Empty,
        );
        Self { span, bound, reported: None }
    }

    pub(super) fn close(mut self, reported: Option<Spend>) {
        self.reported = reported;
    }
}

impl Drop for CallSpan {
    fn drop(&mut self) {
        let charge = self.reported.unwrap_or(self.bound);
        let usd = charge.is_priced().then(|| charge.usd().as_nanos() as f64 / 1e9);
        self.span
            .record("flyball.charge.usd", usd)
            .record("flyball.charge.tokens", i64::try_from(charge.tokens()).unwrap_or(i64::MAX))
            .record("flyball.charge.presumed", self.reported.is_none());
    }
}
