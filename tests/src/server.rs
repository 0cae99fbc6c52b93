//! A real HTTP server on loopback, behind which a test scripts a model. It speaks both APIs.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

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
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Value,
}

/// What the server does with a request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Answer {
    /// A status, lines of headers, and a body.
    Http(u16, String, String),
    /// A success whose body ends early.
    CutOff,
    /// Nothing, until the client gives up.
    Silence,
}

/// What a scripted model says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Say {
    /// Words.
    Text(String),
    /// Calls of tools, each with its arguments.
    Calls(Vec<(&'static str, Value)>),
}

impl Say {
    /// Words, or a JSON value as words.
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    /// A call of one tool.
    pub fn call(tool: &'static str, arguments: Value) -> Self {
        Self::Calls(vec![(tool, arguments)])
    }
}

impl Answer {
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
                    send(&stream, script(&request)).ok()
                });
            }
        });
        server
    }

    /// Its `base_url`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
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
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header =
        |line: String| line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.into()));
    let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
    let body = reader.take(headers.get("content-length")?.parse().ok()?);
    Some(Received { path, headers, body: serde_json::from_reader(body).ok()? })
}

fn send(mut stream: &TcpStream, answer: Answer) -> std::io::Result<()> {
    let (status, headers, length, body) = match answer {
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

    /// Whether this text is anywhere in it.
    pub fn has(&self, text: &str) -> bool {
        let escaped = json!(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }

    /// How many replies its conversation has had.
    pub fn turn(&self) -> usize {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        messages.filter(|message| message["role"] == "assistant").count()
    }

    /// Its cap on output, which it must have.
    pub fn cap(&self) -> u64 {
        let caps = ["max_tokens", "max_completion_tokens"].map(|name| self.body[name].as_u64());
        caps.into_iter().flatten().next().expect("a cap on output")
    }

    /// A reply in this request's API, with 100 tokens in and 10 out.
    pub fn reply(&self, say: Say) -> Answer {
        self.reply_using(say, 100, 10)
    }

    /// A reply in this request's API, with this usage.
    pub fn reply_using(&self, say: Say, input: u64, output: u64) -> Answer {
        let (text, calls) = match say {
            Say::Text(text) => (text, Vec::new()),
            Say::Calls(calls) => (String::new(), calls),
        };
        let calls = calls.into_iter().enumerate();
        let calls = calls.map(|(index, (name, arguments))| {
            (format!("c{}-{index}", self.turn()), name, arguments)
        });
        let body = if self.is_anthropic() {
            let calls = calls.map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            let content: Vec<_> =
                [json!({"type": "text", "text": text})].into_iter().chain(calls).collect();
            let usage = json!({"input_tokens": input, "output_tokens": output});
            json!({"content": content, "stop_reason": "end_turn", "usage": usage})
        } else {
            let calls = calls.map(|(id, name, arguments)| {
                let function = json!({"name": name, "arguments": arguments.to_string()});
                json!({"id": id, "type": "function", "function": function})
            });
            let message = json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Vec<_>>()});
            let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
            let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
            json!({"id": "r", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice], "usage": usage})
        };
        Answer::new(200, body)
    }
}
