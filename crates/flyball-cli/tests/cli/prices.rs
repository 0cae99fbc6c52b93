//! The price list: its age, and refreshing it.

use flyball_tests::server::{Answer, Server};
use serde_json::json;

use crate::sandbox::{Ran, Sandbox};
use crate::scripted::agreeable;

fn list() -> String {
    let prices = json!({"input_mtok": 10, "output_mtok": 50});
    let models = [json!({"id": "gpt-9", "match": {"equals": "gpt-9"}, "prices": prices})];
    json!([{"id": "openai", "name": "OpenAI", "api_pattern": "^$", "models": models}]).to_string()
}

#[test]
fn a_new_model_is_refused_with_no_made_up_price_until_the_list_is_refreshed() {
    let models = Server::start(|request| request.reply(agreeable(request)));
    let sandbox =
        Sandbox::with_task("goal = 'g'\nchecks = ['test -f made']\nmodel = 'openai/gpt-9'");
    let flyball = |args: &str| -> Ran {
        let mut command = sandbox.command(args);
        command
            .env("OPENAI_API_KEY", "made-up")
            .env("OPENAI_BASE_URL", models.url())
            .output()
            .unwrap()
            .into()
    };
    flyball("run ../t.toml --budget 5")
        .exits(2)
        .says("flyball prices update")
        .says("input = DOLLARS");
    flyball("prices show").exits(0).says("2026-10-30 (").says(" days old)");

    let publisher = Server::start(|_| Answer::new(200, list()));
    flyball(&format!("prices update --from {}", publisher.url())).exits(0).says("(today)");
    flyball("prices show openai/gpt-9")
        .exits(0)
        .says("$10.00 for a million tokens in, and $50.00 out");
    flyball("run ../t.toml --budget 5 --dry-run").exits(0).says("at prices of").says("(today)");
    flyball("run ../t.toml --budget 0.01").exits(4);
    assert_eq!(flyball("resume t --budget 5 --json").exits(0).json()["spend"]["usd"], 0.012);
}

#[test]
fn a_refresh_that_fails_keeps_the_earlier_list() {
    let sandbox =
        Sandbox::new(&[("good.json", &format!("\u{feff}{}\r\n", list())), ("bad.json", "<html>")]);
    sandbox.flyball("prices update --from good.json").exits(0);
    sandbox
        .flyball("prices update --from bad.json")
        .exits(2)
        .says("bad.json: this is not a price list");
    sandbox.flyball("prices update --from none.json").exits(2).says("cannot read none.json");
    let publisher = Server::start(|_| Answer::new(503, ""));
    sandbox.flyball(&format!("prices update --from {}", publisher.url())).exits(1).says("HTTP 503");
    assert_eq!(sandbox.flyball("prices show openai/gpt-9 --json").exits(0).json()["input"], 10.0);
}

#[test]
fn a_model_that_is_shut_down_gets_a_note_before_anything_is_sent() {
    let sandbox = Sandbox::with_task("goal = 'g'\nchecks = ['true']\nmodel = 'openai/gpt-5-mini'");
    sandbox
        .flyball("run ../t.toml --budget 5 --dry-run")
        .exits(0)
        .says("shutdown date of model `openai/gpt-5-mini` is 2026-12-11");
}

#[test]
fn a_list_from_an_old_file_keeps_its_age_and_gives_way_to_newer_prices() {
    let sandbox = Sandbox::new(&[("old.json", &list().replace("gpt-9", "gpt-6.2-sol"))]);
    sandbox.shell("touch -t 202501011200 old.json");
    sandbox.flyball("prices update --from old.json").exits(0).says("2026-10-30");
    let price = sandbox.flyball("prices show openai/gpt-6.2-sol --json").exits(0).json();
    assert_eq!(price["input"], 2.0);
}
