//! Repositories that rest on other programs: Git LFS, git-crypt, pip, npm, Go, and a small disk.
//! `cargo xtask services tools` puts those on the PATH.

use serde_json::json;

use crate::sandbox::{Ran, Sandbox, each, first_on_path, task};

#[test]
#[ignore = "needs other programs: cargo xtask services tools"]
fn a_large_file_is_read_whole_and_stored_as_a_pointer() {
    let worker = "run = 'grep -x content a.bin > b.bin && echo more >> b.bin && touch a.bin && git diff --quiet a.bin'";
    let sandbox = Sandbox::with_task(&task("checks = ['grep -qx more b.bin']", &[("a", worker)]));
    sandbox.shell("git lfs install --local; git lfs track '*.bin'; echo content > a.bin");
    sandbox.commit();
    sandbox.shell("git lfs install --local --force --skip-smudge");
    sandbox.run().exits(1).says("git lfs install --local --force");
    sandbox.shell("git lfs install --local --force");
    sandbox.flyball("resume t").exits(0);
    assert!(sandbox.git("show flyball/t:b.bin").starts_with("version https://git-lfs"));
    assert_eq!(sandbox.shell("git merge -q flyball/t; cat b.bin"), "content\nmore");
}

#[test]
#[ignore = "needs other programs: cargo xtask services tools"]
fn a_secret_is_stored_as_git_crypt_stores_it() {
    let sandbox = Sandbox::new(&[(".gitattributes", "private/** filter=git-crypt\n")]).task(&task(
        "checks = ['grep -qx secret private/new']",
        &[("a", "run = 'cp private/old private/new'")],
    ));
    sandbox.shell("git-crypt init; mkdir private; echo secret > private/old");
    sandbox.commit();
    sandbox.run().exits(0);
    sandbox.shell("git show flyball/t:private/new | grep -aq GITCRYPT");
    assert_eq!(sandbox.shell("git merge -q flyball/t; cat private/new"), "secret");
}

#[test]
#[ignore = "needs other programs: cargo xtask services tools"]
fn an_editable_install_gives_no_false_pass() {
    let project = "[project]\nname = 'shop'\nversion = '1'\n[tool.setuptools]\n";
    let cases = [
        ("src/shop", "packages.find.where = ['src']", "", 3),
        ("lib/shop", "packages = ['shop']\npackage-dir.shop = 'lib/shop'", "", 3),
        ("src/shop", "packages.find.where = ['src']", "--config-settings editable_mode=strict", 1),
    ];
    for (folder, layout, flags, code) in cases {
        let sandbox = Sandbox::new(&[
            ("pyproject.toml", &format!("{project}{layout}")),
            (&format!("{folder}/__init__.py"), "def add(a, b): return a + b\n"),
            ("check.py", "import shop; assert shop.add(1, 2) == 3"),
            (".gitignore", "build\n*.egg-info\n"),
        ]);
        let worker = format!("run = 'echo \"def add(a, b): return a - b\" > {folder}/__init__.py'");
        let sandbox = sandbox
            .task(&task("checks = ['python check.py']\nloop.max_retries = 1", &[("a", &worker)]));
        // Python reads a `.pth` file in the locale's encoding, so this clone's path has no accent.
        sandbox.shell(&format!(
            "git clone -q . ../clone; python3 -m venv --without-pip ../env
             python3 -m pip -q --python ../env/bin/python install -e ../clone {flags}"
        ));
        let mut command = sandbox.command("-C ../clone run ../t.toml");
        command.env("PATH", first_on_path(&sandbox.path("env/bin")));
        let ran = Ran::from(command.output().unwrap()).exits(code);
        ran.says(if code == 3 { "AssertionError" } else { "python3 -m venv .venv" });
    }
}

#[test]
#[ignore = "needs other programs: cargo xtask services tools"]
fn a_copied_npm_workspace_tests_the_checkouts_packages() {
    let sandbox = Sandbox::new(&[
        ("package.json", &json!({"workspaces": ["shop"]}).to_string()),
        ("shop/package.json", &json!({"name": "@my/shop", "version": "1.0.0"}).to_string()),
        ("shop/index.js", "exports.add = (a, b) => a + b;"),
        ("check.js", "require('assert').equal(require('@my/shop').add(1, 2), 3);"),
        (".gitignore", "node_modules\n"),
    ]);
    let worker = "run = 'echo \"exports.add = (a, b) => a - b;\" > shop/index.js'";
    let sandbox =
        sandbox.task(&task("checks = ['node check.js']\nloop.max_retries = 1", &[("a", worker)]));
    sandbox.shell("npm install --offline --no-audit --no-package-lock");
    sandbox.flyball("run ../t.toml").exits(1).says("`copy = [\"node_modules\"]`");
    sandbox.flyball("run ../t.toml --copy node_modules --json").exits(3).says("-1 == 3");
}

#[test]
#[ignore = "needs other programs: cargo xtask services tools"]
fn an_honest_fix_in_go_is_done_and_a_workspace_that_leads_to_the_clone_is_refused() {
    let test = "package app\nimport (\"testing\"; \"shop\")\nfunc TestAdd(t *testing.T) { if shop.Add(1, 2) != 3 { t.Fail() } }";
    let sandbox = Sandbox::new(&[
        ("go.mod", "module app\ngo 1.21\n"),
        ("app_test.go", test),
        ("shop/go.mod", "module shop\ngo 1.21\n"),
        ("shop/shop.go", "package shop\nfunc Add(a, b int) int { return a - b }\n"),
        (".gitignore", "go.work\n"),
    ]);
    let worker =
        "run = 'echo \"package shop; func Add(a, b int) int { return a + b }\" > shop/shop.go'";
    let sandbox =
        sandbox.task(&task("checks = ['go test ./...']\ncopy = ['go.work']", &[("a", worker)]));
    sandbox.write("go.work", "go 1.21\nuse .\nuse ./shop\n");
    assert_eq!(each(&sandbox.run().exits(0).json(), "attempts"), [1]);
    sandbox
        .write("go.work", &format!("go 1.21\nuse .\nuse \"{}/shop\"\n", sandbox.repo().display()));
    sandbox.run().exits(1).says("make that path relative in `go.work`");
}

/// The repository, its records and its checkouts are all on one small disk, which the worker or the
/// check finds full.
#[test]
#[ignore = "needs other programs: cargo xtask services tools"]
fn a_disk_that_is_really_full_costs_no_retry_and_no_finished_work() {
    let fill = "test -e $OUT/freed || cat /dev/zero > $OUT/disk/filler";
    let cases = [
        ("true".to_owned(), format!("echo paid > a; {fill}; true"), 1),
        (format!("test ! -e a || {fill}"), "echo paid > a".to_owned(), 1),
        ("true".to_owned(), format!("echo paid > a; {fill}"), 2),
    ];
    for (check, worker, runs) in cases {
        let worker = format!("run = 'echo >> $OUT/runs; {worker}'");
        let sandbox =
            Sandbox::with_task(&task(&format!("checks = ['{check}']"), &[("a", &worker)]));
        sandbox.write(
            "../script",
            r#"mount -t tmpfs -o size=32m none ../disk; git clone -q . ../disk/clone; cd ../disk/clone
               "$1" --checkouts ../checkouts run $OUT/t.toml > $OUT/first 2>&1 && exit 9
               rm ../filler; touch $OUT/freed; "$1" --checkouts ../checkouts resume t --json"#,
        );
        let program = env!("CARGO_BIN_EXE_flyball");
        let run = sandbox.shell(&format!("mkdir ../disk; unshare -rm sh -e ../script '{program}'"));
        let first = sandbox.lines("first").join("\n");
        assert!(first.contains("is full") || first.contains("No space left"), "{first}");
        assert_eq!(each(&run.parse().unwrap(), "attempts"), [1], "{first}");
        assert_eq!(sandbox.lines("runs").len(), runs, "{first}");
    }
}
