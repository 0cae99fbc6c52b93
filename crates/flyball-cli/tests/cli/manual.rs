//! The manual's `console` blocks are run, and must print what they show.
//!
//! Each page's commands run in order, in one shell that starts in an empty folder. A block shows a command's
//! standard output, or if that is empty, its standard error. Two comments prepare a page:
//!
//! - `<!-- file: NAME -->` saves the next fenced block as a file, in the current folder;
//! - `<!-- setup: COMMAND -->` runs a command that the reader need not see. `new_repository` makes and enters one.
//!
//! `cargo xtask manual` writes today's output into the pages. `FLYBALL_PAGES=WORD` takes only pages with that in their path.

use std::fmt::Write;
use std::fs::{self, read_to_string};
use std::path::Path;

use regex_lite::Regex;

use crate::sandbox::{Ran, Sandbox, first_on_path};

const PRELUDE: &str = r#"
export GIT_AUTHOR_NAME=You GIT_AUTHOR_EMAIL=you@localhost GIT_COMMITTER_NAME=You GIT_COMMITTER_EMAIL=you@localhost
new_repository() { git init -q -b main project && cd project && echo A project > README && git add -A && git commit -qm Start; }
for key in $(env | grep -Eo '^[A-Z_]+(_API_KEY|_AUTH_TOKEN|_BASE_URL|_API_BASE)'); do unset $key; done
export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup} HOME=$PWD
export ANTHROPIC_BASE_URL=http://127.0.0.1:9 OPENAI_BASE_URL=http://127.0.0.1:9/v1
"#;

/// What differs from one run to the next: ids of commits, dates, times and the widths of columns.
const VARYING: &str = r"\b[0-9a-f]{7,64}\b|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|[\d.]+ ?(ms|s)\b|((\d+|a) days?( old| ago)?|today|yesterday)|\s+";

/// The page, with the output that its commands give today.
fn with_fresh_output(page: &str) -> String {
    let (sandbox, mut script, mut parts) =
        (Sandbox::new(&[]), PRELUDE.to_owned(), vec![String::new()]);
    let mut lines = page.lines().peekable();
    let (mut is_in_console, comment) = (false, |line: &str, kind| {
        Some(line.strip_prefix("<!-- ")?.strip_prefix(kind)?.strip_suffix(" -->")?.to_owned())
    });
    while let Some(line) = lines.next() {
        let (number, mut shown) = (parts.len(), format!("{line}\n"));
        if let Some(name) = comment(line, "file: ") {
            let block: Vec<_> = lines
                .clone()
                .skip_while(|it| !it.starts_with("```"))
                .skip(1)
                .take_while(|it| *it != "```")
                .collect();
            let _ =
                writeln!(script, "cat > {name} <<'END_OF_FILE'\n{}\nEND_OF_FILE", block.join("\n"));
        } else if let Some(command) = comment(line, "setup: ") {
            let _ = writeln!(script, "{{ {command}; }} >&2 || exit");
        } else if is_in_console && line.starts_with("$ ") {
            while let Some(more) = lines.next_if(|_| shown.ends_with("\\\n")) {
                shown += &format!("{more}\n");
            }
            let command = &shown[2..];
            let _ = writeln!(script, "{{ {command}}} > $OUT/{number}.out 2> $OUT/{number}.err");
            while lines.next_if(|it| !it.starts_with("$ ") && *it != "```").is_some() {}
            parts[number - 1] += &shown;
            parts.push(String::new());
            continue;
        }
        is_in_console = line == "```console" || (is_in_console && line != "```");
        parts[number - 1] += &shown;
    }
    script += "exit 0";
    let (home, program) = (sandbox.path("home"), Path::new(env!("CARGO_BIN_EXE_flyball")));
    fs::create_dir(&home).unwrap();
    let mut shell = sandbox.isolated("sh");
    shell.args(["-c", &script]).current_dir(&home).env("OUT", sandbox.path("")).env("USER", "you");
    Ran::from(shell.env("PATH", first_on_path(program.parent().unwrap())).output().unwrap())
        .exits(0);

    let printed = |number: usize| {
        let streams = ["out", "err"]
            .map(|it| read_to_string(sandbox.path(&format!("{number}.{it}"))).unwrap_or_default());
        let text = streams.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        text.replace(home.to_str().unwrap(), "~")
            .trim_end()
            .lines()
            .map(|it| format!("{it}\n"))
            .collect::<String>()
    };
    parts.into_iter().zip(1..).map(|(part, number)| part + &printed(number)).collect()
}

#[test]
#[ignore = "needs clippy, rustfmt and curl: cargo xtask services manual"]
fn every_command_prints_what_the_manual_shows() {
    let (wanted, varying) =
        (std::env::var("FLYBALL_PAGES").unwrap_or_default(), Regex::new(VARYING).unwrap());
    let steady = |text: &str| {
        Vec::from_iter(text.lines().map(|it| varying.replace_all(it, "").into_owned()))
    };
    let check = |path: &Path, page: &str| {
        let fresh = with_fresh_output(page);
        if std::env::var_os("FLYBALL_UPDATE_MANUAL").is_some() {
            return fs::write(path, fresh).unwrap();
        }
        let shown = steady(page);
        let first = steady(&fresh).into_iter().zip(&shown).position(|(now, then)| now != *then);
        let now =
            first.map(|line| fresh.lines().skip(line).take(12).collect::<Vec<_>>().join("\n"));
        assert_eq!(
            first.map(|line| line + 1),
            None,
            "{} is outdated; it is now:\n{}",
            path.display(),
            now.unwrap_or_default()
        );
    };
    let pages = flyball_tests::manual_pages()
        .into_iter()
        .map(|path| (read_to_string(&path).unwrap(), path));
    let pages: Vec<_> = pages
        .filter(|(page, path)| {
            page.contains("```console") && path.to_string_lossy().contains(&wanted)
        })
        .collect();
    assert!(!pages.is_empty(), "no page has commands");
    std::thread::scope(|threads| {
        for (page, path) in &pages {
            threads.spawn(|| check(path, page));
        }
    });
}
