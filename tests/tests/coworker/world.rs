use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::model::{Model, ModelError, Reply, Request};
use flyball_contracts::{Clock, Spend, Timestamp, Usd};
use flyball_coworker::{
    BoxError, Code, Coworker, Delivery, Entry, Inbox, Message, Method, ModelReviewer, Settings,
    Source, Sources,
};
use futures_executor::block_on;
use serde_json::{Value, json};

pub(crate) const BOUND: Usd = Usd::cents(2);

type Script = Box<dyn FnMut(&str, &Value) -> Option<Result<Reply, ModelError>> + Send>;

/// The clock, the sources, the scripted model and the delivery, all in one.
#[derive(Clone)]
pub(crate) struct World(Arc<Mutex<Facts>>, Arc<tempfile::TempDir>);

#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) now: Timestamp,
    /// The version of each source, by its id.
    pub(crate) known: BTreeMap<String, u32>,
    pub(crate) calls: Vec<(Timestamp, &'static str)>,
    pub(crate) handed: Vec<(Timestamp, Message)>,
    /// Replaces the model's usual reply, given the stage and the evidence.
    pub(crate) script: Option<Script>,
    /// The model never answers at this stage.
    pub(crate) hangs_at: Option<&'static str>,
    pub(crate) cannot_deliver: bool,
    pub(crate) cannot_read: bool,
}

pub(crate) fn at(text: &str) -> Timestamp {
    Timestamp::from_millis(
        text.parse::<jiff::Timestamp>().unwrap().as_millisecond().try_into().unwrap(),
    )
}

pub(crate) fn settings() -> Settings {
    Settings::new().with_enabled(true).with_usd_a_day(Usd::dollars(1))
}

pub(crate) fn says(json: Value) -> Option<Result<Reply, ModelError>> {
    Some(Ok(Reply::new(json.to_string()).with_cost(Usd::cents(1))))
}

/// Polls a future once, which takes it as far as it can get.
pub(crate) fn poll<T>(future: std::pin::Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    future.poll(&mut std::task::Context::from_waker(Waker::noop()))
}

impl World {
    /// With one source, `a`.
    pub(crate) fn new() -> Self {
        let facts = Facts {
            now: at("2026-03-15T12:00:00Z"),
            known: [("a".into(), 1)].into(),
            ..Facts::default()
        };
        Self(Arc::new(Mutex::new(facts)), Arc::new(tempfile::tempdir().unwrap()))
    }

    pub(crate) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap()
    }

    pub(crate) fn pass_minutes(&self, minutes: u64) {
        let now = self.now() + Duration::from_secs(minutes * 60);
        self.facts().now = now;
    }

    pub(crate) fn change(&self, id: &str) {
        *self.facts().known.entry(id.into()).or_default() += 1;
    }

    pub(crate) fn stages(&self) -> Vec<&'static str> {
        self.facts().calls.iter().map(|(_, stage)| *stage).collect()
    }

    pub(crate) fn inbox(&self) -> Inbox {
        Inbox::open(self.1.path().join("inbox.db")).unwrap()
    }

    pub(crate) fn by_rules(&self, settings: Settings) -> Coworker {
        Coworker::new(self.inbox(), self.clone(), settings)
            .with_sources(self.clone())
            .with_delivery(self.clone())
    }

    pub(crate) fn by_model(&self, settings: Settings) -> Coworker {
        self.by_rules(settings)
            .with_reviewer(ModelReviewer::new(Arc::new(self.clone()), Method::Staged))
    }

    /// One round, after some minutes.
    pub(crate) fn tick(&self, coworker: &Coworker, minutes: u64) -> Code {
        self.pass_minutes(minutes);
        block_on(coworker.tick()).unwrap().code
    }
}

#[async_trait]
impl Clock for World {
    fn now(&self) -> Timestamp {
        self.facts().now
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        std::future::poll_fn(
            |_| if self.now() < deadline { Poll::Pending } else { Poll::Ready(()) },
        )
        .await;
    }
}

#[async_trait]
impl Sources for World {
    async fn entries(&self) -> Result<Vec<Entry>, BoxError> {
        let facts = self.facts();
        let entry = |(id, version): (&String, &u32)| {
            Ok(Entry::new(
                Source::new("memory", id, version.to_string())?,
                format!("{id}, version {version}"),
            ))
        };
        if facts.cannot_read {
            Err("no disk".into())
        } else {
            facts.known.iter().map(entry).collect()
        }
    }
}

#[async_trait]
impl Delivery for World {
    async fn deliver(&self, message: &Message) -> Result<(), BoxError> {
        let (now, mut facts) = (self.now(), self.facts());
        if facts.cannot_deliver {
            return Err("no network".into());
        }
        facts.handed.push((now, message.clone()));
        Ok(())
    }
}

/// By default it is eager: it always has a message about the first entry.
#[async_trait]
impl Model for World {
    fn bound(&self, _: &Request) -> Result<Spend, ModelError> {
        Ok(BOUND.into())
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        let asked = &request.schema().unwrap()["properties"];
        let stages = [
            ("sourceRefs", "sources"),
            ("objective", "objective"),
            ("title", "message"),
            ("reconsiderInMinutes", "timing"),
        ];
        let (_, stage) =
            stages.into_iter().find(|(member, _)| asked.get(member).is_some()).unwrap();
        let flyball_contracts::model::Message::User(evidence) = &request.messages()[0] else {
            unreachable!()
        };
        assert!(!request.system().unwrap().contains("version") && request.tools().is_empty());
        let now = self.now();
        self.facts().calls.push((now, stage));
        std::future::poll_fn(|_| {
            if self.facts().hangs_at == Some(stage) { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;

        let evidence = serde_json::from_str(evidence).unwrap();
        let scripted = self.facts().script.as_mut().and_then(|script| script(stage, &evidence));
        let usual = match stage {
            "sources" => json!({"sourceRefs": ["k1"]}),
            "objective" => json!({"objective": "Tell"}),
            "message" => {
                json!({"title": format!("Urgent at {}", now.as_millis()), "message": "Look"})
            }
            _ if asked.get("expiresInMinutes").is_some() => {
                json!({"expiresInMinutes": 1440, "reconsiderInMinutes": null})
            }
            _ => json!({"reconsiderInMinutes": null}),
        };
        scripted.or_else(|| says(usual)).unwrap()
    }
}
