use std::io::Write;
use std::sync::{Arc, Barrier};

use flyball_contracts::{Spend, Usd};
use flyball_meter::Obstacle;
use flyball_tests::server::{Answer, Ending, Say, Server};
use serde_json::json;

use crate::rig::{CHAT, GEMINI, KEY, MESSAGES, Program, ROUTES, Rig, micros, send};

#[tokio::test]
async fn each_api_gets_the_key_and_a_cap_and_its_reply_passes_unchanged_and_is_charged() {
    for (route, is_streamed) in ROUTES.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let rig = Rig::new(|request| request.reply(Say::text("Grüße").thoughtfully()));
        let program = async |program: Program| {
            let request =
                program.ask(route, is_streamed).header("anthropic-beta", "new").build().unwrap();
            let (mut direct, url) = (request.try_clone().unwrap(), request.url().to_string());
            let path = url.splitn(5, '/').last().unwrap();
            *direct.url_mut() = format!("{}/{path}", rig.server.origin()).parse().unwrap();
            let text = async |request| {
                program.client.execute(request).await.unwrap().text().await.unwrap()
            };
            assert_eq!(text(request).await, text(direct).await);

            let sent = &rig.server.received()[0];
            let headers = format!("{:?}", sent.headers);
            assert!(headers.contains(KEY) && !headers.contains(&program.token), "{headers}");
            assert_eq!(
                (&*sent.headers["anthropic-beta"], &*sent.headers["accept-encoding"]),
                ("new", "identity")
            );
            assert_eq!((&sent.path[1..], sent.cap()), (path.split('?').next().unwrap(), 16_384));
        };
        let (report, statement) = rig.run(Usd::dollars(1), program).await;
        assert_eq!(
            (report.spend(), statement.obstacle()),
            (Spend::new(micros(200), 110), None),
            "{route}"
        );
    }
}

/// The head and the first event of a chat come at once, and the rest only after the barrier.
fn in_two_parts(barrier: &Arc<Barrier>) -> Rig {
    let barrier = barrier.clone();
    Rig::new(move |request| {
        let (events, barrier) =
            (request.events(&request.body_of(Say::text("Hi"), 100, 10)), barrier.clone());
        Answer::Raw(Arc::new(move |mut stream| {
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n: ping\n\n")
                .unwrap();
            barrier.wait();
            events.iter().for_each(|data| write!(stream, "data: {data}\n\n").unwrap());
        }))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_piece_arrives_before_the_next_is_written_and_a_program_that_hangs_up_pays_the_true_cost()
{
    let barrier = Arc::new(Barrier::new(2));
    let program = async |program: Program| {
        let mut response = program.ask(CHAT, true).send().await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), ": ping\n\n");
        drop((response, program));
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        barrier.wait();
    };
    let (report, _) = in_two_parts(&barrier).run(Usd::dollars(1), program).await;
    assert_eq!((report.spend().usd(), report.presumed()), (micros(200), Spend::ZERO));
}

#[tokio::test]
async fn a_stream_that_breaks_breaks_for_the_program_and_is_charged_its_whole_cap() {
    for route in ROUTES {
        let rig = Rig::new(|request| {
            Answer::Events(
                request.events(&request.body_of(Say::text("Hi"), 100, 10))[..2].to_vec(),
                Ending::Break,
            )
        });
        let program = async |program: Program| {
            let mut response = program.ask(route, true).send().await.unwrap();
            assert!(response.chunk().await.unwrap().is_some());
            assert!(response.text().await.is_err());
        };
        let (report, statement) = rig.run(Usd::dollars(1), program).await;
        assert!(report.spend().usd() > micros(163_840), "{route}");
        assert_eq!(statement.obstacle().unwrap().0, Obstacle::Service);
    }
}

#[tokio::test]
async fn a_providers_refusal_is_passed_on_without_the_key_and_costs_what_it_may_have() {
    let cases = [
        (CHAT, 401, true, Obstacle::Service),
        (CHAT, 500, false, Obstacle::Service),
        (MESSAGES, 529, true, Obstacle::Service),
        (GEMINI, 503, true, Obstacle::Service),
        (MESSAGES, 413, true, Obstacle::Request),
    ];
    for (route, status, is_free, obstacle) in cases {
        let body = json!({"error": {"message": format!("No luck with {KEY}")}}).to_string();
        let rig = Rig::new(move |_| {
            Answer::Http(status, format!("retry-after: 7\r\nx-echo: {KEY}\r\n"), body.clone())
        });
        let program = async |program: Program| {
            let response = program.ask(route, false).send().await.unwrap();
            let headers = response.headers();
            assert_eq!(
                (
                    response.status().as_u16(),
                    headers["retry-after"].as_bytes(),
                    headers.get("x-echo")
                ),
                (status, &b"7"[..], None)
            );
            assert_eq!(
                response.text().await.unwrap(),
                r#"{"error":{"message":"No luck with [key]"}}"#
            );
        };
        let (report, statement) = rig.run(Usd::dollars(1), program).await;
        let why = format!("m: HTTP {status}: No luck with [key]");
        assert_eq!(
            (report.spend().is_zero(), statement.obstacle()),
            (is_free, Some((obstacle, why)))
        );
    }
}

#[tokio::test]
async fn a_failure_that_the_program_gets_past_is_no_obstacle() {
    let rig = Rig::new(|it| {
        if it.is_streamed() { Answer::new(429, "Slow down") } else { it.reply(Say::text("Hi")) }
    });
    let program = async |program: Program| {
        assert_eq!(
            (send(program.ask(CHAT, true)).await.0, send(program.ask(CHAT, false)).await.0),
            (429, 200)
        );
    };
    assert_eq!(rig.run(Usd::dollars(1), program).await.1.obstacle(), None);
}

#[tokio::test]
async fn counting_tokens_is_free_and_a_key_in_the_query_is_not_passed_on() {
    let rig = Rig::new(|_| Answer::new(200, r#"{"totalTokens":3}"#));
    let program = async |program: Program| {
        let url = format!("{}/gemini/models/m:countTokens?key={}&a=b", program.url, program.token);
        assert_eq!(
            send(program.client.post(url).body("{}")).await,
            (200, r#"{"totalTokens":3}"#.into())
        );
    };
    assert_eq!(rig.run(Usd::ZERO, program).await.1.models().count(), 0);
    let sent = &rig.server.received()[0];
    assert_eq!((&*sent.path, &*sent.query), ("/v1beta/models/m:countTokens", "a=b"));
}

#[tokio::test]
async fn the_proxy_leads_only_to_the_hosts_that_are_named_and_only_with_the_token() {
    let [named, other] = [(); 2].map(|()| Server::start(|_| Answer::new(200, "A package")));
    let mut rig = Rig::new(|_| Answer::new(500, ""));
    rig.meter = rig.meter.with_reach(named.origin().replace("http://", "").parse().unwrap());
    let program = async |program: Program| {
        let get = async |proxy: &str, server: &Server| {
            let client = reqwest::Client::builder()
                .tls_certs_only([])
                .proxy(reqwest::Proxy::all(proxy).unwrap());
            send(client.build().unwrap().get(server.url())).await.0
        };
        let statuses = [
            get(&program.proxy, &named).await,
            get(&program.proxy, &other).await,
            get(&program.url, &named).await,
        ];
        assert_eq!(statuses, [200, 403, 407]);
    };
    rig.run(Usd::ZERO, program).await;
    assert_eq!((named.received().len(), other.received().len()), (1, 0));
    assert!(!named.received()[0].headers.contains_key("proxy-authorization"));
}
