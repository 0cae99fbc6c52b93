//! Commits that are fit to merge: the user's name, signature and hooks.

use crate::sandbox::{Sandbox, each, task};

#[test]
fn they_have_the_users_name_and_signature_and_a_key_that_fails_loses_nothing() {
    let goal = "Name the window. It was a bare number, which nobody could explain when it was last changed by hand.";
    let sandbox = Sandbox::with_task(
        &task("checks = ['true']", &[("a", "run = 'touch a'")]).replace("Do a", goal),
    );
    sandbox.shell(
        "ssh-keygen -q -t ed25519 -N '' -f $OUT/key; echo \"me@example.test $(cat $OUT/key.pub)\" > $OUT/signers
         git config user.name Me; git config user.email me@example.test; git config commit.gpgSign true
         git config gpg.format ssh; git config gpg.ssh.allowedSignersFile $OUT/signers; git config user.signingKey $OUT/lost",
    );
    sandbox.flyball("run ../t.toml").exits(0).says("the commits are not signed");
    sandbox.shell("git config user.signingKey $OUT/key");
    sandbox.flyball("revise t").exits(0);
    insta::assert_snapshot!(sandbox.git("log --format=%an,%ce,%G?%n%B main..flyball/t-rev"), @r"
    Me,me@example.test,G
    Name the window

    It was a bare number, which nobody could explain when it was last
    changed by hand.

    Flyball-Run: t
    Flyball-Child: a
    ");
}

#[test]
fn the_users_hooks_can_be_checks_and_see_the_work_as_staged() {
    let children = [
        ("clean", "run = 'echo fine > clean'"),
        ("trailing", "run = 'echo \"space \" > trailing'"),
        ("wip", "agent = 'mine'"),
    ];
    let top = "checks = ['git hook run pre-commit', 'git hook run commit-msg']\nbudget.usd = 1\n\
               agents.mine.command = ['touch', 'wip']";
    let sandbox = Sandbox::with_task(&task(top, &children));
    sandbox.flyball("run ../t.toml --id none").exits(1).says("your clone has no such hook");
    sandbox.shell(
        "mkdir -p .git/hooks; cd .git/hooks; printf '#!/bin/sh\\nexec git diff --cached --check' > pre-commit
         printf '#!/bin/sh\\n! grep wip \"$1\"' > commit-msg; chmod +x pre-commit commit-msg",
    );
    let run = sandbox
        .flyball("run ../t.toml --no-ask --json")
        .exits(1)
        .says("trailing whitespace")
        .says("Do wip");
    let run = run.says("so reword that").json();
    assert_eq!(each(&run, "status"), ["done", "failed", "failed"]);
    assert_eq!(run["spend"]["usd"], 0.0);
    assert_eq!(sandbox.branch_files(), "README clean");
}
