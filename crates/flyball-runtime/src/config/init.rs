//! Writing a first task file that suits a repository.

use std::io::Write;
use std::path::{Path, PathBuf};

use flyball_workbench::Repository;
use toml::Value;

use crate::{Error, Result};

/// The name of the task file that [`write_task_file`] writes.
pub const TASK_FILE: &str = "flyball.toml";

/// Where Python projects list what their tests need, the narrowest first.
const TEST_REQUIREMENTS: &[&str] = &[
    "requirements/tests.txt",
    "requirements/test.txt",
    "requirements-test.txt",
    "test-requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements/dev.txt",
];

/// What one kind of project needs.
#[derive(Default)]
struct Kind {
    setup: Vec<String>,
    checks: Vec<String>,
    /// A command that tidies the code, for the first child.
    tidy: Option<String>,
}

/// Writes a commented task file at the top of the repository, with the setup and checks of the
/// Rust, Node, Python or Go project that it finds there. It never replaces a file.
pub fn write_task_file(repository: &Repository) -> Result<PathBuf> {
    write_task_file_for(repository, "")
}

/// Like `write_task_file`, but for the project in a folder, which is given from the top and becomes the task's
/// `workdir`. If that folder holds no project, the nearest one above it that does is taken.
pub fn write_task_file_for(repository: &Repository, folder: impl AsRef<Path>) -> Result<PathBuf> {
    let (root, path) = (repository.root(), repository.root().join(TASK_FILE));
    let mut projects = folder.as_ref().ancestors().map(|workdir| {
        let folder = root.join(workdir);
        let kinds = [rust(&folder), node(&folder), python(&folder), go(&folder)];
        (workdir, kinds.into_iter().flatten().collect::<Vec<_>>())
    });
    let found = projects.find(|(_, kinds)| !kinds.is_empty());
    let (workdir, kinds) = found.unwrap_or((Path::new(""), Vec::new()));
    let text = render(root, workdir, kinds);
    match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            Err(Error::input(format!("{} exists", path.display()))
                .with_hint("edit it, or move it away first"))
        }
        written => written.map(|()| path.clone()).map_err(|error| Error::io(&path, error)),
    }
}

fn rust(root: &Path) -> Option<Kind> {
    root.join("Cargo.toml").exists().then(|| Kind {
        setup: vec!["cargo fetch".into()],
        checks: vec!["cargo test --workspace --no-fail-fast".into()],
        tidy: Some("cargo fmt --all".into()),
    })
}

fn node(root: &Path) -> Option<Kind> {
    let manifest = std::fs::read_to_string(root.join("package.json")).ok()?;
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let installs = [
        ("pnpm-lock.yaml", "pnpm", "install --frozen-lockfile"),
        ("yarn.lock", "yarn", "install --frozen-lockfile"),
        ("package-lock.json", "npm", "ci"),
    ];
    let locked = installs.into_iter().find(|(lock, ..)| root.join(lock).exists());
    let (_, tool, install) = locked.unwrap_or(("", "npm", "install --no-package-lock"));
    let script =
        |name: &str| manifest["scripts"][name].is_string().then(|| format!("{tool} run {name}"));
    Some(Kind {
        setup: vec![format!("{tool} {install}")],
        checks: script("test").into_iter().collect(),
        tidy: ["format", "lint:fix", "fix"].into_iter().find_map(script),
    })
}

fn python(root: &Path) -> Option<Kind> {
    let has = |file: &str| root.join(file).exists();
    if has("uv.lock") {
        return Some(Kind {
            setup: vec!["uv sync --locked".into()],
            checks: vec!["uv run pytest".into()],
            tidy: None,
        });
    }
    let for_tests = TEST_REQUIREMENTS.iter().copied().find(|file| has(file));
    let lists = has("requirements.txt").then_some("requirements.txt").into_iter().chain(for_tests);
    let mut wanted: Vec<_> = lists.map(|file| format!("-r {file}")).collect();

    let project = std::fs::read_to_string(root.join("pyproject.toml")).unwrap_or_default();
    let project = Value::Table(project.parse().unwrap_or_default());
    let test_set = |sets: Option<&Value>| {
        ["test", "tests", "testing", "dev"]
            .into_iter()
            .find(|it| sets.and_then(|s| s.get(it)).is_some())
    };
    if has("pyproject.toml") || has("setup.py") {
        let extras = project.get("project").and_then(|it| it.get("optional-dependencies"));
        wanted.push(test_set(extras).map_or("-e .".to_owned(), |extra| format!("-e '.[{extra}]'")));
    }
    let mut setup = vec!["python3 -m venv .venv".to_owned()];
    if let Some(group) = test_set(project.get("dependency-groups")) {
        setup.push(".venv/bin/pip install 'pip>=25.1'".to_owned());
        wanted.push(format!("--group {group}"));
    }
    setup.push(format!(".venv/bin/pip install {} pytest", wanted.join(" ")));
    let checks = vec![".venv/bin/python -m pytest".into()];
    (!wanted.is_empty()).then_some(Kind { setup, checks, tidy: None })
}

fn go(root: &Path) -> Option<Kind> {
    root.join("go.mod").exists().then(|| Kind {
        setup: vec!["go mod download".into()],
        checks: vec!["go test ./...".into()],
        tidy: Some("go fmt ./...".into()),
    })
}

fn render(root: &Path, workdir: &Path, kinds: Vec<Kind>) -> String {
    let list = |items: Vec<String>| Value::from(items).to_string();
    let setup = list(kinds.iter().flat_map(|kind| kind.setup.clone()).collect());
    let checks: Vec<_> = kinds.iter().flat_map(|kind| kind.checks.clone()).collect();
    let advice = if checks.is_empty() { " Add at least one, such as \"make test\"." } else { "" };
    let checks = list(checks);
    let folders = ["tests", "test", "__tests__"].into_iter().map(|folder| workdir.join(folder));
    let folders = folders.filter(|folder| root.join(folder).is_dir());
    let go_tests = root.join(workdir).join("go.mod").exists().then(|| "*_test.go".to_owned());
    let protect = list(folders.map(|it| format!("{}/**", it.display())).chain(go_tests).collect());
    let workdir = match &*workdir.to_string_lossy() {
        "" => "# workdir = \"packages/web\"".to_owned(),
        folder => format!("workdir = {}", Value::from(folder)),
    };
    // A formatter may well change the tests, and would then fail the first run.
    let unless_tidied = if kinds.iter().any(|kind| kind.tidy.is_some()) { "# " } else { "" };
    let run = match kinds.into_iter().find_map(|kind| kind.tidy) {
        Some(tidy) => format!("run = {}", Value::from(tidy)),
        None => "run = \"\"  # Fill this in.".to_owned(),
    };
    format!(
        r#"# A Flyball task; start it with `flyball run`.
# This file is code, like a Makefile: its commands run with your rights.

goal = "Tidy the code"

# The folder in which commands start, if it is not the top of the repository.
{workdir}

# Commands that must pass on the merged result.{advice}
checks = {checks}

# Commands that prepare a checkout.
setup = {setup}

# A child that changes one of these paths fails.
{unless_tidied}protect = {protect}

# copy = [".env.test"]         # Ignored files and folders to bring into each checkout.
# pass_env = ["DATABASE_URL"]  # Variables for commands, beyond the minimal few.
# command_minutes = 20         # The time limit of one command.
# reruns = 0                   # Repeats of a failed check, for flaky tests.
# parallel = 4                 # Children that work at once.

# With a model or an agent, and no [[child]], the goal and the checks are all that you need.
# model = "anthropic/claude-sonnet-5-6"  # It plans, votes, implements and reviews.
# agent = "claude"             # Or codex, gemini, aider, opencode.

# pool = "nights"              # A limit that many runs share; see `flyball pool`.

# [budget]
# usd = 2.00                   # This or a pool is needed as soon as anything costs money.
# minutes = 30

# [loop]
# max_retries = 3

# Each child works in a checkout of its own, and becomes one commit.
# To have a model or an agent do the work, delete this [[child]].
[[child]]
id = "tidy"
goal = "Tidy the code"
{run}
allow_empty = true             # Changing nothing is success too.
# checks = []                  # What this child must pass besides.
# after = []                   # Children whose work this one starts from.
# max_usd = 0.10               # What one attempt may cost.
"#
    )
}
