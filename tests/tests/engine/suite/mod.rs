//! What every driver must do. The embedded engine runs this suite here, and Temporal in its own crate.
//!
//! Each of them supplies `Rig`, which drives one run, and `case!`, which makes a test of a function.

mod changes;
mod effects;
mod races;
mod scopes;
mod waits;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flyball_contracts::Usd;
use flyball_engine::{Call, Context, Nodes, Permit, Question, Report, Result, ok};

use super::driver::{Rig, case};

/// Long enough for a driver to get a few things done meanwhile, on a real clock.
const MOMENT: Duration = Duration::from_secs(2);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// All that is outside a run: a scripted provider, and which code is deployed.
#[derive(Default)]
struct World {
    /// Each request that has reached the provider, with its idempotency key.
    made: Mutex<Vec<(String, String)>>,
    is_deployed: AtomicBool,
}

impl World {
    fn new() -> &'static Self {
        Box::leak(Box::default())
    }

    /// Notes a request, and returns how often it has now been made.
    fn note(&self, request: &str, permit: &Permit) -> usize {
        let mut made = self.made.lock().unwrap();
        made.push((request.to_owned(), permit.key().to_owned()));
        made.iter().filter(|(seen, _)| seen == request).count()
    }

    fn made(&self) -> Vec<String> {
        self.made.lock().unwrap().iter().map(|(request, _)| request.clone()).collect()
    }

    fn distinct_keys(&self) -> usize {
        let made = self.made.lock().unwrap();
        made.iter().map(|(_, key)| key).collect::<std::collections::HashSet<_>>().len()
    }

    fn deploy(&self) {
        self.is_deployed.store(true, Ordering::SeqCst);
    }

    fn is_deployed(&self) -> bool {
        self.is_deployed.load(Ordering::SeqCst)
    }

    /// A call that costs all of its bound, and returns its request.
    async fn pay(
        &self,
        cx: &Context,
        call: impl Into<Call>,
        request: &str,
        cents: u64,
    ) -> Result<String> {
        let work = async |permit: Permit| {
            self.note(request, &permit);
            permit.charge(Usd::cents(cents));
            ok(request.to_owned())
        };
        cx.call(call, request, Usd::cents(cents), work).await
    }

    /// A call that never ends.
    async fn hang(&self, cx: &Context, name: &str, cents: u64) -> Result<String> {
        let work = async |permit: Permit| {
            self.note(name, &permit);
            std::future::pending::<Result<String>>().await
        };
        cx.call(name, &(), Usd::cents(cents), work).await
    }
}

/// A world, and a rig for a run of this function in it.
async fn rig<O: serde::Serialize, Fut: Future<Output = Result<O>> + Send + 'static>(
    agent: fn(Context, &'static World) -> Fut,
) -> (&'static World, Rig) {
    let world = World::new();
    (world, Rig::new(Nodes::function(move |cx| agent(cx, world))).await)
}

fn questions(report: &Report) -> Vec<&str> {
    report.questions().iter().map(Question::id).collect()
}
