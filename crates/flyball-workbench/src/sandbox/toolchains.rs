//! Where compilers, interpreters and their packages are. An isolated command sees these, and no other
//! file of the user's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::environment::Environment;

const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/gnu",
    "/home/linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
];

/// Version managers and their settings, which the PATH alone does not lead to.
const OF_THE_USER: &[&str] = &[
    "~/.asdf",
    "~/.bun",
    "~/.cargo",
    "~/.config/git/config",
    "~/.config/go",
    "~/.config/mise",
    "~/.deno",
    "~/.dotnet",
    "~/.gem/ruby",
    "~/.ghcup",
    "~/.gitconfig",
    "~/.gradle/wrapper",
    "~/.local/lib",
    "~/.local/pipx",
    "~/.local/share/fnm",
    "~/.local/share/mise",
    "~/.local/share/pipx",
    "~/.local/share/pnpm",
    "~/.local/share/uv/python",
    "~/.local/share/uv/tools",
    "~/.m2/wrapper",
    "~/.nuget/packages",
    "~/.nvm",
    "~/.opam",
    "~/.pyenv",
    "~/.rbenv",
    "~/.rustup",
    "~/.sdkman",
    "~/.tool-versions",
    "~/.volta",
    "$CARGO_HOME/",
    "$GOROOT/",
    "$JAVA_HOME/",
    "$NVM_DIR/",
    "$PYENV_ROOT/",
    "$RUSTUP_HOME/",
    "$CURL_CA_BUNDLE",
    "$NODE_EXTRA_CA_CERTS",
    "$PIP_CERT",
    "$REQUESTS_CA_BUNDLE",
    "$SSL_CERT_DIR",
    "$SSL_CERT_FILE",
];

/// Where package managers keep what they download. Not Cargo's whole home, which holds programs.
const PACKAGE_CACHES: &[&str] = &[
    "~/.npm",
    "~/.cache/node",
    "~/.cache/pip",
    "~/.cache/pnpm",
    "~/.cache/pypoetry",
    "~/.cache/uv",
    "~/.cache/yarn",
    "~/.gradle/caches",
    "~/.local/share/pnpm/store",
    "~/.m2/repository",
    "~/.yarn/berry",
    "~/go/pkg",
    "$GOMODCACHE/",
    "$GOPATH/pkg",
];
const CARGO_CACHES: &[&str] = &["registry", "git", ".package-cache", ".package-cache-mutate"];

/// These say where packages come from, and may hold a login for that.
const REGISTRY_SETTINGS: &[&str] = &[
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.config/pip",
    "~/.config/uv",
    "~/.gradle/gradle.properties",
    "~/.m2/settings.xml",
    "~/.npmrc",
    "~/.pip",
    "~/.yarnrc",
    "~/.yarnrc.yml",
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
];

impl Environment {
    pub(crate) fn toolchains(&self) -> Vec<PathBuf> {
        let is_system = |path: &Path| SYSTEM.iter().any(|folder| path.starts_with(folder));
        let folders: BTreeSet<_> =
            self.paths("PATH").filter(|it| it.is_absolute() && !is_system(it)).collect();
        // Virtual environments, conda and many installers put links on the PATH, and the files elsewhere.
        let entries = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
        let targets = links.filter_map(|link| link.path().canonicalize().ok());
        let targets: Vec<_> = targets.filter(|it| it.is_file() && !is_system(it)).collect();
        // A link to a script in one of the user's projects must not show all of that project.
        let linked = targets.iter().filter_map(|it| it.parent()).filter(|it| it.ends_with("bin"));
        let folders: BTreeSet<_> = folders.iter().map(PathBuf::as_path).chain(linked).collect();
        let installed = folders.into_iter().flat_map(|folder| self.installation_of(folder));
        let known = self.expand_all(SYSTEM).chain(self.expand_all(OF_THE_USER));
        known.chain(installed).chain(targets.iter().cloned()).chain(self.package_caches()).collect()
    }

    /// What a program needs in order to run, wherever the PATH or a link leads.
    pub(crate) fn files_of(&self, program: &str) -> Vec<PathBuf> {
        let named = self.paths("PATH").map(|folder| folder.join(program)).find(|it| it.is_file());
        let real = named.as_ref().and_then(|path| path.canonicalize().ok());
        let folders = real.iter().filter_map(|path| path.parent());
        // The Python of a virtual environment is a link to another.
        let python = folders.clone().find_map(|it| it.join("python").canonicalize().ok());
        let folders = folders.chain(python.iter().filter_map(|path| path.parent()));
        folders.flat_map(|it| self.installation_of(it)).chain(real.clone()).chain(named).collect()
    }

    /// A folder of programs, or all of the installation that it is part of. Never the user's home.
    fn installation_of(&self, programs: &Path) -> Vec<PathBuf> {
        let packages = programs.ancestors().filter(|it| it.ends_with("node_modules")).last();
        // A project may have `bin` and `lib` too, and secrets beside them.
        let is_installed =
            |prefix: &&Path| prefix.join("lib").is_dir() && !prefix.join(".git").exists();
        let prefix = programs.parent().filter(is_installed);
        let (home, local) = (self.expand("~/"), self.expand("~/.local"));
        let is_too_wide = |folder: &Path| {
            [&home, &local].into_iter().flatten().any(|own| own.starts_with(folder))
        };
        let folders = [Some(programs), packages, prefix].into_iter().flatten();
        folders.filter(|it| it.parent().is_some() && !is_too_wide(it)).map(Path::to_owned).collect()
    }

    pub(crate) fn package_caches(&self) -> Vec<PathBuf> {
        let cargo = self.expand("$CARGO_HOME/").or(self.expand("~/.cargo"));
        let cargo = cargo.iter().flat_map(|home| CARGO_CACHES.iter().map(|name| home.join(name)));
        self.expand_all(PACKAGE_CACHES).chain(cargo).collect()
    }

    pub(crate) fn registry_settings(&self) -> Vec<PathBuf> {
        self.expand_all(REGISTRY_SETTINGS).collect()
    }

    fn expand_all(&self, paths: &[&str]) -> impl Iterator<Item = PathBuf> {
        // A path to a file must not end in a slash.
        paths.iter().filter_map(|path| Some(self.expand(path)?.components().collect()))
    }
}

#[cfg(test)]
#[test]
fn a_link_on_the_path_shows_a_toolchain_but_not_a_project() {
    let home = tempfile::tempdir_in("/tmp").unwrap();
    let home = home.path().canonicalize().unwrap();
    for folder in ["bin", "sdk/go/bin", "sdk/go/lib", "diary/bin", "diary/lib", "diary/.git"] {
        std::fs::create_dir_all(home.join(folder)).unwrap();
    }
    for (target, link) in [("sdk/go/bin/go", "bin/go"), ("diary/bin/note", "bin/note")] {
        std::fs::write(home.join(target), "").unwrap();
        std::os::unix::fs::symlink(home.join(target), home.join(link)).unwrap();
    }
    let environment = Environment::new([("HOME", home.clone()), ("PATH", home.join("bin"))]);
    let readable = environment.toolchains();
    let shown = readable.iter().filter(|it| it.exists()).flat_map(|it| it.strip_prefix(&home));
    let expected = ["bin", "diary/bin", "diary/bin/note", "sdk/go", "sdk/go/bin", "sdk/go/bin/go"];
    assert_eq!(BTreeSet::from_iter(shown), expected.map(Path::new).into());
}
