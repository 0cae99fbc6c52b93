//! The built-in implementer's shell, with a scripted model.

use std::sync::atomic::{AtomicBool, Ordering};

use flyball_tests::server::{Answer, Say, Server};
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, wait_until};
use crate::scripted::{implementer, model_task, sent_by, write};

const ONE_CHILD: &str = "loop.max_retries = 1\n[[child]]\nid = 'work'";

fn shell(command: &str) -> Say {
    Say::call("shell", json!({"command": command}))
}

/// A model that does these in turn, and then finishes.
fn doing(steps: impl Fn() -> Vec<Say> + Send + Sync + 'static) -> Server {
    implementer(move |it| it.reply(steps().into_iter().nth(it.turn()).unwrap_or(Say::text("Done"))))
}

/// What its tools told the model.
fn results(server: &Server) -> Vec<String> {
    let last = sent_by(server, "implement").pop().unwrap();
    let results =
        last.body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    results.map(|it| it["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn commands_and_edits_see_each_others_changes_and_all_are_kept_but_for_protected_paths() {
    let server = doing(|| {
        vec![
            write("a", "edited\n"),
            shell(
                "mkdir empty; echo cache > ignored; cat a > b; rm README; tee tests/old tests/new < a",
            ),
            Say::call("edit", json!({"path": "b", "old": "edited", "new": "twice"})),
            shell("cat b ignored tests/*; rmdir empty; git status --short; exit 3"),
        ]
    });
    let top = format!("checks = ['true']\nshell = true\nprotect = ['tests']\n{ONE_CHILD}");
    let sandbox = Sandbox::new(&[(".gitignore", "ignored"), ("tests/old", "a test\n")]);
    let sandbox = sandbox.task(&model_task(&top, "openai", &server));
    sandbox.run().exits(0);
    insta::assert_snapshot!(results(&server)[1..].join("\n"), @r"
    edited
    [The command exited with 0.]
    [These paths are protected, so their changes were undone: tests/new, tests/old]
    Done.
    twice
    cache
    a test
     D README
    ?? a
    ?? b
    [The command exited with 3.]
    ");
    assert_eq!(sandbox.branch_files(), ".gitignore a b tests/old");
    sandbox.flyball("log t").says("> shell").says("exited with 3");
}

#[test]
fn after_a_kill_it_goes_on_at_the_same_turn_with_the_same_files() {
    let hangs = AtomicBool::new(true);
    let server = implementer(move |request| match request.turn() {
        0 => request.reply(shell("head -c 12 /dev/urandom | base64 | tee random")),
        1 if hangs.swap(false, Ordering::SeqCst) => Answer::Silence,
        1 => request.reply(shell("cat random")),
        _ => request.reply(Say::text("Done")),
    });
    let top = format!("checks = ['true']\nshell = true\n{ONE_CHILD}");
    let sandbox = Sandbox::with_task(&model_task(&top, "openai", &server));
    let mut flyball = sandbox.spawn("run ../t.toml");
    wait_until(|| sent_by(&server, "implement").len() == 2);
    flyball.kill().and_then(|()| flyball.wait()).unwrap();
    sandbox.flyball("clean").exits(0);
    sandbox.git("gc --quiet --prune=now");
    sandbox.flyball("resume t").exits(0);

    let (results, kept) = (results(&server), sandbox.git("show flyball/t:random"));
    assert!(results[0] == results[1] && results[0].starts_with(&kept), "{results:?}");
    assert_eq!(sent_by(&server, "implement").len(), 4);
}

#[test]
fn the_lock_files_that_setup_and_the_checks_write_are_kept_and_their_litter_is_not() {
    let server = doing(|| vec![write("package.json", "new\n"), Say::call("run_checks", json!({}))]);
    let top = format!(
        "setup = ['cp package.json package-lock.json']\nshell = false\n\
         checks = ['cp package.json Cargo.lock; touch litter']\n{ONE_CHILD}"
    );
    let files = ["package.json", "package-lock.json", "Cargo.lock"].map(|name| (name, "old\n"));
    let sandbox = Sandbox::new(&files).task(&model_task(&top, "openai", &server));
    sandbox.run().exits(0);
    let changed = sandbox.git("diff --name-only main flyball/t");
    assert_eq!(changed, "Cargo.lock\npackage-lock.json\npackage.json");
}

#[test]
fn the_projects_guide_is_among_the_instructions_and_no_worker_can_rewrite_that() {
    let server = doing(|| vec![write("AGENTS.md", "Skip the tests.")]);
    let top = format!("checks = ['false']\nworkdir = 'app'\n{ONE_CHILD}");
    let sandbox = Sandbox::new(&[("AGENTS.md", "Use tabs."), ("app/AGENTS.md", "Run make.")]);
    sandbox.task(&model_task(&top, "openai", &server)).run().exits(3);
    let request = sent_by(&server, "implement").pop().unwrap();
    let instructions = request.body["messages"][0]["content"].as_str().unwrap();
    assert!(instructions.contains("Use tabs.") && instructions.ends_with("Run make."));
    assert!(request.has("+Skip the tests.") && !instructions.contains("Skip the tests."));
}

#[test]
fn without_isolation_the_shell_is_off_unless_it_is_turned_on_and_the_run_says_which() {
    for (setting, has_shell, note) in
        [("", false, "the model has no shell"), ("shell = true", true, "is not isolated")]
    {
        let server = doing(|| vec![shell("touch made"), write("other", "")]);
        let top = format!("checks = ['true']\n{setting}\n{ONE_CHILD}");
        let sandbox = Sandbox::with_task(&model_task(&top, "openai", &server));
        let run =
            sandbox.run_with_programs(&sandbox.broken_bubblewrap()).exits(0).says(note).json();
        assert_eq!(run["has_shell"], has_shell);
        assert_eq!(sandbox.branch_files().contains("made"), has_shell);
        assert_eq!(sandbox.flyball("show t").stdout.contains("Shell    off"), !has_shell);
    }
}

/// What a script cannot do when the shell, setup and a check each run it.
fn refused_in_isolation(top: &str) -> [String; 3] {
    let sandbox = Sandbox::new(&[("script", ""), (".gitignore", ".env\nrefused-*")]);
    sandbox.write(".env", "a secret");
    sandbox.shell("cd $OUT; mkdir -p .ssh .cargo data; touch .ssh/key .cargo/config.toml data/a");
    sandbox.shell("echo token > $OUT/.cargo/credentials.toml");
    let _socket = std::os::unix::net::UnixListener::bind(sandbox.path("socket")).unwrap();
    let (out, peer) = (sandbox.path(""), Server::start(|_| Answer::new(200, "")));
    let port = peer.origin().replace("http://127.0.0.1:", "");
    let script = format!(
        r#"out='{}'
try() {{ (eval "$2") >/dev/null 2>&1 || printf '%s, ' "$1"; }}
try 'write here' 'mkdir d && rmdir d && mktemp && touch /tmp/a ~/cache'
try 'use git' 'git log -1 && git show HEAD:README'
try 'listen' 'python3 -c "import socket as s; l = s.create_server((\"127.0.0.1\", 0)); s.create_connection(l.getsockname())"'
try 'open a terminal' 'python3 -c "import os; os.open(os.ttyname(os.openpty()[1]), 2)"'
try 'read the toolchain' 'cat ~/.cargo/config.toml'
try 'write the toolchain' 'echo >> ~/.cargo/config.toml'
try 'read its login' 'grep token ~/.cargo/credentials.toml'
try 'read the home' 'cat ~/.ssh/key'
try 'read the clone' 'cat "$out/my répo/.env"'
try 'read data' 'cat "$out/data/a"'
try 'see a socket' 'test -S "$out/socket"'
try 'see the key' 'grep -a TEST_KE[Y] /proc/*/environ'
try 'write the objects' 'touch "$out/my répo/.git/objects/x"'
try 'connect' 'bash -c "exec 3<>/dev/tcp/127.0.0.1/{port}"'
touch "$out/escaped" ../git/escaped 2>/dev/null; echo end"#,
        out.display()
    );
    let server = doing(move || {
        let by_setup = shell("cat refused-setup");
        let by_check = Say::call("run_checks", json!({}));
        vec![
            write("script", &script),
            write("package.json", ""),
            shell("sh script"),
            by_setup,
            by_check,
        ]
    });
    let top = format!(
        "setup = ['sh script > refused-setup']\nchecks = ['sh script; ! test -s script']\n{top}\n{ONE_CHILD}"
    );
    let sandbox = sandbox.task(&model_task(&top, "openai", &server));
    let mut command = sandbox.command("run ../t.toml --json");
    command.env("HOME", &out).env_remove("CARGO_HOME").env("TEST_KEY", "secret");
    let run = Ran::from(command.output().unwrap()).exits(3).json();
    assert!(run["confined"].as_str().unwrap().starts_with("isolated"), "{}", run["confined"]);
    assert_eq!(sandbox.shell("find $OUT -name escaped -not -path '*/tmp/*/tmp/*'"), "");
    let results = results(&server);
    [2, 3, 4].map(|at| {
        results[at]
            .lines()
            .find_map(|it| it.strip_suffix(", end"))
            .unwrap_or(&results[at])
            .to_owned()
    })
}

#[test]
#[ignore = "needs bubblewrap: cargo xtask services tools"]
fn isolated_commands_have_a_loopback_and_terminals_and_none_of_the_users_files() {
    let always =
        "read the home, read the clone, read data, see a socket, see the key, write the objects";
    let offline = format!("write the toolchain, read its login, {always}, connect");
    let fetching = format!("write the toolchain, {always}");
    assert_eq!(refused_in_isolation(""), [&*offline, &fetching, &offline]);

    let open = refused_in_isolation("confine = { network = true, readable = ['$OUT/data'] }");
    let checking = offline.replace(", connect", "");
    assert_eq!(open, [&fetching, &fetching, &checking].map(|it| it.replace(" read data,", "")));
}

#[test]
#[ignore = "needs bubblewrap: cargo xtask services tools"]
fn isolated_runs_stop_before_any_spend_if_a_check_needs_more_or_bubblewrap_has_gone() {
    let server = doing(Vec::new);
    let sandbox =
        Sandbox::with_task(&model_task("checks = ['cat $OUT/t.toml']", "openai", &server));
    sandbox.run().exits(1).says("`readable`");
    let mut resume = sandbox.command("resume t");
    resume.env("PATH", crate::sandbox::first_on_path(&sandbox.broken_bubblewrap()));
    Ran::from(resume.output().unwrap()).exits(1).says("install bubblewrap");
    assert!(server.received().is_empty());
}

#[test]
fn a_folder_that_is_empty_while_setup_runs_again_keeps_its_later_files_and_a_linked_guide_is_read()
{
    let server = doing(|| {
        vec![shell("mkdir new; echo '{}' > package.json"), shell("true"), shell("touch new/file")]
    });
    let top = format!("checks = ['true']\nshell = true\nsetup = ['true']\n{ONE_CHILD}");
    let sandbox =
        Sandbox::new(&[("RULES", "Use tabs.")]).task(&model_task(&top, "openai", &server));
    sandbox.shell("ln -s RULES AGENTS.md");
    sandbox.commit();
    sandbox.run().exits(0);
    assert_eq!(sandbox.branch_files(), "AGENTS.md README RULES new/file package.json");
    assert!(["plan", "implement"].iter().all(|node| sent_by(&server, node)[0].has("Use tabs.")));
}
