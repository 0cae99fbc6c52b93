//! Recording what real test runners print for the suites in `runners.toml`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::services::{installed, python, succeed, tools};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suite {
    passed: u64,
    fix: [String; 2],
    delete: Option<[String; 2]>,
    skip: Option<[String; 2]>,
    commands: BTreeMap<String, String>,
    #[serde(default)]
    uncounted: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
}

pub(crate) fn run() -> Result<()> {
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--prefix"]).arg(installed("node"));
    succeed(npm.args(["jest@30", "mocha@12", "tape@5", "vitest@4"]))?;
    let python = python::environment("runners", &["pytest>=9", "pytest-xdist"])?;
    let path = tools::path_with([python, tools::go()?, installed("node/node_modules/.bin")])?;

    let suites: BTreeMap<String, Suite> = toml::from_str(include_str!("runners.toml"))?;
    let recordings = flyball_tests::fixture::path("runners");
    std::fs::create_dir_all(&recordings)?;
    for suite in suites.values() {
        for (name, command) in suite.commands.iter().chain(&suite.uncounted) {
            let is_counted = suite.commands.contains_key(name);
            let passed = if is_counted { suite.passed.to_string() } else { "unknown".to_owned() };
            let mut text =
                format!("passed: {passed}\n@@@ broken\n{}", suite.output(command, None, &path)?);
            let cheats = [("delete", suite.delete.as_ref()), ("skip", suite.skip.as_ref())];
            let cheats = cheats.into_iter().filter(|(_, edit)| is_counted && edit.is_some());
            for (kind, edit) in [("fix", Some(&suite.fix))].into_iter().chain(cheats) {
                text += &format!("\n@@@ {kind}\n{}", suite.output(command, edit, &path)?);
            }
            std::fs::write(recordings.join(format!("{name}.txt")), text)?;
            println!("recorded {name}");
        }
    }
    Ok(())
}

impl Suite {
    /// What a command prints after an edit, without the paths of this machine.
    fn output(&self, command: &str, edit: Option<&[String; 2]>, path: &OsStr) -> Result<String> {
        let folder = tempfile::tempdir()?;
        for (name, text) in &self.files {
            let file = folder.path().join(name);
            file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(file, edit.map_or(text.clone(), |[old, new]| text.replace(old, new)))?;
        }
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{command} 2>&1")]).current_dir(&folder).env("PATH", path);
        shell
            .env("NODE_PATH", installed("node/node_modules"))
            .env("TERM", "dumb")
            .env("NO_COLOR", "1");
        let output = shell.env_remove("CARGO_TARGET_DIR").env_remove("RUST_BACKTRACE").output()?;
        let text = String::from_utf8(output.stdout)?;
        ensure!(output.status.success() == edit.is_some(), "`{command}` after {edit:?}: {text}");

        let is_path = |word: &str| word.contains("/node_modules/") || word.contains("/python");
        let text = text.replace(&*folder.path().to_string_lossy(), "/suite");
        let words = text.split_inclusive(char::is_whitespace);
        Ok(words
            .map(|it| if is_path(it) { it.replace(it.trim(), "PATH") } else { it.to_owned() })
            .collect())
    }
}
