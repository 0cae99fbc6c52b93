//! A TCP proxy between two ports on loopback, which can fail as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What the proxy does with the bytes that it gets.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Link {
    /// It passes them on.
    Up,
    /// It keeps them until the link is up again.
    Silent,
    /// It closes their connection.
    Down,
    /// It closes the connection in place of the server's next reply that holds this, and is then up.
    Loses(&'static str),
}

/// It serves until the process ends.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    link: Arc<Mutex<Link>>,
}

impl Proxy {
    /// A proxy to this port, whose link is up.
    pub fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let proxy = Self {
            port: listener.local_addr().expect("a port").port(),
            link: Arc::new(Link::Up.into()),
        };
        let link = proxy.link.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                let ends = Arc::new([client, server]);
                for from in [0, 1] {
                    let (ends, link) = (ends.clone(), link.clone());
                    std::thread::spawn(move || {
                        let _ = pass(&ends[from], &ends[1 - from], from == 1, &link);
                        ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
                    });
                }
            }
        });
        proxy
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Changes what it does.
    pub fn set(&self, link: Link) {
        *self.link.lock().unwrap() = link;
    }

    /// What it does now.
    pub fn link(&self) -> Link {
        *self.link.lock().unwrap()
    }
}

fn pass(
    mut from: &TcpStream,
    mut to: &TcpStream,
    is_reply: bool,
    link: &Mutex<Link>,
) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer)?;
        while *link.lock().unwrap() == Link::Silent {
            std::thread::sleep(Duration::from_millis(10));
        }
        let (bytes, mut link) = (&buffer[..length], link.lock().unwrap());
        match *link {
            _ if bytes.is_empty() => return Ok(()),
            Link::Down => return Ok(()),
            Link::Loses(text)
                if is_reply && bytes.windows(text.len()).any(|it| it == text.as_bytes()) =>
            {
                *link = Link::Up;
                return Ok(());
            }
            _ => drop(link),
        }
        to.write_all(bytes)?;
    }
}
