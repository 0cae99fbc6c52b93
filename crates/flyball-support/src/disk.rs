//! How full a disk is.

use std::path::Path;

/// The bytes that a user can still write on the disk that holds this path, or 0 if it has room for
/// no more files.
pub fn free_bytes(path: &Path) -> std::io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    let has_no_inodes = disk.f_files > 0 && disk.f_favail == 0;
    Ok(if has_no_inodes { 0 } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Whether a few megabytes can be written in this folder. Only trying shows a user's quota.
pub fn has_room(folder: &Path) -> bool {
    let file = folder.join("room");
    let written = std::fs::write(&file, vec![1; 8 << 20]);
    let _ = std::fs::remove_file(file);
    written.is_ok()
}
