//! The check `git hook run NAME`, which runs one of the user's own commit hooks.
//!
//! A hook expects a commit in the making. So the work is staged on top of the run's base while it runs.

use crate::Result;
use crate::checkout::{Checkout, Ran, Rights};

const SCRIPT: &str = r#"test -x "$FLYBALL_HOOK" || { echo "your clone has no such hook"; exit 127; }
cd "$(git rev-parse --show-toplevel)" && head=$(git rev-parse HEAD) || exit
git log -1 --format=%B > .git/COMMIT_EDITMSG && git add --all || exit
git update-ref --no-deref HEAD "$FLYBALL_BASE" || exit
case $FLYBALL_HOOK in *-msg) set -- .git/COMMIT_EDITMSG;; esac
git -c core.hooksPath="${FLYBALL_HOOK%/*}" hook run "${FLYBALL_HOOK##*/}" -- "$@"
status=$?
git update-ref --no-deref HEAD "$head"
exit $status"#;

/// The name of the hook that a check runs, if it is such a check.
pub(crate) fn hook_in(command: &str) -> Option<&str> {
    let ["git", "hook", "run", name] = command.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    // A path would make any folder readable.
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-').then_some(name)
}

impl Checkout<'_> {
    /// Runs a check once, whether it is a hook or any other command.
    pub(super) async fn run_hook_or_command(&self, command: &str) -> Result<Ran> {
        let Some(name) = hook_in(command) else { return self.run(command, Rights::Check).await };
        let hook = self.pool.repository.hooks().await?.join(name);
        let variables =
            [("FLYBALL_HOOK", hook.clone().into()), ("FLYBALL_BASE", self.pool.base.into())];
        self.run_with(SCRIPT, Rights::Hook(&hook), "", &variables).await
    }
}
