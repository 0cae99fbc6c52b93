//! Where the database is, and how it is used.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use flyball_engine::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::describe;

/// How to reach a database, and where in it Flyball keeps its tables.
#[derive(Clone)]
pub struct Settings {
    config: Config,
    root_certificates: Option<String>,
    pub(crate) schema: String,
    pub(crate) lease: Duration,
}

impl Settings {
    /// Reads a URL such as `postgres://user:password@host:5432/database`.
    ///
    /// TLS is required unless the host is this machine or the URL has `sslmode=disable`. The server's
    /// certificate and name are always checked, against the system's roots or those in the file that
    /// `sslrootcert` names.
    pub fn new(url: &str) -> Result<Self> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (mut kept, mut root_certificates) = (Vec::new(), None);
        // The driver knows neither of these.
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => {
                    root_certificates = Some(percent_decode_str(path).decode_utf8_lossy().into());
                }
                _ => kept.push(pair),
            }
        }
        let malformed = |why: &str| {
            let form = "postgres://user:password@host:5432/database";
            invalid(format!("the database's URL is wrong: {why}; write it like {form}"))
        };
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err(malformed("it has another scheme"));
        }
        let parsed = format!("{base}?{}", kept.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| malformed(&describe(&error)))?;
        if config.get_hosts().is_empty() {
            return Err(malformed("it names no host"));
        }
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local) && root_certificates.is_none();
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("flyball");
        }
        let (schema, lease) = ("flyball".to_owned(), Duration::from_secs(15));
        Ok(Self { config, root_certificates, schema, lease })
    }

    /// Names the schema that holds all of Flyball's tables. The default is `flyball`. Fails unless the
    /// name has 1 to 63 lower-case letters, digits and underscores.
    pub fn with_schema(self, schema: &str) -> Result<Self> {
        let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_';
        if !(1..=63).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err(invalid(format!(
                "{schema:?} cannot be the schema's name; use 1 to 63 lower-case letters, digits and underscores"
            )));
        }
        Ok(Self { schema: schema.to_owned(), ..self })
    }

    /// Sets how long a process keeps its runs without reaching the database, from a second to an hour.
    /// The default is 15 seconds. It is also how long the runs of a dead process wait for another.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        Self { lease: lease.clamp(Duration::from_secs(1), Duration::from_secs(3600)), ..self }
    }

    /// The driver's settings, with limits that notice a network that has gone silent.
    pub(crate) fn config(&self) -> Config {
        let (mut config, probe) =
            (self.config.clone(), (self.lease / 3).max(Duration::from_secs(1)));
        config.tcp_user_timeout(self.lease).keepalives_idle(probe).keepalives_interval(probe);
        config
    }

    pub(crate) fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut roots = rustls::RootCertStore::empty();
        match &self.root_certificates {
            _ if self.config.get_ssl_mode() == SslMode::Disable => {}
            None => {
                _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)
            }
            Some(path) => {
                let read = CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect::<Result<Vec<_>, _>>);
                let unreadable = |why: &dyn fmt::Display| {
                    invalid(format!(
                        "{path}: {why}; `sslrootcert` names a file of PEM certificates"
                    ))
                };
                if roots.add_parsable_certificates(read.map_err(|error| unreadable(&error))?).0 == 0
                {
                    return Err(unreadable(&"it holds no certificate"));
                }
            }
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(invalid)?;
        Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }

    /// The server and the database, without the password.
    pub(crate) fn place(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        format!("Postgres at {host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn invalid(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidConfig, why)
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Settings");
        out.field("place", &self.place()).field("schema", &self.schema).field("lease", &self.lease);
        out.finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_unless_the_server_is_local_or_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://u@db.example.com/d", SslMode::Require),
            ("postgres://u@db.example.com/d?sslmode=prefer", SslMode::Require),
            (" postgresql://u@db.example.com/d?sslmode=disable\n", SslMode::Disable),
            ("postgres://u@localhost/d", SslMode::Disable),
            ("postgres://u@[::1]:5433/d", SslMode::Disable),
            ("postgres://u@localhost/d?sslmode=verify-full&sslrootcert=system", SslMode::Require),
        ] {
            assert_eq!(Settings::new(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn neither_an_error_nor_the_settings_show_the_password() {
        let good = Settings::new("postgres://u:hunter2@h/d").unwrap();
        assert!(!format!("{good:?}").contains("hunter2"));
        for url in
            ["mysql://u:hunter2@h/d", "postgres://u:hunter2@h:x/d", "postgres://u:hunter2@h?a=b"]
        {
            let error = Settings::new(url).unwrap_err().to_string();
            assert!(error.contains("write it like") && !error.contains("hunter2"), "{error}");
        }
    }
}
