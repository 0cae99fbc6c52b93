//! What in a repository suggests that a task will not do what its author means.

use std::collections::HashSet;

use super::order::Order;
use super::protect;
use crate::Result;
use crate::git::{Repository, is_lfs_pointer};

impl Repository {
    /// Names each protected pattern that matches no file, each submodule that is not checked out, and
    /// a file under Git LFS whose content was not fetched.
    #[doc(hidden)]
    pub async fn doubts_about(&self, order: &Order) -> Result<Vec<String>> {
        let (patterns, mut doubts) = (&order.frame.rules.protect, Vec::new());
        let (matcher, mut matched) = (protect::matcher(patterns)?, HashSet::new());
        let listing = self.git(&["ls-tree", "-r", "-z", order.base()]).text().await?;
        for (about, path) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
            matched
                .extend(matcher.matches(path).iter().map(|glob| glob / protect::GLOBS_A_PATTERN));
            if about.starts_with("160000 ") && !self.root().join(path).join(".git").exists() {
                doubts.push(format!(
                    "the submodule {path} is not checked out; if the checks need it, run `git submodule update --init`"
                ));
            }
        }
        let large = self.git(&["ls-files", "-z", "--", ":(attr:filter=lfs)"]).paths().await?;
        if let Some(path) = large.iter().find(|path| is_lfs_pointer(&self.root().join(path))) {
            doubts.push(format!(
                "{} is only a Git LFS pointer in your clone; if the work needs its content, run `git lfs install` and `git lfs pull`",
                path.display()
            ));
        }
        let idle = patterns.iter().enumerate().filter(|(index, _)| !matched.contains(index));
        doubts.extend(
            idle.map(|(_, it)| format!("the protected pattern `{it}` matches no committed file")),
        );
        Ok(doubts)
    }
}
