//! A client and a scripted server that keep their connections, and do as little else as they can.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

/// A stream has this many pieces, with a pause before each.
const PIECES: usize = 50;
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Client {
    connection: BufReader<TcpStream>,
    head: String,
}

impl Client {
    pub(super) fn to(place: &str, key: &str) -> Result<Self> {
        let (host, path) = place.split_once('/').context("the address has no path")?;
        let connection = TcpStream::connect(host)?;
        connection.set_nodelay(true)?;
        let head = format!(
            "POST /{path}/chat/completions HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {key}\r\ncontent-type: application/json"
        );
        Ok(Self { connection: BufReader::new(connection), head })
    }

    /// From the request's first byte to the reply's last.
    pub(super) fn time(&mut self, body: &str) -> Result<Duration> {
        let request = format!("{}\r\ncontent-length: {}\r\n\r\n{body}", self.head, body.len());
        let began = Instant::now();
        self.connection.get_mut().write_all(request.as_bytes())?;
        let (status, reply) = read_message(&mut self.connection)?;
        let taken = began.elapsed();
        ensure!(status.contains(" 200") && reply.contains(r#""stop""#), "{status}{reply}");
        Ok(taken)
    }
}

/// The first line and the body.
fn read_message(from: &mut impl BufRead) -> Result<(String, String)> {
    let line = |from: &mut dyn BufRead| {
        let mut line = String::new();
        ensure!(from.read_line(&mut line)? > 0, "the connection has closed");
        Ok(line.to_lowercase())
    };
    let (first, mut length, mut body) = (line(from)?, None, String::new());
    while let Some((name, value)) = line(from)?.split_once(':') {
        length = length.or((name == "content-length").then(|| value.trim().parse()).transpose()?);
    }
    loop {
        let size =
            length.map_or_else(|| anyhow::Ok(u64::from_str_radix(line(from)?.trim(), 16)?), Ok)?;
        from.by_ref().take(size).read_to_string(&mut body)?;
        if length.is_some() || line(from).map(|_| size == 0)? {
            return Ok((first, body));
        }
    }
}

/// Returns its port.
pub(super) fn serve() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    // The default backlog would make some of many streams wait a second to connect.
    rustix::net::listen(&listener, 4096)?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || answer(&it))));
    });
    Ok(port)
}

fn answer(mut connection: &TcpStream) -> Result<()> {
    connection.set_nodelay(true)?;
    let mut requests = BufReader::new(connection);
    let usage =
        json!({"prompt_tokens": 1000, "completion_tokens": PIECES, "total_tokens": 1000 + PIECES});
    let reply = |kind: &str, choices, usage| json!({"id": "r", "object": kind, "created": 1, "model": "scripted", "choices": choices, "usage": usage});
    loop {
        if !read_message(&mut requests)?.1.replace(": ", ":").contains(r#""stream":true"#) {
            let message = json!({"role": "assistant", "content": "word ".repeat(PIECES)});
            let body = reply(
                "chat.completion",
                json!([{"index": 0, "message": message, "finish_reason": "stop"}]),
                Some(&usage),
            )
            .to_string();
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}",
                body.len()
            );
            connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
            continue;
        }
        connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
        let event = |choices, usage| {
            format!("data: {}\n\n", reply("chat.completion.chunk", choices, usage))
        };
        let mut send =
            |text: &str| connection.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes());
        let piece = event(json!([{"index": 0, "delta": {"content": "word "}}]), None);
        for _ in 0..PIECES {
            std::thread::sleep(PAUSE);
            send(&piece)?;
        }
        let last = event(json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]), None);
        send(&(last + &event(json!([]), Some(&usage)) + "data: [DONE]\n\n"))?;
        send("")?;
    }
}
