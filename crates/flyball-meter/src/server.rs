//! Taking connections, and turning away the requests that are not a gateway's to answer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use crate::exchange::{self, Arrived};
use crate::proxy;
use crate::refusal::{MAX_REQUEST_BYTES, Refusal};
use crate::relay::Body;
use crate::route::{Route, key_in_query};
use crate::session::Session;
use crate::wire::Wire;

/// The pause after a failure to take a connection, as when the process has too many files open.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// A client reads no refusal until it has sent all, so this much of a body is read and thrown away.
const MAX_DISCARDED_BYTES: usize = 256 << 20;

pub(crate) fn accept<Fut: Future<Output = ()> + Send + 'static>(
    session: &Arc<Session>,
    listener: std::net::TcpListener,
    serve: impl Fn(Arc<Session>, TcpStream) -> Fut + Send + 'static,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, own) = (TcpListener::from_std(listener)?, session.clone());
    session.connections.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    // Each piece of a reply is to go out at once. If this fails, it is only slower.
                    let _ = stream.set_nodelay(true);
                    own.connections.spawn(serve(own.clone(), stream));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(())
}

pub(crate) async fn serve(session: Arc<Session>, stream: TcpStream) {
    let respond = service_fn(|request| {
        let session = session.clone();
        async move { Ok::<_, Infallible>(respond(&session, request).await) }
    });
    // A connection that breaks is the program's own affair.
    let _ =
        http1::Builder::new().serve_connection(TokioIo::new(stream), respond).with_upgrades().await;
}

async fn respond(session: &Arc<Session>, request: Request<Incoming>) -> Response<Body> {
    if request.uri().authority().is_some() {
        return proxy::respond(session, request).await;
    }
    let (upstreams, name) = (&session.settings.upstreams, request.uri().path().split('/').nth(1));
    let upstream = upstreams.iter().position(|it| Some(it.provider.name) == name);
    let wire = upstream.map_or(Wire::Chat, |at| upstreams[at].provider.wire);
    let answer = match receive(session, upstream, request).await {
        Ok(arrived) => exchange::answer(session, arrived).await,
        Err(refusal) => Err(refusal),
    };
    answer.unwrap_or_else(|refusal| refusal.response(wire, session.settings.final_status))
}

async fn receive(
    session: &Session,
    upstream: Option<usize>,
    request: Request<Incoming>,
) -> Result<Arrived, Refusal> {
    let (head, mut body) = request.into_parts();
    let arrived = async {
        let mut tokens = ["x-api-key", "x-goog-api-key", "authorization"]
            .into_iter()
            .filter_map(|name| head.headers.get(name)?.to_str().ok())
            .chain(key_in_query(&head.uri));
        if !tokens.any(|it| session.is_token(it.trim_start_matches("Bearer ").as_bytes())) {
            return Err(Refusal::Token);
        }
        let unknown = || Refusal::Route(format!("{} {:.200}", head.method, head.uri.path()));
        let upstream = upstream.ok_or_else(unknown)?;
        let own = &session.settings.upstreams[upstream];
        let route = Route::of(own.provider, &head.method, &head.uri).ok_or_else(unknown)?;
        if !own.is_usable() {
            return Err(Refusal::NoKey(own.provider.key_variables[0]));
        }
        match Limited::new(&mut body, MAX_REQUEST_BYTES).collect().await {
            Ok(body) => Ok((upstream, route, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
            Err(error) => Err(Refusal::Unreadable(error.to_string())),
        }
    };
    let refusal = match arrived.await {
        Ok((upstream, route, body)) => {
            return Ok(Arrived { upstream, route, headers: head.headers, body });
        }
        Err(refusal) => refusal,
    };
    // Programs probe for routes, and do without those that are refused.
    if head.method == Method::POST {
        session.note_refusal("", &refusal);
    }
    let mut rest = Limited::new(body, MAX_DISCARDED_BYTES);
    while rest.frame().await.is_some_and(|frame| frame.is_ok()) {}
    Err(refusal)
}
