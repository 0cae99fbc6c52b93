//! The page, over plain HTTP.

use serde_json::json;

use crate::sandbox::{Sandbox, task, wait_until};
use crate::served::{Served, full_of_markup};

fn status(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.flyball("show t --json").json()["status"].clone()
}

#[test]
fn a_request_without_the_token_or_from_elsewhere_reads_nothing_and_changes_nothing() {
    let sandbox = full_of_markup();
    let (served, message) =
        (Served::new(&sandbox), sandbox.flyball("coworker inbox --json").json());
    let state = || {
        ["log t --json", "proposals show 1 --json", "coworker inbox --json"]
            .map(|it| sandbox.flyball(it).stdout)
    };
    let (before, root, host) = (state(), &served.root, format!("Host: {}", served.host));
    let dismiss = format!("messages/{}/dismiss", message[0]["id"].as_str().unwrap());
    let requests = [
        ("", None),
        ("style.css", None),
        ("runs/t", None),
        ("runs/t/diff", None),
        ("proposals/1", None),
        ("runs/t/answer", Some("question=a&decision=give_up")),
        ("runs/t/resume", Some("budget=9")),
        ("runs/t/limits", Some("budget=9")),
        ("runs/t/cancel", Some("")),
        ("proposals/1", Some("action=approve")),
        (&dismiss, Some("")),
    ];
    let strangers = [
        ("/".to_owned(), host.clone()),
        (format!("/{}/", "0".repeat(32)), host.clone()),
        (format!("{}/", &root[..root.len() - 2]), host.clone()),
        (root.clone(), "Host: foreign.example".to_owned()),
        (root.clone(), "Host: localhost.foreign.example".to_owned()),
        (root.clone(), "Host: foreign.example@localhost".to_owned()),
        (root.clone(), "Accept: */*".to_owned()),
        (root.clone(), format!("{host}\r\nOrigin: http://foreign.example")),
        (root.clone(), format!("{host}\r\nOrigin: http://127.0.0.1:1")),
        (root.clone(), format!("{host}\r\nOrigin: null")),
        (root.clone(), format!("{host}\r\nSec-Fetch-Site: cross-site")),
        (root.clone(), format!("{host}\r\nSec-Fetch-Site: same-site")),
    ];
    for ((path, form), (root, headers)) in
        requests.iter().flat_map(|it| strangers.iter().map(move |by| (it, by)))
    {
        let (status, response) = served.send(&format!("{root}{path}"), headers, *form);
        assert_eq!(status, 403, "{root}{path} with {headers}");
        assert!(!response.contains(&served.root[1..33]) && !response.contains('<'), "{response}");
    }
    assert_eq!(served.send(&format!("{root}runs/t/cancel"), &host, None).0, 405);
    assert_eq!(state(), before);

    // The same requests from the page itself are taken.
    assert!(served.get("runs/t").contains("default-src 'none'"));
    assert_eq!(served.post(&dismiss, "").0, 303);
    assert_eq!((served.post("runs/t/cancel", "").0, status(&sandbox)), (303, json!("cancelled")));
    assert_eq!(sandbox.flyball("show t --json").json()["children"][0]["status"], "cancelled");
    assert_eq!(served.post("runs/t/resume", "").0, 400);
}

#[test]
fn markup_and_escape_codes_stay_text_in_the_page_and_the_terminal() {
    let sandbox = full_of_markup();
    let (served, is_code) =
        (Served::new(&sandbox), |c| matches!(c, '\u{1b}' | '\u{7}' | '\u{202e}'));
    for path in ["", "runs/t", "runs/t/children/a", "proposals", "proposals/1"] {
        let page = served.get(path);
        assert!(page.contains("&lt;img src=x onerror=alert(1)&gt;\\u{1b}[2J"), "{path}: {page}");
        assert!(
            !page.contains("<img") && !page.contains("<b>") && !page.contains(is_code),
            "{path}"
        );
    }
    for command in ["show t", "show t --markdown", "log t", "proposals show 1", "coworker inbox"] {
        let printed =
            sandbox.flyball(command).exits(0).says("onerror=alert(1)").says("u{1b}").stdout;
        assert!(!printed.contains(is_code), "{command}");
    }
    assert!(
        !sandbox.flyball("run ../t.toml").exits(3).says("quality: fail").stderr.contains(is_code)
    );
}

#[test]
fn a_budget_is_raised_and_stopping_the_server_interrupts_what_it_drives() {
    let work = "max_usd = 0.10\nrun = 'touch $OUT/begun a; test -f $OUT/go || sleep 600'";
    let sandbox =
        Sandbox::with_task(&task("checks = ['true']\nbudget = { usd = 0.05 }", &[("a", work)]));
    sandbox.run().exits(4);
    let mut served = Served::new(&sandbox);
    assert!(served.get("").contains(r#"name="budget" value="0.10""#));
    let (code, page) = served.post("runs/t/resume", "budget=lots");
    assert!(code == 400 && page.contains("the total in dollars cannot be used"), "{page}");

    assert_eq!(served.post("runs/t/resume", "budget=0.10&tokens=").0, 303);
    wait_until(|| sandbox.path("begun").exists());
    assert_eq!(served.post("runs/t/limits", "budget=0.25").0, 303);
    assert!(served.get("runs/t").contains("reserved <strong>$0.10"));
    crate::sandbox::signal("-TERM", &served.process);
    assert!(served.process.wait().unwrap().success());
    sandbox.flyball("log t").says("the driver stopped: interrupted");

    std::fs::write(sandbox.path("go"), "").unwrap();
    let served = Served::new(&sandbox);
    assert_eq!(
        (served.post("runs/t/limits", "minutes=9").0, status(&sandbox)),
        (303, json!("interrupted"))
    );
    assert_eq!(served.post("runs/t/resume", "").0, 303);
    wait_until(|| status(&sandbox) == "done");
    let page = served.get("runs/t");
    assert!(page.contains("$0.20 of $0.25") && page.contains("presumed <strong>$0.20"), "{page}");
    assert!(served.get("runs/t/diff").contains("diff --git a/a b/a"));
}

#[test]
fn a_proposal_keeps_to_its_life_cycle() {
    let sandbox = Sandbox::new(&[]);
    sandbox.flyball("proposals add --set max_retries=5").exits(0);
    sandbox.flyball("proposals add --set max_retries=6").exits(0);
    let (served, playbook) =
        (Served::new(&sandbox), sandbox.repo().join(flyball::runtime::PLAYBOOK_FILE));
    let act = |form| served.post("proposals/1", form).0;
    assert_eq!(
        [act("action=force"), act("action=approve&why=Fine"), act("action=apply")],
        [400, 303, 400]
    );
    assert_eq!((act("action=force"), playbook.exists()), (303, true));
    assert_eq!((act("action=rollback"), playbook.exists()), (303, false));
    assert_eq!(served.post("proposals/2", "action=reject").0, 303);
    sandbox.flyball("proposals show 1").says("rolled back").says(": Fine");
    assert!(served.get("").contains("Nothing needs you"));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let sandbox = Sandbox::new(&[]);
    let served = Served::new(&sandbox);
    let port = served.host.rsplit(':').next().unwrap();
    sandbox.flyball(&format!("serve --port {port}")).exits(2).says("choose another with --port");
    sandbox.flyball("completions bash").exits(0).says("--markdown");
}

/// The classes of the bars in each lane of a run's timeline.
fn lanes(page: &str) -> Vec<String> {
    let bars = |lane: &str| {
        let bars = lane.split("</svg>").next().unwrap().split(r#"<rect class=""#).skip(1);
        bars.map(|bar| bar.split('"').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    page.split(r#"<svg class="lane""#).skip(1).map(bars).collect()
}

#[test]
fn an_answer_resumes_the_run_and_the_figures_are_its_own_across_a_crash_and_a_fork() {
    let work = "max_usd = 0.10\nrun = 'mkdir $OUT/begun && sleep 600; grep -q pleas[e] && touch a'";
    let top = "checks = ['true']\nbudget = { usd = 1 }\nloop = { max_retries = 1 }";
    let sandbox = Sandbox::with_task(&task(top, &[("a", work)]));
    let mut killed = sandbox.spawn("run ../t.toml");
    wait_until(|| sandbox.path("begun").exists());
    killed.kill().unwrap();
    killed.wait().unwrap();
    sandbox.flyball("resume t").exits(3);

    let served = Served::new(&sandbox);
    let answer = "question=a%3Aquality%3A1&decision=retry&note=please";
    assert_eq!(
        [served.post("runs/t/answer", answer).0, served.post("runs/t/answer", answer).0],
        [303, 303]
    );
    assert_eq!(served.post("runs/t/answer", &answer.replace("retry", "give_up")).0, 400);
    wait_until(|| status(&sandbox) == "done");
    let page = served.get("runs/t");
    assert_eq!(lanes(&page)[1], "cut worked blocked worked blocked worked passed passed");
    assert!(page.contains(r#"implement</th><td class="number">$0.40"#), "{page}");

    sandbox.flyball("fork t --at a:implement:3 --id f").exits(0);
    sandbox.flyball("resume f").exits(0);
    let page = served.get("runs/f");
    assert_eq!(lanes(&page), ["worked worked", "worked passed passed"]);
    assert!(page.contains(r#"implement</th><td class="number">$0.10"#), "{page}");
}

#[test]
fn in_a_wide_run_those_that_need_a_look_come_first() {
    let ids: Vec<_> = (1..=52).map(|number| format!("c{number}")).collect();
    let child = |id: &String| {
        if id == "c52" { "run = 'false'" } else { "run = 'true'\nallow_empty = true" }
    };
    let children: Vec<_> = ids.iter().map(|id| (id.as_str(), child(id))).collect();
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    sandbox.run().exits(3);
    let served = Served::new(&sandbox);
    let [first, last] = ["runs/t", "runs/t?page=9"].map(|page| served.get(page));
    assert!(first.contains("1 waiting, 51 done.") && lanes(&first)[1].contains("blocked"));
    assert_eq!((lanes(&first).len(), lanes(&last).len()), (51, 3));
}
