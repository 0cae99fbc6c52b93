//! What each kind of command may see, write and reach.

use std::path::Path;

use flyball_meter::Meter;
use flyball_support::bubblewrap::View;
use flyball_support::confine::Allowance;
use flyball_support::network::Network;

use super::tree::Checkout;
use crate::Result;
use crate::agent::Agent;
use crate::error::At;

/// What a command is, which decides what it may do in a run that is confined.
#[derive(Clone, Copy)]
pub(crate) enum Rights<'a> {
    /// The user's own worker, which is never confined.
    User,
    Check,
    /// A check that is one of the user's git hooks, at this path.
    Hook(&'a Path),
    Setup,
    /// A command that the built-in implementer has written.
    Shell,
    Agent(&'a Agent, Option<&'a BehindMeter<'a>>),
}

/// What is special about an agent whose requests go through the meter.
pub(crate) struct BehindMeter<'a> {
    pub(crate) meter: &'a Meter,
    /// Its private folder for settings and conversations.
    pub(crate) home: &'a Path,
    /// One in which it has only the gateway. Without this it has the machine's.
    pub(crate) network: Option<Network>,
}

impl<'a> Rights<'a> {
    pub(super) fn behind_meter(self) -> Option<&'a BehindMeter<'a>> {
        let Self::Agent(_, behind) = self else { return None };
        behind
    }

    pub(super) fn own_network(self) -> Option<&'a Network> {
        self.behind_meter()?.network.as_ref()
    }
}

impl Checkout<'_> {
    /// Whether a command may fill the package caches, and is told where the registries are.
    pub(super) fn fetches_packages(&self, rights: Rights<'_>) -> bool {
        match rights {
            Rights::Setup => true,
            Rights::Shell => self.pool.confinement.is_none_or(|it| it.has_network),
            Rights::User | Rights::Check | Rights::Hook(_) | Rights::Agent(..) => false,
        }
    }

    /// What a command may write and reach, and what it sees if it is isolated. `None` if it has all of the
    /// user's rights.
    pub(super) fn limits(&self, rights: Rights<'_>) -> Result<Option<(Allowance, View)>> {
        // Only bubblewrap needs the view, which takes some time to work out.
        let view = || self.pool.bubblewrap.map(|_| self.view(rights)).unwrap_or_default();
        let mut limits = self.allowance(rights).map(|allowance| (allowance, view()));
        if self.pool.rules.case.is_some() {
            limits = Some(self.hiding(limits));
        }
        if limits.is_some() {
            std::fs::create_dir_all(self.tmp()).at(&self.dir)?;
        }
        Ok(limits)
    }

    /// What an isolated command can read.
    fn view(&self, rights: Rights<'_>) -> View {
        let (repository, environment) = (self.pool.repository, &self.pool.repository.environment);
        // An agent that is not metered works with the user's own settings and logins, wherever they are.
        if let Rights::Agent(_, None) = rights {
            return View { readable: vec!["/".into()], ..View::default() };
        }
        let mut readable = environment.toolchains();
        readable.retain(|path| path != repository.root());
        let mut hidden = vec![repository.root().into(), repository.git_dir().into()];
        hidden.extend(self.pool.dir.parent().map(Into::into));
        // The checkout's git directory borrows these.
        readable.extend(["objects", "lfs"].map(|name| repository.git_dir().join(name)));
        let listed = self.pool.confinement.iter().flat_map(|it| &it.readable);
        readable.extend(listed.filter_map(|path| environment.expand(path)));
        if let Rights::Agent(agent, _) = rights {
            readable.extend(environment.files_of(agent.program()));
            readable.extend(agent.files_in_arguments().map(Path::to_owned));
        }
        if let Rights::Hook(hook) = rights {
            // Husky's hooks are in a folder `_`, and call scripts beside that.
            let folder = hook.ancestors().skip(1).find(|folder| !folder.ends_with("_"));
            readable.extend(folder.into_iter().chain([hook]).map(Path::to_owned));
        }
        match self.fetches_packages(rights) {
            true => readable.extend(environment.registry_settings()),
            false => hidden.extend(environment.registry_settings()),
        }
        View {
            readable,
            hidden,
            tmp: Some(self.tmp()),
            scratch: Vec::from_iter(environment.expand("~/")),
        }
    }

    /// `None` if the command is not confined.
    fn allowance(&self, rights: Rights<'_>) -> Option<Allowance> {
        let confinement = self.pool.confinement?;
        let environment = &self.pool.repository.environment;
        let mut writable = vec![self.tree(), self.tmp()];
        writable.extend(confinement.writable.iter().filter_map(|path| environment.expand(path)));
        match rights {
            Rights::User => return None,
            _ if self.fetches_packages(rights) => writable.extend(environment.package_caches()),
            Rights::Check | Rights::Hook(_) | Rights::Setup | Rights::Shell => {}
            Rights::Agent(agent, behind) => {
                writable.extend(behind.map(|it| it.home.to_owned()));
                for folder in agent.folders() {
                    let Some(path) = environment.expand(folder) else { continue };
                    if folder.ends_with('/') {
                        // Once confined, it could not make the folder itself. It may do without.
                        let _ = std::fs::create_dir_all(&path);
                    }
                    writable.push(path);
                }
            }
        }
        let has_network =
            confinement.has_network || matches!(rights, Rights::Setup | Rights::Agent(..));
        Some(Allowance { writable, has_network, readable: None })
    }
}
