use flyball_contracts::Usd;
use flyball_meter::{Meter, Obstacle};
use flyball_tests::server::Answer;
use serde_json::{Value, json};

use crate::rig::{CHAT, GEMINI, MESSAGES, Program, ROUTES, Rig, error_in, send};

#[tokio::test]
async fn each_refusal_is_in_its_apis_own_form_with_a_cure_and_nothing_is_forwarded() {
    let rig = Rig::new(|_| Answer::new(500, ""));
    let program = async |program: Program| {
        let stranger = Program { token: "sk-flyball-expired".into(), ..program.clone() };
        let search = json!({"model": "m", "tools": [{"type": "web_search", "googleSearch": {}}]});
        for route in ROUTES {
            let unpriced = route.replace("/m:", "/new:");
            for (request, status, cure) in [
                (stranger.ask(route, false), 401, "no saved key"),
                (program.post(&format!("{route}/batches"), "{}"), 404, "use Messages"),
                (program.post(route, &search), 400, "without it"),
                (program.post(&unpriced, r#"{"model":"new"}"#), 400, "give the meter its price"),
                (program.post(route, "{"), 400, "send one object of JSON"),
                (program.post(route, " ".repeat((32 << 20) + 1)), 413, "shorten"),
                (program.ask(route, false), 400, "a higher limit"),
            ] {
                let response = request.send().await.unwrap();
                assert_eq!(
                    (response.status().as_u16(), response.headers()["x-should-retry"].as_bytes()),
                    (status, &b"false"[..])
                );
                let body: Value = response.text().await.unwrap().parse().unwrap();
                assert!(body["error"]["message"].as_str().unwrap().contains(cure), "{body}");
                let is_own_form = match route {
                    MESSAGES => body["type"] == "error" && body["error"]["type"].is_string(),
                    GEMINI => {
                        body["error"]["code"] == status && body["error"]["status"].is_string()
                    }
                    _ => body["error"]["type"].is_string() && body["error"]["code"].is_string(),
                };
                assert!(is_own_form, "{body}");
            }
        }
    };
    let (_, statement) = rig.run(Usd::cents(1), program).await;
    assert_eq!((rig.server.received().len(), statement.refused()), (0, 4));
    assert_eq!(statement.obstacle().unwrap().0, Obstacle::Budget);
}

#[tokio::test]
async fn a_provider_with_no_key_and_a_path_to_elsewhere_are_refused() {
    let rig = Rig::new(|_| Answer::new(500, ""));
    let program = async |program: Program| {
        let (status, body) = send(program.ask("/deepseek/v1/chat/completions", false)).await;
        assert!(status == 401 && body.contains("set DEEPSEEK_API_KEY"), "{body}");
        for route in ["/v1/chat/completions", "/gemini/v1beta/models/..%2Ffiles:generateContent"] {
            assert_eq!(send(program.ask(route, false)).await.0, 404);
        }
    };
    rig.run(Usd::dollars(1), program).await;
    assert_eq!(rig.server.received().len(), 0);
}

#[tokio::test]
async fn a_provider_that_is_not_there_costs_nothing_and_a_program_may_want_another_status() {
    let mut rig = Rig::new(|_| Answer::new(500, ""));
    let nowhere = format!("http://127.0.0.1:{}", flyball_tests::free_port());
    let meter = Meter::new(|name| (name == "OPENAI_BASE_URL").then(|| nowhere.clone())).unwrap();
    rig.meter = meter.with_refusal_status(403).unwrap();
    let program = async |program: Program| {
        let (status, body) = send(program.post(CHAT, r#"{"model":"gpt-5.4-mini"}"#)).await;
        assert_eq!((status, &error_in(&body)["type"]), (502, &json!("api_error")));
        assert_eq!(send(program.ask(CHAT, false)).await.0, 403);
    };
    assert!(rig.run(Usd::dollars(1), program).await.0.spend().is_zero());
}

#[test]
fn a_malformed_setting_is_named_and_a_subscriptions_login_is_no_key() {
    let with = |name: &'static str, value: &'static str| {
        Meter::new(|it| (it == name).then(|| value.into()))
    };
    assert!(
        with("OPENAI_BASE_URL", "localhost:1")
            .unwrap_err()
            .to_string()
            .starts_with("OPENAI_BASE_URL: ")
    );
    assert!(
        with("GEMINI_API_KEY", "two words")
            .unwrap_err()
            .to_string()
            .starts_with("GEMINI_API_KEY holds")
    );
    assert!(!with("ANTHROPIC_AUTH_TOKEN", "sk-ant-oat01-made-up").unwrap().has_provider());
}
