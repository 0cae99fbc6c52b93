use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A host that a program may reach through a [gateway](crate::Meter::with_reach), besides its providers.
///
/// It is written as `pypi.org`, `*.crates.io` or `example.com:8443`. With no port, it means 443 and 80.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AllowedHost {
    host: String,
    port: Option<u16>,
}

impl AllowedHost {
    pub(crate) fn allows(&self, host: &str, port: u16) -> bool {
        let host = host.to_ascii_lowercase();
        self.port.map_or(matches!(port, 80 | 443), |own| own == port)
            && self.host.strip_prefix('*').map_or(host == self.host, |end| host.ends_with(end))
    }

    /// Its port, if it is a server on this machine. Programs go to those past any proxy.
    pub(crate) fn local_port(&self) -> Option<u16> {
        self.port.filter(|_| matches!(&*self.host, "localhost" | "127.0.0.1"))
    }
}

impl FromStr for AllowedHost {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = || {
            Error(format!(
                "{text:?} is not a host; write it like pypi.org, *.crates.io or localhost:5432"
            ))
        };
        let (host, port) = match text.trim().split_once(':') {
            Some((host, port)) => {
                (host, Some(port.parse().ok().filter(|it| *it > 0).ok_or_else(wrong)?))
            }
            None => (text.trim(), None),
        };
        let name = host.strip_prefix("*.").unwrap_or(host);
        let is_label = |it: &str| {
            !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        name.split('.')
            .all(is_label)
            .then(|| Self { host: host.to_ascii_lowercase(), port })
            .ok_or_else(wrong)
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<AllowedHost> for String {
    fn from(reach: AllowedHost) -> Self {
        reach.to_string()
    }
}

#[cfg(test)]
#[test]
fn a_host_allows_only_itself_or_those_under_it() {
    let allows = |reach: &str, host, port| reach.parse::<AllowedHost>().unwrap().allows(host, port);
    assert!(allows("PyPI.org", "pypi.ORG", 443) && allows("*.a.test:1", "b.a.test", 1));
    for (reach, host, port) in [
        ("a.test", "a.test", 22),
        ("a.test", "b.a.test", 443),
        ("*.a.test", "ba.test", 443),
        ("a.test:1", "a.test", 443),
    ] {
        assert!(!allows(reach, host, port), "{reach} {host}:{port}");
    }
    for wrong in ["", "*", "https://a.test", "a.test/b", "a.test:0", "a.*.test"] {
        assert!(wrong.parse::<AllowedHost>().is_err(), "{wrong}");
    }
}
