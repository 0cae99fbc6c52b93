//! What GitHub does that Gitea does not, from a scripted server that follows GitHub's documentation.

use std::sync::atomic::{AtomicU32, Ordering};

use flyball_tests::server::{Answer, Received, Server};
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, each};

fn issue(number: u64) -> Value {
    json!({"number": number, "title": format!("Chore {number}"), "body": null, "state": "open", "labels": [{"name": "a chore"}]})
}

pub(crate) fn request(number: u64, head_repository: u64) -> Value {
    json!({
        "number": number, "html_url": format!("https://forge.test/o/r/pull/{number}"), "title": "", "body": "Fixes #4",
        "state": "open", "merged_at": null, "created_at": "2099-01-01T00:00:00Z",
        "head": {"label": "o:flyball/t", "ref": "flyball/t", "repo": {"id": head_repository}},
        "base": {"label": "o:main", "ref": "main", "repo": {"id": 1}},
    })
}

fn forge(script: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> (Sandbox, Server) {
    let (sandbox, server) = (Sandbox::new(&[]), Server::start(script));
    add_origin(&sandbox, &server);
    (sandbox, server)
}

pub(crate) fn add_origin(sandbox: &Sandbox, server: &Server) {
    sandbox.shell("git init --quiet --bare $OUT/o/r.git; git remote add origin $OUT/o/r.git; git push --quiet origin main");
    sandbox.git(&format!("config flyball.api {}/api/v3", server.origin()));
}

pub(crate) fn flyball(sandbox: &Sandbox, args: &str, more: &[&str]) -> Ran {
    let mut command = sandbox.command(args);
    command.args(more).env("GH_ENTERPRISE_TOKEN", "made-up").env("GH_TOKEN", "for-another-host");
    command.output().unwrap().into()
}

#[test]
fn pages_are_followed_a_rate_limit_is_waited_out_and_a_fork_cannot_pose_as_our_branch() {
    let tries = AtomicU32::new(0);
    let (sandbox, server) =
        forge(move |it| match it.path.strip_prefix("/api/v3/repos/o/r").unwrap() {
            "/issues" if tries.fetch_add(1, Ordering::SeqCst) == 0 => Answer::Http(
                403,
                "retry-after: 1\r\n".into(),
                json!({"message": "secondary rate limit"}).to_string(),
            ),
            "/issues" if it.query.ends_with("&page=1") => {
                let mut pull = issue(3);
                pull["pull_request"] = json!({});
                let link = "link: <https://elsewhere.test/?page=2>; rel=\"next\"\r\n";
                Answer::Http(200, link.into(), json!([issue(4), pull, issue(2)]).to_string())
            }
            "/issues" => Answer::new(200, json!([issue(1)])),
            "/pulls" if it.body.is_null() => Answer::new(200, json!([request(7, 2)])),
            "/pulls" => Answer::new(201, request(8, 1)),
            _ => Answer::new(200, json!({"default_branch": "main"})),
        });
    let run = flyball(
        &sandbox,
        "run --id t --json --check true --run env>$FLYBALL_CHILD --backlog",
        &["label:a chore"],
    );
    let run = run.exits(0).says("issue-4 is left out: it is in review").json();
    assert_eq!(each(&run, "id"), ["issue-1", "issue-2"]);
    assert!(!sandbox.git("show flyball/t:issue-1").contains("made-up"));

    flyball(&sandbox, "publish t", &[])
        .exits(0)
        .says("opened     flyball/t  https://forge.test/o/r/pull/8");
    let received = server.received();
    assert!(received.iter().all(|it| it.headers["authorization"] == "Bearer made-up"));
    assert!(received[0].query.starts_with("state=open&labels=a+chore&per_page=100"));
    assert!(received.last().unwrap().has("Closes #1") && received.last().unwrap().has("Closes #2"));
}

#[test]
fn a_rate_limit_that_lasts_says_when_to_come_back() {
    let (sandbox, server) = forge(|_| {
        let in_an_hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3590;
        let headers = format!("x-ratelimit-remaining: 0\r\nx-ratelimit-reset: {in_an_hour}\r\n");
        Answer::Http(
            403,
            headers,
            json!({"message": "API rate limit exceeded for made-up"}).to_string(),
        )
    });
    let ran = flyball(&sandbox, "run --check true --run true --backlog label:x", &[])
        .exits(1)
        .says("again in 60 min");
    assert!(!ran.stderr.contains("made-up") && server.received().len() == 1);
}
