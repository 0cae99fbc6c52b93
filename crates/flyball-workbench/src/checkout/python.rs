//! Installs of the repository in the user's Python environments.
//!
//! Which interpreter a check will start cannot be known, so all that it could reach are looked at.
//! `PYTHONPATH` comes before any install, and it does no harm to one that has no need of it.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::iter;
use std::path::{Path, PathBuf};

use super::tree::Checkout;
use crate::files::{entries, name_of};
use crate::git::FileChange;
use crate::{Error, Result};

pub(crate) const CURE: &str = "give each checkout an environment of its own, with `setup = \
    [\"python3 -m venv .venv\", \".venv/bin/pip install -e . pytest\"]` and a check such as \
    `.venv/bin/python -m pytest`";

/// These make an environment of their own for each checkout.
const MANAGERS: &[&str] = &["hatch", "nox", "pdm", "pipenv", "poetry", "tox", "uv"];

/// What one file in `site-packages` does to imports of the repository's code.
enum Install {
    /// They come from this folder, whose twin in the checkout can take its place.
    From(PathBuf),
    /// They come from another checkout, whose setup installed into a shared environment. This
    /// checkout's folder can take its place.
    Shared(PathBuf),
    /// They come from the user's files by a way that `PYTHONPATH` cannot turn.
    Fixed,
}

impl Checkout<'_> {
    /// The folders of the checkout from which some environment imports the user's copy.
    pub(super) fn python_sources(&self, script: &str) -> BTreeSet<PathBuf> {
        let (environment, root) = (&self.pool.repository.environment, self.pool.repository.root());
        let on_path = environment.paths("PATH").flat_map(|bin| match name_of(&bin) {
            "shims" => entries(&bin.with_file_name("versions")).collect(),
            _ => Vec::from_iter(bin.parent().map(Path::to_owned)),
        });
        let workdir = root.join(self.pool.rules.workdir.as_deref().unwrap_or(Path::new("")));
        let in_clone = entries(root).chain(entries(&workdir)).filter(|it| is_environment(it));
        let prefixes: BTreeSet<_> = (on_path.chain(in_clone).chain(self.prefixes_in(script)))
            .chain(environment.expand("~/.local"))
            .collect();
        let files = prefixes.iter().flat_map(|prefix| installed_files(prefix));
        let sources = files.flat_map(|file| self.installs_by(&file)).filter_map(|it| match it {
            Install::From(folder) | Install::Shared(folder) => Some(folder),
            Install::Fixed => None,
        });
        sources.collect()
    }

    /// A file that ties the Python which the checks are likely to start to the user's own code.
    pub(crate) fn fixed_python_install(&self, checks: &[&str]) -> Option<PathBuf> {
        let sets_path = checks
            .iter()
            .any(|check| check.matches("PYTHONPATH").count() == 1 && check.contains("PYTHONPATH="));
        let mut installs = self.likely_installs(checks).into_iter();
        installs.find(|(_, it)| sets_path || matches!(it, Install::Fixed)).map(|(file, _)| file)
    }

    /// Why the checks prove nothing about a module that the work has removed, if it has: `PYTHONPATH`
    /// only comes before the user's copy, which still has the module.
    pub(crate) fn doubt_of_removal(
        &self,
        changes: &[FileChange],
        checks: &[&str],
    ) -> Option<String> {
        let paths = changes.iter().map(|change| &change.path).filter(|it| it.ends_with(".py"));
        let removed: Vec<_> = paths.filter(|path| !self.tree().join(path).exists()).collect();
        // In a case, the user's copy is hidden.
        let is_moot = removed.is_empty() || self.pool.rules.case.is_some();
        let installs = if is_moot { Vec::new() } else { self.likely_installs(checks) };
        installs.into_iter().find_map(|(file, install)| {
            let (Install::From(folder) | Install::Shared(folder)) = install else { return None };
            let path = removed.iter().find(|path| self.tree().join(path).starts_with(&folder))?;
            Some(format!(
                "the work removes {path}, but {} lets Python import your own copy in its place; \
                 to check such work, {CURE}",
                file.display()
            ))
        })
    }

    /// Fails if a command of setup would turn the user's own install to this checkout, and so leave
    /// it broken when the checkout is gone.
    pub(crate) fn spare_users_install(&self, command: &str) -> Result<()> {
        let words: Vec<_> = command.split_whitespace().collect();
        let is_editable = words.iter().any(|word| matches!(*word, "-e" | "--editable"));
        if !is_editable || !command.contains("pip") || command.contains("venv") {
            return Ok(());
        }
        let mut installs = self.likely_installs(&[command]).into_iter();
        let Some((file, _)) = installs.find(|(_, it)| !matches!(it, Install::Shared(_))) else {
            return Ok(());
        };
        Err(Error::system(format!(
            "`{command}` would replace your own install, {}, so no work was started; leave it out, \
             or {CURE}; then start a new run",
            file.display()
        )))
    }

    /// The installs in the environment that the checks are likely to use, each with its file.
    fn likely_installs(&self, checks: &[&str]) -> Vec<(PathBuf, Install)> {
        let mut words = checks.iter().flat_map(|check| check.split_whitespace());
        let mut own = entries(&self.tree()).chain(entries(&self.workdir()));
        if words.any(|word| MANAGERS.contains(&word)) || own.any(|folder| is_environment(&folder)) {
            return Vec::new();
        }
        let mut path = self.pool.repository.environment.paths("PATH");
        let active = path.find(|bin| ["python3", "python"].iter().any(|it| bin.join(it).exists()));
        let prefixes = (active.and_then(|bin| bin.parent().map(Path::to_owned)).into_iter())
            .chain(checks.iter().flat_map(|check| self.prefixes_in(check)));
        let files = prefixes.flat_map(|prefix| installed_files(&prefix));
        files.flat_map(|file| iter::repeat(file.clone()).zip(self.installs_by(&file))).collect()
    }

    /// The environments whose programs a command names by a path from the root, `~` or a variable.
    fn prefixes_in(&self, command: &str) -> Vec<PathBuf> {
        let words = shlex::split(command).unwrap_or_default();
        let prefixes = words.iter().filter_map(|word| Some(word.rsplit_once("/bin/")?.0));
        let environment = &self.pool.repository.environment;
        let prefixes = prefixes.filter_map(|it| environment.expand(&it.replace(['{', '}'], "")));
        prefixes.filter(|prefix| prefix.is_absolute()).collect()
    }

    fn installs_by(&self, file: &Path) -> Vec<Install> {
        let text = |file: &Path| read_to_string(file).unwrap_or_default();
        match file.extension().and_then(|it| it.to_str()) {
            Some("pth") => (text(file).lines())
                .flat_map(|line| match line.strip_prefix("import ") {
                    Some(code) => {
                        let module = code.split([';', ' ']).next().unwrap_or_default();
                        self.installs_by_hook(&text(&file.with_file_name(format!("{module}.py"))))
                    }
                    None => Vec::from_iter(self.install_from(&file.with_file_name("").join(line))),
                })
                .collect(),
            Some("dist-info") => {
                Vec::from_iter(self.install_of_copy(&text(&file.join("direct_url.json"))))
            }
            _ => Vec::new(),
        }
    }

    /// A folder that is put on Python's path.
    fn install_from(&self, folder: &Path) -> Option<Install> {
        let repository = self.pool.repository;
        // If setup installs into a shared environment, that points at the checkout that came last.
        if let Ok(in_pool) = folder.strip_prefix(&self.pool.dir) {
            let twin = self.tree().join(in_pool.components().skip(2).collect::<PathBuf>());
            let is_foreign = !folder.starts_with(&self.dir) && twin.exists();
            return is_foreign.then_some(Install::Shared(twin));
        }
        let is_parent = repository.root().parent() == folder.canonicalize().ok().as_deref();
        if is_parent && repository.root().join("__init__.py").exists() {
            return Some(Install::Fixed);
        }
        let inside = repository.inside(folder)?;
        if inside.iter().any(|part| part == "site-packages") {
            return None;
        }
        Some(self.twin_of(folder).map_or(Install::Fixed, Install::From))
    }

    /// A module that finds the project's packages. Setuptools' has a table of them and comes after
    /// `PYTHONPATH`. Those of other build tools come before it.
    fn installs_by_hook(&self, code: &str) -> Vec<Install> {
        let strings = |code| str::split(code, ['\'', '"']).skip(1).step_by(2);
        let is_users = |path: &str| self.pool.repository.inside(Path::new(path)).is_some();
        let Some(table) = code.lines().find(|line| line.starts_with("MAPPING")) else {
            let is_fixed = code.lines().flat_map(strings).any(is_users);
            return Vec::from_iter(is_fixed.then_some(Install::Fixed));
        };
        let strings: Vec<_> = strings(table).collect();
        let installs = strings.chunks_exact(2).filter_map(|pair| {
            let (package, path) = (pair[0].replace('.', "/"), Path::new(pair[1]));
            match path.ancestors().nth(package.split('/').count()) {
                Some(folder) if path.ends_with(&package) => self.install_from(folder),
                _ => is_users(pair[1]).then_some(Install::Fixed),
            }
        });
        installs.collect()
    }

    /// A copy that `pip install .` made of the user's files, which no change to any would reach.
    fn install_of_copy(&self, origin: &str) -> Option<Install> {
        let origin: serde_json::Value = serde_json::from_str(origin).ok()?;
        let url = origin["url"].as_str().filter(|_| origin["dir_info"]["editable"] != true)?;
        let path = percent_encoding::percent_decode_str(url.strip_prefix("file://")?);
        let project =
            self.twin_of(Path::new(&*path.decode_utf8().ok()?)).filter(|it| it.is_dir())?;
        Some(Install::From(Some(project.join("src")).filter(|src| src.is_dir()).unwrap_or(project)))
    }
}

pub(crate) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

/// All that is in the `site-packages` of an environment.
/// Whether an environment has a package that was copied from a folder, as `pip install .` copies today's source.
pub(super) fn holds_copied_source(prefix: &Path) -> bool {
    let origins = installed_files(prefix).flat_map(|it| read_to_string(it.join("direct_url.json")));
    let mut origins = origins.flat_map(|text| text.parse::<serde_json::Value>());
    origins.any(|it| it["dir_info"].is_object() && it["dir_info"]["editable"] != true)
}

fn installed_files(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = entries(&prefix.join("lib")).filter(|it| name_of(it).starts_with("python"));
    let sites =
        versions.flat_map(|it| ["site-packages", "dist-packages"].map(|name| it.join(name)));
    sites.flat_map(|site| entries(&site))
}
