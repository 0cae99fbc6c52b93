//! Small operations on files and folders.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::At;
use crate::{Error, Result};

/// Writes a file, and makes its folder if need be.
pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .at(path)
}

/// Removes a folder if it is there, read-only parts included. Links in it are not followed.
pub(crate) async fn remove_folder(dir: &Path) -> Result<()> {
    let owned = dir.to_owned();
    let remove = move || match fs::remove_dir_all(&owned) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(_) => make_writable(&owned).and_then(|()| fs::remove_dir_all(&owned)),
        Ok(()) => Ok(()),
    };
    tokio::task::spawn_blocking(remove).await.map_err(Error::system)?.at(dir)
}

fn make_writable(dir: &Path) -> std::io::Result<()> {
    if dir.symlink_metadata()?.is_dir() {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
        fs::read_dir(dir)?.try_for_each(|entry| make_writable(&entry?.path()))?;
    }
    Ok(())
}

/// What a folder holds, or nothing if it cannot be read.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
