//! The life of a proposal, and what it does to the playbook.

use flyball::contracts::{ProposalStatus, Timestamp};
use flyball::proposals::{Note, ProposalStore};
use flyball_tests::server::{Say, Server};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::scripted::model_table;

const PLAYBOOK: &str = "flyball-playbook.toml";
const BY_HAND: &str =
    "# Ours.\r\n[guidance]\r\nimplement = 'Old' # Keep this.\r\nplan = 'Gone'\r\n";

fn playbook(sandbox: &Sandbox) -> Option<String> {
    std::fs::read_to_string(sandbox.repo().join(PLAYBOOK)).ok()
}

fn status(sandbox: &Sandbox) -> Value {
    sandbox.flyball("proposals show 1 --json").json()["status"].clone()
}

fn approved() -> Sandbox {
    let sandbox = Sandbox::new(&[(PLAYBOOK, BY_HAND)]);
    let change =
        "--guidance implement=New --guidance plan= --set max_retries=5 --set gates.vote.panel=7";
    sandbox.flyball(&format!("proposals add {change} --why Because")).exits(0);
    sandbox.flyball("proposals apply 1 --force").exits(2).says("is not approved");
    sandbox.flyball("proposals approve 1 --why Sure").exits(0);
    sandbox
}

#[test]
fn applying_keeps_the_files_layout_and_rolling_back_restores_its_bytes() {
    let sandbox = approved();
    sandbox.flyball("proposals apply 1").exits(2).says("it has no finished trial").says("--force");
    sandbox
        .flyball("proposals apply 1 --force")
        .exits(0)
        .says("forced, although it has no finished trial");
    let expected = "# Ours.\n[guidance]\nimplement = \"New\" # Keep this.\n\n[loop]\nmax_retries = 5\n\n[loop.gates.vote]\npanel = 7\n";
    assert_eq!(playbook(&sandbox).unwrap(), expected.replace('\n', "\r\n"));

    // The task's own setting wins.
    for (own, attempts) in [("", 6), ("loop.max_retries = 1", 2)] {
        std::fs::write(
            sandbox.path("t.toml"),
            format!("goal = 'g'\nchecks = ['true']\nrun = 'false'\n{own}"),
        )
        .unwrap();
        assert_eq!(sandbox.run().exits(3).json()["children"][0]["attempts"], attempts);
    }
    let history = sandbox.flyball("proposals rollback 1 --json").exits(0).json()["history"].clone();
    assert_eq!(
        (playbook(&sandbox).unwrap().as_str(), &history[1]["why"]),
        (BY_HAND, &json!("Sure"))
    );
    for again in ["rollback", "approve", "apply"] {
        sandbox
            .flyball(&format!("proposals {again} 1"))
            .exits(2)
            .says("it is rolled_back, and that is final");
    }
}

#[test]
fn a_playbook_edited_in_the_meantime_is_a_conflict() {
    let sandbox = approved();
    let edited = format!("{BY_HAND}review = 'Mine'\r\n");
    sandbox.write(PLAYBOOK, &edited);
    sandbox.flyball("proposals apply 1 --force").exits(2).says("conflict");
    assert_eq!((playbook(&sandbox).unwrap(), status(&sandbox)), (edited, json!("approved")));

    // No trial can clear an edit of the very thing that it replaces.
    sandbox.write(PLAYBOOK, &BY_HAND.replace("Old", "Mine"));
    sandbox.flyball("proposals trial 1").exits(2).says("conflict: what proposal 1 replaces");

    sandbox.write(PLAYBOOK, BY_HAND);
    sandbox.flyball("proposals apply 1 --force").exits(0);
    let edited = playbook(&sandbox).unwrap() + "# Later.\r\n";
    sandbox.write(PLAYBOOK, &edited);
    sandbox.flyball("proposals rollback 1").exits(2).says("conflict");
    assert_eq!((playbook(&sandbox).unwrap(), status(&sandbox)), (edited, json!("applied")));

    sandbox.write(PLAYBOOK, &playbook(&sandbox).unwrap().replace("New", "Newer"));
    sandbox.flyball("proposals rollback 1").exits(2).says("conflict");

    let undone = format!("{BY_HAND}# Undone by hand.\r\n");
    sandbox.write(PLAYBOOK, &undone);
    sandbox.flyball("proposals rollback 1").exits(0);
    assert_eq!(playbook(&sandbox).unwrap(), undone);
}

#[test]
fn after_a_crash_between_the_file_and_the_store_any_command_makes_them_agree() {
    let applied = approved();
    applied.flyball("proposals apply 1 --force").exits(0);
    let after = playbook(&applied).unwrap();
    let cases = [
        (BY_HAND.to_owned(), "approved"),
        (format!("{BY_HAND}# Edited since.\n"), "approved"),
        (after.clone(), "applied"),
        (format!("{after}# Edited since.\n"), "applied"),
    ];
    for (on_disk, expected) in cases {
        // As `apply` leaves them if it dies before it settles.
        let sandbox = approved();
        let store = ProposalStore::open(sandbox.repo().join(".git/flyball/proposals.db")).unwrap();
        let edit =
            json!({"path": sandbox.repo().join(PLAYBOOK), "before": BY_HAND, "after": after});
        store
            .begin(
                1,
                ProposalStatus::Applied,
                &Note::new("me", Timestamp::default()).with_detail(edit),
            )
            .unwrap();
        sandbox.write(PLAYBOOK, &on_disk);

        sandbox.flyball("runs").exits(0);
        assert_eq!(store.get(1).unwrap().unwrap().proposal.status.to_string(), expected);
        assert_eq!((store.unsettled().unwrap(), playbook(&sandbox).unwrap()), (vec![], on_disk));
    }
}

#[test]
fn no_proposal_can_touch_a_budget_a_check_or_a_gate() {
    let sandbox = Sandbox::new(&[]);
    for setting in [
        "budget.usd=9",
        "checks=[]",
        "protect=[]",
        "budget_headroom_fraction=0",
        "node_overrides.quality.gate=parsimony",
    ] {
        sandbox
            .flyball(&format!("proposals add --set {setting}"))
            .exits(2)
            .says("a playbook cannot set");
    }
    let bad = [
        ("add --set max_retries=0", "at least 1"),
        ("add --set max_retries=null", "has no value"),
        ("add --guidance quality=Pass", "no step `quality`"),
        ("add --set max_retries=2 --from nope", "nope"),
        ("approve 7", "there is no proposal 7"),
        ("import README", "not a database"),
    ];
    for (command, message) in bad {
        sandbox.flyball(&format!("proposals {command}")).exits(2).says(message);
    }
    assert_eq!(sandbox.flyball("proposals list --all --json").json(), json!([]));
}

#[test]
fn an_import_names_a_broken_row_and_takes_the_rest() {
    let sandbox = Sandbox::new(&[]);
    let source = rusqlite::Connection::open(sandbox.path("old.db")).unwrap();
    let rows = r#"
        CREATE TABLE improvement_proposals (id INTEGER PRIMARY KEY AUTOINCREMENT, observationsJson, reflectionsJson, hypothesesJson, validationsJson, status, createdAt);
        INSERT INTO improvement_proposals VALUES (2, '{}', '{}', '{"a":"\u001b[2J"}', '{}', 'applied', 5), (4, '{', '{}', '{}', '{}', 'approved', 6)"#;
    source.execute_batch(rows).unwrap();
    sandbox
        .flyball("proposals import ../old.db")
        .exits(2)
        .says("proposal 4 cannot be read")
        .says("Added 1");
    sandbox.flyball("proposals import ../old.db").says("Added 0; 1 were here already");

    let expected = json!([{
        "id": 2, "observations": {}, "reflections": {}, "hypotheses": {"a": "\u{1b}[2J"}, "validations": {},
        "status": "applied", "createdAt": 5,
    }]);
    assert_eq!(sandbox.flyball("proposals list --all --json").json(), expected);
    assert_eq!(sandbox.flyball("proposals list --json").json(), json!([]));
    sandbox.flyball("proposals show 2").says(r"a: \u{1b}[2J");
}

#[test]
fn a_model_drafts_through_the_four_steps_under_a_budget_and_pays_once() {
    let server = Server::start(|request| {
        let idea = |added| json!({"summary": "Say it", "confidence": 0.6, "guidance": added, "guidance_for": "implement", "max_retries": 3});
        request.reply_using(
            Say::text(match request.turn() {
                0 | 1 => json!({"summary": "It fails"}),
                2 => idea(""),
                3 => idea("Try harder."),
                4 => json!({"plan": "Compare", "passed": true, "gain": 0.9}),
                _ => json!({"plan": "Compare"}),
            }),
            1000,
            1000,
        )
    });
    let sandbox = Sandbox::new(&[("flyball.toml", &model_table("m", "openai", &server))]);
    sandbox.flyball("proposals draft --model m").exits(2).says("pass --budget");
    sandbox.flyball("proposals draft --model m --budget 1").exits(0).says("there are no past runs");
    sandbox.flyball("run --id bad --goal Work --check false --run false --no-ask").exits(1);
    sandbox.flyball("run --id good --goal Other --check true --run >a").exits(0);

    sandbox.flyball("proposals draft --model m --budget 0.02").exits(4).says("higher --budget");
    let drafted = sandbox.flyball("proposals draft --model m --budget 1 --json").exits(0).json();
    let proposal = &drafted["proposals"][0];
    assert_eq!(proposal["change"]["playbook"], json!({"guidance": {"implement": "Try harder."}}));
    assert_eq!(
        (&proposal["validations"], &proposal["change"]["evidence"]),
        (&json!({"plan": "Compare"}), &json!(["bad"]))
    );
    assert_eq!(drafted["spend"]["usd"], 0.018);

    sandbox.flyball("proposals draft --model m --budget 1").exits(0).says("proposed before");
    let sent = server.received();
    assert!(sent.len() == 6 && sent[3].has("it changes nothing") && !sent[0].has("Other"));
}

#[test]
fn a_file_with_only_a_comment_or_a_byte_order_mark_keeps_them_first() {
    for (before, after) in [
        ("# Ours", "# Ours\n\n[loop]\nmax_retries = 5\n"),
        ("\u{feff}[loop]\n", "\u{feff}[loop]\nmax_retries = 5\n"),
    ] {
        let sandbox = Sandbox::new(&[(PLAYBOOK, before)]);
        for command in ["add --set max_retries=5", "approve 1", "apply 1 --force"] {
            sandbox.flyball(&format!("proposals {command}")).exits(0);
        }
        assert_eq!(playbook(&sandbox).unwrap(), after);
    }
}
