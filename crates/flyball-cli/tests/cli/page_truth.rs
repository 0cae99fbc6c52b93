//! What the page says is so, its messages go with their matter, and it can be searched.

use serde_json::json;

use crate::sandbox::{Sandbox, paid, task, wait_until};
use crate::served::Served;

const ASKS: &str = "run = 'false'";

fn says(page: &str, text: &str) {
    assert!(page.contains(text), "no {text:?} in {page}");
}

fn lacks(page: &str, text: &str) {
    assert!(!page.contains(text), "{text:?} in {page}");
}

fn add_proposals(sandbox: &Sandbox, count: u32) {
    for number in 1..=count {
        sandbox.flyball(&format!("proposals add --guidance implement=Rule-{number}.")).exits(0);
    }
}

#[test]
fn a_run_that_is_out_of_budget_is_not_said_to_go_on_or_to_have_more() {
    let [a, b, c] = ["b", "c", "d"].map(|id| paid(&format!("touch {id}")));
    let children = [
        ("asks", ASKS),
        ("a", &a),
        ("b", &format!("{b}\nafter = ['a']")),
        ("c", &format!("{c}\nafter = ['b']")),
    ];
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nbudget = { usd = 0.25, minutes = 30 }",
        &children,
    ));
    let status = sandbox.run().json()["status"].clone();
    let served = Served::new(&sandbox);
    let page = served.get("runs/t");
    assert_eq!(status, "out_of_budget");
    says(&page, "The answer is kept until the run is resumed.");
    says(&page, " of 30 min");
    // This pays for both children that are left.
    says(&page, r#"name="budget" value="0.75""#);
    for change in ["budget=0.01", "minutes=60"] {
        assert_eq!(served.post("runs/t/limits", change).0, 303);
        let page = served.get("runs/t");
        lacks(&page, "raised");
        says(&page, "Raise and resume");
    }
}

#[test]
fn findings_have_their_attempts_and_the_latest_comes_last() {
    let child = "run = 'echo $((FLYBALL_ATTEMPT % 2)) > parity'\nchecks = ['printf \"\\033[31mcase %s\\033[0m\" $(cat parity); false']";
    let sandbox =
        Sandbox::with_task(&task("checks = ['true']\nloop.max_retries = 2", &[("a", child)]));
    let run = sandbox.flyball("run ../t.toml --no-ask").exits(1);
    assert!(run.stdout.contains("case 1") && !run.stdout.contains("case 0"), "{}", run.stdout);
    let page = Served::new(&sandbox).get("runs/t");
    let findings = page
        .split("Attempt ")
        .skip(1)
        .filter_map(|it| Some((&it[..1], &it.split_once("\">case ")?.1[..2])));
    assert_eq!(Vec::from_iter(findings), [("1", "1<"), ("2", "0<"), ("3", "1<")]);
    says(&page, "<code>printf");
}

#[test]
fn a_child_that_ran_out_or_cost_too_much_has_its_count_its_reason_and_its_diff() {
    let own = format!("{}\nbudget.usd = 0.30", paid("false"));
    let dear = paid(r#"touch written; echo '{"usd": 0.5}' > $FLYBALL_USAGE"#);
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nbudget.usd = 9",
        &[("own", &own), ("dear", &dear)],
    ));
    sandbox.run().exits(1);
    let served = Served::new(&sandbox);
    says(&served.get("runs/t/children/own"), "Attempts</dt><dd>1<");
    let page = served.get("runs/t");
    let (_, findings) = page.split_once(r#"id="findings""#).unwrap();
    for text in [
        "own budget ran out",
        "cost more than the <code>max_usd",
        "<code>written</code>",
        "not merged",
    ] {
        says(findings, text);
    }
    says(&served.get(""), "0 of 2 passed");
}

#[test]
fn each_diff_is_under_its_own_child_and_one_that_is_lost_hides_no_other() {
    let children = ["a", "lost", "c"].map(|id| (id, format!("run = 'echo {id} > {id}.txt'")));
    let children = children.each_ref().map(|(id, run)| (*id, run.as_str()));
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    sandbox.run().exits(0);
    let blob = sandbox.git("rev-parse flyball/t:lost.txt");
    let (folder, file) = blob.trim().split_at(2);
    std::fs::remove_file(sandbox.repo().join(".git/objects").join(folder).join(file)).unwrap();

    let page = Served::new(&sandbox).get("runs/t");
    let (_, diffs) = page.split_once(r#"id="diff""#).unwrap();
    let diffs: Vec<_> = diffs.split("<h3>").skip(1).collect();
    says(diffs[0], "<code>a.txt</code>");
    says(diffs[1], blob.trim());
    says(diffs[2], "<code>c.txt</code>");
}

#[test]
fn an_answer_has_the_time_at_which_it_was_given() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", ASKS)]));
    sandbox.run().exits(3);
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let (before, _, after) = (now(), sandbox.flyball("answer t --give-up").exits(0), now());
    for _ in ["before a driver takes it", "after"] {
        let log = sandbox.flyball("log t --json").json();
        let answered = log.as_array().unwrap().iter().find(|it| it["event"] == "answered").unwrap();
        assert!((before..=after).contains(&answered["at"].as_u64().unwrap()));
        sandbox.flyball("resume t").exits(1);
    }
}

#[test]
fn proposals_are_all_counted_can_be_found_and_come_as_one_message() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", ASKS)]));
    add_proposals(&sandbox, 50);
    sandbox.flyball("proposals reject 50").exits(0);
    sandbox.run().exits(3);
    sandbox.flyball("coworker review").exits(0).says("2 things need a look");
    let served = Served::new(&sandbox);
    let home = served.get("");
    says(&home, "<h1>50 things need you");
    assert!(home.find("From the co-worker") < home.find("Proposals to decide on"));
    let all = served.get("proposals");
    says(&all, "pending review (49)");
    lacks(&all, "Older");
    let rows = |query: &str| served.get(&format!("proposals?{query}")).matches("<th scope").count();
    assert_eq!([rows("text=rule-4"), rows("status=rejected"), rows("text=%25")], [11, 1, 0]);

    let id = sandbox.flyball("coworker inbox --json").json()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!([(); 2].map(|()| served.post(&format!("messages/{id}/dismiss"), "").0), [303, 303]);
    sandbox.flyball("proposals reject 49").exits(0);
    sandbox.flyball("coworker review").exits(0).says("nothing has changed");
    says(&served.get("messages"), "dismissed");
}

#[test]
fn a_proposal_says_what_it_would_replace_now_and_offers_only_what_can_be_done() {
    let sandbox = Sandbox::new(&[]);
    add_proposals(&sandbox, 3);
    let served = Served::new(&sandbox);
    let acts = [
        (1, "approve"),
        (1, "approve"),
        (2, "approve"),
        (1, "force&why=a%0D%0Ab"),
        (1, "force"),
        (3, "reject"),
    ];
    assert_eq!(
        acts.map(|(id, action)| served
            .post(&format!("proposals/{id}"), &format!("action={action}"))
            .0),
        [303; 6]
    );
    let second = served.get("proposals/2");
    says(&second, "Rule-1.");
    says(&second, "has been edited since");
    lacks(&second, "Apply");
    lacks(&served.get("proposals/3"), "proposals trial");
    says(&served.get("proposals/1"), ": a\nb");
    says(&served.get("proposals/1"), "for you to commit");
    sandbox.commit();
    lacks(&served.get("proposals/1"), "for you to commit");
}

#[test]
fn a_trial_that_ran_out_of_budget_says_so() {
    let sandbox =
        Sandbox::with_task(&task("checks = ['true']\nbudget.usd = 1", &[("a", &paid("touch a"))]));
    sandbox.run().exits(0);
    add_proposals(&sandbox, 1);
    sandbox.flyball("proposals trial 1 --budget 0.30").exits(4);
    let served = Served::new(&sandbox);
    ["proposals", "proposals/1"].iter().for_each(|path| says(&served.get(path), ">out of budget<"));
}

#[test]
fn a_message_comes_once_and_goes_when_its_matter_is_settled() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']",
        &[("a", ASKS), ("b", ASKS), ("c", "run = 'touch c'")],
    ));
    sandbox.run().exits(3);
    sandbox.flyball("coworker review").exits(0).says("Run t waits");
    sandbox.flyball("answer t b --give-up").exits(0);
    sandbox.flyball("coworker review").exits(0).says("nothing has changed");
    let served = Served::new(&sandbox);
    says(&served.get(""), "<h1>1 thing needs you");
    sandbox.flyball("answer t a --give-up").exits(0);
    sandbox.flyball("resume t").exits(1);
    lacks(&served.get(""), "waits for your answer");
    assert_eq!(sandbox.flyball("coworker inbox --json").json(), json!([]));

    sandbox.flyball("run ../t.toml --no-ask").exits(1);
    sandbox.flyball("coworker review").exits(0).says("Run t has failed, and so has a later one");
    says(&served.get(""), "To review");
    sandbox.git("merge --quiet flyball/t");
    says(&served.get(""), "Nothing needs you");
    lacks(&served.get(""), "has failed");
}

#[test]
fn a_dead_driver_is_told_of() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']",
        &[("a", "run = 'touch $OUT/begun; sleep 600'")],
    ));
    let mut driver = sandbox.spawn("run ../t.toml");
    wait_until(|| sandbox.path("begun").exists());
    driver.kill().and_then(|()| driver.wait()).unwrap();
    sandbox.flyball("coworker review").exits(0).says("Run t was interrupted");
}

#[test]
fn an_action_is_done_once_and_only_to_the_run_that_was_shown() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nbudget.usd = 1",
        &[("a", &paid("touch a")), ("b", &paid("cat >> b"))],
    ));
    sandbox.run().exits(0);
    let served = Served::new(&sandbox);
    assert_eq!(served.post("runs/t/revise?created=1", "action=drop&subject=a").0, 404);
    for form in [
        "action=drop&subject=a",
        "action=drop&subject=a",
        "action=redo&subject=b&note=More",
        "action=redo&subject=b&note=More",
    ] {
        assert_eq!(served.post("runs/t/revise", form).0, 303);
    }
    wait_until(|| {
        sandbox
            .flyball("runs --json")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["status"] == "done")
    });
    assert_eq!(
        (
            sandbox.flyball("runs --json").json().as_array().unwrap().len(),
            sandbox.lines("paid").len()
        ),
        (3, 3)
    );
}

#[test]
fn a_wrong_address_gets_a_page_with_a_way_back() {
    let sandbox = Sandbox::new(&[]);
    let served = Served::new(&sandbox);
    for path in
        ["proposals/abc", "proposals/7", "runs?page=x", "runs/a%20b", "runs/none", "nowhere"]
    {
        let (status, page) =
            served.send(&format!("{}{path}", served.root), &format!("Host: {}", served.host), None);
        assert!(status == 404 && page.contains("what needs you"), "{path}: {page}");
    }
    says(&served.post("runs/t/answer", "decision=maybe").1, "what needs you");
    says(
        &served.send("/earlier/runs/t/cancel", &format!("Host: {}", served.host), Some("")).1,
        "new each time",
    );
}
