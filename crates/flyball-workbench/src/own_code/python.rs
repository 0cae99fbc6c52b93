//! Installs of the repository in the user's Python environments.
//!
//! Which interpreter a check will start cannot be known, so all that it could reach are looked at.
//! `PYTHONPATH` comes before any install, and it does no harm to one that has no need of it.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use super::{entries, name_of};
use crate::checkout::Checkout;

pub(super) const CURE: &str = "give each checkout an environment of its own, with `setup = \
    [\"python3 -m venv .venv\", \".venv/bin/pip install -e . pytest\"]` and a check such as \
    `.venv/bin/python -m pytest`";

/// These make an environment of their own for each checkout.
const MANAGERS: &[&str] = &["hatch", "nox", "pdm", "pipenv", "poetry", "tox", "uv"];

/// What one file in `site-packages` does to imports of the repository's code.
enum Install {
    /// They come from this folder, whose twin in the checkout can take its place.
    From(PathBuf),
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
        let prefixes: BTreeSet<_> = (on_path.chain(in_clone).chain(prefixes_in(script)))
            .chain(environment.expand("~/.local"))
            .collect();
        let files = prefixes.iter().flat_map(|prefix| installed_files(prefix));
        let sources = files.flat_map(|file| self.installs_by(&file)).filter_map(|it| match it {
            Install::From(folder) => Some(folder),
            Install::Fixed => None,
        });
        sources.collect()
    }

    /// A file that ties the Python which the checks are likely to start to the user's own code.
    pub(super) fn fixed_python_install(&self, checks: &[&str]) -> Option<PathBuf> {
        let mut words = checks.iter().flat_map(|check| check.split_whitespace());
        let mut own = entries(&self.tree()).chain(entries(&self.workdir()));
        let is_copy = |folder: &Path| self.pool.rules.copy.iter().any(|it| folder.ends_with(it));
        if words.any(|word| MANAGERS.contains(&word))
            || own.any(|folder| is_environment(&folder) && !is_copy(&folder))
        {
            return None;
        }
        let mut path = self.pool.repository.environment.paths("PATH");
        let active = path.find(|bin| ["python3", "python"].iter().any(|it| bin.join(it).exists()));
        let copied = self.pool.rules.copy.iter().map(|folder| self.tree().join(folder));
        let prefixes = (active.and_then(|bin| bin.parent().map(Path::to_owned)).into_iter())
            .chain(checks.iter().flat_map(|check| prefixes_in(check)))
            .chain(copied);
        prefixes
            .flat_map(|prefix| installed_files(&prefix))
            .find(|file| self.installs_by(file).iter().any(|it| matches!(it, Install::Fixed)))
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
            return is_foreign.then_some(Install::From(twin));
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

fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

/// The environments whose programs a command names by a full path.
fn prefixes_in(command: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let words = shlex::split(command).unwrap_or_default().into_iter();
    words
        .filter(|word| word.starts_with('/'))
        .filter_map(|it| Some(it.rsplit_once("/bin/")?.0.into()))
}

/// All that is in the `site-packages` of an environment.
fn installed_files(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = entries(&prefix.join("lib")).filter(|it| name_of(it).starts_with("python"));
    let sites =
        versions.flat_map(|it| ["site-packages", "dist-packages"].map(|name| it.join(name)));
    sites.flat_map(|site| entries(&site))
}
