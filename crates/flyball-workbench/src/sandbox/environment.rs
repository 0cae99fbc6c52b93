use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a command needs to find its tools, its language and the certificates that it trusts.
const MINIMAL: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "NVM_DIR",
    "GOPATH",
    "GOROOT",
    "GOMODCACHE",
    "GOTOOLCHAIN",
    "JAVA_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
];

/// Variables that say where git's configuration is. None of them points git at a repository.
const FOR_GIT: &[&str] =
    &["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"];

/// How to reach the network from here.
pub(crate) const PROXIES: &[&str] = &[
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Where package managers fetch from.
pub(crate) const REGISTRIES: &[&str] = &[
    "GOPRIVATE",
    "GOPROXY",
    "NPM_CONFIG_REGISTRY",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "npm_config_registry",
];

/// What git needs to reach a remote, and to log in there.
const FOR_REMOTE: &[&str] = &[
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "GIT_SSL_CAINFO",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// The variables from which commands get theirs: a minimal few, and those that an assignment
/// [passes](crate::Assignment::with_pass_env). The workbench never reads the process's own.
#[derive(Clone, Default)]
pub struct Environment(Arc<BTreeMap<OsString, OsString>>);

impl Environment {
    /// For the process's own variables, give it `std::env::vars_os()`.
    pub fn new(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(Arc::new(variables.collect()))
    }

    /// A variable's value, unless it is unset, empty or not text.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(std::ffi::OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// Every variable.
    #[doc(hidden)]
    pub fn all(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// A path with its leading `~/` or `$VARIABLE/` spelled out; `None` if that is not set.
    pub(crate) fn expand(&self, path: &str) -> Option<PathBuf> {
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        match first.strip_prefix('$').or((first == "~").then_some("HOME")) {
            Some(variable) => Some(Path::new(self.get(variable)?).join(rest)),
            None => Some(path.into()),
        }
    }

    /// Whether a shell may find this program. A path could lead into a checkout, so it passes.
    pub(crate) fn finds(&self, program: &str) -> bool {
        program.contains('/') || self.paths("PATH").any(|folder| folder.join(program).is_file())
    }

    /// The entries of a variable that is a list of paths.
    pub(crate) fn paths(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.0.get(std::ffi::OsStr::new(name)).into_iter().flat_map(std::env::split_paths)
    }

    pub(crate) fn select<'a>(
        &'a self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = (&'a OsString, &'a OsString)> {
        names.into_iter().filter_map(|name| self.0.get_key_value(std::ffi::OsStr::new(name)))
    }

    pub(crate) fn minimal(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.select(MINIMAL.iter().copied())
    }

    pub(crate) fn for_git(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.minimal().chain(self.select(FOR_GIT.iter().copied()))
    }

    pub(crate) fn for_remote(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.select(FOR_REMOTE.iter().chain(PROXIES).copied())
    }

    /// A filter is the user's own program, and may need any variable to find its keys. Those of git
    /// itself are left out, since they could point it at another repository.
    pub(crate) fn for_filters(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter().filter(|(name, _)| {
            let name = name.as_encoded_bytes();
            name.starts_with(b"GIT_LFS_") || !(name.starts_with(b"GIT_") || name == b"LC_ALL")
        })
    }
}

/// Shows no values, which may be secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
