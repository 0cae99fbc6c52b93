//! What in a repository suggests that a task will not do what its author means.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, read_to_string};
use std::path::PathBuf;

use flyball_meter::Meter;

use super::order::Order;
use super::protect;
use crate::Result;
use crate::git::{Repository, is_lfs_pointer};
use crate::sandbox::why_network_is_open;

const MAX_SEARCHED_BYTES: u64 = 1 << 20;

impl Repository {
    /// Names each protected pattern that matches no file, each submodule that is not checked out, and
    /// a file under Git LFS whose content was not fetched. It also says how a metered agent could get round
    /// the meter, and if the model has no shell or one that is not isolated.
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
        Ok(doubts.into_iter().chain(self.gaps_in_meter(order)).chain(about_shell(order)).collect())
    }

    fn gaps_in_meter(&self, order: &Order) -> Vec<String> {
        let (rules, meter) =
            (&order.frame.rules, Meter::new(|name| self.environment.get(name).map(str::to_owned)));
        let Some(meter) = meter.ok().filter(|_| order.has_metered_agent()) else {
            return Vec::new();
        };
        let open = why_network_is_open(rules.confinement.as_ref()).map(|why| {
            format!("the meter is not the agent's only way out, as {why}: what it spends with a key or a login that it finds is not counted")
        });
        let holds_key = |file: &&PathBuf| {
            let text = File::open(self.root().join(file))
                .and_then(|it| read_to_string(it.take(MAX_SEARCHED_BYTES)));
            text.is_ok_and(|text| meter.is_secret("", &text))
        };
        let copied = rules.copy.iter().filter(holds_key);
        let copied = copied.map(|file| {
            format!("{} holds your key, and is copied to where the agent works", file.display())
        });
        let is_key = |name: &&String| {
            self.environment.get(name).is_some_and(|value| meter.is_secret(name, value))
        };
        let passed = rules.pass_env.iter().filter(is_key).map(|name| {
            format!("`pass_env` gives {name} to setup and the checks, which run the agent's code")
        });
        open.into_iter().chain(copied).chain(passed).collect()
    }
}

fn about_shell(order: &Order) -> Option<String> {
    let note = match (order.has_shell()?, order.frame.rules.shell) {
        _ if order.confined().is_isolated() => return None,
        (true, _) => "the model has a shell that is not isolated, and can read all that you can",
        (false, Some(_)) => return None,
        (false, None) => {
            "the model has no shell, as its commands are not isolated; install bubblewrap and leave \
             [confine] on, or to take the risk, set `shell = true`"
        }
    };
    Some(note.to_owned())
}
