//! Files that a release has written, which every later one must open.

use std::path::{Path, PathBuf};

/// Such as `format-1/steps.json`.
pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// The text of a fixture.
pub fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).expect("a fixture")
}

/// Copies a fixture, since opening a database changes it.
pub fn copy(name: &str, to: &Path) {
    std::fs::create_dir_all(to.parent().expect("a folder")).expect("a folder");
    std::fs::copy(path(name), to).expect("a fixture");
}

/// Adds a fixture.
///
/// # Panics
///
/// If it exists. What a release has written is never written again.
pub fn keep(name: &str, content: impl AsRef<[u8]>) {
    let path = path(name);
    assert!(!path.exists(), "{name} is frozen; record a new format under a new name");
    std::fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
    std::fs::write(path, content).expect("a new file");
}
