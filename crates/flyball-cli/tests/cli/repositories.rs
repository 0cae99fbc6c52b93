//! Repositories as people have them. Every sandbox has a space and an accent in its path.

use crate::sandbox::{Sandbox, task};

const COMMIT: &str = "-c user.name=Test -c user.email=test@localhost commit --quiet -m Commit";
const TWO: [(&str, &str); 2] = [("a", "run = 'touch a'"), ("b", "run = 'touch \"b é\"'")];

#[test]
fn a_detached_shallow_clone_works() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['git log']",
        &[("a", "run = 'touch a'"), ("b", "run = 'touch b'")],
    ));
    sandbox.write("second", "");
    sandbox.commit();
    sandbox.git("clone --quiet --no-local --depth=1 . ../shallow");
    sandbox.git("-C ../shallow checkout --quiet --detach");
    sandbox.flyball("-C ../shallow run ../t.toml").exits(0).says("flyball -C ../shallow diff t");
}

#[test]
fn a_linked_worktree_long_hashes_and_a_persons_settings_work() {
    let sandbox = Sandbox::with_task(&task("checks = ['git log', 'test -f README']", &TWO));
    sandbox.git("worktree add --quiet ../linked");
    sandbox.git("init --quiet --object-format=sha256 ../long");
    std::fs::write(sandbox.path("long/README"), "").unwrap();
    sandbox.git("-C ../long add README");
    sandbox.git(&format!("-C ../long {COMMIT}"));
    let settings = "[commit]\ngpgSign = true\n[gpg]\nprogram = false\n[log]\nshowSignature = true\n[core]\nautocrlf = true\n\
                    [diff]\nnoprefix = true\nexternal = false\n[color]\nui = always\n[user]\nuseConfigOnly = true\n[safe]\nbareRepository = explicit\n";
    std::fs::write(sandbox.path("gitconfig"), settings).unwrap();
    for folder in ["linked", "long"] {
        let flyball = |args: &str| {
            let mut command = sandbox.command(&format!("-C ../{folder} {args}"));
            crate::sandbox::Ran::from(
                command.env("GIT_CONFIG_GLOBAL", sandbox.path("gitconfig")).output().unwrap(),
            )
        };
        flyball("run ../t.toml").exits(0);
        flyball("diff t").exits(0).says("diff --git a/b é b/b é");
    }
}

/// Has `vendor/lib`, which has `deep`, and `absent`, which is not checked out.
fn with_submodules(task: &str) -> Sandbox {
    let sandbox = Sandbox::with_task(task);
    let add = |repository: &str, what: &str| {
        sandbox.git(&format!(
            "-C {repository} -c protocol.file.allow=always submodule --quiet add {what}"
        ));
        sandbox.git(&format!("-C {repository} {COMMIT}"));
    };
    for name in ["deep", "lib"] {
        sandbox.git(&format!("init --quiet ../{name}"));
        std::fs::write(sandbox.path(name).join("file"), name).unwrap();
        sandbox.git(&format!("-C ../{name} add file"));
        sandbox.git(&format!("-C ../{name} {COMMIT}"));
    }
    add("../lib", "../deep");
    add(".", "../lib vendor/lib");
    add(".", "../deep absent");
    sandbox.git("-c protocol.file.allow=always submodule --quiet update --init --recursive");
    sandbox.git("submodule --quiet deinit absent");
    sandbox
}

#[test]
fn submodules_have_their_committed_files_and_stay_links() {
    let check = "checks = ['grep -x lib vendor/lib/file && grep deep vendor/lib/deep/file && ! ls absent/*', 'git status']";
    let sandbox = with_submodules(&task(check, &TWO));
    sandbox.write("vendor/lib/file", "not committed");
    let before = sandbox.git("status --porcelain=2");
    sandbox.run().exits(0).says("the submodule absent is not checked out");
    assert_eq!(sandbox.git("diff --name-only -z main flyball/t"), "a\0b é\0");
    assert_eq!(sandbox.git("status --porcelain=2"), before);
}

#[test]
fn a_change_in_a_submodule_fails_the_attempt_and_is_gone_in_the_next() {
    for file in ["vendor/lib/deep/file", "vendor/lib/new", "absent/new"] {
        let worker = format!("run = 'touch a; [ $FLYBALL_ATTEMPT = 2 ] || echo mine > {file}'");
        let check = "checks = ['! grep -r mine vendor absent']";
        let sandbox = with_submodules(&task(check, &[("a", &worker)]));
        let run = sandbox.run().exits(0).says(&format!("{file} is in a submodule")).json();
        assert_eq!(run["children"][0]["attempts"], 2);
    }
}

#[test]
fn setup_can_fetch_submodules_and_build_in_them() {
    let top = "setup = ['git -c protocol.file.allow=always -c submodule.absent.url=$OUT/deep submodule update --init --recursive', 'touch vendor/lib/built']
        checks = ['test -f vendor/lib/built && test -f vendor/lib/deep/file && test -f absent/file && git status']";
    let sandbox = with_submodules(&task(top, &[("a", "run = 'touch package.json'"), TWO[1]]));
    let text = std::fs::read_to_string(sandbox.path("t.toml")).unwrap();
    let deep = format!("\"{}\"", sandbox.path("deep").display());
    std::fs::write(sandbox.path("t.toml"), text.replace("$OUT/deep", &deep)).unwrap();
    sandbox.run().exits(0);
    assert_eq!(sandbox.git("diff --name-only -z main flyball/t"), "b é\0package.json\0");
}

#[test]
fn two_state_folders_do_not_share_a_runs_commits() {
    let sandbox = Sandbox::with_task(&task("checks = ['false']", &[TWO[0]]));
    sandbox.run().exits(3);
    let other = |args| sandbox.flyball(&format!("--state ../other {args}"));
    other("run ../t.toml --id t").exits(2).says("another state folder");
    other("run ../t.toml").exits(3).says("t-2");
    other("clean t").exits(2).says("--force");
    other("clean t --force").exits(0);
    assert_eq!(sandbox.git("for-each-ref refs/flyball/runs/t"), "");
}
