//! All the glue: one engine, one host and one router.

use flyball_engine::contracts::model::{Delta, Model};
use flyball_engine::pools::Pools;
use flyball_engine::{ActivityKind, Engine, Host, Nodes};
use flyball_postgres::PostgresStore;
use tokio::net::TcpListener;
use tokio::sync::broadcast;

use super::routes::{App, router};
use super::ticket::handle;

pub(crate) async fn serve(
    store: PostgresStore,
    model: &dyn Model,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (pools, words) = (Pools::new(store.clone()), broadcast::Sender::new(1024));
    let engine = Engine::new(store).with_pools(pools.clone());
    let nodes = Nodes::function_with(|cx, ticket| handle(cx, model, ticket));
    let host = Host::per_run(&engine, |run| {
        let (id, words) = (run.id().to_owned(), words.clone());
        let run = run.on_activity(move |activity| {
            if let ActivityKind::Delta(Delta::Text(text)) = activity.kind() {
                _ = words.send((id.clone(), text.to_owned()));
            }
        });
        run.resume(&nodes)
    });
    let app = router(App { engine: engine.clone(), pools, words: words.clone() });
    tokio::select! {
        () = host.serve(stop) => Ok(()),
        served = axum::serve(listener, app).into_future() => Ok(served?),
    }
}
