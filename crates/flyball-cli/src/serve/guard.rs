//! Who may use the page: a request with the token, to a loopback name, from the page itself.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::app::State;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                      img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) async fn guard(app: State, mut request: Request, next: Next) -> Response {
    let mut response = match admit(&request, &app.token) {
        Ok(rest) => {
            *request.uri_mut() = rest;
            next.run(request).await
        }
        Err(why) => (StatusCode::FORBIDDEN, why).into_response(),
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The address holds the token.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The address without its token, or why the request is refused.
fn admit(request: &Request, token: &str) -> Result<Uri, &'static str> {
    let all = |name| request.headers().get_all(name).into_iter().map(HeaderValue::as_bytes);

    // Any port is allowed, so that a tunnel works. Other host names are refused, to stop DNS
    // rebinding.
    let is_loopback = |host: &&[u8]| {
        let name = Authority::try_from(*host).ok().filter(|_| !host.contains(&b'@'));
        name.is_some_and(|name| ["127.0.0.1", "localhost", "[::1]"].contains(&name.host()))
    };
    let host = all("host").next().filter(is_loopback).filter(|_| all("host").count() == 1);
    let host = host.ok_or("This page answers only to 127.0.0.1 and localhost.\n")?;

    let is_own = all("origin").all(|origin| origin.strip_prefix(b"http://") == Some(host))
        && all("sec-fetch-site").all(|site| site == b"same-origin" || site == b"none");
    if !is_own {
        return Err("This page takes no request from another site; paste its address instead.\n");
    }

    let no_token = "Nothing was done. Use the whole address that `flyball serve` printed: it is new each time that the server starts.\n";
    let path = request.uri().path_and_query().map_or("", |path| path.as_str());
    let (given, rest) =
        path.get(1..).and_then(|it| it.split_at_checked(token.len())).ok_or(no_token)?;
    if !bool::from(given.as_bytes().ct_eq(token.as_bytes())) {
        return Err(no_token);
    }
    format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().map_err(|_| no_token)
}
