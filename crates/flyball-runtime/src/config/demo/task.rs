//! The demo's task. A minimal Rust toolchain has neither clippy nor rustfmt, so it uses those that are there.

use std::path::Path;
use std::process::Command;

use flyball_workbench::Environment;
use toml::Value;

/// A child, with the part of the toolchain that it needs.
struct Chore {
    tool: &'static str,
    id: &'static str,
    goal: &'static str,
    run: &'static str,
    check: &'static str,
    /// Whether it touches the same lines as the others, and so goes after them.
    is_last: bool,
}

const CHORES: &[Chore] = &[
    Chore {
        tool: "rustc",
        id: "warnings",
        goal: "Fix the compiler's warnings",
        run: "cargo fix --quiet --lib --allow-dirty",
        check: "cargo rustc --lib --profile check -- -D unused",
        is_last: false,
    },
    Chore {
        tool: "cargo-clippy",
        id: "lints",
        goal: "Apply clippy's suggestions",
        run: "cargo clippy --quiet --fix --lib --allow-dirty -- -A unused",
        check: "cargo clippy -- -A unused -D clippy::all",
        is_last: false,
    },
    Chore {
        tool: "rustfmt",
        id: "format",
        goal: "Format the code",
        run: "cargo fmt",
        check: "cargo fmt --check",
        is_last: true,
    },
];

pub(super) fn text(dir: &Path, environment: &Environment) -> String {
    let is_installed = |chore: &&Chore| {
        let mut tool = Command::new(chore.tool);
        tool.arg("--version").current_dir(dir).env_clear().envs(environment.all());
        // Without a compiler there is nothing to show, and the baseline says what is missing.
        chore.tool == "rustc" || tool.output().is_ok_and(|it| it.status.success())
    };
    let chores: Vec<_> = CHORES.iter().filter(is_installed).collect();
    let checks = Value::from(
        ["cargo test"].into_iter().chain(chores.iter().map(|it| it.check)).collect::<Vec<_>>(),
    );
    let mut text = format!(
        "goal = \"Clear the lint backlog\"\nchecks = {checks}\nprotect = [\"tests/**\"]\n\n[budget]\nminutes = 10\n"
    );
    for (index, Chore { id, goal, run, check, is_last, .. }) in chores.iter().enumerate() {
        text += &format!(
            "\n[[child]]\nid = {id:?}\ngoal = {goal:?}\nrun = {run:?}\nchecks = [{check:?}]\n"
        );
        if *is_last {
            text += &format!(
                "after = {}\n",
                Value::from(chores[..index].iter().map(|it| it.id).collect::<Vec<_>>())
            );
        }
    }
    text
}
