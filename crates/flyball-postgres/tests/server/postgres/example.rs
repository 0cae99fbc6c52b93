//! Two copies of the example service on one database, used over HTTP. Their model is scripted.

use flyball_contracts::Usd;
use flyball_models::{Api, Endpoint, HttpModel, Rates};
use flyball_tests::postgres::Postgres;
use flyball_tests::server::{Say, Server};
use futures_util::FutureExt;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::{connect, eventually};
use crate::service::serve;

struct Client(String);

impl Client {
    async fn request(&self, method: Method, path: &str, body: Value) -> reqwest::Response {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.request(method, format!("{}{path}", self.0));
        request
            .header("content-type", "application/json")
            .body(body.to_string())
            .send()
            .await
            .unwrap()
    }

    async fn send(&self, method: Method, path: &str, body: Value) -> u16 {
        self.request(method, path, body).await.status().as_u16()
    }

    async fn get(&self, path: &str) -> Value {
        let text = self.request(Method::GET, path, Value::Null).await.text().await.unwrap();
        serde_json::from_str(&text).unwrap()
    }

    async fn until(&self, ticket: &str, status: &str) -> Value {
        let path = format!("/tickets/{ticket}");
        eventually(async || Some(self.get(&path).await).filter(|it| it["status"] == status)).await
    }
}

async fn listen() -> (TcpListener, Client) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client(format!("http://{}", listener.local_addr().unwrap()));
    (listener, client)
}

#[tokio::test]
#[ignore = "needs Postgres: `cargo xtask services postgres`"]
async fn the_support_desk_serves_its_customers_from_two_machines() {
    let database = Postgres::for_test();
    let provider = Server::start(|request| {
        let research = |topic| ("research", json!({"task": topic}));
        let latest =
            request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str();
        request.reply(match (request.has("You answer a customer"), request.turn()) {
            (true, 0) => Say::Calls(vec![research("delivery"), research("warranty")]),
            (true, 1) => Say::call("refund", json!({"reason": "It is broken."})),
            (true, _) => Say::text(latest.unwrap()),
            (false, 0) if request.body["tools"].is_array() => Say::Calls(vec![research("law")]),
            (false, _) => Say::text("Two years."),
        })
    });
    let endpoint = Endpoint::new(Api::OpenAi, &provider.url(), "scripted").unwrap();
    let endpoint = endpoint.with_rates(Rates::new(Usd::dollars(1), Usd::dollars(2)));
    let model = HttpModel::new(endpoint, |_| Some("a made-up key".into())).unwrap();
    let ((first, a), (second, b)) = (listen().await, listen().await);
    let ((stop_a, a_stopped), (start_b, b_started)) =
        (oneshot::channel::<()>(), oneshot::channel::<()>());
    let ticket = |customer: &str| json!({"customer": customer, "question": "My parcel is broken."});

    let machine_a = async {
        serve(connect(&database.url(), 15).await, &model, first, a_stopped.map(drop)).await
    };
    let machine_b = async {
        let _ = b_started.await;
        serve(connect(&database.url(), 15).await, &model, second, std::future::pending()).await
    };
    let users = async {
        for (customer, usd) in [("acme", 5.0), ("tiny", 0.0001)] {
            assert_eq!(
                a.send(Method::PUT, &format!("/customers/{customer}/monthly-limit"), json!(usd))
                    .await,
                200
            );
        }
        assert_eq!(a.send(Method::PUT, "/tickets/t0", ticket("nobody")).await, 404);

        // The reply streams, and the webhook comes early and twice.
        let mut words = a.request(Method::GET, "/tickets/t1/words", Value::Null).await;
        for _ in 0..2 {
            assert_eq!(a.send(Method::PUT, "/tickets/t1", ticket("acme")).await, 200);
            assert_eq!(a.send(Method::POST, "/tickets/t1/returned", json!("parcel 9")).await, 200);
        }
        assert!(words.chunk().await.unwrap().unwrap().starts_with(b"data: \""));
        a.until("t1", "waiting").await;
        assert_eq!(provider.received().len(), 2 + 2 * (2 + 1));

        // The other machine goes on with it, and pays for nothing again.
        drop((start_b, stop_a));
        let approval = json!({"by": "the duty manager", "approved": true});
        assert_eq!(b.send(Method::POST, "/tickets/t1/approval", approval.clone()).await, 200);
        let done = b.until("t1", "completed").await;
        assert!(done["output"].as_str().unwrap().contains("Refunded for parcel 9"), "{done}");
        assert_eq!((provider.received().len(), &done["spend"]["usd"]), (9, &json!(0.00108)));
        let history = b.get("/tickets/t1/history").await;
        let has =
            |key: &str, value: &str| history.as_array().unwrap().iter().any(|it| it[key] == value);
        assert!(
            has("by", "the duty manager") && has("scope", "research 1.2/research 1.1"),
            "{history}"
        );

        // This one waits for a higher monthly limit, and its approval then times out.
        let mut hasty = ticket("tiny");
        hasty["approval_seconds"] = json!(1);
        b.send(Method::PUT, "/tickets/t2", hasty).await;
        let stopped = b.until("t2", "out_of_budget").await;
        assert!(
            stopped["reason"].as_str().unwrap().contains("only if that limit is raised"),
            "{stopped}"
        );
        b.send(Method::PUT, "/customers/tiny/monthly-limit", json!(1)).await;
        assert_eq!(b.until("t2", "completed").await["output"], "No refund was approved.");
        assert_eq!(b.send(Method::POST, "/tickets/t2/approval", approval).await, 410);

        let total = |key: &str| json!({"key": key, "spend": {"usd": 0.00108, "tokens": 990}});
        assert_eq!(b.get("/spend").await, json!([total("acme"), total("tiny")]));
        assert_eq!(b.get("/customers/acme/spend").await[0]["spend"], total("")["spend"]);
    };
    tokio::select! {
        () = users => {}
        served = async { tokio::try_join!(machine_a, machine_b) } => panic!("{served:?}"),
    }
}
