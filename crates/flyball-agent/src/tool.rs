//! What a model may call, and making one such call.

use std::fmt;
use std::sync::Arc;

use flyball_contracts::model::ToolCall;
use flyball_contracts::{Spend, ToolSpec};
use flyball_engine::{BoxError, Call, Context, InDoubt, Permit};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::Instrument;

use crate::text::clip;
use crate::{Error, ErrorKind};

/// What the model is told of a call: its result, or why there is none.
pub(crate) type Outcome = Result<String, String>;

type Running<'a> = BoxFuture<'a, Result<Outcome, Error>>;

/// This trait names no lifetime, where `dyn Fn` would. So a tool that borrows nothing, such as an MCP
/// server's, can stand beside one that does.
trait Handler: Send + Sync {
    fn start(&self, invocation: Invocation) -> Running<'_>;
}

impl<'a> Handler for Box<dyn Fn(Invocation) -> Running<'a> + Send + Sync + 'a> {
    fn start(&self, invocation: Invocation) -> Running<'_> {
        self(invocation)
    }
}

/// A function that a model may call. It may borrow for `'a`.
#[derive(Clone)]
#[must_use]
pub struct Tool<'a> {
    name: String,
    description: String,
    parameters: Value,
    /// Says what is wrong with some arguments, so that no person is asked to approve those.
    check: fn(&Value) -> Result<(), String>,
    handler: Arc<dyn Handler + 'a>,
    is_repeatable: bool,
    needs_approval: bool,
}

/// One call of a tool, with arguments that have been checked and approved.
pub(crate) struct Invocation {
    pub(crate) cx: Context,
    /// The tool's name, the turn and the call's place in it, such as `search 3.1`.
    pub(crate) label: String,
    pub(crate) arguments: Value,
    call: Call,
    max_bytes: usize,
}

/// A failure is recorded as a value, since the engine would try a call that failed again when its run is
/// resumed after an error.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Recorded {
    Failure {
        error: String,
    },
    /// This is text, unless a person has supplied it for a call in doubt.
    Result(Value),
}

/// A person's answer to a request for approval.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a reason for declining")]
enum Approval {
    Given(bool),
    Declined(String),
}

impl<'a> Tool<'a> {
    /// Creates a tool whose result is recorded. `A` is a struct of the arguments; the tool's schema is
    /// derived from it, including its doc comments. A string result is sent to the model unchanged, and any
    /// other result as JSON. An error is sent to the model as text, except for
    /// [`InDoubt`](flyball_engine::InDoubt), which asks a person to decide.
    ///
    /// By default a tool is assumed to have an effect that must not happen twice: if a crash interrupts it,
    /// a person decides whether it runs again. Call [`repeatable`](Tool::repeatable) if it is safe to
    /// repeat.
    pub fn new<A, O, E, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(A) -> Fut + Send + Sync + 'a,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<O, E>> + Send + 'a,
    {
        let function = Arc::new(function);
        Self::typed::<A>(name.into(), description.into(), move |invocation| {
            let function = function.clone();
            let work = move |arguments: Value| async move {
                let running = function(parse(&arguments)?);
                as_text(running.await)
            };
            invocation.record(work).boxed()
        })
    }

    /// A tool that makes its own [operations](Context): calls that cost money or need an idempotency key,
    /// questions, timers.
    ///
    /// Like a node, it is not recorded itself, and runs again whenever the run is resumed. So its
    /// result must follow from its arguments and its operations. If it fails with
    /// [`Context::unavailable`], the run stops; any other error goes to the model.
    pub fn with_context<A, O, E, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Context, A) -> Fut + Send + Sync + 'a,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Serialize,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<O, E>> + Send + 'a,
    {
        Self::typed::<A>(name.into(), description.into(), move |invocation| {
            let running = parse(&invocation.arguments).map(|it| function(invocation.cx, it));
            let result = async { as_text(running?.await) };
            result.map(|result| result.map_or_else(for_the_model, |text| Ok(Ok(text)))).boxed()
        })
    }

    pub(crate) fn typed<A: DeserializeOwned + JsonSchema>(
        name: String,
        description: String,
        handler: impl Fn(Invocation) -> Running<'a> + Send + Sync + 'a,
    ) -> Self {
        let tool = Self::untyped(name, description, schema_of::<A>(), handler);
        Self { check: |arguments| parse::<A>(arguments).map(drop), ..tool }
    }

    pub(crate) fn untyped(
        name: String,
        description: String,
        parameters: Value,
        handler: impl Fn(Invocation) -> Running<'a> + Send + Sync + 'a,
    ) -> Self {
        Self {
            name,
            description,
            parameters,
            check: |_| Ok(()),
            handler: Arc::new(Box::new(handler) as Box<dyn Fn(_) -> _ + Send + Sync>),
            is_repeatable: false,
            needs_approval: false,
        }
    }

    /// Says that it is safe to run twice, so that after a crash it runs again and nobody is asked.
    pub fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    /// Has a person approve the exact arguments of each call first. Meanwhile the run waits, at no cost.
    ///
    /// The questions have the ids `NAME:1`, `NAME:2` and so on, and the prompt `{"tool", "arguments"}`.
    /// Only the answer `true` approves. `false` declines, and so does any text, which the model is told.
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// Renames the tool, for example when two MCP servers offer tools with the same name.
    pub fn renamed(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The name by which the model calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn spec(&self) -> Result<ToolSpec, Error> {
        let invalid = |why: String| Error::new(ErrorKind::InvalidTool, why);
        if self.parameters["type"] != "object" {
            return Err(invalid(format!(
                "the arguments of tool `{}` must be a struct with named fields, or `struct Nothing {{}}`",
                self.name
            )));
        }
        ToolSpec::new(&self.name, &self.description, self.parameters.clone())
            .map_err(|error| invalid(error.to_string()))
    }

    /// A person must not be asked to approve an argument that the tool would ignore.
    fn check_names(&self, arguments: &Value) -> Result<(), String> {
        let is_open = ["additionalProperties", "allOf", "anyOf", "oneOf", "patternProperties"]
            .iter()
            .any(|key| self.parameters.get(key).is_some_and(|it| *it != false));
        let mut names = arguments.as_object().into_iter().flat_map(|object| object.keys());
        match names.find(|name| self.parameters["properties"].get(name).is_none()) {
            Some(name) if self.needs_approval && !is_open => {
                Err(format!("there is no argument `{name}`"))
            }
            _ => Ok(()),
        }
    }

    /// `place` is the turn and the call's place in it, such as `3.1`.
    pub(crate) async fn invoke(
        &self,
        cx: &Context,
        call: &ToolCall,
        place: &str,
        max_bytes: usize,
    ) -> Result<Outcome, Error> {
        let arguments = match call.arguments() {
            Value::Null => json!({}),
            arguments if arguments.is_object() => arguments.clone(),
            _ => return Ok(Err("the arguments are not a JSON object".to_owned())),
        };
        if let Err(flaw) = (self.check)(&arguments).and_then(|()| self.check_names(&arguments)) {
            return Ok(Err(flaw));
        }
        if self.needs_approval {
            let prompt = json!({"tool": self.name, "arguments": arguments});
            match cx.ask(&self.name, &prompt).await? {
                Approval::Given(true) => {}
                Approval::Given(false) => return Ok(Err("a person declined this".to_owned())),
                Approval::Declined(why) => {
                    return Ok(Err(format!("a person declined this: {why}")));
                }
            }
        }
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format!("execute_tool {}", self.name),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = self.name,
            gen_ai.tool.call.id = call.id(),
        );
        let (label, call) = (format!("{} {place}", self.name), Call::new(&self.name));
        let call = if self.is_repeatable { call } else { call.unrepeatable() };
        let invocation = Invocation { cx: cx.clone(), label, arguments, call, max_bytes };
        self.handler.start(invocation).instrument(span).await
    }
}

impl fmt::Debug for Tool<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Invocation {
    /// Does the work as one call of the engine. Only as much of its result is stored as the model is shown.
    pub(crate) async fn record<Fut: Future<Output = Result<String, BoxError>>>(
        self,
        work: impl FnOnce(Value) -> Fut,
    ) -> Result<Outcome, Error> {
        let Self { cx, arguments, call, max_bytes, .. } = self;
        let work = |permit: Permit| {
            permit.charge(Spend::ZERO);
            work(arguments.clone()).map(move |result| match result {
                Ok(text) => Ok(Recorded::Result(clip(text, max_bytes).into())),
                Err(error) if InDoubt::is_in(&*error) => Err(error),
                Err(error) => Ok(Recorded::Failure { error: clip(describe(&*error), max_bytes) }),
            })
        };
        match cx.call(call, &arguments, Spend::ZERO, work).await {
            Ok(Recorded::Result(value)) => Ok(Ok(text_of(value))),
            Ok(Recorded::Failure { error }) => Ok(Err(error)),
            Err(error) => for_the_model(error.into()),
        }
    }
}

/// A tool's own failure is for the model to hear of. One of the engine's stops the agent.
fn for_the_model(error: BoxError) -> Result<Outcome, Error> {
    let error = match error.downcast::<Error>() {
        Ok(own) if own.kind() != ErrorKind::Unavailable => return Ok(Err(own.to_string())),
        Ok(own) => (*own).into(),
        Err(other) => match other.downcast::<flyball_engine::Error>() {
            Ok(error) => *error,
            Err(other) => return Ok(Err(describe(&*other))),
        },
    };
    match (error.failure(), error.kind()) {
        (Some(failure), _) => Ok(Err(failure.to_string())),
        (_, flyball_engine::ErrorKind::OverBudget) => Ok(Err(error.to_string())),
        _ => Err(error.into()),
    }
}

fn as_text(result: Result<impl Serialize, impl Into<BoxError>>) -> Result<String, BoxError> {
    Ok(text_of(serde_json::to_value(result.map_err(Into::into)?)?))
}

fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => "Done.".to_owned(),
        other => other.to_string(),
    }
}

/// An error with its causes, of which many errors quote the first already.
fn describe(error: &dyn std::error::Error) -> String {
    match (error.to_string(), error.source().map(describe)) {
        (text, Some(cause)) if !text.ends_with(&cause) => format!("{text}: {cause}"),
        (text, _) => text,
    }
}

/// The error names the argument that is wrong.
pub(crate) fn parse<A: DeserializeOwned>(arguments: &Value) -> Result<A, String> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| format!("the arguments do not fit the schema: {error}"))
}

/// It has no references unless the type is recursive, since some providers do not follow them.
fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    // Some servers refuse an object with no `properties`.
    schema.ensure_object().entry("properties").or_insert(json!({}));
    schema.to_value()
}
