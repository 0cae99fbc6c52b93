//! `flyball serve` on a sandbox, and plain requests to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use crate::sandbox::Sandbox;

/// Markup, and codes that would clear a terminal, retitle it and reverse its text.
pub(crate) const NASTY: &str = "<script>document.title='x'</script><img src=x onerror=alert(1)>\u{1b}[2J\u{1b}]0;title\u{7}\u{202e}";

pub(crate) struct Served {
    pub(crate) process: Child,
    pub(crate) address: String,
    pub(crate) host: String,
    /// `/TOKEN/`.
    pub(crate) root: String,
}

impl Served {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        let (mut process, mut address) = (sandbox.spawn("serve --port 0"), String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
        let address = address.trim_end().to_owned();
        let (host, token) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
        Self { process, host: host.to_owned(), root: format!("/{token}"), address }
    }

    /// The status, and the whole response. `headers` must have the `Host`.
    pub(crate) fn send(&self, path: &str, headers: &str, form: Option<&str>) -> (u16, String) {
        let (method, body) = form.map_or(("GET", ""), |form| ("POST", form));
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let request = format!(
            "{method} {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\
             Content-Type: application/x-www-form-urlencoded\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    #[track_caller]
    pub(crate) fn get(&self, page: &str) -> String {
        let (status, response) =
            self.send(&format!("{}{page}", self.root), &format!("Host: {}", self.host), None);
        assert_eq!(status, 200, "{response}");
        response
    }

    pub(crate) fn post(&self, action: &str, form: &str) -> (u16, String) {
        let headers = format!("Host: {0}\r\nOrigin: http://{0}", self.host);
        self.send(&format!("{}{action}", self.root), &headers, Some(form))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A waiting run `t`, a proposal and a message, with [`NASTY`] in every text that a person or a tool gives.
pub(crate) fn full_of_markup() -> Sandbox {
    let quoted = serde_json::to_string(NASTY).unwrap();
    let sandbox = Sandbox::new(&[("nasty", NASTY)]).task(&format!(
        "goal = {quoted}\nchecks = ['cat nasty; false']\n[[child]]\nid = 'a'\ngoal = {quoted}\n\
         run = 'cat nasty | tee -a made \"<b>$(printf \"\\033\")\"'"
    ));
    sandbox.run().exits(3);
    let add = sandbox
        .command("proposals add --guidance")
        .args([&format!("implement={NASTY}"), "--why", NASTY])
        .output();
    assert!(add.unwrap().status.success());
    sandbox.flyball("coworker review").exits(0).says("Run t waits");
    sandbox
}
