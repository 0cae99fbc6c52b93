//! What a user's own subscriber gets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flyball_contracts::model::{Model, ModelError, Profile, Reply, Request, Trace, Usage};
use flyball_contracts::{Ruling, Spend, Task, Usd};
use flyball_engine::{Child, Context, Nodes, Report, ok};
use flyball_testkit::{ScriptedModel, block_on, engine};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context as Layers, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use crate::support::{fan, task};

#[derive(Debug, Default)]
struct Closed {
    /// The names from the root down to it.
    path: String,
    fields: BTreeMap<&'static str, String>,
}

impl tracing::field::Visit for Closed {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Closed>>>);

impl Layer<Registry> for Collector {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Layers<'_, Registry>) {
        let span = cx.span(id).unwrap();
        let names: Vec<_> = span.scope().from_root().map(|span| span.name()).collect();
        let mut closed = Closed { path: names.join("/"), ..Closed::default() };
        attributes.record(&mut closed);
        span.extensions_mut().insert(closed);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Layers<'_, Registry>) {
        values.record(cx.span(id).unwrap().extensions_mut().get_mut::<Closed>().unwrap());
    }

    fn on_close(&self, id: Id, cx: Layers<'_, Registry>) {
        self.0.lock().unwrap().extend(cx.span(&id).unwrap().extensions_mut().remove::<Closed>());
    }
}

/// Tracing caches whether anyone wants a span when some thread first reaches it. A test with no subscriber
/// could switch it off for all the others, so the process gets a subscriber that wants everything.
fn subscriber(collector: &Collector) -> impl tracing::Subscriber + Send + Sync + use<> {
    static GLOBAL: std::sync::Once = std::sync::Once::new();
    GLOBAL.call_once(|| tracing::subscriber::set_global_default(Registry::default()).unwrap());
    Registry::default().with(collector.clone())
}

/// A scripted model is asked by the main chain, by a child that is retried, and by one that waits.
fn traced(trace: Option<Trace>, for_b: Vec<Result<Reply, ModelError>>) -> (Report, Vec<Closed>) {
    let model = ScriptedModel::new(Spend::new(Usd::cents(1), 1000)).on("secret b", for_b);
    let model = &model.on("secret", [Ok(reply(100, 20))]);
    let ask = async |cx: &Context| {
        cx.complete("ask", model, &Request::new(format!("secret {}", cx.task_id()), 50)).await
    };
    let nodes = Nodes::new()
        .add("split", async |cx: Context, _: Task| ask(&cx).await.map(|_| [task("a"), task("b")]))
        .add("work", async |cx: Context, _: Task| ask(&cx).await.map(|_| cx.attempt()))
        .add("check", async |cx: Context, attempt: u32| {
            ok(cx.verdict(if cx.task_id() == "a" && attempt == 1 {
                Ruling::Fail
            } else {
                Ruling::Pass
            }))
        })
        .add("join", async |cx: Context, _: Vec<Child>| {
            ask(&cx).await?;
            cx.ask::<()>("go", &()).await
        });
    let nodes = trace.into_iter().fold(nodes, Nodes::trace);

    let (collector, graph, engine) = (Collector::default(), fan().build().unwrap(), engine());
    let run = async {
        engine.run("r").graph(&graph, &task("t"), &nodes).await.unwrap();
        engine.answer("r", "go:1", &()).await.unwrap();
        engine.run("r").resume(&nodes).await.unwrap()
    };
    let subscriber = subscriber(&collector);
    let report = tracing::subscriber::with_default(subscriber, || block_on(run));
    (report, std::mem::take(&mut collector.0.lock().unwrap()))
}

fn reply(input: u64, output: u64) -> Reply {
    let usage = Usage::new(input, output).with_cache_read(input / 2);
    Reply::new("private").with_usage(usage).with_cost(Spend::new(Usd::nanos(5), usage.total()))
}

fn sum(spans: &[Closed], field: &str) -> u64 {
    spans
        .iter()
        .filter_map(|span| span.fields.get(field))
        .map(|it| it.parse::<u64>().unwrap())
        .sum()
}

#[test]
fn spans_nest_and_their_tokens_are_the_ledgers() {
    let (report, spans) = traced(None, vec![Ok(reply(7, 3))]);
    let mut counts = BTreeMap::<_, u32>::new();
    spans.iter().for_each(|span| *counts.entry(span.path.as_str()).or_default() += 1);
    // There are two drivers. The second replays a call, which makes no span.
    assert_eq!(
        Vec::from_iter(counts),
        [
            ("run", 2),
            ("run/child", 2),
            ("run/child/node", 6),
            ("run/child/node/call", 3),
            ("run/child/node/call/chat", 3),
            ("run/node", 3),
            ("run/node/call", 2),
            ("run/node/call/chat", 2),
        ]
    );
    let used = sum(&spans, "gen_ai.usage.input_tokens") + sum(&spans, "gen_ai.usage.output_tokens");
    assert_eq!((used, report.spend().tokens()), (490, 490));
    assert_eq!(sum(&spans, "flyball.charge.tokens"), 490);

    let field = |path, name| &spans.iter().find(|span| span.path == path).unwrap().fields[name];
    assert_eq!(field("run", "gen_ai.conversation.id"), "r");
    assert_eq!(field("run/child", "otel.name"), "invoke_agent b");
    assert_eq!(field("run/node/call/chat", "gen_ai.operation.name"), "chat");
    assert_eq!(field("run/node/call/chat", "gen_ai.usage.cache_read.input_tokens"), "50");
    assert!(!format!("{spans:?}").contains("secret") && !format!("{spans:?}").contains("private"));
}

#[test]
fn a_call_of_unknown_cost_shows_what_it_was_charged() {
    let broken = ModelError::new("secret").with_retry_after(std::time::Duration::ZERO);
    let (report, spans) = traced(None, vec![Err(broken), Ok(reply(7, 3))]);
    assert_eq!((sum(&spans, "flyball.charge.tokens"), report.spend().tokens()), (1490, 1490));
    assert_eq!(spans.iter().filter(|span| span.fields.contains_key("error.type")).count(), 1);
    assert!(!format!("{spans:?}").contains("secret"));
}

#[test]
fn what_was_said_is_there_only_if_it_is_asked_for() {
    let (_, spans) = traced(Some(Trace::Content), vec![Ok(reply(7, 3))]);
    let chat = &spans.iter().find(|span| span.path == "run/node/call/chat").unwrap().fields;
    assert!(chat["gen_ai.input.messages"].contains(r#""content":"secret r""#), "{chat:?}");
    assert!(chat["gen_ai.output.messages"].contains(r#""content":"private""#), "{chat:?}");
}

#[test]
fn a_provider_goes_by_the_name_that_opentelemetry_has_for_it() {
    struct Hosted;
    #[async_trait::async_trait]
    impl Model for Hosted {
        fn profile(&self) -> Profile {
            Profile::new("google", "scripted")
        }
        fn bound(&self, _: &Request) -> Result<Spend, ModelError> {
            Ok(Spend::ZERO)
        }
        async fn complete(&self, _: &Request) -> Result<Reply, ModelError> {
            Ok(Reply::new(""))
        }
    }
    let (collector, engine) = (Collector::default(), engine());
    let ask = async |cx: Context| cx.complete("ask", &Hosted, &Request::new("Go", 50)).await;
    let subscriber = subscriber(&collector);
    tracing::subscriber::with_default(subscriber, || block_on(engine.run("r").function(ask)))
        .unwrap();
    assert_eq!(collector.0.lock().unwrap()[0].fields["gen_ai.provider.name"], "gcp.gemini");
}
