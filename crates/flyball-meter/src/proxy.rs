//! The way to the other hosts that a program may [reach](crate::AllowedHost), for one that has no network of its own.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;

use crate::relay::{Body, whole};
use crate::session::Session;

pub(crate) const USER: &str = "flyball";

pub(crate) async fn respond(
    session: &Arc<Session>,
    mut request: Request<Incoming>,
) -> Response<Body> {
    let login = request.headers_mut().remove(PROXY_AUTHORIZATION);
    let login = login.and_then(|it| STANDARD.decode(it.as_bytes().strip_prefix(b"Basic ")?).ok());
    let token =
        login.as_deref().and_then(|it| it.strip_prefix(USER.as_bytes())?.strip_prefix(b":"));
    if !token.is_some_and(|token| session.is_token(token)) {
        let mut response = refusal(
            StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            "the token is wrong or missing".into(),
        );
        response
            .headers_mut()
            .insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"flyball\""));
        return response;
    }
    let (host, port) =
        (request.uri().host().unwrap_or_default(), request.uri().port_u16().unwrap_or(80));
    if !session.settings.reach.iter().any(|it| it.allows(host, port)) {
        return refusal(
            StatusCode::FORBIDDEN,
            format!("{host}:{port} may not be reached; add it to `reach`"),
        );
    }
    let passed = match TcpStream::connect((host, port)).await {
        Ok(server) if request.method() == Method::CONNECT => Ok(tunnel(session, request, server)),
        Ok(server) => pass(session, request, server).await.map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    passed.unwrap_or_else(|why| refusal(StatusCode::BAD_GATEWAY, why))
}

fn tunnel(session: &Session, request: Request<Incoming>, mut server: TcpStream) -> Response<Body> {
    session.connections.spawn(async move {
        if let Ok(program) = hyper::upgrade::on(request).await {
            let _ = copy_bidirectional(&mut TokioIo::new(program), &mut server).await;
        }
    });
    Response::new(whole(""))
}

async fn pass(
    session: &Session,
    mut request: Request<Incoming>,
    server: TcpStream,
) -> hyper::Result<Response<Body>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
    session.connections.spawn(async move { drop(connection.await) });
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    Ok(sender.send_request(request).await?.map(|body| body.map_err(std::io::Error::other).boxed()))
}

/// Joins a connection to a server on this machine.
pub(crate) async fn forward(port: u16, mut program: TcpStream) {
    // If the server is not there, the program sees its connection close.
    if let Ok(mut server) = TcpStream::connect(("localhost", port)).await {
        let _ = copy_bidirectional(&mut program, &mut server).await;
    }
}

fn refusal(status: StatusCode, why: String) -> Response<Body> {
    let mut response = Response::new(whole(format!("Flyball's meter: {why}\n")));
    *response.status_mut() = status;
    response
}
