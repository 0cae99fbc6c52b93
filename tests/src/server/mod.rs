//! A real HTTP server on loopback, behind which a test scripts a model. It speaks all four APIs.

mod replies;
mod streams;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use replies::Say;
use serde_json::{Value, json};

/// Serves until it is dropped.
#[derive(Debug)]
pub struct Server {
    port: u16,
    received: Arc<Mutex<Vec<Received>>>,
    is_over: Arc<AtomicBool>,
}

/// A request that arrived whole.
#[derive(Debug, Clone)]
pub struct Received {
    /// Such as `/v1/messages`.
    pub path: String,
    /// What follows the `?`, if anything.
    pub query: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Value,
}

/// What the server does with a request.
#[derive(Clone)]
#[non_exhaustive]
pub enum Answer {
    /// The body of a reply, which is sent as a stream if the request asks for one.
    Reply(Value),
    /// A status, lines of headers, and a body.
    Http(u16, String, String),
    /// A stream with the data of these events.
    Events(Vec<String>, Ending),
    /// A success whose body ends early.
    CutOff,
    /// Nothing, until the client gives up.
    Silence,
    /// Whatever this writes to the connection.
    Raw(Arc<dyn Fn(&TcpStream) + Send + Sync>),
}

/// What follows the events of a stream.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::exhaustive_enums, reason = "for tests")]
pub enum Ending {
    /// The end of the body, as HTTP wants it.
    Orderly,
    /// The connection closes in the middle of the body.
    Break,
    /// Nothing, until the client gives up.
    Silence,
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}

impl Answer {
    /// A refusal of a bad request, in OpenAI's form.
    pub fn bad_request(message: &str) -> Self {
        Self::new(400, json!({"error": {"type": "invalid_request_error", "message": message}}))
    }

    /// A status and a body.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self::Http(status, String::new(), body.to_string())
    }
}

impl Server {
    /// Answers each request on a thread of its own.
    pub fn start(script: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        Self::start_on(0, script)
    }

    /// The same on this port.
    pub fn start_on(
        port: u16,
        script: impl Fn(&Received) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let (port, (received, is_over)) =
            (listener.local_addr().unwrap().port(), Default::default());
        let server = Self { port, received, is_over };
        let (log, is_over, script) =
            (server.received.clone(), server.is_over.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !is_over.load(Ordering::SeqCst))
            {
                let (log, script) = (log.clone(), script.clone());
                std::thread::spawn(move || {
                    let request = receive(&stream)?;
                    log.lock().unwrap().push(request.clone());
                    // A refusal ends the test at once, whereas a dropped connection is waited out.
                    let answer = catch_unwind(AssertUnwindSafe(|| script(&request)));
                    let answer = answer.unwrap_or(Answer::bad_request("the script has panicked"));
                    send(&stream, &request, answer).ok()
                });
            }
        });
        server
    }

    /// Its address with no version, as Anthropic's and Google's clients take it.
    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Its `base_url`.
    pub fn url(&self) -> String {
        self.origin() + "/v1"
    }

    /// The requests so far, in order.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn receive(stream: &TcpStream) -> Option<Received> {
    let mut reader = BufReader::new(stream);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = lines.next()?.split(' ').nth(1)?.to_owned();
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let header =
        |line: String| line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.into()));
    let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
    let body = match headers.get("content-length") {
        Some(length) => serde_json::from_reader(reader.take(length.parse().ok()?)).ok()?,
        None => Value::Null,
    };
    Some(Received { path: path.into(), query: query.into(), headers, body })
}

fn send(mut stream: &TcpStream, request: &Received, answer: Answer) -> std::io::Result<()> {
    let (status, headers, length, body) = match answer {
        Answer::Reply(body) if request.is_streamed() => {
            return streams::send(stream, &request.events(&body), Ending::Orderly);
        }
        Answer::Reply(body) => return send(stream, request, Answer::new(200, body)),
        Answer::Events(events, ending) => return streams::send(stream, &events, ending),
        Answer::Raw(write) => {
            write(stream);
            return Ok(());
        }
        Answer::Http(status, headers, body) => (status, headers, body.len(), body),
        Answer::CutOff => (200, String::new(), 500, r#"{"choices": [{"#.to_owned()),
        Answer::Silence => return stream.read(&mut [0]).map(drop),
    };
    let head = format!("content-type: application/json\r\ncontent-length: {length}\r\n{headers}");
    stream.write_all(
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{head}\r\n{body}").as_bytes(),
    )
}

impl Received {
    /// Whether it came by Anthropic's API.
    pub fn is_anthropic(&self) -> bool {
        self.path.ends_with("/messages")
    }

    /// Whether it came by OpenAI's Responses.
    pub fn is_responses(&self) -> bool {
        self.path.ends_with("/responses")
    }

    /// Whether it came by Gemini's generateContent.
    pub fn is_gemini(&self) -> bool {
        self.path.ends_with("enerateContent")
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.body["stream"] == true || self.query.contains("alt=sse")
    }

    /// Whether this text is anywhere in it.
    pub fn has(&self, text: &str) -> bool {
        let escaped = json!(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }

    /// How many replies its conversation has had.
    pub fn turn(&self) -> usize {
        let items =
            ["input", "messages", "contents"].iter().find_map(|key| self.body[key].as_array());
        let is_models = |item: &Value| {
            item["role"] == "assistant"
                || item["role"] == "model"
                || item["type"] == "function_call"
                || item["type"] == "reasoning"
        };
        let items = items.map_or(&[][..], Vec::as_slice);
        items.windows(2).filter(|pair| !is_models(&pair[0]) && is_models(&pair[1])).count()
    }

    /// Its cap on output, which it must have.
    pub fn cap(&self) -> u64 {
        let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"]
            .map(|name| self.body[name].as_u64());
        let geminis = self.body["generationConfig"]["maxOutputTokens"].as_u64();
        caps.into_iter().flatten().chain(geminis).next().expect("a cap on output")
    }
}
