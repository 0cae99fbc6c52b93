//! An HTTP client that never retries, and takes its proxy only from the variables that it is given.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy};

use crate::{Error, ErrorKind, PriceList, Result};

const MAX_PRICE_LIST_BYTES: usize = 32 << 20;

pub(super) type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The start of a client for this address.
pub fn builder(url: &str, variable: Variable<'_>) -> Result<ClientBuilder> {
    let client = Client::builder()
        .user_agent(concat!("flyball/", env!("CARGO_PKG_VERSION")))
        .retry(reqwest::retry::never())
        .no_proxy();
    if !url.starts_with("https:") {
        // This must work on a system that has no certificates.
        return Ok(client.tls_certs_only([]));
    }
    let either = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let Some(proxy) = either("HTTPS_PROXY").filter(|proxy| !proxy.is_empty()) else {
        return Ok(client);
    };
    let proxy = Proxy::https(proxy)
        .map_err(|_| Error::invalid("HTTPS_PROXY is not an address; mend it or unset it"))?;
    let exceptions = either("NO_PROXY").and_then(|hosts| NoProxy::from_string(&hosts));
    Ok(client.proxy(proxy.no_proxy(exceptions)))
}

/// The innermost cause, which says the most and does not repeat the address.
pub fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl PriceList {
    /// Fetches the JSON of a list, usually from [`PriceList::URL`], to keep and to
    /// [read](PriceList::from_json). `variable` looks up `HTTPS_PROXY` and `NO_PROXY`.
    ///
    /// Fails if the server does not give it within two minutes, or if it is over 32 MiB.
    pub async fn download(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<u8>> {
        let failed = |why| Error::new(ErrorKind::Download, format!("cannot fetch {url}: {why}"));
        let client = builder(url, &variable)?.timeout(Duration::from_secs(120)).build();
        let sent = client.map_err(Error::invalid)?.get(url).send().await;
        let mut response = sent.map_err(|error| failed(cause(&error)))?;
        if !response.status().is_success() {
            return Err(failed(format!("HTTP {}", response.status())));
        }
        let mut json = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(cause(&error)))? {
            json.extend(chunk);
            if json.len() > MAX_PRICE_LIST_BYTES {
                return Err(failed("it is over the limit of 32 MiB".to_owned()));
            }
        }
        Ok(json)
    }
}
