//! Isolating a command with bubblewrap, on Linux. It gets its own files, processes, terminals and loopback.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Mode, OFlags};

use crate::confine::Allowance;

/// The program `bwrap`, which has been seen to work here.
#[derive(Debug, Clone)]
pub struct Bubblewrap(PathBuf);

/// What an isolated command sees besides what it may write. Paths that do not exist are passed over.
#[derive(Debug, Clone, Default)]
pub struct View {
    /// The folders and files that it may read.
    pub readable: Vec<PathBuf>,
    /// What looks empty and cannot be written, even inside one of those, unless it is named there itself.
    pub hidden: Vec<PathBuf>,
    /// The folder that it finds at `/tmp`, unless any of the others is in `/tmp`. Then that starts empty.
    pub tmp: Option<PathBuf>,
    /// Folders, such as its home, that start empty and go when the command ends, unless they are named as readable.
    pub scratch: Vec<PathBuf>,
}

/// Inside a readable or a writable folder, only a later one of these changes anything, or `Hidden`.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Mount {
    Hidden,
    Readable,
    Writable,
    /// An empty folder that can be written, and goes when the command ends.
    Scratch,
    Tmp,
    Devices,
    Processes,
}

impl Bubblewrap {
    /// Looks for it in these folders. It may be installed and yet fail, where users get no namespaces.
    pub fn find(folders: impl Iterator<Item = PathBuf>) -> Option<Self> {
        static WORKS: Mutex<BTreeMap<PathBuf, bool>> = Mutex::new(BTreeMap::new());
        let mut programs = folders.filter(|it| it.is_absolute()).map(|it| it.join("bwrap"));
        let found = Self(programs.find(|program| program.is_file())?);
        let mut known = WORKS.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(found.0.clone()).or_insert_with(|| found.works()).then_some(found)
    }

    fn works(&self) -> bool {
        let allowance = Allowance::default();
        let view = View { readable: vec!["/".into()], ..View::default() };
        let mut command = self.command(&allowance, &view, Path::new("/"));
        command.args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null()).stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    }

    /// The start of a command, to which a program and its arguments are to be added.
    pub fn command(&self, allowance: &Allowance, view: &View, workdir: &Path) -> Command {
        let mut command = Command::new(&self.0);
        command.args(["--unshare-all", "--cap-drop", "ALL"]);
        command.args(allowance.has_network.then_some("--share-net"));
        let mounts = mounts(allowance, view);
        for (path, mount) in &mounts {
            match mount {
                Mount::Hidden if !path.is_dir() => command.args(["--dev-bind", "/dev/null"]),
                Mount::Hidden | Mount::Scratch => command.arg("--tmpfs"),
                Mount::Readable => command.arg("--ro-bind-try").arg(path),
                Mount::Writable if path.starts_with("/dev") => command.arg("--dev-bind").arg(path),
                Mount::Writable => command.arg("--bind-try").arg(path),
                Mount::Tmp => command.arg("--bind").args(&view.tmp),
                Mount::Devices => command.arg("--dev"),
                Mount::Processes => command.arg("--proc"),
            }
            .arg(path);
        }
        // A write that would be lost is to fail. This comes last, once the mounts inside are made.
        let hidden =
            mounts.iter().filter(|(path, mount)| **mount == Mount::Hidden && path.is_dir());
        let root = Some(Path::new("/")).filter(|root| !mounts.contains_key(*root));
        for path in hidden.map(|(path, _)| path.as_path()).chain(root) {
            command.arg("--remount-ro").arg(path);
        }
        command.arg("--chdir").arg(workdir).arg("--");
        // SAFETY: `leave_terminal` only makes system calls. It neither allocates nor locks, as a fork demands.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(leave_terminal)
        };
        command
    }
}

/// Without this, a command could type into the user's terminal. A session of its own would stop that too,
/// but would take it out of the process group by which it is suspended and ended.
fn leave_terminal() -> std::io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let Ok(terminal) = rustix::fs::open(c"/dev/tty", flags, Mode::empty()) else { return Ok(()) };
    // SAFETY: this request takes no argument, and the descriptor is open.
    #[expect(unsafe_code)]
    match unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

/// Each folder comes before what is inside it, and no mount is made that would change nothing.
fn mounts(allowance: &Allowance, view: &View) -> BTreeMap<PathBuf, Mount> {
    let mut wanted =
        BTreeMap::from([("/dev".into(), Mount::Devices), ("/proc".into(), Mount::Processes)]);
    let mut links = Vec::new();
    for (paths, mount) in [
        (&allowance.writable[..], Mount::Writable),
        (&view.readable, Mount::Readable),
        (&view.scratch, Mount::Scratch),
        (&view.hidden, Mount::Hidden),
    ] {
        for (path, real) in paths.iter().filter_map(|it| Some((it, it.canonicalize().ok()?))) {
            if *path != real && path.is_absolute() {
                links.push(path.clone());
                wanted.entry(path.clone()).or_insert(mount);
            }
            wanted.entry(real).or_insert(mount);
        }
    }
    if view.tmp.is_some() {
        // A link that one command left there could lead the next one's mounts astray.
        let is_in_use = wanted.keys().any(|path| path.starts_with("/tmp"));
        wanted.insert("/tmp".into(), if is_in_use { Mount::Scratch } else { Mount::Tmp });
    }
    let mut mounts = BTreeMap::new();
    for (path, mount) in wanted {
        let around = path.ancestors().find_map(|folder| mounts.get(folder).copied());
        let is_needed = match around {
            // The link itself is to be seen there, and leads to the real path.
            Some(Mount::Readable | Mount::Writable) if links.contains(&path) => false,
            Some(outer @ (Mount::Readable | Mount::Writable)) => {
                mount > outer || mount == Mount::Hidden
            }
            _ => mount != Mount::Hidden || path.is_dir(),
        };
        mounts.extend(is_needed.then_some((path, mount)));
    }
    mounts
}

#[cfg(test)]
#[test]
fn only_mounts_that_change_something_are_made() {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    let paths = |names: &[&str]| names.iter().map(|name| top.join(name)).collect::<Vec<_>>();
    for path in paths(&["tools/lib", "tools/own/bin", "cache", "work/tools", "private"]) {
        std::fs::create_dir_all(path).unwrap();
    }
    std::os::unix::fs::symlink(top.join("cache"), top.join("tools/link")).unwrap();
    let allowance = Allowance { writable: paths(&["work", "tools/link"]), ..Allowance::default() };
    let readable = paths(&["tools", "tools/lib", "tools/own/bin", "work/tools", "missing"]);
    let view = View { readable, hidden: paths(&["tools/own", "private"]), ..View::default() };
    let made = mounts(&allowance, &view).into_iter().filter_map(|(path, mount)| {
        Some(format!("{} {mount:?}", path.strip_prefix(&top).ok()?.display()))
    });
    assert_eq!(
        made.collect::<Vec<_>>().join(", "),
        "cache Writable, private Hidden, tools Readable, tools/own Hidden, tools/own/bin Readable, work Writable"
    );
}
