//! Telling tests from source by their paths.

const TEST_WORDS: &[&str] = &["test", "tests", "conftest"];
/// Any task may have to change these, so only a case counts them as tests.
const DATA_WORDS: &[&str] = &["testdata", "unittest", "unittests"];
/// The word `spec` alone also names what a program is to do.
const SPEC_MARKS: &[&str] = &["/spec/", "/specs/", ".spec.", "_spec."];
/// Files that say what a check does, if it names their tool.
const RECIPES: &[(&str, &[&str])] = &[
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile"]),
    ("npm", &["package.json"]),
    ("pnpm", &["package.json"]),
    ("yarn", &["package.json"]),
    ("pytest", &["pytest.ini"]),
    ("tox", &["tox.ini"]),
];
/// These mark only a file that a check names, as any other may be the very code to mend.
const SCRIPT_WORDS: &[&str] = &["check", "checks", "ci", "verify"];

const INTERPRETERS: &[&str] = &["sh", "bash", "zsh", "python", "python3", "node", "ruby", "perl"];

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn is_recipe(path: &str, command: &str) -> bool {
    let names = |tool| command.split_whitespace().any(|word| file_name(word) == tool);
    RECIPES.iter().any(|(tool, files)| files.contains(&file_name(path)) && names(*tool))
}

/// Whether a file is a test, or data for one.
pub(crate) fn is_test_or_data(path: &str) -> bool {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    is_test(path) || has_word(folders, DATA_WORDS) || path.ends_with(".snap")
}

fn is_test(path: &str) -> bool {
    has_word(path, TEST_WORDS) || SPEC_MARKS.iter().any(|mark| format!("/{path}").contains(mark))
}

/// Whether a file is a test, or says what one of these checks does.
pub(crate) fn judges(path: &str, checks: &[&str]) -> bool {
    is_test(path)
        || checks.iter().any(|command| is_recipe(path, command))
        || (is_script_word(path) && checks.iter().any(|it| it.contains(path)))
}

/// Whether one of these checks runs a file, by its path or through an interpreter.
pub(crate) fn runs_as_script(path: &str, checks: &[&str]) -> bool {
    let commands = checks.iter().flat_map(|check| check.split([';', '&', '|', '(', '\n']));
    let is_prefix = |word: &&str| {
        word.starts_with('-') || word.contains('=') || INTERPRETERS.contains(&file_name(word))
    };
    let mut scripts =
        commands.filter_map(|command| command.split_whitespace().find(|word| !is_prefix(word)));
    scripts.any(|script| script.trim_matches(['"', '\'']).trim_start_matches("./") == path)
}

pub(crate) fn is_script_word(word: &str) -> bool {
    has_word(word, SCRIPT_WORDS)
}

/// A word ends at a mark, or where camel case starts another.
fn has_word(path: &str, words: &[&str]) -> bool {
    let parts = path.split(['/', '.', '_', '-']).map(str::as_bytes);
    let mut found = parts
        .flat_map(|part| part.chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase()));
    found.any(|word| words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(word)))
}

#[test]
fn tests_are_known_by_their_paths() {
    let is_test = |path: &&str| judges(path, &["sh ci.sh", "make test"]);
    let tests = [
        "tests/a.rs",
        "a_test.go",
        "src/AnswerTest.java",
        "App.Tests/A.cs",
        "conftest.py",
        "spec/a.rb",
        "src/a.spec.ts",
        "src/__tests__/a.js",
        "ci.sh",
        "Makefile",
    ];
    let others = [
        "src/spec.rs",
        "src/latest.rs",
        "Contest.java",
        "inspect/a.py",
        "src/check.rs",
        "package.json",
    ];
    assert_eq!(tests.into_iter().chain(others).filter(is_test).collect::<Vec<_>>(), tests);
    let data = ["unittests/a.c", "parser/testdata/a.txt", "src/snapshots/a.snap"];
    assert!(data.iter().all(|path| is_test_or_data(path) && !is_test(path)));
}
