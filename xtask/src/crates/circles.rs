//! Finding top-level modules of a crate that use each other.
//!
//! It reads paths that start with `crate` or climb to the root by `super`, and follows the root's
//! re-exports. It does not see a method that one module adds to another's type.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

/// For each top-level module, the others that it uses.
type Uses<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// One circle among the modules in the folder `src`, such as `a -> b -> a`, if there is any.
pub(super) fn find(src: &Path) -> Result<Option<String>> {
    let (mut files, mut paths) = (Vec::new(), vec![src.to_owned()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            for entry in path.read_dir()? {
                paths.push(entry?.path());
            }
        } else if path.extension().is_some_and(|it| it == "rs") {
            files.push((path.strip_prefix(src)?.to_owned(), std::fs::read_to_string(&path)?));
        }
    }
    Ok(circle_in(&files))
}

fn circle_in(files: &[(PathBuf, String)]) -> Option<String> {
    let files: Vec<_> = files.iter().map(|(path, text)| (module_of(path), tokens(text))).collect();
    // The top-level module that each name at the crate's root comes from.
    let mut homes = BTreeMap::new();
    for (_, root) in files.iter().filter(|(module, _)| module.is_empty()) {
        for statement in root.split(|token| *token == ";") {
            let path = statement.iter().skip_while(|token| **token != "use").skip(1);
            let mut names = path.filter(|it| is_word(it) && !["crate", "self"].contains(it));
            if let Some(home) = names.next() {
                homes.extend(names.map(|name| (*name, *home)));
            }
        }
    }
    homes.extend(files.iter().filter_map(|(module, _)| module.first()).map(|top| (*top, *top)));

    let mut uses = Uses::new();
    for (module, code) in &files {
        let Some(top) = module.first() else { continue };
        let climb = ["super", ":", ":"].repeat(module.len());
        let after_root = (0..code.len()).filter_map(|at| {
            code[at..].strip_prefix(&["crate", ":", ":"]).or(code[at..].strip_prefix(&climb[..]))
        });
        let used = after_root.flat_map(first_names).filter_map(|name| homes.get(name));
        uses.entry(top).or_default().extend(used.filter(|used| *used != top));
    }
    let mut cleared = BTreeSet::new();
    uses.keys().find_map(|module| walk(&uses, module, &mut Vec::new(), &mut cleared))
}

/// The path of a file's module, which is empty for the crate's root.
fn module_of(file: &Path) -> Vec<&str> {
    let parts = file.iter().filter_map(|part| part.to_str());
    let parts = parts.filter(|part| !["lib.rs", "main.rs", "mod.rs"].contains(part));
    parts.map(|part| part.trim_end_matches(".rs")).collect()
}

/// The words and the marks of some code, without its comment lines, its unit tests, and the
/// re-exports that only give another module's items a public path.
fn tokens(text: &str) -> Vec<&str> {
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let mut tokens = Vec::new();
    let is_code = |line: &&str| !line.starts_with("//") && !line.starts_with("pub use crate::");
    for mut rest in lines.map(str::trim).filter(is_code) {
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let (token, after) = rest.split_at(word.max(first.len_utf8()));
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// The `a` of `a::b`, or the `a` and `d` of `{a::{b, c}, d}`.
fn first_names<'a>(path: &[&'a str]) -> Vec<&'a str> {
    let (mut names, mut depth, mut is_first) = (Vec::new(), 0, true);
    for &token in path {
        match token {
            "{" => depth += 1,
            "}" => depth -= 1,
            "," if depth == 1 => is_first = true,
            name if std::mem::take(&mut is_first) => names.push(name),
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    names
}

/// Searches depth first. `trail` led to `module`, and no circle can be reached from `cleared`.
fn walk<'a>(
    uses: &Uses<'a>,
    module: &'a str,
    trail: &mut Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Option<String> {
    if let Some(start) = trail.iter().position(|earlier| *earlier == module) {
        return Some(format!("{} -> {module}", trail[start..].join(" -> ")));
    }
    if cleared.contains(module) {
        return None;
    }
    trail.push(module);
    let circle =
        uses.get(module).into_iter().flatten().find_map(|it| walk(uses, it, trail, cleared));
    trail.pop();
    cleared.insert(module);
    circle
}

#[test]
fn a_circle_is_found_however_its_last_step_is_written() {
    let check = |path: &str, code: &str| {
        let files = [
            ("lib.rs", "mod a; mod b; mod c;\npub use a::{\n    A,\n    Other,\n};"),
            ("a.rs", "use crate::b::B;"),
            ("b/mod.rs", "use crate::c::C;"),
            (path, code),
        ];
        circle_in(&files.map(|(path, code)| (path.into(), code.to_owned())))
    };
    for (path, code) in [
        ("c.rs", "use crate::a::A;"),
        ("c.rs", "use crate::{\n    c::{X, Y},\n    Other,\n};"),
        ("c.rs", "fn f() { crate::A::new(); }"),
        ("c/mod.rs", "use super::A;"),
        ("c/inner.rs", "use super::super::a;"),
    ] {
        assert_eq!(check(path, code).as_deref(), Some("a -> b -> c -> a"), "{code}");
    }
    for (path, code) in [
        ("c.rs", "/// See [`A`](crate::A)."),
        ("c.rs", "use crate::{c::{X, A}};"),
        ("c.rs", "#[cfg(test)]\nmod tests {\n    use crate::A;\n}"),
        ("c/inner.rs", "use super::a;"),
    ] {
        assert_eq!(check(path, code), None, "{code}");
    }
}
