//! Checks of the published crates as such.

pub(crate) mod alone;
mod circles;
pub(crate) mod layers;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::services::workspace;

/// As `cargo metadata` gives it.
#[derive(Deserialize)]
struct Crate {
    name: String,
    manifest_path: PathBuf,
    rust_version: String,
    publish: Option<Vec<String>>,
    features: serde_json::Map<String, serde_json::Value>,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    req: String,
    kind: Option<String>,
    uses_default_features: bool,
}

fn published() -> Result<Vec<Crate>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Crate>,
    }
    let Metadata { packages } =
        serde_json::from_str(&cargo(&["metadata", "--no-deps", "--format-version=1"])?)?;
    Ok(packages.into_iter().filter(|it| it.publish.is_none()).collect())
}

/// What cargo prints.
fn cargo(args: &[&str]) -> Result<String> {
    let output = Command::new(env!("CARGO")).args(args).current_dir(workspace()).output()?;
    ensure!(
        output.status.success(),
        "cargo {}: {}",
        args[0],
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
