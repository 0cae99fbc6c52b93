//! The page in a real Chromium.

use flyball_tests::browser::{Browser, Pointer, Screen};
use flyball_tests::server::Server;
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, task, wait_until};
use crate::scripted::{agreeable, ballot, model_table, node_of};
use crate::served::{Served, full_of_markup};

/// Commands that stand in for agents. A scripted model plans, votes and reviews.
const TASK: &str = r#"
goal = "Move the billing service to the new tax API"
checks = ["test -f client.rs", "test -f rounding.rs"]
model = "sonnet"
budget = { usd = 2.00 }
loop = { max_retries = 1 }

[[child]]
id = "client"
goal = "Call the new endpoint"
max_usd = 0.40
run = """sleep 1; printf 'pub fn rate(region: &str) -> Rate {\n    api::get(region)\n}\n' > client.rs
echo '{"usd": 0.22}' > $FLYBALL_USAGE"""

[[child]]
id = "rounding"
goal = "Round half to even"
max_usd = 0.30
checks = ["sh tests/rounding.sh"]
run = """sleep 0.6; echo "// Attempt $FLYBALL_ATTEMPT" > notes.rs; grep -q Decimal && echo 'use Decimal;' > rounding.rs
echo '{"usd": 0.14}' > $FLYBALL_USAGE"""

[[child]]
id = "docs"
goal = "Update the guide"
after = ["client"]
max_usd = 0.20
run = "until test -f $OUT/go; do sleep 0.1; done; echo 'Rates come from the tax API.' >> README"
"#;

fn billing() -> (Sandbox, Server) {
    let server = Server::start(|request| {
        let say = match node_of(request) {
            "plan" => flyball_tests::server::Say::text(
                json!({"approach": "Change the client first, then the guide."}),
            ),
            "vote" => ballot("approve", "The parts are independent, and each has a check."),
            _ => agreeable(request),
        };
        request.reply_using(say, 900, 120)
    });
    let model = model_table("sonnet", "openai", &server)
        .replace("input = 1, output = 2", "input = 3, output = 15");
    let sandbox = Sandbox::with_task(&format!("{TASK}\n{model}"));
    let failure = "echo 'test rounding::half_even ... FAILED'; echo 'left: 13, right: 12'; false";
    sandbox.write("tests/rounding.sh", &format!("test -f rounding.rs || {{ {failure}; }}\n"));
    sandbox.commit_as("Test the rounding");
    (sandbox, server)
}

#[test]
#[ignore = "needs Chromium: cargo xtask services browser"]
fn a_live_run_is_watched_and_answered_a_proposal_approved_and_a_message_dismissed() {
    let ((sandbox, _model), browser) = (billing(), Browser::start(Screen::Desktop));
    let (served, phone) = (Served::new(&sandbox), Browser::start(Screen::Phone));
    let look = |name: &str, path: &str| {
        phone.open(&format!("{}{path}", served.address));
        assert_eq!(phone.evaluate("matchMedia('(prefers-color-scheme: dark)').matches"), true);
        browser.look(name);
        phone.look(name);
    };
    browser.open(&served.address);
    browser.sees("h1", "Nothing needs you");

    // From here until the answer, the page is not loaded again but by following a link.
    let run = sandbox.spawn("run ../t.toml --id tax-api");
    browser.click("tax-api");
    browser.sees("#status", "running");
    browser.sees("#needs", "no retry is left");
    browser.sees("#timeline", "implement, attempt 1: running");
    browser.sees("#spend", "reserved $0.20");
    look("live", "runs/tax-api");

    // By keyboard. What is being typed outlasts the updates around it.
    let reaches_note = |_| {
        browser.keys("\t");
        browser.evaluate("document.activeElement.name") == "note"
    };
    assert!((0..30).any(reaches_note));
    browser.keys("Use the Dec");
    std::fs::write(sandbox.path("go"), "").unwrap();
    Ran::from(run.wait_with_output().unwrap()).exits(3);
    browser.sees("#status", "waiting");
    let add = [
        "--why",
        "Half of the retries come from rounding with floats",
        "--guidance",
        "implement=Use Decimal for money.",
    ];
    assert!(
        sandbox
            .command("proposals add --from tax-api")
            .args(add)
            .output()
            .unwrap()
            .status
            .success()
    );
    sandbox.flyball("coworker review").exits(0).says("Run tax-api waits");
    phone.open(&served.address);
    phone.look("home");
    browser.keys("imal type\t\n");
    browser.sees("#status", "done");
    browser.sees("#diff", "+use Decimal;");
    browser.sees("#plan", "The parts are independent");
    browser.sees("#spend", "sonnet");
    look("run", "runs/tax-api");
    browser.click("rounding");
    browser.sees("#log", "Use the Decimal type");
    look("child", "runs/tax-api/children/rounding");

    sandbox.flyball("run ../t.toml --id nightly --budget 0.25").exits(4);
    sandbox.flyball("run --id small --goal Tidy --check true --run date>made").exits(0);
    browser.click("Needs you");
    browser.sees("h1", "4 things need you");
    browser.look("home");
    browser.click("Dismiss");
    browser.click("Dismiss it");
    wait_until(|| browser.evaluate("document.querySelectorAll('.message').length") == 0);
    assert_eq!(sandbox.flyball("coworker inbox --all --json").json()[0]["status"], "dismissed");

    sandbox.flyball("proposals trial 1 --budget 5").exits(0);
    browser.click("1. Half of the retries come from rounding with floats");
    browser.sees("#trial", "inconclusive");
    look("proposal", "proposals/1");
    browser.click("Approve");
    browser.sees("#status", "approved");
    assert_eq!(sandbox.flyball("proposals show 1 --json").json()["status"], "approved");

    let foreign =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(origin)).length";
    assert_eq!(browser.evaluate(foreign), 0);
    drop(served);
    wait_until(|| browser.evaluate("document.getElementById('offline').hidden") == false);
}

#[test]
#[ignore = "needs Chromium: cargo xtask services browser"]
fn markup_is_shown_and_not_obeyed() {
    let (sandbox, browser) = (full_of_markup(), Browser::start(Screen::Phone));
    let served = Served::new(&sandbox);
    for (path, places) in [
        ("", &[".question .findings", ".message"][..]),
        ("runs/t", &[".goal", "#findings", "#diff"]),
        ("proposals/1", &["#change"]),
    ] {
        browser.open(&format!("{}{path}", served.address));
        for place in places {
            browser.sees(place, "<script>document.title='x'</script><img src=x onerror=alert(1)>");
        }
        assert_eq!(
            browser.evaluate("document.querySelectorAll('body :is(script, img, b)').length"),
            0
        );
        browser.look(&format!("markup-{}", path.replace('/', "-")));
    }
}

const CLICK: [Pointer; 2] = [Pointer::Press, Pointer::Release];

/// A run `t` with this many children, each of which asks, and asks again after a retry.
fn asking(children: usize) -> Sandbox {
    let ids: Vec<_> = (0..children).map(|number| format!("c{number}")).collect();
    let children: Vec<_> = ids.iter().map(|id| (id.as_str(), "run = 'false'")).collect();
    let sandbox = Sandbox::with_task(&task("checks = ['true']\nloop.max_retries = 1", &children));
    sandbox.run().exits(3);
    sandbox
}

/// The questions of a run that have been answered, in order.
fn answered(sandbox: &Sandbox, run: &str) -> Vec<String> {
    let log = sandbox.flyball(&format!("log {run} --json")).json();
    let answers = log.as_array().unwrap().iter().filter(|it| it["event"] == "answered");
    answers.map(|it| it["question"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs Chromium: cargo xtask services browser"]
fn a_double_click_at_any_interval_acts_once_and_on_what_was_seen() {
    let intervals: Vec<_> = (0..=600).step_by(50).collect();
    let (sandbox, browser) = (asking(intervals.len() + 2), Browser::start(Screen::Desktop));
    let (served, mut expected) = (Served::new(&sandbox), Vec::new());
    for (round, interval) in intervals.into_iter().enumerate() {
        let twice = [&CLICK[..], &[Pointer::Pause(interval)], &CLICK].concat();
        // The next question comes up on this page in the very place of the one that is answered.
        browser.open(&format!("{}runs/t", served.address));
        if round % 2 == 0 {
            browser.aim("Give up");
            browser.pointer(&twice);
            assert_eq!(answered(&sandbox, "t"), expected, "after {interval} ms");
            browser.click("Give up");
        }
        expected.push(
            browser
                .evaluate("document.querySelector('[name=question]').value")
                .as_str()
                .unwrap()
                .to_owned(),
        );
        browser.aim(if round % 2 == 0 { "Give up for good" } else { "Retry" });
        browser.pointer(&twice);
        wait_until(|| answered(&sandbox, "t").len() >= expected.len());
        wait_until(|| sandbox.flyball("show t --json").json()["status"] == "waiting");
        browser.sees("h1", "Run t");
        assert_eq!(
            browser.evaluate("document.querySelectorAll('form details[open]').length"),
            0,
            "after {interval} ms"
        );
        assert_eq!(answered(&sandbox, "t"), expected, "after {interval} ms");
    }
}

#[test]
#[ignore = "needs Chromium: cargo xtask services browser"]
fn nothing_moves_between_aiming_and_clicking_or_between_press_and_release() {
    let (sandbox, browser) = (asking(1), Browser::start(Screen::Desktop));
    let served = Served::new(&sandbox);
    browser.open(&served.address);
    browser.aim("Retry");
    sandbox.flyball("run ../t.toml --id newer").exits(3);
    wait_until(|| browser.evaluate("document.getElementById('held').hidden") == false);
    browser.pointer(&CLICK);
    browser.sees("h1", "Run t");
    assert_eq!([answered(&sandbox, "t").len(), answered(&sandbox, "newer").len()], [1, 0]);

    browser.click("Runs");
    browser.aim("newer");
    browser.pointer(&[Pointer::Press]);
    sandbox.flyball("run ../t.toml --id newest").exits(3);
    wait_until(|| browser.evaluate("document.getElementById('held').hidden") == false);
    browser.pointer(&[Pointer::Release, Pointer::To(0, 0)]);
    browser.sees("h1", "Run newer");
}

#[test]
#[ignore = "needs Chromium: cargo xtask services browser"]
fn a_stale_tab_loses_its_button_and_a_reason_stays_with_its_decision() {
    let (sandbox, browser) = (Sandbox::new(&[]), Browser::start(Screen::Desktop));
    sandbox.flyball("proposals add --set max_retries=5").exits(0);
    let served = Served::new(&sandbox);
    browser.open(&format!("{}proposals/1", served.address));
    browser.evaluate("document.querySelector('textarea').focus()");
    browser.keys("I like it");
    browser.click("Approve");
    browser.sees("#status", "approved");
    browser.evaluate("history.back()");
    browser.sees("#decision", "Apply or reject");
    assert_eq!(browser.evaluate("document.querySelector('textarea').value"), "");
    browser.evaluate("document.querySelector('textarea').focus()");
    browser.keys("Half a thought");
    sandbox.flyball("proposals reject 1").exits(0);
    wait_until(|| browser.evaluate("document.querySelectorAll('main button').length") == 0);
}

#[test]
#[ignore = "needs Chromium: cargo xtask services browser"]
fn an_open_confirmation_does_not_pass_to_the_next_question() {
    let (sandbox, browser) = (asking(2), Browser::start(Screen::Desktop));
    let served = Served::new(&sandbox);
    browser.open(&served.address);
    browser.click("Give up");
    let open = || browser.evaluate("document.querySelectorAll('form details[open]').length");
    assert_eq!(open(), 1);
    sandbox.flyball("answer t c0 --give-up").exits(0);
    wait_until(|| browser.evaluate("document.querySelectorAll('.question').length") == 1);
    assert_eq!(open(), 0);
}
