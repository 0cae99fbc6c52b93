//! Confining a command with Landlock, on Linux.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

/// What a confined command may still do.
#[derive(Debug, Clone, Default)]
pub struct Allowance {
    /// The folders and files that it may write. Those that do not exist are passed over.
    pub writable: Vec<PathBuf>,
    /// Whether it may use TCP.
    pub has_network: bool,
    /// The only folders and files that it may read. With `None`, it can read whatever its user can.
    pub readable: Option<Vec<PathBuf>>,
}

/// The folders and files that together are all of the file system but `hidden`.
///
/// Landlock can only allow, so this lists what is beside each hidden path and each folder above it.
/// A file that is later made right in one of those folders is not among them.
pub fn all_but(hidden: &[PathBuf]) -> Vec<PathBuf> {
    let hidden: Vec<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let above: BTreeSet<_> = hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let entries = above.iter().flat_map(std::fs::read_dir).flatten().flatten();
    // A rule for a link would be one for wherever it leads.
    let paths = entries.map(|entry| entry.path()).filter(|path| !path.is_symlink());
    let is_hidden = |path: &PathBuf| hidden.iter().any(|it| path.starts_with(it));
    paths.filter(|path| !above.contains(path.as_path()) && !is_hidden(path)).collect()
}

/// How much this system can confine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "internal")]
pub enum Reach {
    /// It has no Landlock.
    Nothing,
    /// Writes, but not TCP.
    Files,
    /// Both.
    FilesAndNetwork,
}

/// Calls `start` so that the processes that it starts are confined, as far as the system can.
///
/// Landlock binds one thread and what that starts, so a thread of its own leaves this process free.
pub(crate) fn confined<T: Send>(
    allowance: &Allowance,
    start: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new()
            .spawn_scoped(threads, || system::restrict(allowance).and_then(|()| start()))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub use system::reach;

#[cfg(target_os = "linux")]
mod system {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
        RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
    };

    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

    use super::{Allowance, Reach};

    /// Before this version, Landlock refuses to move a file between folders, and lets any file be
    /// truncated.
    const OLDEST: ABI = ABI::V3;
    const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/shm"];

    /// Asks the kernel.
    pub fn reach() -> Reach {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        if strict().handle_access(AccessNet::ConnectTcp).is_ok() {
            Reach::FilesAndNetwork
        } else if strict().handle_access(AccessFs::from_write(OLDEST)).is_ok() {
            Reach::Files
        } else {
            Reach::Nothing
        }
    }

    pub(super) fn restrict(allowance: &Allowance) -> std::io::Result<()> {
        let restrict = || -> Result<_, RulesetError> {
            // Without this, a command could type into the user's terminal.
            let writes = AccessFs::from_write(OLDEST) | AccessFs::IoctlDev;
            let mut rules =
                Ruleset::default().handle_access(writes)?.scope(Scope::from_all(ABI::V6))?;
            if allowance.readable.is_some() {
                rules = rules.handle_access(AccessFs::ReadFile)?;
            }
            if !allowance.has_network {
                rules = rules.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
            }
            // A device made inside the checkout would be a way to the disk.
            let allowed = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
            (rules.create()?)
                .add_rules(path_beneath_rules(DEVICES, allowed))?
                .add_rules(path_beneath_rules(&allowance.writable, allowed))?
                .add_rules(path_beneath_rules(
                    allowance.readable.iter().flatten(),
                    AccessFs::ReadFile,
                ))?
                .restrict_self()
        };
        match reach() {
            Reach::Nothing => Ok(()),
            _ => restrict().map_err(std::io::Error::other).and_then(|_| drop_privileges()),
        }
    }

    /// Root could otherwise read the keys in another process's environment. It keeps what package
    /// managers expect of it, and Landlock sees to it that no program gets the rest back.
    fn drop_privileges() -> std::io::Result<()> {
        let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
        let mut sets = capabilities(None)?;
        for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
            *set &= kept;
        }
        Ok(set_capabilities(None, sets)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Allowance, Reach};

    /// Only Linux has Landlock.
    pub fn reach() -> Reach {
        Reach::Nothing
    }

    pub(super) fn restrict(_: &Allowance) -> std::io::Result<()> {
        Ok(())
    }
}
