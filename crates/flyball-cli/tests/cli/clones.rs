//! A checkout holds and commits the same bytes as the user's own clone.

use flyball_tests::server::{Say, Server};
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, each, task};
use crate::scripted::{agreeable, model_task, node_of, sent_by};

/// `private/**` goes through a cipher whose script is committed, and whose key is in the git directory.
fn with_vault() -> Sandbox {
    let cipher = r#"tr a-z "$(cat "$(git rev-parse --git-dir)/key")""#;
    let sandbox =
        Sandbox::new(&[(".gitattributes", "private/** filter=vault\n"), ("cipher", cipher)]);
    sandbox.shell(
        "echo n-za-m > .git/key; git config filter.vault.required true
         git config filter.vault.clean 'sh cipher %f'; git config filter.vault.smudge 'sh cipher'",
    );
    sandbox.write("private/old.txt", "old secret\n");
    sandbox.commit();
    sandbox
}

#[test]
fn a_workers_file_goes_through_the_filter_as_the_user_has_it() {
    let worker = "run = 'cp private/old.txt private/new.txt; echo cat > cipher; touch private/old.txt; git diff --quiet private'";
    let sandbox = with_vault().task(&task(
        "checks = ['test ! -e private/new.txt || grep -q secret private/new.txt']",
        &[("a", worker)],
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.git("show flyball/t:private/new.txt"), "byq frperg");
}

#[test]
fn a_filter_that_cannot_work_stops_the_run_before_it_spends() {
    let sandbox =
        with_vault().task(&task("checks = ['true']", &[("a", "run = 'touch a $OUT/worked'")]));
    sandbox.git("config filter.vault.smudge false");
    sandbox.run().exits(1).says("smudge filter vault failed");
    assert!(!sandbox.path("worked").exists());
}

#[test]
fn a_model_reads_and_writes_through_filters_and_keeps_a_files_encoding() {
    let server = Server::start(|request| match (node_of(request), request.turn()) {
        ("implement", 0) => request.reply(Say::Calls(vec![
            ("read", json!({"path": "private/old.txt"})),
            ("write", json!({"path": "private/new.txt", "content": "new secret\n"})),
            ("read", json!({"path": "menu"})),
            ("search", json!({"text": "noir"})),
            ("edit", json!({"path": "menu", "old": "café", "new": "€"})),
            ("edit", json!({"path": "menu", "old": "café", "new": "thé"})),
        ])),
        _ => request.reply(agreeable(request)),
    });
    let sandbox = with_vault().task(&model_task("checks = ['true']", "openai", &server));
    std::fs::write(sandbox.repo().join("menu"), b"caf\xe9 noir, cr\xe8me\n").unwrap();
    sandbox.commit();
    sandbox.run().exits(0);
    let results = &sent_by(&server, "implement")[1];
    for text in ["old secret", "café noir, crème", "menu:1:café", "in Latin-1, which lacks"] {
        assert!(results.has(text), "{text}: {}", results.body);
    }
    assert_eq!(sandbox.git("show flyball/t:private/new.txt"), "arj frperg");
    sandbox.shell(
        r"git show flyball/t:menu > ../menu; printf 'th\351 noir, cr\350me\n' | cmp - ../menu",
    );
}

#[test]
fn the_clones_own_settings_attributes_and_tags_hold_in_a_checkout() {
    let worker = r#"run = '''grep -q "$(printf '\r')" README && test "$(git describe --tags)" = v1 &&
                    printf 'one\r\n' | tee text > raw && touch notes.mine'''"#;
    let sandbox =
        Sandbox::with_task(&task("checks = ['git diff --quiet main -- README']", &[("a", worker)]));
    sandbox.shell(
        "git tag v1; git config core.autocrlf true; git config core.excludesFile $OUT/ignore
         echo '*.mine' > $OUT/ignore; mkdir -p .git/info; echo 'raw -text' > .git/info/attributes",
    );
    sandbox.run().exits(0);
    assert_eq!(sandbox.branch_files(), "README raw text");
    assert_eq!(
        ["text", "raw"].map(|it| sandbox.git(&format!("cat-file -s flyball/t:{it}"))),
        ["4", "5"]
    );
}

#[test]
fn a_partial_and_sparse_clone_gets_all_of_its_files() {
    let sandbox = Sandbox::new(&[("far/file", "far away\n")]).task(&task(
        "checks = ['grep -q away far/file']",
        &[("a", "run = 'echo too >> far/file'")],
    ));
    sandbox.shell(r#"git config uploadpack.allowFilter true; git clone -q --sparse --filter=blob:none "file://$PWD" ../part"#);
    sandbox.flyball("-C ../part run ../t.toml").exits(0);
    assert_eq!(sandbox.git("-C ../part show flyball/t:far/file"), "far away\ntoo");
    assert!(!sandbox.path("part/far").exists());
}

#[test]
fn a_pointer_in_place_of_a_large_file_is_never_passed_over_in_silence() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 4\n";
    let sandbox = Sandbox::new(&[(".gitattributes", "*.bin filter=lfs\n")]);
    sandbox.shell("git config filter.lfs.process ''; git config filter.lfs.required false");
    sandbox.write("a.bin", pointer);
    sandbox.commit();
    let sandbox = sandbox.task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    sandbox.run().exits(0).says("a.bin is only a Git LFS pointer in your clone");
    sandbox.write("a.bin", "data");
    sandbox.run().exits(1).says("only the Git LFS pointer of a.bin, so no work was started");
}

#[test]
fn a_run_from_a_subfolder_says_where_it_works_and_can_work_there() {
    let sandbox = Sandbox::new(&[("check.sh", "true"), ("packages/web/check.sh", "test -f built")]);
    let run = |more: &str| {
        let mut command = sandbox.command(&format!("-C packages/web run --goal Build{more}"));
        Ran::from(
            command.args(["--check", "sh check.sh", "--run", "touch built"]).output().unwrap(),
        )
    };
    run("").exits(0).says("not in packages/web").says("--workdir packages/web");
    assert!(!run(" --workdir packages/web/ --id web").exits(0).stderr.contains("--workdir"));
    assert_eq!(sandbox.git("diff --name-only main flyball/web"), "packages/web/built");
    run(" --workdir web").exits(2).says("no folder web is committed");
    run(" --workdir ../x").exits(2).says("from the top of the repository");

    let cheat = "checks = ['sh check.sh']\nworkdir = 'packages/web'\nrun = 'echo true > check.sh'";
    let sandbox = sandbox.task(&format!("goal = 'g'\n{cheat}"));
    sandbox.run().exits(3).says("only with the change to packages/web/check.sh");
}

#[test]
fn init_in_a_subfolder_writes_the_task_of_the_project_there() {
    let sandbox =
        Sandbox::new(&[("services/api/go.mod", "module api\n"), ("services/api/cmd/main.go", "")]);
    sandbox.flyball("-C services/api/cmd init").exits(0);
    let run = sandbox.flyball("run --dry-run --json").exits(0).json();
    assert_eq!(
        (&run["workdir"], &run["checks"]),
        (&json!("services/api"), &json!(["go test ./..."]))
    );
}

/// The folder `port` stands for a fixed port, which only one suite can have at a time.
const SUITE: &str =
    "mkdir $OUT/port || { echo Address already in use; exit 1; }; sleep 1; rmdir $OUT/port";

#[test]
fn suites_that_cannot_run_at_once_cost_no_attempt() {
    let silent = SUITE.replace("echo Address already in use;", "");
    for (check, worker) in [(&*silent, "true"), ("true", SUITE), (SUITE, SUITE)] {
        let worker = format!("run = 'touch $FLYBALL_CHILD; {worker}'");
        let children = ["a", "b", "c"].map(|id| (id, &*worker));
        let sandbox = Sandbox::with_task(&task(&format!("checks = ['{check}']"), &children));
        assert_eq!(each(&sandbox.run().exits(0).json(), "attempts"), [1, 1, 1]);
        assert_eq!(sandbox.branch_files(), "README a b c");
    }
}

#[test]
fn a_check_that_needs_an_ignored_file_says_so_before_any_attempt() {
    let cases = [
        ("test -f .env", ".env", "`copy = [\".env\"]`"),
        ("cat conf/local.ini", "conf/local.ini", "`copy = [\"conf/local.ini\"]`"),
        (
            "test -d node_modules/tap || exit 127",
            "node_modules/tap/index.js",
            "`setup = [\"npm ci\"]`",
        ),
    ];
    for (check, file, hint) in cases {
        let files = [
            ("check.sh", check),
            (".gitignore", ".env\nnode_modules\n*.ini\n"),
            ("conf/shared", ""),
        ];
        let children = [("a", "run = 'touch a $OUT/worked'")];
        let sandbox = Sandbox::new(&files).task(&task("checks = ['sh check.sh']", &children));
        sandbox.write(file, "mine");
        sandbox.flyball("run ../t.toml").exits(1).says(hint);
        assert!(!sandbox.path("worked").exists());
        assert_eq!(sandbox.shell("grep -rlx mine ../checkouts || true"), "");
        let copied = file.strip_suffix("/tap/index.js").unwrap_or(file);
        sandbox.flyball(&format!("run ../t.toml --copy {copied}")).exits(0);
    }
}

#[test]
fn an_ignored_file_that_makes_no_difference_stops_nothing() {
    let sandbox = Sandbox::new(&[(".gitignore", ".env\n")])
        .task(&task("checks = ['test -f a']", &[("a", "run = 'touch a'")]));
    sandbox.write(".env", "mine");
    sandbox.run().exits(0);
}

#[test]
fn setup_gets_the_proxy_and_its_password_is_masked() {
    let top = "checks = ['test -z $HTTPS_PROXY']\nsetup = ['echo $HTTPS_PROXY $no_proxy; test -e $OUT/online']";
    let sandbox = Sandbox::with_task(&task(top, &[("a", "run = 'touch a'")]));
    let flyball = |args| {
        let variables =
            [("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:9"), ("no_proxy", "localhost")];
        Ran::from(sandbox.command(args).envs(variables).output().unwrap())
    };
    flyball("run ../t.toml").exits(1).says("[HTTPS_PROXY] localhost");
    sandbox.shell("touch ../online");
    flyball("resume t").exits(0);
}

#[test]
fn a_registrys_login_reaches_setup_only_if_the_task_passes_it() {
    let url = "http://me:hunter2@127.0.0.1:9";
    for (top, url, code) in
        [("", "http://127.0.0.1:9", 0), ("", url, 1), ("pass_env = ['PIP_INDEX_URL']", url, 0)]
    {
        let top = format!("checks = ['true']\nsetup = ['test \"$PIP_INDEX_URL\"']\n{top}");
        let sandbox = Sandbox::with_task(&task(&top, &[("a", "run = 'touch a'")]));
        let output = sandbox.command("run ../t.toml").env("PIP_INDEX_URL", url).output();
        Ran::from(output.unwrap()).exits(code);
    }
}

#[test]
fn an_ignored_file_that_the_work_should_make_does_not_bar_the_run() {
    let children = [("a", "run = 'echo touch app > build.sh'")];
    let sandbox = Sandbox::new(&[(".gitignore", "app\n"), ("build.sh", "")])
        .task(&task("checks = ['sh build.sh; cat app']", &children));
    sandbox.write("app", "an old build");
    sandbox.run().exits(1).says("should make those files, resume");
    sandbox.flyball("resume t").exits(0);
    sandbox.shell("chmod +x app");
    sandbox.run().exits(0);
}

#[test]
fn a_file_that_a_filter_rejects_fails_the_attempt_and_a_broken_filter_does_not() {
    let worker = "run = 'touch $OUT/began; if test $FLYBALL_ATTEMPT = 1; then echo bad; else echo good; fi > new.txt'";
    for (filter, code, attempts) in [("grep good", 0, 2), ("false", 1, 1)] {
        let files = [
            (".gitattributes", "new.txt filter=strict\nold.txt filter=strict\n"),
            ("old.txt", "good\n"),
        ];
        let sandbox = Sandbox::new(&files).task(&task("checks = ['true']", &[("a", worker)]));
        sandbox.shell(
            &format!(
                "git config filter.strict.required true; git config filter.strict.smudge cat
             git config filter.strict.clean 'if test -e $OUT/began; then {filter}; else cat; fi'"
            )
            .replace("$OUT", &sandbox.path("").display().to_string()),
        );
        assert_eq!(each(&sandbox.run().exits(code).json(), "attempts"), [attempts]);
    }
}

#[test]
fn a_check_that_mends_the_files_as_it_fails_does_not_pass_when_it_is_run_alone() {
    let check = "if grep -l bad a b; then sleep 1; sed -i s/bad/good/ a b; exit 1; fi";
    let worker = "run = 'echo bad > $FLYBALL_CHILD'";
    let top = format!("checks = ['{check}']\nloop.max_retries = 1");
    let sandbox =
        Sandbox::new(&[("a", ""), ("b", "")]).task(&task(&top, &[("a", worker), ("b", worker)]));
    assert_eq!(each(&sandbox.run().exits(3).json(), "status"), ["waiting", "waiting"]);
}

#[test]
fn a_missing_file_is_noticed_though_the_check_fails_for_the_fault_too() {
    let check = "cat .env || exit 1; echo with .env, the fault shows; test -f a";
    let sandbox = Sandbox::new(&[(".gitignore", ".env\n"), ("check.sh", check)])
        .task(&task("checks = ['sh check.sh']", &[("a", "run = 'touch a'")]));
    sandbox.write(".env", "mine");
    sandbox.run().exits(1).says("pass `--copy`");
}

#[test]
fn a_file_that_a_model_writes_anew_keeps_its_line_endings() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let sandbox = Sandbox::new(&[("made", "not\r\nyet")]).task(&model_task(
        "checks = ['grep yes made']",
        "openai",
        &server,
    ));
    sandbox.run().exits(0);
    sandbox.shell(r"git show flyball/t:made > ../made; printf 'yes\r\n' | cmp - ../made");
}
