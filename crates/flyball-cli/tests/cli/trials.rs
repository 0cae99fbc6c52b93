//! Trials, on real runs with commands as workers.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, wait_until};

/// Runs a task for each number, with `$N` in its text replaced.
fn with_past_runs(numbers: std::ops::Range<u32>, task: &str) -> Sandbox {
    numbers.fold(Sandbox::new(&[]), |sandbox, number| {
        let text = format!("goal = 'Task $N'\nchecks = ['test -f made']\n{task}");
        let sandbox = sandbox.task(&text.replace("$N", &number.to_string()));
        sandbox.flyball(&format!("run ../t.toml --no-ask --id r{number}"));
        sandbox
    })
}

fn counts(trial: &Value) -> Value {
    json!([trial["effect"], trial["gained"], trial["lost"], trial["both"], trial["neither"]])
}

#[test]
fn a_drafted_change_that_helps_is_found_better_applied_and_rolled_back() {
    // The first two pass on their last attempt, and the rest would on the one after.
    let sandbox = with_past_runs(
        0..8,
        "run = '[ $FLYBALL_ATTEMPT -ge $(( $N < 2 ? 4 : 5 )) ] && touch made'",
    );
    let drafted = sandbox.flyball("proposals draft --json").exits(0).json();
    let change = &drafted["proposals"][0]["change"];
    assert_eq!(
        (&change["playbook"], &change["evidence"]),
        (&json!({"loop": {"max_retries": 5}}), &json!(["r1", "r0"]))
    );
    sandbox.flyball("proposals draft").exits(0).says("proposed before");

    // A trial runs each task from its own commit, on which the check fails at first.
    sandbox.write("made", "");
    sandbox.commit();
    let branches = sandbox.git("for-each-ref");
    let trial = sandbox.flyball("proposals trial 1 --json").exits(0).json();
    assert_eq!((counts(&trial), &trial["tasks"]), (json!(["better", 6, 0, 0, 0]), &json!(6)));
    assert_eq!(
        (
            sandbox.git("for-each-ref"),
            sandbox.flyball("runs --json").json().as_array().unwrap().len()
        ),
        (branches, 8)
    );
    sandbox.git("reset --quiet --hard HEAD~");

    sandbox.flyball("proposals approve 1").exits(0).says("proposals apply 1");
    sandbox.flyball("proposals apply 1").exits(0);
    let run = sandbox.flyball("run ../t.toml --no-ask --json").exits(0).json();
    assert_eq!(run["playbook"].as_str().unwrap().len(), 12);

    sandbox.flyball("proposals rollback 1").exits(0);
    assert_eq!(
        sandbox.flyball("run ../t.toml --no-ask --json").exits(1).json()["playbook"],
        Value::Null
    );
    assert_eq!(sandbox.git("status --porcelain"), "");
}

#[test]
fn a_harmful_change_is_found_worse_and_one_with_no_effect_is_inconclusive() {
    let sandbox = with_past_runs(0..6, "run = 'grep -q Hurry || touch made'\nloop.max_retries = 1");
    sandbox.flyball("proposals add --guidance implement=Hurry").exits(0);
    assert_eq!(
        counts(&sandbox.flyball("proposals trial 1 --json").exits(0).json()),
        json!(["worse", 0, 6, 0, 0])
    );
    sandbox.flyball("proposals approve 1").exits(0);
    sandbox.flyball("proposals apply 1").exits(2).says("its trial's result is worse");

    sandbox.flyball("proposals add --guidance implement=Smile --from r0").exits(0);
    sandbox
        .flyball("proposals trial 2")
        .exits(0)
        .says("inconclusive")
        .says("too few tasks: with 5")
        .says("5 of 5 done");
    sandbox.flyball("proposals add --set max_retries=9").exits(0);
    sandbox.flyball("proposals trial 3").exits(2).says("too few tasks: there is none");
}

#[test]
fn a_trial_keeps_to_its_budget_and_goes_on_after_a_stop_or_a_kill() {
    let run = r#"echo $FLYBALL_RUN >> $OUT/paid; [ -e $OUT/hang ] && sleep 600; touch made"#;
    let sandbox = with_past_runs(0..3, &format!("run = '{run}'\nmax_usd = 0.10\nbudget.usd = 1"));
    let paid = || sandbox.lines("paid").len() - 3;
    sandbox.flyball("proposals add --guidance implement=Smile").exits(0);
    sandbox.flyball("proposals trial 1").exits(2).says("pass --budget");

    let trial = sandbox.flyball("proposals trial 1 --budget 0.35 --json").exits(4).json();
    assert_eq!((&trial["spend"]["usd"], &trial["effect"], paid()), (&json!(0.3), &Value::Null, 3));

    // What is spent stays spent, even if the runs that spent it are deleted.
    sandbox
        .flyball("--state .git/flyball/trials clean trial.1.1.1.with trial.1.1.1.without")
        .exits(0);
    sandbox.flyball("proposals trial 1").exits(4);

    std::fs::write(sandbox.path("hang"), "").unwrap();
    let mut flyball = sandbox.spawn("proposals trial 1 --budget 0.70");
    wait_until(|| paid() == 4);
    sandbox.flyball("proposals trial 1").exits(2).says("is running");
    sandbox.flyball("proposals show 1").says("Trial 1 of proposal 1: running");
    flyball.kill().unwrap();
    flyball.wait().unwrap();
    std::fs::remove_file(sandbox.path("hang")).unwrap();

    for _ in 0..2 {
        let trial = sandbox.flyball("proposals trial 1 --json").exits(0).json();
        assert_eq!(
            (counts(&trial), &trial["spend"]["usd"], paid()),
            (json!(["inconclusive", 0, 0, 3, 0]), &json!(0.7), 7)
        );
    }
}

#[test]
fn a_task_that_no_longer_runs_is_left_out_and_one_past_its_own_budget_has_failed() {
    let task = "setup = ['test ! -e $OUT/broken$N']\nrun = 'grep -q Hurry || touch made'\nmax_usd = 0.10\nbudget.usd = 0.25";
    let sandbox = with_past_runs(0..2, task);
    std::fs::write(sandbox.path("broken0"), "").unwrap();
    sandbox.flyball("proposals add --guidance implement=Hurry").exits(0);
    let trial = sandbox
        .flyball("proposals trial 1 --budget 5 --json")
        .exits(0)
        .says("the task of run r0 is left out")
        .json();
    assert_eq!(
        (counts(&trial), &trial["with"]["spend"]["usd"]),
        (json!(["inconclusive", 0, 1, 0, 0]), &json!(0.2))
    );
}

#[test]
fn rules_draft_guidance_only_for_what_keeps_going_wrong() {
    let sandbox = with_past_runs(0..2, "run = 'touch made'");
    sandbox.flyball("proposals draft").exits(0).says("Nothing was drafted");

    let sandbox = with_past_runs(
        0..2,
        "protect = ['README']\nrun = 'touch made; [ $FLYBALL_ATTEMPT = 2 ] || echo >> README'",
    );
    sandbox
        .flyball("proposals draft")
        .says("2 of 2 children changed a protected path")
        .says("as they are: README.");
}

#[test]
fn the_task_at_which_a_trial_stopped_can_be_skipped_and_its_cost_still_counts() {
    let sandbox = with_past_runs(0..2, "run = 'touch made'\nmax_usd = 0.1\nbudget.usd = 1");
    sandbox.flyball("proposals add --guidance implement=Smile").exits(0);
    sandbox.flyball("proposals trial 1 --budget 0.10").exits(4);
    let trial = sandbox
        .flyball("proposals trial 1 --skip --budget 0.30 --json")
        .exits(0)
        .says("skipped by hand")
        .json();
    assert_eq!(
        (counts(&trial), &trial["spend"]["usd"]),
        (json!(["inconclusive", 0, 0, 1, 0]), &json!(0.3))
    );
}
