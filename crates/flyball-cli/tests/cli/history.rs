//! A repository with a history of small features, and scripted workers for its cases.

use crate::sandbox::Sandbox;

/// Each test passes if the feature of its name exists.
pub(crate) const CHECK: &str = "for test in tests/*.sh; do sh $test || exit 1; done";

impl Sandbox {
    /// Commit `N` adds the file `src/N` and its test, with the message `Add feature N`.
    pub(crate) fn with_features(count: u32) -> Self {
        let sandbox = Self::new(&[("tests/0.sh", "true\n")]);
        for number in 1..=count {
            sandbox.write(&format!("src/{number}"), &format!("the answer to {number}\n"));
            sandbox.write(&format!("tests/{number}.sh"), &format!("test -f src/{number}\n"));
            sandbox.commit_as(&format!("Add feature {number}"));
        }
        sandbox
    }

    pub(crate) fn with_cases(count: u32) -> Self {
        let sandbox = Self::with_features(count);
        assert_eq!(
            sandbox.find("--repeats 2").exits(0).json().as_array().unwrap().len(),
            count as usize
        );
        sandbox
    }

    pub(crate) fn commit_as(&self, message: &str) {
        self.git("add --all");
        self.shell(&format!(
            "git -c user.name=Test -c user.email=test@localhost commit -qm '{message}'"
        ));
    }

    pub(crate) fn find(&self, flags: &str) -> crate::sandbox::Ran {
        self.flyball_with(format!("cases find --json {flags}").trim_end(), &["--check", CHECK])
    }

    /// A command that costs `usd` an attempt, and adds the feature if a shell condition holds. The condition
    /// can use `$n`, the feature's number, and `$input`, all that the worker was told.
    pub(crate) fn scripted_worker(&self, name: &str, usd: &str, condition: &str) -> String {
        let (script, log) = (self.path(name), self.path("paid"));
        let text = format!(
            r#"input=$(cat); n=$(echo "$input" | sed -n '1s/.* //p')
            echo {name} $n >> {}
            echo "{{\"usd\": {usd}}}" > "$FLYBALL_USAGE"
            if {condition}; then mkdir -p src; touch src/$n; fi"#,
            log.display()
        );
        std::fs::write(&script, text).unwrap();
        format!("sh {}", script.display())
    }
}
