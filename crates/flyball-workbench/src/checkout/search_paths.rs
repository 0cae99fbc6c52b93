//! Turning the paths on which tools look for code from the user's clone to the checkout.

use std::ffi::OsString;

use super::rights::Rights;
use super::tree::Checkout;

/// The variables in which languages look for code.
const SEARCH_PATHS: &[&str] =
    &["CLASSPATH", "GOWORK", "MYPYPATH", "NODE_PATH", "PERL5LIB", "PYTHONPATH", "RUBYLIB"];

impl Checkout<'_> {
    /// The search paths for a command, with the checkout in place of the user's files.
    pub(crate) fn search_paths(
        &self,
        script: &str,
        rights: Rights<'_>,
    ) -> Vec<(&'static str, OsString)> {
        let environment = &self.pool.repository.environment;
        // The user's folder stays behind its twin, since it may also hold tools that are ignored.
        let programs =
            environment.paths("PATH").flat_map(|it| self.twin_of(&it).into_iter().chain([it]));
        let mut lists = vec![("PATH", programs.collect::<Vec<_>>())];
        for &name in SEARCH_PATHS {
            let is_passed = self.pool.rules.pass_env.iter().any(|passed| passed == name);
            let kept = environment.paths(name).filter_map(|path| {
                let is_relative = path.is_relative() && !path.as_os_str().is_empty();
                self.twin_of(&path).or((is_passed || is_relative).then_some(path))
            });
            let mut paths: Vec<_> = kept.collect();
            // An installer that found the project on this path would take it for installed.
            if name == "PYTHONPATH" && !matches!(rights, Rights::Setup) {
                paths.extend(self.python_sources(script));
            }
            lists.push((name, paths));
        }
        let lists = lists.into_iter().filter(|(_, paths)| !paths.is_empty());
        lists.filter_map(|(name, paths)| Some((name, std::env::join_paths(paths).ok()?))).collect()
    }
}
