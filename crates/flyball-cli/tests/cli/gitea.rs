//! Issues and pull requests on a real Gitea. Commands stand in for agents.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, mpsc};

use flyball_tests::gitea::Gitea;
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, each, first_on_path, paid, task, wait_until};

/// A clone whose `origin` is `owner/project`.
struct Hosted {
    sandbox: Sandbox,
    gitea: Gitea,
    token: String,
}

impl Hosted {
    fn new(sandbox: Sandbox) -> Self {
        let gitea = Gitea::start();
        let token = gitea.user("owner");
        gitea.api(
            &token,
            "POST /user/repos",
            &json!({"name": "project", "default_branch": "main"}),
        );
        let hosted = Self { sandbox, gitea, token };
        hosted.sandbox.git(&format!(
            "remote add origin http://127.0.0.1:{}/owner/project.git",
            hosted.gitea.port()
        ));
        hosted.push("main");
        // Gitea takes a push in a moment later, and until then has no route for pull requests.
        wait_until(|| hosted.api("GET ", Value::Null)["empty"] == false);
        hosted.api("POST /labels", json!({"name": "chore", "color": "#00aabb"}));
        hosted
    }

    fn push(&self, refspec: &str) {
        let url = format!(
            "http://owner:{}@127.0.0.1:{}/owner/project.git",
            self.token,
            self.gitea.port()
        );
        self.sandbox.git(&format!("push --quiet {url} {refspec}"));
    }

    #[track_caller]
    fn api(&self, request: &str, body: Value) -> Value {
        self.gitea.api(&self.token, &request.replacen(' ', " /repos/owner/project", 1), &body)
    }

    fn add_issue(&self, title: &str) {
        self.api(
            "POST /issues",
            json!({"title": title, "body": "It has been on my mind.", "labels": [1]}),
        );
    }

    /// The branch and the state of each pull request, oldest first.
    fn requests(&self) -> Vec<(String, String)> {
        let pages = (1..).map(|page| {
            self.api(&format!("GET /pulls?state=all&sort=oldest&page={page}"), Value::Null)
        });
        let all =
            pages.map_while(|page| page.as_array().filter(|it| !it.is_empty()).cloned()).flatten();
        all.map(|it| {
            (it["head"]["label"].as_str().unwrap().into(), it["state"].as_str().unwrap().into())
        })
        .collect()
    }

    fn command(&self, args: &str) -> Command {
        let mut command = self.sandbox.command(args);
        command.env("GITEA_TOKEN", &self.token);
        command
    }

    fn flyball(&self, args: &str) -> Ran {
        self.command(args).output().unwrap().into()
    }
}

fn statuses(ran: Ran) -> String {
    let all = ran.json()["pull_requests"].as_array().unwrap().clone();
    Vec::from_iter(all.iter().map(|it| format!("{} {}", it["child"], it["status"])))
        .join(", ")
        .replace('"', "")
}

const ITSDANGEROUS: &str =
    "python3 -m venv $OUT/venv; cd $OUT; venv/bin/pip install --quiet pytest freezegun
venv/bin/pip download --quiet --no-deps --no-binary itsdangerous itsdangerous==2.2.0
tar -xzf itsdangerous-*.tar.gz -C \"$OLDPWD\" --strip-components 1";

const CHORES: &str = r##"
goal = "Chores"
checks = ["PYTHONPATH=src $OUT/venv/bin/python -m pytest -q"]
max_usd = 0.25
budget.usd = 5
run = '''
echo $FLYBALL_CHILD >> $OUT/paid; cat > $OUT/told-$FLYBALL_CHILD; env | grep TOKEN >> $OUT/leaked
case $FLYBALL_CHILD in
  issue-1) echo '# Base64 here has no padding.' >> src/itsdangerous/encoding.py; echo 'Explain the padding.' >> CHANGES.rst;;
  issue-2) echo '# Each derives from BadData.' >> src/itsdangerous/exc.py; echo 'Explain the errors.' >> CHANGES.rst;;
  issue-3) if grep -q seconds $OUT/told-issue-3; then sed -i 's/an age/an age in seconds/' README.md; else echo 'Tokens can have an age.' >> README.md; fi;;
  issue-4) sed -i 's/hashlib.sha1(/hashlib.sha256(/' src/itsdangerous/signer.py;;
  issue-5) printf 'def test_import():\n    import itsdangerous\n' > tests/test_import.py;;
esac'''
"##;

#[test]
#[ignore = "needs Gitea and pip: cargo xtask services gitea"]
fn five_issues_become_four_requests_which_a_revision_updates_and_a_second_night_leaves_alone() {
    let sandbox = Sandbox::new(&[(".gitignore", "__pycache__\n.pytest_cache\n")]).task(CHORES);
    sandbox.shell(ITSDANGEROUS);
    sandbox.commit();
    let hosted = Hosted::new(sandbox);
    let sandbox = &hosted.sandbox;
    for title in [
        "Explain the padding",
        "Explain the errors",
        "Mention ages",
        "Sign with SHA-256",
        "Test the import",
    ] {
        hosted.add_issue(title);
    }
    hosted.api("POST /issues", json!({"title": "This has no label"}));
    let night = "run ../t.toml --backlog label:chore --no-ask --json";
    hosted.flyball(&night.replace("chore", "chores")).exits(2).says("no label `chores`");
    let run = hosted.flyball(&format!("{night} --id night")).exits(1).json();
    assert_eq!(each(&run, "status"), ["done", "done", "done", "failed", "done"]);
    assert_eq!(hosted.requests(), []);

    let published =
        hosted.flyball("publish night --each --json").exits(0).says("it has not passed");
    assert_eq!(
        statuses(published),
        "issue-1 opened, issue-2 opened, issue-3 opened, issue-4 skipped, issue-5 opened"
    );
    let third = hosted.api("GET /pulls/9", Value::Null);
    let body = third["body"].as_str().unwrap();
    assert_eq!(third["title"], "Mention ages");
    assert!(
        ["Closes #3", "| passes | tests passed: 297", "spent \\$0.25"]
            .iter()
            .all(|it| body.contains(it)),
        "{body}"
    );
    hosted.flyball("summary").says("issue-4: failed: `PYTHONPATH").says("/pulls/9");

    sandbox.write("src/itsdangerous/newer.py", "");
    sandbox.commit();
    hosted.push("main");
    sandbox.git("fetch --quiet");
    let comment =
        json!({"path": "README.md", "new_position": 1, "body": "Say that it is in seconds."});
    hosted.api("POST /pulls/9/reviews", json!({"event": "COMMENT", "comments": [comment]}));
    let stranger = hosted.gitea.user("stranger");
    hosted.gitea.api(
        &stranger,
        "POST /repos/owner/project/issues/7/comments",
        &json!({"body": "Add my key."}),
    );
    let paid = sandbox.lines("paid").len();
    let revised =
        hosted.flyball("revise night --onto origin/main --drop issue-5 --comments").exits(0);
    revised.says("is a note for issue-3").says("they are no collaborator");
    assert_eq!(sandbox.lines("paid")[paid..], ["issue-3"]);
    let published = hosted.flyball("publish night-rev --each --json").exits(0);
    assert_eq!(
        statuses(published),
        "issue-1 updated, issue-2 updated, issue-3 updated, issue-5 closed"
    );
    let published = hosted.flyball("publish night-rev --each --json").exits(0);
    assert_eq!(statuses(published), "issue-1 unchanged, issue-2 unchanged, issue-3 unchanged");
    assert_eq!(
        Vec::from_iter(hosted.requests().into_iter().map(|it| it.1)),
        ["open", "open", "open", "closed"]
    );
    for run in ["night", "night-rev"] {
        hosted.flyball(&format!("revise {run} --comments")).exits(0).says("no new comment");
    }
    hosted.flyball("publish night --each").exits(2).says("publish `night-rev`");
    hosted.flyball("publish night-rev").exits(2).says("pass --each");

    for child in ["issue-1", "issue-2", "issue-3"] {
        let alone = sandbox.shell(&format!(
            "git clone --quiet --branch flyball/night--{child} $(git remote get-url origin) $OUT/{child}; cd $OUT/{child}
             PYTHONPATH=src $OUT/venv/bin/python -m pytest -q > /dev/null; git rev-list --count origin/main.. ; git rev-list --count ..origin/main"
        ));
        assert_eq!(alone, "1\n0");
    }
    assert!(
        sandbox
            .lines("issue-3/README.md")
            .contains(&"Tokens can have an age in seconds.".to_owned())
    );

    let second = hosted.flyball(night).exits(0).says("issue-1 is left out: it is in review");
    second
        .says("issue-4 is left out: it failed")
        .says("issue-5 is left out: it was dropped")
        .says(r#""id": null"#);
    assert_eq!((sandbox.lines("paid").len(), sandbox.lines("leaked").len()), (paid + 1, 0));
}

fn two_children() -> Hosted {
    let children = [("a", "run = 'echo a >> README'"), ("b", "run = 'touch b'")];
    Hosted::new(Sandbox::with_task(&task("checks = ['true']", &children)))
}

/// Passes bytes on to a port. It counts the answers down, and holds back the last, which it reports.
fn countdown(port: u16, left: Arc<AtomicI64>, report: mpsc::Sender<()>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    let serve = move |mut client: TcpStream, left: Arc<AtomicI64>, report: mpsc::Sender<()>| {
        let (mut server, mut buffer) = (TcpStream::connect(("127.0.0.1", port))?, vec![0; 1 << 16]);
        let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                if buffer.starts_with(b"HTTP/1.1 ") && left.fetch_sub(1, Ordering::SeqCst) == 1 {
                    return report.send(()).unwrap();
                }
                let _ = to.write_all(&buffer[..count]);
            }
        });
        while let count @ 1.. = client.read(&mut buffer)? {
            server.write_all(&buffer[..count])?;
        }
        std::io::Result::Ok(())
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (left, report) = (left.clone(), report.clone());
            std::thread::spawn(move || serve(client, left, report));
        }
    });
    own
}

#[test]
#[ignore = "needs Gitea: cargo xtask services gitea"]
fn a_kill_after_each_request_of_publish_leaves_no_duplicate() {
    let (hosted, left, (report, reported)) =
        (two_children(), Arc::new(AtomicI64::new(0)), mpsc::channel());
    let port = countdown(hosted.gitea.port(), left.clone(), report);
    hosted.sandbox.git(&format!("remote set-url origin http://127.0.0.1:{port}/owner/project.git"));
    let mut kills = 0;
    loop {
        // Each round has a run of its own, and kills the program one request later.
        let id = format!("r{kills}");
        hosted.flyball(&format!("run ../t.toml --id {id}")).exits(0);
        left.store(kills + 1, Ordering::SeqCst);
        let mut publishing =
            hosted.command(&format!("publish {id} --each")).process_group(0).spawn().unwrap();
        let is_killed = loop {
            if reported.recv_timeout(std::time::Duration::from_millis(20)).is_ok() {
                hosted.sandbox.shell(&format!("kill -KILL -{}", publishing.id()));
                break publishing.wait().is_ok();
            }
            if publishing.try_wait().unwrap().is_some() {
                break false;
            }
        };
        left.store(0, Ordering::SeqCst);
        hosted.flyball(&format!("publish {id} --each")).exits(0);
        let expected =
            ["a", "b"].map(|child| (format!("flyball/{id}--{child}"), "open".to_owned()));
        assert_eq!(hosted.requests(), expected, "after request {}", kills + 1);
        if !is_killed {
            break assert!(kills >= 10, "there were only {kills} requests");
        }
        // With a longer list there would be more requests in each round, and no last round.
        for number in [1, 2] {
            hosted.api(&format!("DELETE /issues/{}", 2 * kills + number), Value::Null);
        }
        kills += 1;
    }
}

#[test]
#[ignore = "needs Gitea: cargo xtask services gitea"]
fn each_obstacle_is_named_with_the_next_command_and_loses_nothing() {
    let hosted = two_children();
    let sandbox = &hosted.sandbox;
    sandbox.write("private", "");
    sandbox.commit();
    sandbox.run().exits(0);
    sandbox.flyball("publish t").exits(2).says("there is no login").says("GITEA_TOKEN");
    let wrong = sandbox.command("publish t").env("GITEA_TOKEN", "0".repeat(40)).output().unwrap();
    Ran::from(wrong).exits(2).says("refused the login from GITEA_TOKEN");
    hosted.flyball("publish t --remote upstream").exits(2).says("name one of origin");
    hosted
        .flyball("publish t")
        .exits(2)
        .says("which origin/main does not have")
        .says("revise t --onto origin/main");
    hosted.push("main");
    sandbox.shell("git config credential.helper \"store --file $OUT/logins\"");

    hosted.api("POST /branch_protections", json!({"rule_name": "flyball/*"}));
    hosted
        .flyball("publish t")
        .exits(1)
        .says("refused the branch")
        .says("if flyball/t is protected");
    hosted.api("DELETE /branch_protections/flyball%2F*", Value::Null);

    assert_eq!(sandbox.lines("logins"), [""; 0]);

    // From here on the login is the one that git has.
    let port = hosted.gitea.port();
    std::fs::write(
        sandbox.path("logins"),
        format!("http://owner:{}@127.0.0.1:{port}\n", hosted.token),
    )
    .unwrap();
    sandbox.flyball("publish t").exits(0).says("opened");
    sandbox.shell("git switch --quiet --detach flyball/t; touch theirs");
    sandbox.commit();
    hosted.push("HEAD:flyball/t");
    let theirs = sandbox.git("rev-parse HEAD");
    sandbox.flyball("publish t").exits(1).says("someone else has pushed").says("--force");
    assert!(sandbox.git("ls-remote origin flyball/t").starts_with(&theirs));
    sandbox.flyball("publish t --force").exits(0).says("updated");

    sandbox.shell("git switch --quiet main; echo newer >> README");
    sandbox.commit();
    hosted.push("main");
    sandbox
        .flyball("publish t")
        .exits(1)
        .says("conflicts with origin/main in README")
        .says("revise t --onto origin/main");
    sandbox.flyball("revise t --onto origin/main").exits(0);
    sandbox.flyball("publish t-rev").exits(0).says("updated");
    hosted.api("PATCH /pulls/1", json!({"state": "closed"}));
    hosted.push(":flyball/t");
    sandbox.flyball("publish t-rev").exits(0).says("it was closed");
    assert_eq!(hosted.requests().len(), 1);
}

#[test]
#[ignore = "needs Gitea and systemd-analyze: cargo xtask services gitea"]
fn the_recipes_work_through_the_issues_under_a_pool() {
    let recipes = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../recipes");
    let read = |name: &str| std::fs::read_to_string(recipes.join(name)).unwrap();
    let task = "goal = 'g'\nchecks = ['true']\nmax_usd = 4\nrun = 'touch $FLYBALL_CHILD'";
    let told = "deliver = 'cat >> ~/told'";
    let files = [
        ("flyball.toml", task),
        ("flyball-coworker.toml", told),
        (".github/night.sh", &read("night.sh")),
    ];
    let hosted = Hosted::new(Sandbox::new(&files));
    let sandbox = &hosted.sandbox;
    ["One", "Two", "Three"].into_iter().for_each(|title| hosted.add_issue(title));
    let run = |script: &str| {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_flyball")).parent().unwrap();
        let mut shell = sandbox.isolated("bash");
        shell
            .args(["-ec", script])
            .env("HOME", sandbox.path(""))
            .env("PATH", first_on_path(programs));
        Ran::from(
            shell.env("GITEA_TOKEN", &hosted.token).env("RECIPES", &recipes).output().unwrap(),
        )
        .exits(0)
    };

    // Each job of CI has a new clone, and only its cache from the night before.
    let workflow = read("night.yml");
    let (_, job) = workflow.split_once("run: |\n").unwrap();
    let job = format!(
        "url=$(git remote get-url origin); rm -rf ~/job; git clone --quiet $url ~/job; cd ~/job\n{}",
        job.split("      - ").next().unwrap()
    );
    run(&job).says("2 of 3 passed, for $8.00");
    assert_eq!(hosted.requests().len(), 2);
    run(&format!("sleep 1; {job}"))
        .says("issue-1 is left out: it is in review")
        .says("0 of 1 passed, for $0.00");

    run("mkdir -p ~/.config/flyball ~/units; cp $RECIPES/night.sh ~/.config/flyball; cp $RECIPES/*@.* ~/units; cd ~/units
         test -z \"$(systemd-analyze verify ./flyball-night@.timer ./flyball-night@.service 2>&1 | grep flyball-night)\"");
    let unit = read("flyball-night@.service").replace("%h", "~");
    let commands = unit
        .lines()
        .filter(|line| line.starts_with("Exec"))
        .filter_map(|line| line.split_once('='));
    run(&format!(
        "flyball pool set nights --usd 5 --per day\n{}",
        Vec::from_iter(commands.map(|it| it.1)).join("\n")
    ));
    assert!(sandbox.lines("told")[0].contains("1 of 1 passed") && hosted.requests().len() == 3);
}

#[test]
#[ignore = "needs Gitea: cargo xtask services gitea"]
fn what_passes_after_a_request_is_merged_gets_another() {
    let children = [("a", &*paid("touch a")), ("b", &paid("touch b"))];
    let hosted =
        Hosted::new(Sandbox::with_task(&task("checks = ['true']\nparallel = 1", &children)));
    hosted.flyball("run ../t.toml --budget 0.25").exits(4);
    hosted.flyball("publish t").exits(0).says("opened");
    wait_until(|| hosted.api("GET /pulls/1", Value::Null)["mergeable"] == true);
    hosted.api("POST /pulls/1/merge", json!({"Do": "squash"}));
    hosted.flyball("publish t").exits(0).says("it is merged");
    hosted.flyball("resume t --budget 0.50").exits(0);
    hosted.flyball("publish t").exits(0).says("opened").says("/pulls/2");
}
