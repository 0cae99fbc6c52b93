//! A repository as release 1.0 of the program has left it opens, reads the same, and goes on.

use std::sync::atomic::{AtomicBool, Ordering};

use flyball_tests::fixture;
use flyball_tests::server::{Answer, Server};
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, each, task, wait_until};
use crate::scripted::{agreeable, model_table, model_task, node_of, sent_by};

/// A run stores its model's address, so the scripted server needs the same port each time.
const PORT: u16 = 23917;
const STATE: [&str; 4] = ["runs.db", "proposals.db", "coworker.db", "trials/runs.db"];
const READINGS: [&str; 12] = [
    "runs",
    "show finished",
    "show waiting",
    "show short",
    "show killed",
    "show modelled",
    "log finished",
    "proposals list --all",
    "proposals show 1",
    "proposals show 2",
    "coworker inbox --all",
    "coworker note",
];

/// Workers get `$OUT` as a variable, so that no run stores a path.
pub(crate) fn flyball(sandbox: &Sandbox, args: &str) -> Ran {
    sandbox
        .command(args)
        .env("OUT", sandbox.path(""))
        .env("USER", "a-test")
        .output()
        .unwrap()
        .into()
}

fn restored() -> Sandbox {
    let (sandbox, name) = (Sandbox::new(&[]), |file| format!("format-1/program/{file}"));
    fixture::copy(&name("repository.bundle"), &sandbox.path("bundle"));
    sandbox.git("fetch --quiet --update-head-ok ../bundle +refs/*:refs/*");
    sandbox.git("reset --quiet --hard");
    for file in STATE {
        fixture::copy(&name(file), &sandbox.repo().join(".git/flyball").join(file));
    }
    for file in [
        "flyball-playbook.toml",
        "flyball-coworker.toml",
        "flyball.toml",
        "steps.toml",
        "exported.jsonl",
    ] {
        fixture::copy(&name(file), &sandbox.repo().join(file));
    }
    sandbox
}

/// A later release may add fields.
#[track_caller]
pub(crate) fn assert_has(today: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| assert_has(&today[key], it, &format!("{place}.{key}"))),
        Value::Array(items) => {
            assert_eq!(today.as_array().map(Vec::len), Some(items.len()), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(at, it)| assert_has(&today[at], it, &format!("{place}.{at}")));
        }
        _ => assert_eq!(today, then, "{place}"),
    }
}

fn readings(sandbox: &Sandbox) -> Value {
    READINGS
        .iter()
        .map(|args| (*args, flyball(sandbox, &format!("{args} --json")).exits(0).json()))
        .collect()
}

#[test]
fn every_command_prints_the_json_that_it_did() {
    assert_has(
        &readings(&restored()),
        &fixture::read("format-1/program/readings.json").parse().unwrap(),
        "",
    );
}

#[test]
fn runs_of_commands_and_agents_go_on_and_repeat_no_recorded_attempt() {
    let sandbox = restored();
    std::fs::write(sandbox.path("go"), "").unwrap();
    flyball(&sandbox, "answer waiting --retry please").exits(0);
    for (resume, usd, files) in [
        ("finished", 0.09, "README"),
        ("waiting", 0.0, "README a"),
        ("short --budget 1", 0.04, "README a b"),
        ("killed", 0.16, "README a b"),
    ] {
        let run = flyball(&sandbox, &format!("resume {resume} --json")).exits(0).json();
        let made = sandbox.git(&format!("ls-tree --name-only {}", run["branch"].as_str().unwrap()));
        assert_eq!(
            (&run["spend"]["usd"], made.replace('\n', " ")),
            (&json!(usd), files.into()),
            "{resume}"
        );
    }
    assert_eq!(sandbox.lines("paid"), ["killed b"]);
    flyball(&sandbox, "fork finished --at b:implement:2").exits(0);
    assert_eq!(
        each(&flyball(&sandbox, "resume finished-fork --json").exits(0).json(), "attempts"),
        [1, 2]
    );
    flyball(&sandbox, "replay exported.jsonl").exits(0).says("Run finished: done");
}

#[test]
fn a_models_run_goes_on_at_the_turn_that_was_cut_off() {
    let (sandbox, server) =
        (restored(), Server::start_on(PORT, |request| request.reply(agreeable(request))));
    flyball(&sandbox, "resume modelled").exits(0);
    assert_eq!(
        ["plan", "vote", "implement", "review"].map(|node| sent_by(&server, node).len()),
        [0, 0, 1, 1]
    );
    assert_eq!(sandbox.git("show flyball/modelled:made"), "yes");
}

#[test]
fn a_trial_goes_on_a_change_is_rolled_back_and_nothing_is_told_twice() {
    let sandbox = restored();
    // The release that wrote this had nothing to say of an interrupted run.
    let told = flyball(&sandbox, "coworker review --json").json()["message"]["sources"].to_string();
    assert!(
        told.contains("interrupted")
            && !["waiting", "budget", "proposal"].iter().any(|it| told.contains(it)),
        "{told}"
    );
    let trial = flyball(&sandbox, "proposals trial 2 --budget 1 --json").exits(0).json();
    assert_eq!(
        (&trial["both"], &trial["spend"]["usd"], sandbox.lines("paid").len()),
        (&json!(1), &json!(0.18), 5)
    );
    flyball(&sandbox, "proposals rollback 1").exits(0);
    assert_eq!(
        std::fs::read_to_string(sandbox.repo().join("flyball-playbook.toml")).unwrap(),
        PLAYBOOK
    );
}

#[test]
fn the_files_that_people_write_are_still_read() {
    let sandbox = restored();
    sandbox.write(".env", "");
    let run = flyball(&sandbox, "run --dry-run --json").exits(0).json();
    assert_eq!(
        (each(&run, "id"), &run["max_attempts"]),
        (vec![json!("format"), json!("fix")], &json!(3))
    );
    let steps = flyball::runtime::read_steps(sandbox.repo().join("steps.toml")).unwrap();
    assert!(steps.can_skip("risks") && steps.progress().total() == 2);
}

#[test]
fn a_run_with_every_optional_field_reads_as_it_did() {
    let sandbox = Sandbox::new(&[]);
    fixture::copy("format-1/optional/exported.jsonl", &sandbox.path("exported.jsonl"));
    let replayed = sandbox.flyball("replay ../exported.jsonl --json").exits(0).json();
    assert_has(&replayed, &fixture::read("format-1/optional/replayed.json").parse().unwrap(), "");
}

#[test]
#[ignore = "writes a fixture"]
fn record_optional_fields() {
    let is_up = AtomicBool::new(false);
    let server = Server::start_on(PORT, move |request| {
        if !is_up.swap(true, Ordering::SeqCst) {
            return Answer::new(429, "");
        }
        let mut body = request.body_of(agreeable(request).thoughtfully(), 100, 10);
        body["usage"]["inference_geo"] = "us".into();
        Answer::Reply(body)
    });
    let top = "checks = ['test -f ../made']\nworkdir = 'sub'\npatience_minutes = 5\nconfine.enabled = false";
    let task = model_task(top, "anthropic", &server)
        + "silence_seconds = 30\nthinking_tokens = 100\nstream = false\n"
        + &model_table("other", "responses", &server)
        + "[model_for]\nreview = ['other']";
    let sandbox = Sandbox::new(&[("sub/file", "")]).task(&task);
    sandbox.run().exits(0);
    let exported = sandbox.flyball("export t").exits(0).stdout;
    sandbox.write("exported.jsonl", &exported);
    let replayed = sandbox.flyball("replay exported.jsonl --json").exits(0).stdout;
    fixture::keep("format-1/optional/exported.jsonl", exported.into_bytes());
    fixture::keep("format-1/optional/replayed.json", replayed.into_bytes());
}

const PLAYBOOK: &str = "# What we have learned.\n[guidance]\nplan = \"Split it.\"\n";

/// The task file, the steps file and the co-worker's settings beside these were typed, with every key.
#[test]
#[ignore = "writes a fixture"]
fn record() {
    let paid = |work: &str| {
        format!(
            "max_usd = 0.10\nrun = '''echo $FLYBALL_RUN $FLYBALL_CHILD >> $OUT/paid; {work}; echo '{{\"usd\": 0.03}}' > $FLYBALL_USAGE'''"
        )
    };
    let top = |usd| {
        format!(
            "checks = ['true']\npass_env = ['OUT']\nparallel = 1\nbudget.usd = {usd}\nloop.max_retries = 1\nconfine.enabled = false"
        )
    };
    let sandbox = Sandbox::new(&[]);
    sandbox.write("flyball-playbook.toml", PLAYBOOK);
    let begin = |id: &str, task: &str| {
        std::fs::write(sandbox.path("t.toml"), task).unwrap();
        sandbox
            .command(&format!("run ../t.toml --id {id}"))
            .env("OUT", sandbox.path(""))
            .spawn()
            .unwrap()
    };
    let end = |id, task: String, code| {
        Ran::from(begin(id, &task).wait_with_output().unwrap()).exits(code)
    };
    let kill = |id, task: String, when: &dyn Fn() -> bool| {
        let mut driver = begin(id, &task);
        wait_until(when);
        driver.kill().and_then(|()| driver.wait()).unwrap();
    };

    end("waiting", task(&top(1.0), &[("a", "run = 'grep -q pleas[e] && touch a'")]), 3);
    let agent = r#"agents.own = { command = ['sh', '-c', 'touch b; echo "{\"cost\": 0.01}"'], report.usd = '$[*].cost' }"#;
    end(
        "short",
        task(
            &format!("{}\n{agent}", top(0.1)),
            &[("a", &paid("touch a")), ("b", "agent = 'own'\nmax_usd = 0.10")],
        ),
        4,
    );
    let held = paid("until test -e $OUT/go; do sleep 0.05; done; touch b");
    kill("killed", task(&top(1.0), &[("a", &paid("touch a")), ("b", &held)]), &|| {
        sandbox.lines("paid").contains(&"killed b".into())
    });
    let server = Server::start_on(PORT, |request| match (node_of(request), request.turn()) {
        ("implement", 1) => Answer::Silence,
        _ => request.reply(agreeable(request)),
    });
    let modelled =
        model_task("checks = ['test -f made']\nconfine.enabled = false", "openai", &server);
    kill("modelled", modelled, &|| sent_by(&server, "implement").len() == 2);
    let conflicting = paid("echo $FLYBALL_CHILD >> README");
    end("finished", task(&top(1.0), &[("a", &conflicting), ("b", &conflicting)]), 0);

    for (args, code) in [
        ("proposals add --set max_replans=2 --why Fewer --from waiting", 0),
        ("proposals approve 1", 0),
        ("proposals apply 1 --force", 0),
        ("proposals add --guidance implement=Hurry", 0),
        ("proposals trial 2 --tasks 1 --budget 0.12", 4),
        ("coworker note Friday", 0),
        ("coworker review", 0),
    ] {
        flyball(&sandbox, args).exits(code);
    }
    let keep = |name, content| fixture::keep(&format!("format-1/program/{name}"), content);
    keep("readings.json", format!("{:#}\n", readings(&sandbox)).into_bytes());
    keep("exported.jsonl", flyball(&sandbox, "export finished").exits(0).stdout.into_bytes());
    sandbox.git("bundle create --quiet repository.bundle --all");
    for file in ["repository.bundle", "flyball-playbook.toml"] {
        keep(file, std::fs::read(sandbox.repo().join(file)).unwrap());
    }
    for file in STATE {
        keep(file, std::fs::read(sandbox.repo().join(".git/flyball").join(file)).unwrap());
    }
}
