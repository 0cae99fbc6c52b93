//! Tools from a server that speaks the Model Context Protocol.

use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::Spend;
use flyball_engine::{BoxError, Context, InDoubt, Permit};
use futures_util::FutureExt;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::process::Child;
use tokio::time::timeout;

use crate::{Error, ErrorKind, Tool};

/// How long a server may take to start, and to list its tools.
const TIME_TO_START: Duration = Duration::from_secs(60);
const MAX_NAME_CHARS: usize = 64;

/// A connection to an MCP server. It is cheap to clone, and needs a tokio runtime.
///
/// Make it outside your node, since a node is dropped whenever its run waits.
#[derive(Clone)]
pub struct McpServer {
    connection: Arc<Connection>,
    timeout: Duration,
}

struct Connection {
    name: String,
    service: RunningService<RoleClient, ()>,
    _process: Option<Child>,
}

/// A tool as a run records it.
#[derive(Serialize, Deserialize)]
struct Listed {
    name: String,
    description: String,
    parameters: Value,
    is_repeatable: bool,
}

impl McpServer {
    /// Starts a server, and talks to it on its standard input and output. It is killed when the last
    /// clone and the last of its tools are dropped. `name` is for records and errors.
    pub async fn start(name: impl Into<String>, command: Command) -> Result<Self, Error> {
        let (name, mut command) = (name.into(), tokio::process::Command::from(command));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let program = command.as_std().get_program().display().to_string();
        let failed = |why: &dyn fmt::Display| unreachable(&name, format!("`{program}`: {why}"));
        let mut process = command.spawn().map_err(|error| failed(&error))?;
        let pipes = process.stdout.take().zip(process.stdin.take());
        let pipes = pipes.ok_or_else(|| failed(&"it has no pipes"))?;
        Self::greet(name, pipes, Some(process)).await
    }

    /// Connects to a server by streamable HTTP, with a bearer token if it needs one. No proxy is used.
    pub async fn connect(
        name: impl Into<String>,
        url: &str,
        token: Option<&str>,
    ) -> Result<Self, Error> {
        let (name, mut client) = (name.into(), reqwest::Client::builder());
        if !url.starts_with("https:") {
            // This must work on a system that has no certificates.
            client = client.tls_certs_only([]);
        }
        // A request that was sent again could repeat a tool's effect.
        let client = client.no_proxy().retry(reqwest::retry::never()).build();
        let client = client.map_err(|error| unreachable(&name, error))?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        if let Some(token) = token {
            config = config.auth_header(token);
        }
        Self::greet(name, StreamableHttpClientTransport::with_client(client, config), None).await
    }

    async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
        name: String,
        transport: impl IntoTransport<RoleClient, E, A>,
        process: Option<Child>,
    ) -> Result<Self, Error> {
        let preferred_versions = vec![ProtocolVersion::LATEST];
        let lifecycle = ClientLifecycleMode::Auto { preferred_versions, legacy_version: None };
        let service = timeout(TIME_TO_START, ().serve_with_lifecycle(transport, lifecycle)).await;
        let service = service.map_err(|_| unreachable(&name, "it did not answer in a minute"))?;
        let service = service.map_err(|error| unreachable(&name, error))?;
        let connection = Arc::new(Connection { name, service, _process: process });
        Ok(Self { connection, timeout: Duration::from_secs(300) })
    }

    /// Sets how long a tool may take. The default is five minutes.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Returns the server's tools. The list is recorded, so a resumed run gets the same list that it began with.
    ///
    /// A tool is [repeatable](Tool::repeatable) if the server says that it is read-only or idempotent.
    /// A character that providers refuse in a name becomes `_`.
    pub async fn tools(&self, cx: &Context) -> Result<Vec<Tool<'static>>, Error> {
        let list = async |permit: Permit| {
            permit.charge(Spend::ZERO);
            let tools = timeout(TIME_TO_START, self.connection.service.list_all_tools()).await??;
            Ok::<Vec<_>, BoxError>(tools.into_iter().map(Listed::from).collect())
        };
        let listed = cx.call("list tools", &self.connection.name, Spend::ZERO, list).await?;
        Ok(listed.into_iter().map(|tool| self.tool(tool)).collect())
    }

    fn tool(
        &self,
        Listed { name, description, parameters, is_repeatable }: Listed,
    ) -> Tool<'static> {
        let plain = |it: char| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' };
        let (shown, server) =
            (name.chars().map(plain).take(MAX_NAME_CHARS).collect(), self.clone());
        let tool = Tool::untyped(shown, description, parameters, move |invocation| {
            let (server, name) = (server.clone(), name.clone());
            async move {
                if server.connection.service.is_transport_closed() {
                    let why = unreachable(&server.connection.name, "its connection has closed");
                    return Err(invocation.cx.unavailable(why).into());
                }
                invocation.record(|arguments| server.call(name, arguments)).await
            }
            .boxed()
        });
        if is_repeatable { tool.repeatable() } else { tool }
    }

    async fn call(&self, name: String, arguments: Value) -> Result<String, BoxError> {
        let call =
            CallToolRequestParams::new(name).with_arguments(serde_json::from_value(arguments)?);
        match timeout(self.timeout, self.connection.service.call_tool(call)).await {
            Ok(Ok(result)) if result.is_error == Some(true) => Err(text_of(result).into()),
            Ok(Ok(result)) => Ok(text_of(result)),
            Ok(Err(ServiceError::McpError(refusal))) => Err(refusal.message.into_owned().into()),
            Ok(Err(lost)) => Err(InDoubt::new(lost).into()),
            Err(_) => Err(InDoubt::new(format!("it took over {:?}", self.timeout)).into()),
        }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.connection.name).finish_non_exhaustive()
    }
}

impl From<rmcp::model::Tool> for Listed {
    fn from(tool: rmcp::model::Tool) -> Self {
        let hints = tool.annotations.iter().flat_map(|it| [it.read_only_hint, it.idempotent_hint]);
        Self {
            is_repeatable: hints.flatten().any(|hint| hint),
            name: tool.name.into_owned(),
            description: tool.description.unwrap_or_default().into_owned(),
            parameters: Value::Object(Arc::unwrap_or_clone(tool.input_schema)),
        }
    }
}

fn text_of(result: CallToolResult) -> String {
    let parts = result.content.into_iter().map(|part| match part {
        ContentBlock::Text(part) => part.text,
        ContentBlock::Resource(part) => part.get_text(),
        ContentBlock::ResourceLink(link) => link.uri,
        _ => "[an image or a sound, which cannot be shown]".to_owned(),
    });
    let text = parts.collect::<Vec<_>>().join("\n");
    result.structured_content.filter(|_| text.is_empty()).map_or(text, |it| it.to_string())
}

fn unreachable(server: &str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("MCP server `{server}` cannot be used: {why}"))
}
