//! Coding agents without the meter. The programs here are scripts that print what the real ones do.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::sandbox::{Ran, Sandbox, each, first_on_path};

const GOAL: &str = "run --id t --json --goal Work --check ./check";

/// A repository whose check wants the file `made`, and a program that keeps its arguments, input and
/// key in its own folder.
fn with_program(name: &str, script: &str) -> Sandbox {
    let unmetered = format!("agents.{name}.meter.enabled = false");
    let sandbox = Sandbox::new(&[("check", "test -f made"), ("flyball.toml", &unmetered)]);
    let program = sandbox.path("bin").join(name);
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    let keep = format!(
        r#"{{ echo "$*" "key=$ANTHROPIC_API_KEY" "other=$OTHER_KEY"; cat; }} >> ~/.{name}/log"#
    );
    std::fs::write(&program, format!("#!/bin/sh\n{keep}\n{script}")).unwrap();
    for file in [program, sandbox.repo().join("check")] {
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    }
    sandbox.commit();
    sandbox
}

fn flyball(sandbox: &Sandbox, args: &str, key: &str) -> Ran {
    let path = first_on_path(&sandbox.path("bin"));
    let mut command = sandbox.command(args);
    command.env("PATH", path).env("HOME", sandbox.path("")).env("OTHER_KEY", "another");
    command
        .env("ANTHROPIC_API_KEY", key)
        .env_remove("ANTHROPIC_AUTH_TOKEN")
        .output()
        .unwrap()
        .into()
}

const CLAUDE: &str = r#"
[ "$FLYBALL_ATTEMPT" = 1 ] && touch half || touch made
echo '{"is_error":false,"result":"I used '$ANTHROPIC_API_KEY'","total_cost_usd":0.12,"modelUsage":{"m":{"inputTokens":90,"outputTokens":10}}}'"#;

#[test]
fn an_attempt_reserves_a_printed_share_passes_it_on_and_reads_back_its_cost() {
    let sandbox = with_program("claude", CLAUDE);
    flyball(&sandbox, &format!("{GOAL} --agent claude"), "sk-secret")
        .exits(2)
        .says("no limit in dollars");
    let ran = flyball(&sandbox, &format!("{GOAL} --agent claude --budget 2"), "sk-secret");
    let run = ran.exits(0).says("each attempt of claude reserves $1.00").json();
    assert_eq!(
        (&run["spend"], each(&run, "attempts")),
        (&json!({"usd": 0.24, "tokens": 200}), vec![json!(2)])
    );

    let log = sandbox.lines(".claude/log").join("\n");
    assert!(log.contains("--max-budget-usd 1.00 key=sk-secret other=\n"), "{log}");
    assert!(
        log.contains("Faults of earlier attempts, oldest first\n- error: `./check` exited with 1"),
        "{log}"
    );
    sandbox.flyball("log t").says("I used [ANTHROPIC_API_KEY]");
}

#[test]
fn on_a_subscription_the_dollars_are_unknown() {
    let sandbox = with_program("claude", CLAUDE);
    let run = flyball(&sandbox, &format!("{GOAL} --agent claude --minutes 5"), "").exits(0).json();
    assert_eq!((&run["spend"]["usd"], &run["spend"]["tokens"]), (&json!(null), &json!(200)));
    sandbox.flyball("show t").says("Spent    unknown dollars");

    let task = "goal = 'g'\nchecks = ['./check']\nagent = 'claude'\npass_env = ['ANTHROPIC_API_KEY']\n[agents.claude]\nsubscription = true\nargs = ['--model', 'a b']";
    let sandbox = with_program("claude", CLAUDE).task(task);
    flyball(&sandbox, "run ../t.toml", "sk-secret").exits(0);
    assert!(sandbox.lines(".claude/log")[0].ends_with("--model a b key= other="));
}

#[test]
fn a_login_or_a_quota_stops_the_run_uses_no_retry_and_keeps_the_work() {
    let script = r#"
case $(grep -c '^--print' ~/.claude/log) in
1) echo '{"is_error":true,"result":"Not logged in · Please run /login","total_cost_usd":0}'; exit 1;;
2) touch half; echo '{"is_error":true,"result":"Credit balance is too low","total_cost_usd":0.3}'; exit 1;;
*) mv half made; echo '{"is_error":false,"result":"ok","total_cost_usd":0.1}';;
esac"#;
    let sandbox = with_program("claude", script);
    let run = flyball(&sandbox, &format!("{GOAL} --agent claude --budget 2"), "")
        .exits(1)
        .says("/login")
        .json();
    assert_eq!((&run["status"], &run["spend"]["usd"]), (&json!("error"), &json!(0.0)));
    flyball(&sandbox, "resume t", "").exits(1).says("Credit balance");
    let run = flyball(&sandbox, "resume t --json", "").exits(0).json();
    assert_eq!((&run["spend"]["usd"], each(&run, "attempts")), (&json!(0.4), vec![json!(1)]));
}

#[test]
fn a_cost_that_is_missing_or_not_credible_is_presumed_and_one_over_the_cap_stops_the_child() {
    let crash = r#"echo more >> made; echo '{"is_error":true,"subtype":"error_during_execution","total_cost_usd":0}'"#;
    let args = format!("{GOAL} --agent claude --budget 0.25 --max-usd 0.1");
    let run = flyball(&with_program("claude", crash), &args, "").exits(4).json();
    assert_eq!(run["presumed"]["usd"], 0.2);

    let run = flyball(&with_program("claude", CLAUDE), &args, "")
        .exits(1)
        .says("more than the `max_usd`")
        .json();
    assert_eq!((&run["spend"]["usd"], each(&run, "attempts")), (&json!(0.12), vec![json!(1)]));

    let codex = r#"touch made; echo '{"type":"turn.completed","usage":{"input_tokens":7,"output_tokens":3}}'"#;
    let ran = flyball(&with_program("codex", codex), &args.replace("claude", "codex"), "");
    assert_eq!(
        ran.exits(0).says("reported no cost").json()["spend"],
        json!({"usd": 0.1, "tokens": 10})
    );
}

#[test]
fn an_agent_that_is_unknown_or_not_installed_is_refused_before_a_run_is_made() {
    let sandbox = Sandbox::with_task(
        "goal = 'g'\nchecks = ['true']\nagent = 'mine'\n[agents.mine]\ncommand = ['no-such-agent']",
    );
    sandbox
        .flyball("run ../t.toml --budget 1")
        .exits(2)
        .says("`no-such-agent`, which is not on the PATH");
    sandbox
        .flyball(&format!("{GOAL} --agent cloud"))
        .exits(2)
        .says("aider, claude, codex, gemini, mini-swe-agent, opencode");
    assert_eq!(sandbox.flyball("runs --json").json(), json!([]));
}

#[test]
fn a_session_that_did_work_is_never_free_however_it_ends() {
    let args = format!("{GOAL} --agent codex --budget 2");
    let expired = r#"echo '{"type":"turn.failed","error":{"message":"token expired"}}'; exit 1"#;
    for (script, usd) in [
        (format!("touch half; {expired}"), 1.0),
        (expired.into(), 0.0),
        ("echo 'error: unexpected argument' >&2; exit 2".into(), 0.0),
    ] {
        let run = flyball(&with_program("codex", &script), &args, "").exits(1).json();
        assert_eq!(
            (&run["status"], &run["spend"]["usd"]),
            (&json!("error"), &json!(usd)),
            "{script}"
        );
    }
    let killed =
        r#"echo more >> made; echo '{"type":"step_finish","part":{"cost":0.01}}'; kill -9 $$"#;
    let run = flyball(&with_program("opencode", killed), &args.replace("codex", "opencode"), "")
        .exits(4)
        .json();
    assert_eq!(run["presumed"]["usd"], 2.0);
}

#[test]
fn an_agent_that_gives_its_result_and_never_exits_is_ended_and_its_work_goes_on() {
    let script = r#"
        touch made; echo "{\"is_error\":false,\"result\":\"It is through\",\"total_cost_usd\":0.1}"
        [ "$FLYBALL_ATTEMPT" = 2 ] || exec sleep 600.4711"#;
    let task = "goal = 'g'\nchecks = ['./check']\nagent = 'claude'\ncommand_minutes = 0.05\nbudget.usd = 2\nagents.claude.meter.enabled = false";
    let sandbox = with_program("claude", script).task(task);
    let run = flyball(&sandbox, "run ../t.toml --json", "sk-secret").exits(0).json();
    let finding = run["children"][0]["findings"][0]["message"].as_str().unwrap();
    assert_eq!(finding, "`claude` ran past its time limit\nIt is through");
    assert_eq!(sandbox.shell("grep -las 'sleep.600[.]4711' /proc/[0-9]*/cmdline || true"), "");
}

#[test]
fn a_login_in_a_folder_of_the_users_choice_is_found_and_can_be_renewed() {
    let script =
        r#"cp "$CLAUDE_CONFIG_DIR/login" made && echo renewed > "$CLAUDE_CONFIG_DIR/login""#;
    let sandbox = with_program("claude", script);
    sandbox.shell("mkdir ../elsewhere; echo me > ../elsewhere/login");
    let mut command = sandbox.command(&format!("{GOAL} --agent claude --budget 2"));
    command.env("PATH", first_on_path(&sandbox.path("bin"))).env("HOME", sandbox.path(""));
    command.env("ANTHROPIC_API_KEY", "made-up").env("CLAUDE_CONFIG_DIR", sandbox.path("elsewhere"));
    Ran::from(command.output().unwrap()).exits(0);
    assert_eq!(sandbox.lines("elsewhere/login"), ["renewed"]);
}

#[test]
fn a_flood_of_output_takes_no_room_on_the_disk() {
    let script = r"head -c 40000000 /dev/zero | tr '\0' x; du -sk .. | cut -f1 > made";
    let sandbox = with_program("claude", script);
    flyball(&sandbox, &format!("{GOAL} --agent claude --budget 2"), "sk-secret").exits(0);
    assert!(sandbox.git("show flyball/t:made").parse::<u32>().unwrap() < 2000);
}

#[test]
fn an_agent_that_only_a_specialist_uses_needs_a_budget_too() {
    let task = "goal = 'g'\nchecks = ['./check']\nagent = 'claude'\n[[child]]\nid = 'a'\nrun = 'touch made'";
    let sandbox = with_program("claude", CLAUDE)
        .task(&format!("loop.node_overrides.fanout.specialists = ['docs']\n{task}"));
    flyball(&sandbox, "run ../t.toml", "sk-secret").exits(2).says("no limit in dollars");

    let sandbox = sandbox.task(task);
    flyball(&sandbox, "run ../t.toml", "sk-secret").exits(0);
    let mut fork = sandbox.command("fork t --at decompose --id f --set");
    let specialists = r#"node_overrides.fanout.specialists=["docs"]"#;
    Ran::from(fork.arg(specialists).output().unwrap()).exits(0);
    flyball(&sandbox, "resume f", "sk-secret").exits(2).says("no limit in dollars");
    assert_eq!(sandbox.lines(".claude/log"), [""; 0]);
}

#[test]
fn an_overrun_is_charged_although_the_files_cannot_be_committed() {
    let script = r#"
        echo work > made
        echo '{"is_error":false,"result":"ok","total_cost_usd":5}'"#;
    let sandbox = with_program("claude", script);
    sandbox.shell("echo 'made filter=broken' > .gitattributes");
    sandbox.commit();
    sandbox.git("config filter.broken.clean false");
    sandbox.git("config filter.broken.required true");
    let ran = flyball(&sandbox, &format!("{GOAL} --agent claude --budget 2"), "sk-secret");
    let run = ran.exits(1).json();
    assert_eq!(run["spend"]["usd"], 5.0);
    let pinned = sandbox.git("for-each-ref --format=%(objectname) refs/flyball/runs/t");
    assert_eq!(pinned, sandbox.git("rev-parse main"), "an attempt was committed");
}

#[test]
fn an_early_rate_limit_is_free_only_if_the_agent_reports_no_spend() {
    let codex = r#"{"type":"turn.failed","error":{"message":"Rate limit reached"}}"#;
    let claude = r#"{"is_error":true,"result":"Rate limit reached","total_cost_usd":0}"#;
    for (name, report, usd) in [("codex", codex, 1.0), ("claude", claude, 0.0)] {
        let sandbox = with_program(name, &format!("echo '{report}'; exit 1"));
        let ran = flyball(&sandbox, &format!("{GOAL} --agent {name} --budget 2"), "sk-secret");
        let run = ran.exits(1).says("Rate limit reached").json();
        assert_eq!(
            (&run["status"], &run["spend"]["usd"]),
            (&json!("error"), &json!(usd)),
            "{name}"
        );
    }
}

#[test]
fn a_pool_is_limit_enough_for_an_agent_and_is_charged_nothing_on_a_subscription() {
    let sandbox = with_program("claude", CLAUDE);
    let spent = || sandbox.flyball("pool show p --json").json()["spend"]["usd"].clone();
    sandbox.flyball("pool set p --usd 4").exits(0);
    let run = "run --goal Work --check ./check --agent claude --pool p";
    flyball(&sandbox, run, "sk-secret").exits(0).says("$2.00");
    assert_eq!(spent(), 0.24);

    let login = "[agents.claude]\nsubscription = true";
    std::fs::write(sandbox.repo().join("flyball.toml"), login).unwrap();
    flyball(&sandbox, run, "").exits(0);
    assert_eq!(spent(), 0.24);
}
