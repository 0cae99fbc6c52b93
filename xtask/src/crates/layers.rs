//! The rules of `docs/architecture.md` on what each crate may use.

use std::path::Path;

use anyhow::Result;

use super::{Crate, cargo, circles, published};

/// Each layer's crates, and what they may use beyond layer 0. Names are without `flyball-`.
const LAYERS: &[(&[&str], &[&str])] = &[
    (&["contracts", "support"], &[]),
    (&["pools"], &[]),
    (CORE, &["pools"]),
    (&["agent", "testkit", "postgres", "temporal"], &["engine"]),
    (&["meter"], &["engine", "models"]),
    (&["workbench"], &["agent", "engine", "meter", "models"]),
    (
        &["runtime"],
        &["coworker", "engine", "models", "proposals", "reasoning", "temporal", "workbench"],
    ),
    (
        &["flyball"],
        &[
            "agent",
            "coworker",
            "engine",
            "meter",
            "models",
            "postgres",
            "proposals",
            "reasoning",
            "runtime",
            "temporal",
            "testkit",
            "workbench",
        ],
    ),
    (&["cli"], &["flyball"]),
];
const CORE: &[&str] = &["coworker", "engine", "models", "proposals", "reasoning"];
/// The crates whose top-level modules must depend one way.
const ONE_WAY: &[&str] = &[
    "agent",
    "cli",
    "coworker",
    "engine",
    "meter",
    "models",
    "pools",
    "postgres",
    "runtime",
    "support",
    "temporal",
    "workbench",
];
/// What a user who turns the default features off must not get.
const OPTIONAL: &[&str] = &["reqwest", "rusqlite", "tokio"];

pub(crate) fn run() -> Result<bool> {
    let mut faults = Vec::new();
    for it in published()? {
        faults.extend(faults_in_manifest(&it));
        let name = short(&it.name);
        if CORE.contains(&name)
            || ["agent", "contracts", "pools", "testkit", "flyball"].contains(&name)
        {
            let built =
                built_by(&["--package", &it.name, "--no-default-features", "--edges=normal"])?;
            let forced = built.iter().filter(|it| OPTIONAL.contains(&it.as_str()));
            faults.extend(
                forced.map(|what| format!("{name} needs {what} without its default features")),
            );
        }
        let src = it.manifest_path.with_file_name("src");
        if name != "cli" {
            faults.extend(reads_of_the_environment(&src)?);
        }
        if ONE_WAY.contains(&name)
            && let Some(circle) = circles::find(&src)?
        {
            faults.push(format!("the modules of {name} use each other in a circle: {circle}"));
        }
    }
    let is_optional =
        |name: &&String| ["temporalio-sdk", "tokio-postgres"].contains(&name.as_str());
    let built = built_by(&[])?;
    faults.extend(
        built.iter().find(is_optional).map(|name| format!("a plain `cargo test` builds {name}")),
    );
    faults.iter().for_each(|fault| println!("{fault}"));
    println!("faults in the layers: {}", faults.len());
    Ok(faults.is_empty())
}

fn short(name: &str) -> &str {
    name.trim_start_matches("flyball-")
}

fn faults_in_manifest(it: &Crate) -> Vec<String> {
    let name = short(&it.name);
    let Some((_, above_0)) = LAYERS.iter().find(|(crates, _)| crates.contains(&name)) else {
        return vec![format!("{name} is in no layer")];
    };
    let layer_0 = LAYERS[0].0;
    let has_layer_0 = name != "cli" && !layer_0.contains(&name);
    let own = it
        .dependencies
        .iter()
        .filter(|it| it.name.starts_with("flyball") && it.kind.as_deref() != Some("dev"));
    own.filter_map(|dependency| {
        let used = short(&dependency.name);
        let fault = if !(above_0.contains(&used) || has_layer_0 && layer_0.contains(&used)) {
            "which its layer may not"
        } else if dependency.uses_default_features {
            "with its default features"
        } else if !dependency.req.starts_with('=') {
            "at no exact version"
        } else {
            return None;
        };
        Some(format!("{name} uses {used}, {fault}"))
    })
    .collect()
}

fn built_by(flags: &[&str]) -> Result<Vec<String>> {
    let tree = cargo(&[&["tree", "--locked", "--prefix=none"], flags].concat())?;
    Ok(tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect())
}

/// A library is handed the variables that it needs.
fn reads_of_the_environment(path: &Path) -> Result<Vec<String>> {
    if path.is_dir() {
        let inside = path.read_dir()?.map(|entry| reads_of_the_environment(&entry?.path()));
        return Ok(inside.collect::<Result<Vec<_>>>()?.concat());
    }
    let text = std::fs::read_to_string(path)?;
    let mut code = text
        .lines()
        .take_while(|line| *line != "#[cfg(test)]")
        .filter(|line| !line.trim().starts_with("//"));
    let reads =
        path.extension().is_some_and(|it| it == "rs") && code.any(|line| line.contains("env::var"));
    Ok(reads.then(|| format!("{} reads the environment", path.display())).into_iter().collect())
}

#[test]
fn each_wrong_dependency_is_named() {
    let used = |name: &str, req, has_defaults| serde_json::json!({"name": name, "req": req, "uses_default_features": has_defaults});
    let manifest = serde_json::json!({
        "name": "flyball-coworker", "manifest_path": "", "rust_version": "", "features": {},
        "dependencies": [
            used("flyball-engine", "=1", false), used("flyball-support", "=1", true), used("flyball-contracts", "^1", false),
            used("flyball-contracts", "=1", false), used("serde", "^1", true),
        ],
    });
    assert_eq!(
        faults_in_manifest(&serde_json::from_value(manifest).unwrap()),
        [
            "coworker uses engine, which its layer may not",
            "coworker uses support, with its default features",
            "coworker uses contracts, at no exact version"
        ]
    );
}
