//! `flyball serve`: pages rendered here, and forms that do what the commands do.

mod actions;
mod app;
mod drivers;
mod guard;
mod pages;

use std::net::Ipv4Addr;
use std::sync::Arc;

use app::App;
use axum::Router;
use axum::http::header;
use axum::routing::{get, post};
use drivers::Drivers;
use flyball::runtime::{Error, ErrorKind};
use serde_json::json;
use tokio::net::TcpListener;

use crate::args::Options;
use crate::signals::interrupted;
use crate::terminal::{print, tell};

pub(crate) async fn serve(options: &Options, port: u16) -> Result<(), Error> {
    let system = |error: &dyn std::fmt::Display| Error::new(ErrorKind::System, error);
    let (project, stop) = (options.project().await?, interrupted()?);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        Error::new(ErrorKind::InvalidInput, format!("cannot listen on port {port}: {error}"))
            .with_hint("choose another with --port; 0 picks a free one")
    })?;
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| system(&error))?;
    let token = format!("{:032x}", u128::from_be_bytes(secret));
    let (drivers, host) = Drivers::new(&project);
    let app = Arc::new(App { project: project.clone(), token, drivers, acting: ().into() });

    let address =
        format!("http://{}{}", listener.local_addr().map_err(|it| system(&it))?, app.path(&[]));
    print(format!(
        "{}\n",
        if options.json { json!({"address": address}).to_string() } else { address }
    ))?;
    tell("Whoever has this address can act on your runs. Ctrl-C stops the server.");
    tokio::select! {
        ended = axum::serve(listener, routes(&app)).into_future() => ended.map_err(|it| system(&it)),
        () = host.serve(stop) => Ok(()),
    }
}

fn routes(app: &Arc<App>) -> Router {
    let file = |kind, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let routes = Router::new()
        .route("/", get(pages::home))
        .route("/style.css", file("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route("/live.js", file("text/javascript; charset=utf-8", include_str!("assets/live.js")))
        .route("/runs", get(pages::runs))
        .route("/runs/{run}", get(pages::run))
        .route("/runs/{run}/diff", get(pages::patch))
        .route("/runs/{run}/children/{child}", get(pages::child))
        .route("/runs/{run}/answer", post(actions::answer))
        .route("/runs/{run}/resume", post(actions::resume))
        .route("/runs/{run}/limits", post(actions::limit))
        .route("/runs/{run}/cancel", post(actions::cancel))
        .route("/runs/{run}/revise", post(actions::revise))
        .route("/messages", get(pages::messages))
        .route("/spend", get(pages::spend))
        .route("/comparisons", get(pages::comparisons))
        .route("/proposals", get(pages::proposals))
        .route("/proposals/{id}", get(pages::proposal).post(actions::decide))
        .route("/messages/{id}/dismiss", post(actions::dismiss))
        .fallback(pages::missing)
        .layer(axum::middleware::map_response_with_state(app.clone(), pages::explain))
        .with_state(app.clone());
    // The guard wraps the whole router, so that the token is checked before any routing.
    Router::new()
        .fallback_service(routes)
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::guard))
}
