//! Checks run the checkout's code, and not the user's. `real_tools.rs` has the same with real installs.

use crate::sandbox::{Ran, Sandbox, first_on_path, task};

/// As Python does, the check takes the first `shop` on its path, and else the installed one.
const CHECK: &str = r#"IFS=:; for folder in $PYTHONPATH "$OUT/my répo/src"; do test -f "$folder/shop" && exec grep -q + "$folder/shop"; done"#;
const BREAKS_IT: [(&str, &str); 1] = [("a", "run = 'echo a - b > src/shop'")];

fn shop(top: &str) -> Sandbox {
    let top = format!("checks = ['{CHECK}']\nloop.max_retries = 1\n{top}");
    Sandbox::new(&[("src/shop", "a + b\n"), (".gitignore", "node_modules\nbuild\n")])
        .task(&task(&top, &BREAKS_IT))
}

/// Runs with an active environment that has these files. `ROOT` in them is the user's clone.
fn run_with_installed(files: &[(&str, &str)]) -> Ran {
    let sandbox = shop("");
    sandbox.shell("mkdir -p build/links ../env/bin; touch ../env/bin/python3");
    for (name, text) in files {
        let root = sandbox.repo().display().to_string();
        let url = root.replace(' ', "%20").replace('é', "%C3%A9");
        let text = text.replace("ROOT", &root).replace("URL", &url);
        sandbox.write(&format!("../env/lib/python3.13/site-packages/{name}"), &text);
    }
    sandbox.run_with_programs(&sandbox.path("env/bin"))
}

#[test]
fn an_install_of_the_users_clone_gives_way_to_the_checkout() {
    run_with_installed(&[("other.pth", "/elsewhere\n")]).exits(0);
    let installs: [&[_]; 3] = [
        &[("_shop.pth", "ROOT/src\n")],
        &[
            ("shop.pth", "import finder; finder.install()"),
            ("finder.py", "MAPPING: dict = {'shop': 'ROOT/src/shop'}"),
        ],
        &[("shop-1.dist-info/direct_url.json", r#"{"dir_info": {}, "url": "file://URL"}"#)],
    ];
    for files in installs {
        assert_eq!(run_with_installed(files).exits(3).json()["children"][0]["status"], "waiting");
    }
}

#[test]
fn an_install_that_cannot_give_way_is_refused_with_the_setup_that_cures_it() {
    let installs: [&[_]; 3] = [
        &[("shop.pth", "ROOT/build/links\n")],
        &[("shop.pth", "import finder"), ("finder.py", "MAPPING = {'store': 'ROOT/src/shop'}")],
        &[("shop.pth", "import loader"), ("loader.py", "install('shop', 'ROOT/build')")],
    ];
    for files in installs {
        let run = run_with_installed(files)
            .exits(1)
            .says("shop.pth points Python")
            .says("python3 -m venv .venv")
            .json();
        assert_eq!(run["children"].as_array().unwrap().len(), 0);
    }
}

#[test]
fn search_paths_into_the_clone_lead_into_the_checkout() {
    for top in ["", "pass_env = ['PYTHONPATH']"] {
        let sandbox = shop(top);
        let mut command = sandbox.command("run ../t.toml");
        Ran::from(command.env("PYTHONPATH", sandbox.repo().join("src")).output().unwrap()).exits(3);
    }
    let children = [("a", "run = 'echo false > bin/shop'")];
    let sandbox =
        Sandbox::new(&[("bin/shop", "true\n")]).task(&task("checks = ['shop']", &children));
    sandbox.shell("chmod +x bin/shop");
    sandbox.commit();
    sandbox.run_with_programs(&sandbox.repo().join("bin")).exits(3);
}

#[test]
fn links_in_copied_packages_lead_into_the_checkout_and_other_links_to_the_clone_are_refused() {
    let checks =
        "checks = ['grep -q + node_modules/@my/shop/shop || grep -q + node_modules/shop/shop']";
    let sandbox = shop("").task(&task(&format!("{checks}\ncopy = ['node_modules']"), &BREAKS_IT));
    sandbox.shell(r#"mkdir -p node_modules/@my; ln -s ../../src node_modules/@my/shop; ln -s "$PWD/src" node_modules/shop"#);
    assert_eq!(sandbox.run().exits(3).json()["checks"][0]["passed_at_baseline"], true);

    let setup = r#"setup = ['ln -s "$OUT/my répo/node_modules" .']"#;
    let sandbox = sandbox.task(&task(&format!("{checks}\n{setup}"), &BREAKS_IT));
    sandbox.run().exits(1).says("the link node_modules/@my/shop leads to them").says("npm ci");
}

#[test]
fn a_patch_in_cargos_config_that_leads_to_the_clone_is_refused() {
    let package =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let sandbox = Sandbox::new(&[
        ("Cargo.toml", &(package("app") + "[dependencies]\nshop = '1'\n")),
        ("src/lib.rs", ""),
        ("shop/Cargo.toml", &package("shop")),
        ("shop/src/lib.rs", ""),
    ]);
    let sandbox = sandbox.task(&task(
        "checks = ['cargo check --offline']",
        &[("a", "run = 'echo ? > shop/src/lib.rs'")],
    ));
    sandbox.write("../.cargo/config.toml", "[patch.crates-io]\nshop.path = 'my répo/shop'\n");
    sandbox.run().exits(1).says("the build uses").says("my répo/shop; make that path relative");
}

#[test]
fn an_install_gives_no_false_pass_however_the_check_starts_python_or_the_work_moves_a_module() {
    let imports = r#"IFS=:; for folder in $PYTHONPATH "$OUT/my répo/src"; do test -f "$folder/shop.py" && exec grep -q + "$folder/shop.py"; done"#;
    let cases = [
        ("~/env/bin/python", "echo a - b > src/shop.py", 3, "exited with 1"),
        ("${HOME}/env/bin/python", "echo a - b > src/shop.py", 3, "exited with 1"),
        ("PYTHONPATH=. ~/env/bin/python", "touch a", 1, "shop.pth points Python"),
        ("PYTHONPATH=.:$PYTHONPATH ~/env/bin/python", "touch a", 0, "done"),
        ("~/env/bin/python", "mv src/shop.py src/store.py", 3, "the work removes src/shop.py"),
    ];
    for (check, worker, code, words) in cases {
        let top = format!("checks = ['{check}']\nloop.max_retries = 1");
        let sandbox = Sandbox::new(&[("src/shop.py", "a + b\n")])
            .task(&task(&top, &[("a", &format!("run = '{worker}'"))]));
        let home = sandbox.path("").display().to_string();
        sandbox
            .write("../env/bin/python", &format!("#!/bin/sh\n{}", imports.replace("$OUT", &home)));
        let source = sandbox.repo().join("src").display().to_string();
        sandbox.write("../env/lib/python3.13/site-packages/shop.pth", &source);
        sandbox.shell("chmod +x ../env/bin/python");
        let output = sandbox.command("run ../t.toml").env("HOME", home).output().unwrap();
        Ran::from(output).exits(code).says(words);
    }
}

#[test]
fn the_users_own_environment_is_neither_copied_nor_installed_into() {
    let sandbox = Sandbox::new(&[("src/shop", ""), (".gitignore", ".venv\n")]);
    sandbox.shell(
        r#"mkdir -p .venv/bin .venv/lib/python3.13/site-packages; touch .venv/pyvenv.cfg .venv/bin/python3
           echo "$PWD/src" > .venv/lib/python3.13/site-packages/shop.pth"#,
    );
    let run = |args: &str, top: &str| {
        std::fs::write(sandbox.path("t.toml"), task(top, &BREAKS_IT)).unwrap();
        let mut command = sandbox.command(&format!("run ../t.toml{args}"));
        let path = first_on_path(&sandbox.repo().join(".venv/bin"));
        Ran::from(command.env("PATH", path).output().unwrap()).says("python3 -m venv .venv")
    };
    run(" --copy .venv", "checks = ['true']").exits(2).says("is a Python environment");
    run("", "checks = ['.venv/bin/pytest']").exits(1).says("does not have your .venv");
    run("", "checks = ['true']\nsetup = ['echo pip install -e .']")
        .exits(1)
        .says("would replace your own install");
}
