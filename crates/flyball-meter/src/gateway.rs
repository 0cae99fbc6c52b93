use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flyball_engine::{Permit, Spender};

use crate::reach::AllowedHost;
use crate::session::{Session, Settings};
use crate::statement::Statement;
use crate::{proxy, server};

/// How long the replies that a program has left behind may take to end. Any that does not is charged its bound.
const LAST_REPLIES: Duration = Duration::from_secs(10);

/// A server on a loopback port, for one program. It stops when it is closed or dropped, and its token
/// then works nowhere.
pub struct Gateway {
    session: Arc<Session>,
    port: u16,
}

impl Gateway {
    pub(crate) fn open(settings: Settings, spender: Spender) -> io::Result<Self> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let token = format!("sk-flyball-{}", URL_SAFE_NO_PAD.encode(secret));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        let gateway = Self { session: Arc::new(Session::new(settings, spender, token)), port };
        server::accept(&gateway.session, listener, server::serve).map(|()| gateway)
    }

    /// The gateway's base URL, such as `http://127.0.0.1:4000`. Append a provider's path to it, as in
    /// `/openai/v1` or `/anthropic`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// What a program sends in place of any key.
    pub fn token(&self) -> &str {
        &self.session.token
    }

    /// The environment variables to set for the program. They hold the gateway's addresses and token, under
    /// the names that providers' clients usually read.
    ///
    /// Also remove from the program's environment the variables that [hold a key](crate::Meter::is_secret).
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let (mut variables, url) = (Vec::new(), self.url());
        for upstream in self.session.settings.upstreams.iter() {
            let provider = upstream.provider;
            // With no key too, so that a key which the program has saved is refused, and not spent unseen.
            variables
                .extend(provider.url_variables.iter().map(|name| (*name, provider.url_at(&url))));
            // Programs choose a model by the keys that are set.
            let name = upstream.key_variable().unwrap_or(provider.key_variables[0]);
            variables.extend(upstream.is_usable().then(|| (name, self.token().to_owned())));
        }
        variables
    }

    /// Returns once a request has been refused for want of money, or because the run is stopping.
    pub async fn exhausted(&self) {
        let mut statement = self.session.statement.subscribe();
        // The sender lives as long as this does.
        let _ = statement.wait_for(|it| it.refused > 0 || it.is_stopping).await;
    }

    /// Takes no more requests, and gives the replies that are under way ten seconds to end.
    pub async fn close(self) -> Statement {
        self.session.connections.close().shutdown().await;
        let mut exchanges = self.session.exchanges.close();
        let ended = async { while exchanges.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(LAST_REPLIES, ended).await;
        exchanges.shutdown().await;
        self.session.statement.borrow().clone()
    }

    /// The permit of the call that the gateway is open for.
    #[doc(hidden)]
    pub fn permit(&self) -> &Permit {
        self.session.spender.permit()
    }

    /// The ports that it has to be given in a network namespace: its own, and those of local servers.
    #[doc(hidden)]
    pub fn ports(&self) -> Vec<u16> {
        let local = self.session.settings.reach.iter().filter_map(AllowedHost::local_port);
        Vec::from_iter(std::collections::BTreeSet::from_iter(local.chain([self.port])))
    }

    /// Serves one of those ports.
    #[doc(hidden)]
    pub fn serve(&self, listener: TcpListener) -> io::Result<()> {
        match listener.local_addr()?.port() {
            port if port == self.port => server::accept(&self.session, listener, server::serve),
            port => server::accept(&self.session, listener, move |_, it| proxy::forward(port, it)),
        }
    }

    /// Its address as a proxy, for the hosts that a program may [reach](crate::Meter::with_reach).
    #[doc(hidden)]
    pub fn proxy_url(&self) -> String {
        format!("http://{}:{}@127.0.0.1:{}", proxy::USER, self.token(), self.port)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        drop((self.session.connections.close(), self.session.exchanges.close()));
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("port", &self.port).finish_non_exhaustive()
    }
}
