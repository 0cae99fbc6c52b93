//! Requests to a forge: paging, rate limits, and errors that say what to do.

use std::time::Duration;

use flyball_models::metering::{builder, cause};
use flyball_workbench::Repository;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, LINK, RETRY_AFTER};
use reqwest::{Client, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::address::{API_SETTING, Address, Kind};
use super::login::Login;
use crate::{Error, ErrorKind, Result, clock};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_TRIES: u32 = 3;
/// A longer wait for a rate limit is left to the user.
const MAX_WAIT: Duration = Duration::from_secs(120);
const MAX_PAGES: u32 = 200;
const MAX_BODY_BYTES: usize = 32 << 20;
/// A credential helper of git's.
const TOKEN_HELPER: &str =
    r#"!f() { echo username=x-access-token; echo "password=$FLYBALL_FORGE_TOKEN"; }; f"#;

/// One repository on a forge.
pub(crate) struct Forge<'a> {
    repository: &'a Repository,
    address: Address,
    login: Option<Login>,
    client: Client,
}

impl<'a> Forge<'a> {
    pub(crate) async fn of(repository: &'a Repository, remote: &str) -> Result<Self> {
        let address = Address::of(repository, remote).await?;
        let variable = |name: &str| repository.environment().get(name).map(str::to_owned);
        let client = builder(address.api.as_str(), &variable)?.timeout(TIME_LIMIT).build();
        let client = client.map_err(|error| Error::new(ErrorKind::System, cause(&error)))?;
        let mut forge = Self { repository, login: None, address, client };
        forge.check_is_known().await?;
        forge.login = Login::find(repository, &forge.address).await;
        Ok(forge)
    }

    /// A host is only presumed to be a Gitea, so it is asked before it is sent a token for one.
    async fn check_is_known(&self) -> Result<()> {
        let version = self
            .address
            .api
            .join("../../version")
            .ok()
            .filter(|_| self.address.kind == Kind::Gitea);
        let Some(version) = version else { return Ok(()) };
        let (status, _, body) = self.send_once(Method::GET, version.as_str(), None).await?;
        let has_version =
            serde_json::from_slice(&body).is_ok_and(|it: Value| it["version"].is_string());
        // A Gitea may show nothing to a stranger, and then says so.
        if has_version || message_in(&body).contains("signed in") {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} does not answer as GitHub or Gitea does ({status})",
            self.host()
        ))
        .with_hint(format!(
            "if it is one of them, name its API with `git config {API_SETTING} URL`"
        )))
    }

    pub(super) fn is_gitea(&self) -> bool {
        self.address.kind == Kind::Gitea
    }

    /// How to give Flyball a login that works.
    pub(crate) fn login_hint(&self) -> String {
        let gh = if self.address.kind == Kind::Gitea { "" } else { "run `gh auth login`, or " };
        let variable = self.address.kind.variables()[0];
        format!(
            "{gh}set {variable} to a token that may read issues, and write code and pull requests"
        )
    }

    pub(crate) fn require_login(&self) -> Result<()> {
        let missing = || {
            Error::input(format!("there is no login for {}", self.host()))
                .with_hint(self.login_hint())
        };
        self.login.as_ref().map(drop).ok_or_else(missing)
    }

    /// Runs git as the user, for a command that talks to the remote.
    pub(crate) async fn git(&self, args: &[&str]) -> Result<String> {
        let token = self.login.as_ref().filter(|login| login.user.is_none());
        // The user's own helpers are put aside, since git would have them store the token.
        let own = format!(
            "credential.{}.helper={TOKEN_HELPER}",
            self.address.site.origin().ascii_serialization()
        );
        let helper: &[_] =
            if token.is_some() { &["-c", "credential.helper=", "-c", &own] } else { &[] };
        let variables =
            Vec::from_iter(token.map(|login| ("FLYBALL_FORGE_TOKEN", login.secret.as_str())));
        Ok(self.repository.git_as_user(&[helper, args].concat(), "", &variables).await?)
    }

    fn host(&self) -> &str {
        self.address.api.host_str().unwrap_or_default()
    }

    /// `route` follows the repository's own, and may have a query.
    pub(super) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.send(Method::GET, route, None).await.map(|(value, _)| value)
    }

    pub(super) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: Value,
    ) -> Result<T> {
        if self.address.kind == Kind::GitHub {
            // GitHub asks for this pause, and otherwise applies a secondary rate limit.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.send(method, route, Some(body)).await.map(|(value, _)| value)
    }

    /// The items of a list, up to the page that ends with one for which `is_enough` holds.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let (mut all, joint) = (Vec::new(), if route.contains('?') { '&' } else { '?' });
        for page in 1..=MAX_PAGES {
            // The link's own address is not followed, so that the login goes nowhere else.
            let route = format!("{route}{joint}per_page=100&limit=50&page={page}");
            let (items, headers): (Vec<T>, _) = self.send(Method::GET, &route, None).await?;
            let mut links = headers.get_all(LINK).iter().filter_map(|link| link.to_str().ok());
            let has_more = links.any(|link| link.contains(r#"rel="next""#));
            let is_last = !has_more || items.last().is_none_or(&is_enough);
            all.extend(items);
            if is_last {
                return Ok(all);
            }
        }
        Err(Error::input(format!(
            "{}{route} has over {MAX_PAGES} pages, which is the limit",
            self.address.api
        )))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: Option<Value>,
    ) -> Result<(T, HeaderMap)> {
        let url = format!("{}{route}", self.address.api);
        let mut tries = 0;
        loop {
            tries += 1;
            let (status, headers, bytes) =
                self.send_once(method.clone(), &url, body.as_ref()).await?;
            if status.is_success() {
                return serde_json::from_slice(&bytes).map(|value| (value, headers)).map_err(
                    |error| {
                        Error::new(
                            ErrorKind::System,
                            format!("{url} gave no answer of a forge: {error}"),
                        )
                        .with_hint(format!(
                            "name the forge's API with `git config {API_SETTING} URL`"
                        ))
                    },
                );
            }
            let said = message_in(&bytes);
            let limit = rate_limit(status, &headers, &said);
            // A write that failed with a fault of the server may have happened.
            let wait = limit.or((status.is_server_error() && body.is_none())
                .then(|| Duration::from_secs(tries.into())));
            match wait.filter(|wait| *wait <= MAX_WAIT && tries < MAX_TRIES) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Err(self.refusal(&url, status, &said, limit)),
            }
        }
    }

    async fn send_once(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<(StatusCode, HeaderMap, Vec<u8>)> {
        let failed = |why: String| {
            Error::new(ErrorKind::System, format!("{} cannot be reached: {why}", self.host()))
                .with_hint("check the network, and run the same command again")
        };
        let mut request = self.client.request(method, url).header(ACCEPT, "application/json");
        request = match &self.login {
            Some(Login { user: Some(user), secret, .. }) => request.basic_auth(user, Some(secret)),
            Some(Login { secret, .. }) => request.bearer_auth(secret),
            None => request,
        };
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let (mut response, mut bytes) =
            (request.send().await.map_err(|it| failed(cause(&it)))?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|it| failed(cause(&it)))? {
            bytes.extend(chunk);
            if bytes.len() > MAX_BODY_BYTES {
                return Err(failed("its answer is over 32 MiB".to_owned()));
            }
        }
        Ok((response.status(), response.headers().clone(), bytes))
    }

    fn refusal(&self, url: &str, status: StatusCode, said: &str, limit: Option<Duration>) -> Error {
        let (host, place) = (self.host(), url.split('?').next().unwrap_or(url));
        let login = self
            .login
            .as_ref()
            .map_or("a request with no login".into(), |it| format!("the login from {}", it.source));
        let (kind, why, hint) = match (status.as_u16(), limit) {
            (_, Some(wait)) => {
                let minutes = wait.as_secs().div_ceil(60);
                (
                    ErrorKind::System,
                    format!("the rate limit of {host} is used up"),
                    format!("run the same command again in {minutes} min"),
                )
            }
            (401 | 403, _) => {
                (ErrorKind::InvalidInput, format!("{host} refused {login}"), self.login_hint())
            }
            // A forge also says this of a private repository that the login may not see.
            (404 | 410, _) => (
                ErrorKind::NotFound,
                format!("{place} was not found, for {login}"),
                format!(
                    "{}; or name the forge's API with `git config {API_SETTING} URL`",
                    self.login_hint()
                ),
            ),
            _ => (
                ErrorKind::System,
                format!("{place} answered {status}"),
                "run the same command again; it makes nothing twice".into(),
            ),
        };
        let said =
            self.login.iter().fold(said.to_owned(), |said, it| said.replace(&it.secret, "…"));
        Error::new(kind, format!("{why}: {said}").trim_end_matches([':', ' '])).with_hint(hint)
    }
}

/// How long to wait, if this is a refusal for the rate of requests.
fn rate_limit(status: StatusCode, headers: &HeaderMap, said: &str) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let reset =
        reset.map(|at| at.saturating_sub(clock::now().as_millis() / 1000).saturating_add(1));
    let unstated =
        (status == StatusCode::TOO_MANY_REQUESTS || said.contains("rate limit")).then_some(60);
    let seconds = number(RETRY_AFTER.as_str()).or(reset).or(unstated);
    seconds.filter(|_| matches!(status.as_u16(), 403 | 429)).map(Duration::from_secs)
}

/// The forge's own words. GitHub has the detail of an invalid request under `errors`.
fn message_in(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let all = [&body].into_iter().chain(body["errors"].as_array().into_iter().flatten());
    let messages: Vec<_> = all.filter_map(|it| it["message"].as_str()).collect();
    messages.join("; ").chars().take(500).collect()
}
