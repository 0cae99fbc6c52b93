//! Telling a Git LFS pointer from the content that it stands for.

use std::io::Read;
use std::path::Path;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

pub(crate) fn is_lfs_pointer(file: &Path) -> bool {
    let mut start = [0; LFS_POINTER.len()];
    let read = std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == LFS_POINTER
}
