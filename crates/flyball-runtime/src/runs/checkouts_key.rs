//! Which part of the folder of checkouts belongs to a state folder.
//!
//! The state folder keeps that name together with its own path. So one that is moved with its
//! repository keeps its checkouts, and one that is copied gets others.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use flyball_contracts::Fingerprint;

const FILE: &str = "checkouts-key";
const KEY_BYTES: usize = 12;

pub(crate) fn checkouts_key(state: &Path) -> io::Result<String> {
    // This keeps two processes that open a new folder at once from choosing different names.
    let folder = File::open(state)?;
    folder.lock()?;
    let own_path = state.as_os_str().as_bytes();
    let hash = |salt: &str| Fingerprint::of([own_path, salt.as_bytes()].concat()).to_string();
    let mut key = match read(state) {
        Some((key, path)) if path == own_path => return Ok(key),
        Some((key, path)) if !is_kept_at(&path, &key) => key,
        // A state folder from the first release has no key file, and its key is the hash of its
        // path.
        None if state.join("runs.db").exists() => hash(""),
        _ => hash(&format!("{:?}", SystemTime::now())),
    };
    key.truncate(KEY_BYTES);
    fs::write(state.join(FILE), [key.as_bytes(), own_path].concat())?;
    Ok(key)
}

fn is_kept_at(path: &[u8], key: &str) -> bool {
    read(Path::new(std::ffi::OsStr::from_bytes(path))).is_some_and(|(kept, _)| kept == key)
}

fn read(state: &Path) -> Option<(String, Vec<u8>)> {
    let stored = fs::read(state.join(FILE)).ok()?;
    let (key, path) = stored.split_at_checked(KEY_BYTES)?;
    let key =
        str::from_utf8(key).ok().filter(|key| key.bytes().all(|it| it.is_ascii_hexdigit()))?;
    Some((key.to_owned(), path.to_owned()))
}
