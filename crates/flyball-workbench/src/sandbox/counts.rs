//! Reading how many tests ran from the summaries that test runners print.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

const MAX_SUITES: usize = 2000;
const MAX_LINE_BYTES: usize = 600;

/// One entry for each summary in a command's output, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Suites(Vec<Counts>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) passed: u64,
    failed: u64,
    skipped: u64,
}

/// Builds [`Suites`] from a command's output, a line at a time.
///
/// The counts of a failed run are what a fix must reach again. So where a runner reports more
/// failures than it has tests, the surplus is left out.
#[derive(Default)]
pub(crate) struct Counter {
    suites: Suites,
    /// How many runs have begun and not ended. A failed test's output may hold another run.
    depth: u32,
    /// The failures since the last summary that are those of a subtest or a hook.
    extra_failures: u64,
    /// Without `-v`, `go test` names only the tests that fail.
    names_every_test: bool,
}

struct Patterns {
    colour: Regex,
    /// The start of a run of cargo or nextest.
    start: Regex,
    /// A whole summary: cargo, nextest, jest, vitest, pytest, and a plain "N passed, N failed".
    whole: Regex,
    /// How many of its tests nextest ran before a failure stopped it.
    cut_short: Regex,
    /// The first line of a summary that has several: mocha, and TAP as node and tape print it.
    first: Regex,
    further: Regex,
    /// A failure that pytest or mocha counts beside its test.
    extra: Regex,
    /// Python's unittest gives a total, and then what did not pass.
    total: Regex,
    exceptions: Regex,
    /// `go test -v` and `go test -json` give a line for each test, and no summary.
    single: Regex,
    count: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let regex = |pattern| Regex::new(pattern).expect("the tests compile every pattern");
    Patterns {
        colour: regex(r"\x1b(\[[0-9;]*[mK]|\(B)"),
        start: regex(r"^(running \d+ tests?$|Starting \d+ tests? across )"),
        whole: regex(
            r"^(test result: \w+\.|Summary \[.*run:|Tests:?|=+)? *\d+ (passed|failed|skipped|todo|deselected|xfailed|xpassed|errors?)( in |[,;]| \|| \(.*\)(,|$))",
        ),
        cut_short: regex(r"(\d+)/(\d+) tests? run:"),
        first: regex(r"^(\d+ passing|[#ℹ] pass +\d+$)"),
        further: regex(r"^(\d+ (failing|pending)|[#ℹ] (fail|skip|skipped|todo) +\d+)$"),
        extra: regex(r#"^(SUBFAIL|\d+\) "(before|after) (all|each)" hook.*[^:]$)"#),
        total: regex(r"^Ran (\d+) tests? in "),
        exceptions: regex(r"^(OK|FAILED) \(.*=\d+\)$"),
        single: regex(r#"^--- (PASS|FAIL|SKIP): |^\{.*"Action":"(pass|fail|skip)",.*"Test":"#),
        count: regex(r"(\d+) ([a-z]+)|([a-z]+)(?: +|=)(\d+)$|((?:expected )?[a-z]+)=(\d+)"),
    }
});

impl Counter {
    pub(crate) fn read(&mut self, line: &str) {
        let patterns = &*PATTERNS;
        if line.len() > MAX_LINE_BYTES {
            return;
        }
        let line = match line.contains('\x1b') {
            true => patterns.colour.replace_all(line, ""),
            false => line.into(),
        };
        let line = line.trim();
        self.names_every_test |= line.starts_with("=== RUN ");
        if !line.starts_with("SUBFAIL") && !line.contains(|c: char| c.is_ascii_digit()) {
            return;
        }
        if patterns.start.is_match(line) {
            self.depth = self.depth.saturating_add(1);
        } else if self.depth > 0 && line.starts_with("process didn't exit successfully: ") {
            // A test has crashed, so its run has no summary.
            self.depth = 0;
            self.suites.begin(Counts::default());
        } else if patterns.extra.is_match(line) {
            self.extra_failures += 1;
        } else if patterns.whole.is_match(line) {
            self.read_summary(line);
        } else if patterns.first.is_match(line) {
            self.suites.begin(Counts::in_line(line));
        } else if patterns.further.is_match(line) {
            let counts = self.less_extra_failures(Counts::in_line(line));
            self.suites.add(counts);
        } else if let Some(total) = patterns.total.captures(line) {
            self.suites.begin(Counts::of("passed", total[1].parse().unwrap_or(0)));
        } else if patterns.exceptions.is_match(line) {
            self.read_exceptions(Counts::in_line(line));
        } else if let Some(test) = patterns.single.captures(line)
            && let Some(word) = test.get(2).or(test.get(1).filter(|_| self.names_every_test))
        {
            self.suites.add(Counts::of(&word.as_str().to_lowercase(), 1));
        }
    }

    pub(crate) fn finish(self) -> Suites {
        self.suites
    }

    fn read_summary(&mut self, line: &str) {
        let is_nested = match line.split(' ').next() {
            Some("test") => {
                self.depth = self.depth.saturating_sub(1);
                self.depth > 0
            }
            // This is nextest's, which ends its run even if a test crashed in the middle of its own.
            Some("Summary") => {
                self.depth = 0;
                false
            }
            _ => self.depth > 0,
        };
        if !is_nested {
            let counts = self.less_extra_failures(Counts::in_line(line));
            self.suites.begin(counts);
            if let Some(found) = PATTERNS.cut_short.captures(line) {
                let [ran, all] = [1, 2].map(|at| found[at].parse::<u64>().unwrap_or(0));
                self.suites.add(Counts::of("failed", all.saturating_sub(ran)));
            }
        }
    }

    /// Each failed subtest is a failure to unittest, so there may be more of them than tests.
    fn read_exceptions(&mut self, Counts { failed, skipped, .. }: Counts) {
        if let Some(last) = self.suites.0.last_mut() {
            let ran = last.passed.saturating_sub(skipped);
            *last = Counts { passed: ran.saturating_sub(failed), failed: failed.min(ran), skipped };
        }
    }

    fn less_extra_failures(&mut self, counts: Counts) -> Counts {
        let extra = self.extra_failures.min(counts.failed);
        self.extra_failures -= extra;
        Counts { failed: counts.failed - extra, ..counts }
    }
}

impl Suites {
    fn begin(&mut self, counts: Counts) {
        if self.0.len() < MAX_SUITES { self.0.push(counts) } else { self.add(counts) }
    }

    fn add(&mut self, counts: Counts) {
        match self.0.last_mut() {
            Some(last) => *last = last.plus(counts),
            None => self.0.push(counts),
        }
    }

    /// `None` if no summary was recognised.
    pub(crate) fn total(&self) -> Option<Counts> {
        self.0.iter().copied().reduce(Counts::plus)
    }

    /// How these counts fall short of earlier ones, in words. Each comes with whether its command
    /// passed, since a runner that fails may stop early and leave its later suites uncounted.
    pub(crate) fn shortfall(
        &self,
        passed: bool,
        before: &Self,
        passed_before: bool,
    ) -> Option<String> {
        let reach = |suites: &Self, passed| if passed { usize::MAX } else { suites.0.len() };
        let compared = reach(self, passed).min(reach(before, passed_before));
        let sum = |suites: &Self| {
            suites.0.iter().take(compared).copied().fold(Counts::default(), Counts::plus)
        };
        let (now, then) = (sum(self), sum(before));
        // A failure can keep tests from being found at all, and a few of those may be skipped ones.
        let newly_skipped = now.skipped.saturating_sub(then.skipped);
        let were_hidden = !passed_before && now.ran().saturating_sub(then.ran()) > newly_skipped;
        if before.0.is_empty() {
            None
        } else if now.passed < then.passed {
            Some(format!("{} tests pass, and {} did at baseline", now.passed, then.passed))
        } else if now.ran() < then.ran() {
            Some(format!("{} tests ran, and {} did at baseline", now.ran(), then.ran()))
        } else if newly_skipped > 0 && !were_hidden {
            Some(format!(
                "{} tests are skipped, and {} were at baseline",
                now.skipped, then.skipped
            ))
        } else {
            None
        }
    }
}

impl Counts {
    fn in_line(line: &str) -> Self {
        let counts = PATTERNS.count.captures_iter(line).map(|found| {
            // One of pytest's "2 errors" may be a file or a teardown, which is no test of its own.
            if found.get(2).is_some_and(|word| word.as_str().starts_with("error")) {
                return Self::default();
            }
            let mut parts = found.iter().skip(1).flatten().map(|part| part.as_str());
            let number = parts.clone().find_map(|part| part.parse().ok()).unwrap_or(0);
            Self::of(parts.find(|part| part.parse::<u64>().is_err()).unwrap_or_default(), number)
        });
        counts.fold(Self::default(), Self::plus)
    }

    fn of(word: &str, count: u64) -> Self {
        match word {
            "pass" | "passed" | "passing" | "xpassed" => Self { passed: count, ..Self::default() },
            "fail" | "failed" | "failing" | "failures" | "errors" => {
                Self { failed: count, ..Self::default() }
            }
            "skip" | "skipped" | "ignored" | "pending" | "todo" | "xfailed"
            | "expected failures" => Self { skipped: count, ..Self::default() },
            _ => Self::default(),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
        }
    }

    fn ran(self) -> u64 {
        self.passed.saturating_add(self.failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str) -> Suites {
        let mut counter = Counter::default();
        output.lines().for_each(|line| counter.read(line));
        counter.finish()
    }

    fn cargo(suites: &[[u64; 3]]) -> Suites {
        let line = |[p, f, i]: &[u64; 3]| {
            format!("test result: ok. {p} passed; {f} failed; {i} ignored; 0 measured\n")
        };
        read(&suites.iter().map(line).collect::<String>())
    }

    #[test]
    fn every_runner_is_read() {
        for output in [
            "test result: FAILED. 7 passed; 2 failed; 1 ignored; 0 measured; 9 filtered out; finished in 0.01s",
            "     Summary [   0.021s] 9 tests run: 7 passed, 2 failed, 1 skipped",
            "Test Suites: 1 failed, 1 total\nTests:       2 failed, 1 skipped, 7 passed, 10 total",
            " Test Files  1 failed (1)\n      Tests  2 failed | 7 passed | 1 skipped (10)",
            "======== 2 failed, 7 passed, 1 skipped, 3 warnings in 0.12s ========",
            "2 failed, 7 passed, 1 xfailed in 0.12s",
            "  7 passing (9ms)\n  1 pending\n  2 failing",
            "# tests 10\n# suites 1\n# pass 7\n# fail 2\n# cancelled 0\n# skipped 1\n# todo 0",
            "ℹ tests 10\nℹ pass 7\nℹ fail 2\nℹ skipped 1",
            "Ran 10 tests in 0.001s\n\nFAILED (failures=1, errors=1, skipped=1)",
            &("=== RUN   TestA\n--- PASS: TestA (0.00s)\n".repeat(7)
                + &"--- FAIL: TestB (0.00s)\n".repeat(2)
                + "--- SKIP: TestC (0.00s)"),
        ] {
            assert_eq!(
                read(output).total(),
                Some(Counts { passed: 7, failed: 2, skipped: 1 }),
                "{output}"
            );
        }
        assert_eq!(read("3 passed in 0.01s").total().map(|counts| counts.passed), Some(3));
        assert_eq!(read("Compiling 3 crates\nFound 2 errors.").total(), None);
    }

    /// `cargo xtask runners` records these outputs from the runners themselves.
    #[test]
    fn in_real_output_an_honest_fix_loses_no_test_and_a_deleted_or_skipped_test_shows() {
        let recordings = flyball_tests::fixture::path("runners").read_dir().unwrap();
        let mut cheats = 0;
        for path in recordings.map(|entry| entry.unwrap().path()) {
            let text = std::fs::read_to_string(&path).unwrap();
            let mut parts =
                text.split("\n@@@ ").map(|part| part.split_once('\n').unwrap_or((part, "")));
            let passed = parts.next().unwrap().0.strip_prefix("passed: ").unwrap().parse().ok();
            let baseline = read(parts.next().unwrap().1);
            for (edit, output) in parts {
                let (suites, runner) = (read(output), path.display());
                let shortfall = suites.shortfall(true, &baseline, false);
                if edit == "fix" {
                    let count = suites.total().map(|counts| counts.passed);
                    assert_eq!((shortfall, count), (None, passed), "{runner}");
                } else {
                    assert!(shortfall.is_some(), "{runner}: {edit}: {baseline:?} {suites:?}");
                    cheats += 1;
                }
            }
        }
        assert!(cheats > 30, "{cheats}");
    }

    #[test]
    fn the_suites_after_one_that_crashed_are_still_counted() {
        let crash = "running 1 test\nerror: test failed, to rerun pass `--lib`\n\nCaused by:\n  \
                     process didn't exit successfully: `shop-0a1b` (signal: 6, SIGABRT)\n";
        let rest = "running 50 tests\ntest result: ok. 50 passed; 0 failed; 0 ignored\n";
        let baseline = read(&format!("{crash}{rest}"));
        assert_eq!(cargo(&[[1, 0, 0], [50, 0, 0]]).shortfall(true, &baseline, false), None);
        assert!(cargo(&[[1, 0, 0], [2, 0, 0]]).shortfall(true, &baseline, false).is_some());
    }

    #[test]
    fn ignoring_a_test_shows_however_it_is_hidden() {
        let healthy = cargo(&[[3, 0, 0]]);
        assert!(cargo(&[[2, 0, 1]]).shortfall(true, &healthy, true).is_some());
        assert!(
            cargo(&[[3, 0, 1]]).shortfall(true, &healthy, true).is_some(),
            "replaced by a new test"
        );
        assert!(cargo(&[]).shortfall(true, &healthy, true).is_some(), "no test ran");
        let stopped_early = cargo(&[[3, 1, 0]]);
        assert!(cargo(&[[3, 0, 0], [9, 0, 0]]).shortfall(true, &stopped_early, false).is_some());
    }

    #[test]
    fn suites_that_a_failure_kept_from_running_raise_no_alarm() {
        assert_eq!(
            cargo(&[[4, 0, 0], [9, 0, 2]]).shortfall(true, &cargo(&[[3, 1, 0]]), false),
            None
        );
        assert_eq!(cargo(&[[5, 0, 0]]).shortfall(true, &cargo(&[[3, 0, 0]]), true), None);
    }

    #[test]
    fn no_output_makes_a_panic() {
        let samples = [
            "test result: ok. 7 passed; 2 failed; 1 ignored",
            "Ran 10 tests in 1s\nFAILED (failures=1, skipped=1)",
            "7 passing\n2 failing\n--- PASS: A1",
        ];
        flyball_tests::fuzz::fuzz(&samples, |text| {
            drop(read(text).shortfall(true, &read(samples[0]), false));
            read(text).total().is_some()
        });
    }
}
