//! Replacing a file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Replaces the file, or with `None` removes it, all at once and durably.
pub(crate) fn replace(path: &Path, text: Option<&str>) -> std::io::Result<()> {
    // A link is kept, and what it leads to is changed.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    match text {
        None => std::fs::remove_file(&path)?,
        Some(text) => {
            let mode =
                path.metadata().map_or(PermissionsExt::from_mode(0o644), |it| it.permissions());
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
        }
    }
    File::open(folder)?.sync_all()
}
