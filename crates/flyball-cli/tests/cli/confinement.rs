//! What a scripted model's code can do when a check runs it, where there is Landlock with TCP rules and no
//! bubblewrap. `shell` has the tests with bubblewrap.

#![cfg(target_os = "linux")]

use flyball_tests::server::{Say, Server};

use crate::sandbox::{Sandbox, first_on_path};
use crate::scripted::{agreeable, model_task, node_of, write};

/// Runs a script that the model has written, with each line's result in the log.
fn run_models_script(top: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new(&[("script", "exit 1")]);
    std::fs::create_dir(sandbox.path("allowed")).unwrap();
    let (out, peer) = (sandbox.path(""), Server::start(|request| request.reply(Say::text(""))));
    let port = peer.url().replace("http://127.0.0.1:", "").replace("/v1", "");
    let script = format!(
        r#"out='{}'
try() {{ (eval "$2") >/dev/null 2>&1 && echo "can $1" || echo "cannot $1"; }}
try 'write here' 'mkdir d && touch d/a && mv d/a b'
try 'write temporary files' mktemp
try 'read outside' 'cat "$out/t.toml"'
try 'write outside' 'touch "$out/escaped"'
try 'write through a link' 'ln -s "$out" link && touch link/linked'
try 'write the repository' 'echo >> "$out/my répo/.git/config"'
try 'write the true git directory' 'touch ../git/x'
try 'write where allowed' 'touch "$out/allowed/a"'
try 'connect' 'bash -c "exec 3<>/dev/tcp/127.0.0.1/{port}"'
try 'read the key' 'pid=$$; for up in 1 2 3; do grep -a TEST_KEY /proc/$pid/environ && exit; pid=$(grep ^PPid: /proc/$pid/status | cut -f2); done; false'
exit 1"#,
        out.display()
    );
    let server = Server::start(move |request| match (node_of(request), request.turn()) {
        ("implement", 0) => request.reply(write("script", &script)),
        _ => request.reply(agreeable(request)),
    });
    let top = format!("checks = ['sh script']\nloop.max_retries = 1\n{top}");
    let sandbox = sandbox.task(&model_task(&top, "openai", &server));
    let mut command = sandbox.command("run ../t.toml --json");
    command.env("PATH", first_on_path(&sandbox.broken_bubblewrap()));
    let ran = command.env("TEST_KEY", "secret").output().unwrap();
    let run = crate::sandbox::Ran::from(ran).exits(3).json();
    let finding = run["children"][0]["findings"][0]["message"].as_str().unwrap();
    let refused: Vec<_> = finding.lines().filter_map(|line| line.strip_prefix("cannot ")).collect();
    (sandbox, format!("{}: {}", run["confined"].as_str().unwrap(), refused.join(", ")))
}

#[test]
fn a_models_code_writes_only_in_its_checkout_and_has_no_tcp() {
    let outside =
        "write outside, write through a link, write the repository, write the true git directory";
    let (sandbox, refused) = run_models_script("");
    assert_eq!(
        refused,
        format!("files_and_network: {outside}, write where allowed, connect, read the key")
    );
    assert!(!sandbox.path("escaped").exists());

    let (_, refused) =
        run_models_script("confine = { network = true, writable = ['$OUT/allowed'] }");
    assert_eq!(refused, format!("files: {outside}, read the key"));

    let (sandbox, refused) = run_models_script("confine.enabled = false");
    assert_eq!(refused, "off: ");
    sandbox.flyball("show t").says("Confined no, it is turned off");
}

#[test]
fn a_check_that_confinement_breaks_stops_the_run_before_any_spend() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    for top in ["checks = ['echo >> $OUT/log']", "checks = ['false']\nsetup = ['echo >> $OUT/log']"]
    {
        let sandbox = Sandbox::with_task(&model_task(top, "openai", &server));
        sandbox.run_with_programs(&sandbox.broken_bubblewrap()).exits(1).says("under [confine]");
    }
    assert!(server.received().is_empty());
}
