//! `flyball revise`, and work that has to move. The models are scripted.

use flyball_tests::server::Say;
use serde_json::json;

use crate::sandbox::{Sandbox, each, paid, task};
use crate::scripted::{implementer, is_for_child, model_task, sent_by, write};

fn finished() -> Sandbox {
    let [a, b, c] =
        ["a", "b", "c"].map(|id| paid(&format!("grep -o 'in [r]ed' >> {id} || echo {id} >> {id}")));
    let sandbox = Sandbox::with_task(&task(
        "checks = ['! grep -r bad .  --include=c']\nbudget.usd = 1\nparallel = 1",
        &[("a", &a), ("b", &b), ("c", &c)],
    ));
    sandbox.run().exits(0);
    std::fs::remove_file(sandbox.path("paid")).unwrap();
    sandbox
}

#[test]
fn only_what_changes_is_paid_for_and_the_earlier_run_stays_as_it_was() {
    let sandbox = finished();
    let before = sandbox.flyball("export t").stdout;
    sandbox.write("newer", "");
    sandbox.commit();
    let run = sandbox
        .flyball_with("revise t --json --drop a --onto main --redo", &["b=Write it in red"])
        .exits(0)
        .json();
    assert_eq!(
        (&run["id"], &run["spend"]["usd"], sandbox.lines("paid")),
        (&json!("t-rev"), &json!(0.25), vec!["b".to_owned()])
    );
    assert_eq!(sandbox.git("ls-tree --name-only flyball/t-rev"), "README\nb\nc\nnewer");
    assert_eq!(sandbox.git("show flyball/t-rev:b"), "b\nin red");
    assert_eq!(
        (each(&run, "notes")[1].clone(), &run["checks"][0]["passed"]),
        (json!(["kept from run t"]), &json!(true))
    );
    assert_eq!(
        (sandbox.flyball("export t").stdout, sandbox.branch_files()),
        (before, "README a b c".into())
    );

    sandbox.flyball("clean t").exits(0);
    sandbox.git("branch -D flyball/t");
    sandbox.git("gc --quiet --prune=now");
    let run = sandbox.flyball("revise t-rev --drop b --budget 0 --json").exits(0).json();
    assert_eq!(
        (&run["id"], &run["children"][0]["earlier_spend"]["usd"]),
        (&json!("t-rev-2"), &json!(0.25))
    );
}

#[test]
fn a_revision_that_makes_no_sense_is_refused_and_leaves_nothing() {
    let children =
        [("a", "run = 'touch a'"), ("b", "run = 'touch b'\nafter = ['a']"), ("c", "run = 'false'")];
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    sandbox.run().exits(3);
    for (flags, why) in [
        ("--drop d", "no child `d`; it has: a, b, c"),
        ("--drop a", "`b` was built on `a`"),
        ("--drop a --drop b", "no child of run `t` would be left"),
        ("--drop b --redo b=x", "both dropped and redone"),
        ("--redo b", "--redo b has no note"),
        ("--onto nowhere", "there is no commit `nowhere`"),
        ("--id t", "there is a run `t` already"),
    ] {
        sandbox.flyball(&format!("revise t {flags}")).exits(2).says(why);
    }
    // The run is still open, and the child that has not passed is not paid for again.
    assert_eq!(each(&sandbox.flyball("revise t --json").exits(0).json(), "id"), ["a", "b"]);
    assert_eq!(sandbox.flyball("runs --json").json().as_array().unwrap().len(), 2);
}

#[test]
fn a_command_that_conflicts_is_shown_its_patch_and_is_free_again_once_the_other_is_dropped() {
    let append = paid("cat > $OUT/told-$FLYBALL_CHILD; echo by $FLYBALL_CHILD >> README");
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nbudget.usd = 1\nparallel = 1",
        &[("a", &append), ("b", &append)],
    ));
    sandbox.flyball("run ../t.toml").exits(0).says("done again after a conflict in README");
    let told = sandbox.lines("told-b").join("\n");
    assert!(
        told.contains("This was its patch") && told.contains("+by b") && told.contains("+<<<<<<<"),
        "{told}"
    );
    sandbox.flyball("revise t --id same").exits(0);
    sandbox.flyball("revise t --id alone --drop a").exits(0);
    assert_eq!(sandbox.git("show flyball/alone:README"), "a repository\nby b");
    assert_eq!(sandbox.lines("paid"), ["a", "b", "b"]);
}

#[test]
fn a_model_resolves_a_conflict_in_its_own_patch_and_no_other_call_is_made() {
    let server = implementer(|it| {
        it.reply(
            match (
                it.has("Resolve these conflicts"),
                it.has("a conflict marker is left"),
                it.turn(),
            ) {
                (_, true, 0) => write("README", "theirs and mine\n"),
                (false, false, 0) if is_for_child(it, "a") => write("README", "mine\n"),
                (false, false, 0 | 1) => {
                    write(if is_for_child(it, "a") { "own" } else { "other" }, "kept\n")
                }
                _ => Say::text("I changed the files."),
            },
        )
    });
    let children =
        "checks = ['true']\n[[child]]\nid = 'a'\ngoal = 'Do a'\n[[child]]\nid = 'b'\ngoal = 'Do b'";
    let sandbox = Sandbox::with_task(&model_task(children, "openai", &server));
    sandbox.run().exits(0);
    let calls = ["plan", "vote", "review"].map(|node| sent_by(&server, node).len());
    sandbox.write("README", "theirs\n");
    sandbox.commit();
    sandbox.flyball("revise t --onto main").exits(0);
    assert_eq!(
        sandbox.git("show flyball/t-rev:README flyball/t-rev:own flyball/t-rev:other"),
        "theirs and mine\nkept\nkept"
    );
    assert_eq!(
        ["plan", "vote", "review"].map(|node| sent_by(&server, node).len()),
        [calls[0], calls[1], calls[2] + 1]
    );
    assert!(
        sandbox
            .git("log --format=%B flyball/t-rev -1")
            .starts_with("Do b\n\nI changed the files.\n\nFlyball-Run: t\n")
    );
}
